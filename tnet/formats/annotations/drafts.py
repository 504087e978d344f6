"""Drafts: a recogniser's words laid out for correcting, and telling later which of them were corrected.

A draft's note has a fingerprint of each annotation. An ELAN file holds its note and its link itself. The
other formats have no place that an editor would keep, so theirs lie in a hidden file beside them. A
TextGrid that is moved without that still has its words to compare, and the note of subtitles is also kept
with the program's state.
"""

import hashlib
import json
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from tnet.base.errors import TnetError
from tnet.base.files import write_text
from tnet.base.replacing import overwriting
from tnet.base.text import read_text
from tnet.formats.annotations.document import AnnotationFile, Tier, relative_link
from tnet.speech import pauses
from tnet.speech.text import composed
from tnet.speech.types import Interval, Utterance

TEXT, DOUBTFUL = "text", "doubtful"
_PAUSE, _MARGIN = 0.5, 0.25  # seconds: the shortest pause that is cut at, and the room beside the words
_SURE = 0.7  # the least score of a word that is not doubtful


def is_draft(utterance: Utterance) -> bool:
    """Whether its words are a recogniser's answer. Those of an aligner come with a status."""
    return utterance.model_labelled and not utterance.status and "words" in utterance.tiers


def tiers(utterance: Utterance) -> Mapping[str, Sequence[Interval]]:
    words = utterance.tiers["words"]
    last = words[-1].end if words else 0
    end = utterance.start + utterance.duration if utterance.recording else last
    text = [
        stretch for stretch, _ in pauses.stretches(utterance.tiers, utterance.start, end, _PAUSE, _MARGIN)
    ]
    doubtful = [word for word in words if word.score is not None and word.score < _SURE]
    return {TEXT: text, "words": words, DOUBTFUL: doubtful, **utterance.tiers}


def _digest(text: str) -> str:
    return hashlib.sha256(" ".join(composed(text).split()).encode()).hexdigest()[:10]


def note(drafted: Sequence[tuple[Tier, int | None]]) -> str:
    """Describe the tiers that a model wrote, each with the channel that it heard."""
    texts = [
        [round(start, 3), round(end, 3), _digest(text)]
        for tier, _ in drafted
        for start, end, text, *_ in tier.texts
    ]
    channels = {tier.name: channel for tier, channel in drafted if channel is not None}
    return json.dumps({"channels": channels, "texts": texts}, separators=(",", ":"))


def _remembered(path: Path) -> Path:
    import platformdirs

    return platformdirs.user_state_path("tnet", appauthor=False) / "drafts" / _digest(path.stem.casefold())


def remember_subtitles(document: AnnotationFile, utterances: Sequence[Utterance]) -> str:
    """Make the note of subtitles that have just been written, and keep it with the program's state."""
    channel, *others = {utterance.source_channel for utterance in utterances}
    text, place = (
        note([(tier, None if others else channel) for tier in document.tiers]),
        _remembered(document.path),
    )
    with suppress(OSError):
        place.parent.mkdir(parents=True, exist_ok=True)
        with place.open("a+", encoding="utf-8", newline="\n") as file:
            file.seek(0)
            file.write("" if text in file.read() else f"{text}\n")
    return text


def _beside(draft: Path) -> Path:
    return draft.with_name(f".{draft.stem}.draft")


def write_beside(draft: Path, text: str, recording: Path | None) -> None:
    """Keep a draft's note and its link, in one file with those of its name in other formats."""
    stored = _read_beside(draft) | {draft.suffix.lower(): text}
    stored["recording"] = [relative_link(recording, draft), str(recording.absolute())] if recording else []
    with overwriting():
        write_text(_beside(draft), json.dumps(stored))


def _damaged(path: Path) -> TnetError:
    return TnetError(f"{path}: the note on what a model wrote in this draft is damaged; use an intact copy")


def _read_beside(draft: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(read_text(_beside(draft)))) if _beside(draft).is_file() else {}
    except (TypeError, ValueError):
        raise _damaged(_beside(draft)) from None


def linked(draft: Path) -> list[Path]:
    """List the places where the recording of a TextGrid or of subtitles may be."""
    return [draft.parent / name for name in _read_beside(draft).get("recording", ())]


class Draft:
    """What a model wrote in an annotation file. Of a file that is no draft, that is nothing."""

    def __init__(self, document: AnnotationFile) -> None:
        self._tiers, self.channels = {tier.name: tier for tier in document.tiers}, dict[str, int]()
        self._spans = defaultdict[str, list[tuple[float, float]]](list)
        beside = _read_beside(document.path).get(document.path.suffix.lower())
        notes = [*document.draft_notes, *filter(None, [beside])]
        self._has_note, self._is_subtitles = bool(notes), document.is_subtitles
        if document.is_subtitles and not notes:
            with suppress(OSError):
                notes = _remembered(document.path).read_text("utf-8").splitlines()
        for text in notes:
            try:
                fields = json.loads(text)
                for start, end, digest in fields["texts"]:
                    self._spans[digest].append((float(start), float(end)))
                self.channels |= fields["channels"] if self._has_note else {}
            except (KeyError, TypeError, ValueError):
                if self._has_note:
                    raise _damaged(document.path) from None

    def _sibling(self, tier: Tier, kind: str) -> Tier | None:
        before, _, after = tier.name.rpartition(TEXT)
        return self._tiers.get(before + kind + after) if tier.kind == TEXT else None

    def holds(self, tier: Tier) -> bool:
        """Whether this is the tier that the model's text was written into."""
        return tier.kind == TEXT and (self._has_note or bool(self._sibling(tier, DOUBTFUL)))

    def unchanged(self, tier: Tier) -> set[Interval]:
        """Find the annotations that still have the model's text, even if their ends were moved."""
        if self._has_note or self._is_subtitles:
            # A note that is only remembered may be about another file of this name, so its times must be met.
            return {
                own
                for own in tier.texts
                for start, end in self._spans.get(_digest(own.label), ())
                if (start < own.end and own.start < end if self._has_note else (start, end) == own[:2])
            }
        found = set()
        for kind in ("words", "characters") if self.holds(tier) else ():
            parts = sibling.texts if (sibling := self._sibling(tier, kind)) else []
            middles = [(part.start + part.end) / 2 for part in parts]
            for own in tier.texts:
                inside = parts[bisect_left(middles, own.start) : bisect_left(middles, own.end)]
                if ("" if kind == "characters" else " ").join(part.label for part in inside) == own.label:
                    found.add(own)
        return found
