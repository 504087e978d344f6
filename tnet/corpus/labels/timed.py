"""Labels with times: finding those of each utterance, in its channel and its part of the recording."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tnet.base.errors import TnetError
from tnet.corpus.labels import framing
from tnet.corpus.labels.files import LabelFiles, Tiers, has_pause
from tnet.corpus.labels.sources import OVERHANG, FrameLabels, LabelSource, length_mismatch
from tnet.corpus.names import Match, NameIndex, name_key
from tnet.corpus.recordings import check_names
from tnet.formats.annotations import mlf, timeline
from tnet.formats.annotations.columns import NoLabelsError
from tnet.formats.htk import feature_file as htk
from tnet.formats.sheets import find_layout, read_sheet
from tnet.speech.frames import FrameBatch
from tnet.speech.text import as_label
from tnet.speech.types import Interval, Utterance

log = logging.getLogger(__name__)

_PAUSES = (
    "sil",
    "silence",
    "<sil>",
    "[sil]",
    "!sil",
    "pau",
    "pause",
    "<p:>",
    "h#",
    "nonspeech",
    "non-speech",
)


class FoundLabels(NamedTuple):
    entry: str
    intervals: list[Interval]  # from the utterance's start
    is_cut: bool  # whether they are a part of a longer recording's
    may_overlap: bool


def _within(intervals: Sequence[Interval], start: float, end: float) -> list[Interval]:
    """Cut labels to a segment, and count from its start. Reversed ones stay, to be refused."""
    return [
        interval._replace(start=max(interval.start, start) - start, end=min(interval.end, end) - start)
        for interval in intervals
        if (start < interval.end and interval.start < end) or interval.end < interval.start
    ]


class _LabelTier(Mapping[str, Sequence[Interval]]):
    """An utterance's one tier `labels`. It is read on request, since a corpus may have tens of millions."""

    def __init__(self, labels: "TimedLabels", utterance: Utterance) -> None:
        self._labels, self._utterance = labels, utterance

    def __getitem__(self, name: str) -> list[Interval]:
        if name != "labels":
            raise KeyError(name)
        with suppress(NoLabelsError):
            return [
                item.shifted(self._utterance.start) for item in self._labels.find(self._utterance).intervals
            ]
        return []

    def __iter__(self) -> Iterator[str]:
        return iter(["labels"])

    def __len__(self) -> int:
        return 1


class TimedLabels(LabelSource):
    """A CTM, an RTTM, an MLF, or label files that are named after the recordings."""

    def __init__(
        self, source: Path, tier: str | None, gaps: str | None, utterances: Sequence[Utterance]
    ) -> None:
        self._files = files = LabelFiles(source, tier)
        self.name, self.files, self.gaps = source, [source, *files.paths], gaps and as_label(gaps)
        self._index = NameIndex(
            files.entries, utterances, "labels", name_of=mlf.name_in if files.mlf else str
        )
        self._unsplit: dict[str, str] = {}  # for an utterance that is one channel, the id of them all
        self._counts, self._utterances, self._gaps_were_named = Counter[str](), utterances, bool(gaps)

    @cached_property
    def _labels(self) -> set[str]:
        return self._files.labels()

    def class_names(self) -> set[str]:
        return (self._labels | {self.gaps or ""}) - {""}

    def _ends_in_pause(self, utterance: Utterance) -> bool:
        with suppress(TnetError):  # told when the labels are laid over the frames
            header = utterance.audio.source.known_header
            return bool(header and header.duration) and has_pause(
                self.find(utterance).intervals, utterance.duration
            )
        return False

    def name_pauses(self, classes: Sequence[str] | None) -> None:
        """Make the time without labels a class, unless the labels mark the pauses themselves."""
        if self.gaps or (self._files.mlf and not self._utterances):
            return
        name = (
            _PAUSES[0]
            if classes is None
            else next((name for name in classes if name.lower() in _PAUSES), None)
        )
        if name and not any(label.lower() in _PAUSES for label in self._labels):
            is_needed = classes or "" in self._labels or any(map(self._ends_in_pause, self._utterances))
            self.gaps = name if is_needed else None

    def _match(self, utterance: Utterance) -> Match:
        if utterance.id in self._unsplit:
            utterance = replace(utterance, id=self._unsplit[utterance.id])
        files, match = self._files, self._index.find(utterance)
        if match:
            return match
        if files.mlf:  # whose patterns may have wildcards
            for name in (utterance.id, utterance.recording.id) if utterance.recording else ():
                with suppress(NoLabelsError):
                    return Match(files.mlf.find(f"{name}.lab").pattern, name == utterance.id)
            return Match(files.mlf.find(f"{utterance.id}.lab").pattern, True)
        raise NoLabelsError(f"no labels under this name ({files.hint}); add them, or remove the utterance")

    def _tiers(self, utterance: Utterance, entry: str) -> Tiers:
        """Read an entry's tiers. Those of a CTM are its channels, of which the utterance's own is taken."""
        recording, channels = utterance.recording, self._files.channels
        tiers = self._files.read(entry, recording)
        side = f"channel {timeline.channel(utterance)} "  # as tnet names the tiers of several channels
        tiers = {name: tier for name, tier in tiers.items() if name.startswith(side)} or tiers
        if not (channels and recording and (channel := recording.file_channel or utterance.channel)):
            return tiers
        if own := {name: tier for name, tier in tiers.items() if channels[name] == channel}:
            return own
        # Labels of one channel fit audio that is already reduced to one, whatever they call it.
        if len(tiers) == 1 and recording.file_channel:
            if name_key(entry) in {name_key(utterance.id), name_key(recording.id)} - {
                name_key(recording.file_id or "")
            }:
                return tiers
        elif len(tiers) == 1 and (recording.channels == 1 or not self._files.names_channels):
            return tiers
        raise NoLabelsError(
            f"no labels for channel {channel}, but for {min(tiers)}; add them, or choose that channel"
        )

    def find(self, utterance: Utterance) -> FoundLabels:
        entry, is_own = self._match(utterance)
        tiers = self._tiers(utterance, entry)
        intervals = [interval for tier in tiers.values() for interval in tier]
        recording, end = utterance.recording, math.inf if utterance.end is None else utterance.end
        is_cut = utterance.is_segment and not is_own
        if is_own and utterance.is_segment and recording and recording.id == utterance.id:
            # The name could mean either, so the times tell.
            last = max((interval.end for interval in intervals), default=0)
            is_cut = last >= end - utterance.start + framing.OVERRUN_SECONDS
        is_mixed = self._files.is_table and len(tiers) > 1 and not (recording and recording.channels > 1)
        if is_mixed and not self._counts["mixed"]:
            self._counts["mixed"] += 1
            log.warning(
                "warning: %r has one channel, but its labels name several; all of them are used", utterance.id
            )
        intervals = _within(intervals, utterance.start, end) if is_cut else intervals
        return FoundLabels(entry, intervals, is_cut, self._files.may_overlap(tiers))

    def has(self, utterance: Utterance) -> bool:
        try:
            return any(interval.label for interval in self.find(utterance).intervals) or self._gaps_were_named
        except TnetError as error:
            return not isinstance(error, NoLabelsError)

    def flagged(self) -> Callable[[Utterance], str | None] | None:
        """For labels that tnet-align wrote, give what tells why it doubted an utterance, if it did."""
        first = self._files.paths[0].absolute()
        is_table = first.name in ("phones.ctm", "words.ctm")
        folders = first.parents[:1] if is_table else first.parents if first.suffix == ".TextGrid" else ()
        path = next((folder / "scores.csv" for folder in folders if (folder / "scores.csv").is_file()), None)
        if not (path and (layout := find_layout(path)) and {"name", "status"} <= set(layout.columns or ())):
            return None
        sheet = read_sheet(path, layout)
        statuses = {sheet.value(row, "name") or "": sheet.value(row, "status") for _, row in sheet.rows}
        index = NameIndex(statuses, self._utterances, "status")
        self.files = [*self.files, path]
        if (
            self._utterances
            and set(statuses.values()) != {"ok"}
            and not any(map(index.find, self._utterances))
        ):
            raise TnetError(
                f"{path}: tnet-align flagged some utterances, but none of these is named there; "
                "give the INPUT that was aligned. For annotated recordings, align and pack their --clips"
            )

        def doubt(utterance: Utterance) -> str | None:
            status = statuses[match.entry] if (match := index.find(utterance)) else None
            if not status or status.lower() == "ok":
                return None
            self.has(utterance)  # so that its labels are not reported as those of no utterance
            return status

        return doubt

    def attach(self, utterance: Utterance) -> Utterance:
        return replace(utterance, tiers=_LabelTier(self, utterance))

    def _labelled_channels(self, utterance: Utterance) -> dict[int, str]:
        with suppress(TnetError):  # told when the labels are laid over the frames
            if not (utterance.channel or utterance.audio.file_channel) and utterance.audio.channels > 1:
                entry, is_own = self._match(utterance)
                start, end = (0, None) if is_own else (utterance.start, utterance.end)
                tiers = self._tiers(utterance, entry).items()
                return {
                    self._files.channels[name]: name
                    for name, tier in tiers
                    if _within(tier, start, end or math.inf)
                }
        return {}

    def by_channel(self, utterances: Sequence[Utterance]) -> Sequence[Utterance]:
        """Give each utterance the channel that its labels name. Several make an utterance each."""
        if not self._files.names_channels:
            return utterances
        found = []
        for utterance in utterances:
            named = self._labelled_channels(utterance)
            if not named:
                found.append(utterance)
            for number, channel in sorted(named.items()):
                name = f"{utterance.id}-{channel}" if len(named) > 1 else utterance.id
                self._unsplit[name] = utterance.id
                found.append(replace(utterance, id=name, channel=number))
        return check_names(found, self.name)

    def frame_labels(
        self, utterance: Utterance, frames: int, head: FrameBatch, ids: Mapping[str, int]
    ) -> FrameLabels:
        period = htk.period_of(head.frame_shift)
        if self._files.mlf and not (head.audio or self.gaps):
            record = self._files.mlf.by_pattern[self._match(utterance).entry]
            return _counted_frames(record, utterance.id, frames, period, ids)
        shift, lead = head.frame_shift or period / htk.TICKS_A_SECOND, head.audio.lead if head.audio else 0
        entry, intervals, is_cut, may_overlap = self.find(utterance)
        place, may_be_short = self._files.place(entry), self._gaps_were_named or is_cut
        if self._files.may_hold_durations and not is_cut:
            framing.check_not_durations(place, intervals, (frames + 2 * lead) * shift, shift)
        labels = framing.per_frame(place, intervals, frames, shift, lead, ids, may_be_short, may_overlap)
        gaps, overlaps = labels == framing.GAP, labels == framing.OVERLAP
        early = framing.end_early(max((interval.end for interval in intervals), default=0), frames * shift)
        counts = self._counts  # its `update` would cost as much as labelling a short utterance
        counts["utterances"] += 1
        counts["early"] += early
        counts["frames"] += frames
        counts["gaps"] += int(np.count_nonzero(gaps))
        counts["overlaps"] += int(np.count_nonzero(overlaps))
        labels[gaps], labels[overlaps] = ids[self.gaps] if self.gaps else -1, -1
        return labels

    def report(self) -> None:
        counts = self._counts
        if not self._files.mlf:  # whose patterns match without the index
            self._index.report_unused(self.name)
        share = f"{counts['gaps']} of {counts['frames']} frames lie between the labels"
        if self.gaps:
            advice = "" if self._gaps_were_named else f"; if they are no pauses, add --ignore {self.gaps}"
            log.info("%s, and are %r%s", share, self.gaps, advice)
        elif counts["gaps"]:
            log.warning("%s and are ignored; --gaps NAME gives them a class", share)
        if counts["overlaps"]:
            log.warning("%d frames are ignored, since speakers' labels overlap there", counts["overlaps"])
        if 2 * counts["early"] > counts["utterances"]:
            log.warning(
                "warning: in %d of %d utterances the labels end long before the sound. Are their times in "
                "another unit? Whole numbers count samples, or 100 ns in HTK's files; others are seconds",
                counts["early"],
                counts["utterances"],
            )


def _counted_frames(
    record: mlf.MlfRecord, name: str, frames: int, period: int, ids: Mapping[str, int]
) -> FrameLabels:
    """Label frames by count. An MLF for stored features was aligned to those very frames, so it must fit."""
    labels, ends = record.segments(period, ids)
    covered = max(ends, default=0)
    if not frames <= covered <= frames + OVERHANG:
        raise TnetError(f"{length_mismatch(frames, covered)} (counted at {period / 1e4:g} ms a frame)")
    if covered > frames:
        log.warning("%r: %d frames but %d labels; the last labels are dropped", name, frames, covered)
    return mlf.per_frame(labels, ends, frames)
