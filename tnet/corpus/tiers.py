"""Cutting recordings into the utterances that their annotation files mark."""

import logging
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from tnet.base.errors import TnetError
from tnet.corpus.annotation_files import Pairs
from tnet.corpus.channels import on_own_channels
from tnet.corpus.names import some
from tnet.corpus.recordings import check_names
from tnet.formats.annotations.document import AnnotationFile, Tier
from tnet.formats.annotations.drafts import DOUBTFUL, Draft
from tnet.formats.annotations.table import load
from tnet.speech.text import composed, one_word
from tnet.speech.types import Corpus, Origin, Utterance

log = logging.getLogger(__name__)

_DERIVED = ("word", "phone", "phoneme", "syllable", "character", DOUBTFUL)


def _is_derived(tier: Tier) -> bool:
    """Whether an aligner or a recogniser made this tier, whose intervals are then no utterances."""
    if tier.kind.removesuffix("s") not in _DERIVED:
        return False
    return " - " in tier.name or 2 * sum(" " in text.label.strip() for text in tier.texts) <= len(tier.texts)


def _listed(document: AnnotationFile) -> str:
    def line(tier: Tier) -> str:
        texts, whose = tier.texts, f" ({tier.participant})" if tier.participant else ""
        held = (
            f"{len(texts)} with text, such as {texts[0].label!r:.50}" if texts else "no intervals with text"
        )
        return f"\n  {tier.name!r}{whose}: {held}"

    return "".join(map(line, document.tiers))


def _matching(document: AnnotationFile, pattern: str) -> list[Tier]:
    """Give the tiers that a pattern names, or that any of several between commas does."""
    tiers = [tier for tier in document.tiers if not tier.has_points]
    names = [composed(tier.name).strip().casefold() for tier in tiers]
    wanted = composed(pattern).strip().casefold()
    for patterns in ([wanted], [part.strip() for part in wanted.split(",")]):
        found = [
            tier
            for tier, name in zip(tiers, names, strict=True)
            if any(name == part or fnmatchcase(name, part) for part in patterns)
        ]
        if found:
            return [tier for tier in found if not _is_derived(tier)] or found
    # Subtitles have nothing but speech, so a pattern for the other files of a folder does not concern them.
    return tiers if document.is_subtitles and not any(names) else []


def _speech_tiers(document: AnnotationFile, pattern: str | None) -> list[Tier] | None:
    """Choose the tiers that hold speech. None means that this file is not the transcript that is wanted."""
    if pattern:
        chosen = _matching(document, pattern)
        names = {tier.name for tier in chosen if tier.texts} - {""}  # an empty parent is none
        if nested := next((tier for tier in chosen if tier.parent in names and tier.texts), None):
            raise TnetError(
                f"{document.path}: {pattern!r} matches both {nested.parent!r} and {nested.name!r}, which "
                f"depends on it; let --tier match one tier for each speaker:{_listed(document)}"
            )
        return chosen if chosen or not any(tier.texts for tier in document.tiers) else None
    chosen, draft = [tier for tier in document.tiers if tier.texts and not _is_derived(tier)], Draft(document)
    if (
        not chosen
        and any(tier.texts for tier in document.tiers)
        and not any(map(draft.holds, document.tiers))
    ):
        return None
    one_each = len({tier.participant for tier in chosen if not tier.parent} - {""}) == len(chosen)
    if len(chosen) > 1 and not (document.is_subtitles or one_each or all(map(draft.holds, chosen))):
        raise TnetError(
            f"{document.path}: the speech could be in several tiers; choose one for each speaker with "
            f'--tier, as in --tier "tx@*" or --tier "Anna,Ben":{_listed(document)}'
        )
    return chosen


def _duration(whole: Utterance) -> float | None:
    with suppress(TnetError):  # bad audio is told later, with all other
        return whole.duration
    return None


def _utterances(whole: Utterance, document: AnnotationFile, tiers: Sequence[Tier]) -> Iterator[Utterance]:
    draft, names = Draft(document), Counter[str]()
    unchanged = {(tier.name, interval) for tier in tiers for interval in draft.unchanged(tier)}
    marked = sorted(((text, tier) for tier in tiers for text in tier.texts), key=lambda pair: pair[0][:2])
    if lengthless := [f"{text.start:g} s" for text, _ in marked if text.end <= max(text.start, 0)]:
        log.warning("warning: %s: text without a length is left out, at %s", document.path, some(lengthless))
    last_end = _duration(whole) if document.is_subtitles else None  # a cue may outlast the sound
    for interval, tier in marked:
        start, end = max(interval.start, 0.0), interval.end
        if end <= start:
            continue
        end = last_end if last_end and start < last_end < end else end
        # The name of a draft's one tier is nobody's.
        speaker = "" if draft.holds(tier) and tier.speaker == tier.name else composed(tier.speaker)
        times = f"{round(1000 * start):07}-{f'{round(1000 * end):07}' if end < math.inf else 'end'}"
        names[name := "-".join(filter(None, [whole.id, one_word(speaker).replace("/", "_"), times]))] += 1
        yield replace(
            whole,
            id=name if names[name] == 1 else f"{name}-{names[name]}",
            start=start,
            end=end if end < math.inf else None,
            channel=draft.channels.get(tier.name) if whole.channel is None else whole.channel,
            speaker=speaker or whole.speaker,
            text=" ".join(composed(interval.label).split()),
            origin=Origin(document.path, interval.line, tier.name),
            model_labelled=(tier.name, interval) in unchanged,
        )


def _cut(whole: Utterance, files: Sequence[Path], pattern: str | None) -> list[Utterance] | None:
    """Cut a recording by the first of its files that has the speech. None if none is a transcript."""
    for file in files:
        document = load(file, whole.path)
        if (tiers := _speech_tiers(document, pattern)) is not None:
            if not (utterances := list(_utterances(whole, document, tiers))):
                log.warning("warning: %s has no text yet, so its recording is left out", file)
            return on_own_channels(utterances)
    if pattern:
        listed = _listed(load(files[0]))
        raise TnetError(f"{files[0]}: no interval tier matches {pattern!r}; choose among these:{listed}")
    return None


def cut_by_tiers(corpus: Corpus, pairs: Pairs, pattern: str | None) -> Corpus | None:
    """Make an utterance of each annotation with text. A recording that has no annotation file stays whole.

    Gives None if the files hold only what an aligner wrote.
    """
    cut = {whole.id: _cut(whole, pairs[whole.id], pattern) for whole in corpus if whole.id in pairs}
    if all(own is None for own in cut.values()):
        return None
    found = ((whole, cut.get(whole.id)) for whole in corpus)
    utterances = [utterance for whole, own in found for utterance in ([whole] if own is None else own)]
    if not any(cut.values()):
        first = next(iter(pairs.values()))[0]
        which = repr(pattern) if pattern else "of speech"
        raise TnetError(
            f"{corpus.name}: the tiers {which} have no text; choose others with --tier. "
            f"{first} has:{_listed(load(first))}"
        )
    annotations = [utterance for own in cut.values() for utterance in own or ()]
    by_model = sum(utterance.model_labelled for utterance in annotations)
    log.info(
        "%d annotation(s) from %d file(s), such as %s%s",
        len(annotations),
        sum(map(bool, cut.values())),
        annotations[0].annotation_file,
        f"; {by_model} are as a model wrote them, and so model-labelled" if by_model else "",
    )
    files, read = (
        [file for own in pairs.values() for file in own],
        {own.annotation_file for own in annotations},
    )
    if unread := [
        str(file) for own in pairs.values() if read.intersection(own) for file in own if file not in read
    ]:
        log.warning("not read, since a file of another kind has the same recording: %s", some(unread))
    return replace(corpus, utterances=check_names(utterances, corpus.name), files=(*corpus.files, *files))
