"""Finding each utterance's time-stamped labels."""

import logging
import math
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from tnet.base.errors import TnetError
from tnet.corpus.extractor import read_headers
from tnet.corpus.labels.framing import OVERRUN_SECONDS
from tnet.corpus.recordings import (
    Recording,
    absolute,
    check_names,
    files_under,
    name_key,
    names_within,
)
from tnet.formats.annotations import ctm, textgrid
from tnet.formats.annotations import label_lines as plain
from tnet.formats.annotations.mlf import Mlf, is_mlf
from tnet.formats.htk.feature_file import TICKS_A_SECOND
from tnet.formats.labels.segments import NoLabelsError, Segment, channel_number, times
from tnet.formats.lists import streamed_lines, tails

log = logging.getLogger(__name__)

_NAME_THEIR_UTTERANCES = (".ctm", ".rttm")
# By preference: beside TIMIT's .phn, or an aligner's TextGrid, the later kinds hold words or transcripts.
_SUFFIXES = (".textgrid", ".phn", ".lab", ".rec", ".seg", ".segs", ".wrd", ".txt", *_NAME_THEIR_UTTERANCES)
_TIMIT_RATE = 16_000


class FoundLabels(NamedTuple):
    place: str  # what goes before a line's number in a message
    segments: list[Segment]
    cut: bool  # whether they are a part of a longer recording's


def _label_files(folder: Path, tier: str | None) -> list[Path]:
    found = list(files_under(folder))
    present = {path.suffix.lower() for path in found}
    kinds = (f".{tier.lower().lstrip('.')}", ".textgrid") if tier else _SUFFIXES
    if not (kind := next((each for each in kinds if each in present), None)):
        raise TnetError(f"{folder}: no label file here ends in {', '.join(kinds)}; check the path and --tier")
    return [path for path in found if path.suffix.lower() == kind]


def _is_of_one_recording(path: Path) -> bool:
    if path.suffix.lower() != ".txt":
        return path.suffix.lower() in set(_SUFFIXES).difference(_NAME_THEIR_UTTERANCES)
    first = next((line for _, line in streamed_lines(path) if line[0] not in "#;"), "")
    return bool(times(first.split()[:2])) and not ctm.is_line(first)


def _channel_numbers(names: set[str]) -> dict[str, int]:
    """Counted from 1, even if the file counts from 0. Nothing if the column holds something else."""
    numbers = {name: number for name in names if (number := channel_number(name)) is not None}
    if len(numbers) < len(names):
        return {}
    return {name: number + (0 in numbers.values() and name.isdecimal()) for name, number in numbers.items()}


def _within(found: list[Segment], start: float, end: float) -> list[Segment]:
    """Segments that end before they start are kept, to be refused."""
    return [
        each._replace(start=max(each.start, start) - start, end=min(each.end, end) - start)
        for each in found
        if (start < each.end and each.start < end) or each.end < each.start
    ]


class TimedLabels:
    """A CTM, an RTTM, an MLF, or label files that are named after the recordings."""

    def __init__(self, source: Path, tier: str | None, recordings: Iterable[Recording]) -> None:
        self._recordings = {each.name: each for each in recordings}
        paths = _label_files(source, tier) if source.is_dir() else [source]
        #: Every file that is read.
        self.files = [source, *paths]
        self.mlf = Mlf(source) if not source.is_dir() and is_mlf(source) else None
        self._paths: dict[str, Path] = {}
        self._channels: dict[str, int] = {}
        self._read: Callable[[str, int], list[Segment]]
        suffix = paths[0].suffix.lower()
        #: Whether nothing but custom says that a line's second number is an end.
        self.may_hold_durations = suffix != ".textgrid"
        if mlf := self.mlf:
            self._entries = list(mlf.by_pattern)
            self._read = lambda entry, _: plain.parse(mlf.by_pattern[entry].lines(), 1 / TICKS_A_SECOND)
        elif suffix not in _NAME_THEIR_UTTERANCES if source.is_dir() else _is_of_one_recording(source):
            names = names_within(paths, source if source.is_dir() else None)
            self._paths, self._entries = dict(zip(names, paths, strict=True)), names
            self._read = lambda entry, rate: (
                textgrid.read(self._paths[entry], tier)
                if suffix == ".textgrid"
                else plain.read(self._paths[entry], rate)
            )
        else:
            table, self.may_hold_durations = ctm.Ctm(paths), False
            self._entries, self._read = list(table.names), lambda entry, _: table.segments(entry)
            self._paths = table.paths if source.is_dir() else {}
            self._channels = _channel_numbers(table.channels)
        if tier and not source.is_dir() and suffix not in (".textgrid", f".{tier.lower().lstrip('.')}"):
            raise TnetError(f"{source}: this file has no tiers; leave out --tier")
        # A file with only channel 1, or only 0, just fills the column in.
        self._names_channels = bool(self._channels) and set(self._channels) not in ({"0"}, {"1"})
        self._read = lru_cache(4)(self._read)  # the stretches of a recording mostly follow each other
        self._by_key: dict[str, list[str]] = defaultdict(list)
        self._by_tail: dict[str, list[str]] = defaultdict(list)
        for entry in () if mlf else self._entries:
            self._by_key[name_key(entry)].append(entry)
            for tail in tails(name_key(entry)):
                self._by_tail[tail].append(entry)
        self._owners: dict[str, str] = {}
        self._unsplit: dict[str, str] = {}  # for an utterance that is one channel, the name of them all
        self._warned = set[str]()

    def labels(self) -> set[str]:
        """Those of the whole source, so that archives of its parts get the same classes."""
        found, failure = set[str](), None
        for entry in self._entries:
            try:
                found.update(each.label for each in self._read(entry, _TIMIT_RATE) if each.label)
            except TnetError as error:  # told when an utterance needs this entry
                failure = failure or error
        if not found:
            raise failure or TnetError(f"{self.files[0]}: every label is empty; check the files and --tier")
        return found

    def _entry(self, name: str, recording: Recording | None) -> tuple[str, bool]:
        """The entry, and whether it goes by the utterance's own name and not by its sound's."""
        wholes = [each for each in (recording.origin, recording.file) if each] if recording else []
        if self.mlf:
            for key in wholes:
                with suppress(NoLabelsError):
                    return self.mlf.find_utterance(name).pattern, True
                with suppress(NoLabelsError):
                    return self.mlf.find_utterance(key).pattern, False
            return self.mlf.find_utterance(name).pattern, True
        if recording and isinstance(recording.source, Path) and not recording.offset:
            by_path = tails(posixpath.splitext(absolute(recording.source))[0])
            keys = [name, *wholes, *by_path] if recording.keyed or recording.is_stretch else by_path
        else:
            keys = [*tails(name), *wholes]
        matches = [(self._by_key.get(name_key(key)), key) for key in keys]
        matches += [(self._by_tail.get(name_key(key)), key) for key in (name, *wholes)]
        found, key = next((each for each in matches if each[0]), (None, ""))
        if not found:
            first = self._entries[0]
            kind = self._paths[first].suffix if self._paths else None
            hint = f"only {kind} files are read here" if kind else f"there are some for {first}"
            raise NoLabelsError(f"no labels under this name ({hint}); add them, or remove the utterance")
        if len(found) > 1:
            raise TnetError(f"both {found[0]!r} and {found[1]!r} could be its labels; rename or remove one")
        return found[0], key in tails(name)

    def _warn_once(self, message: str, *values: object) -> None:
        if message not in self._warned:
            self._warned.add(message)
            log.warning(f"warning: {message}", *values)

    def find(self, name: str) -> FoundLabels:
        recording, name = self._recordings.get(name), self._unsplit.get(name, name)
        entry, own = self._entry(name, recording)
        found = self._read(entry, (recording and recording.rate) or _TIMIT_RATE)
        owner, cut = name, False
        if recording:
            found = self._on_channel(found, recording, entry)
            end = math.inf if recording.end is None else recording.end
            if own and recording.is_stretch and recording.origin in (name, ""):  # it has its recording's name
                own = max((each.end for each in found), default=0) < end - recording.start + OVERRUN_SECONDS
            if cut := recording.is_stretch and not own:
                found = _within(found, recording.start, end)
            if not own:
                owner = recording.file or recording.origin or (str(recording.source) if cut else name)
        wild = self.mlf and self.mlf.by_pattern[entry].is_wild
        if not wild and (first := self._owners.setdefault(entry, owner)) != owner:
            raise TnetError(f"{first!r} also has the labels {entry!r}; name the labels with their folders")
        place = f"{self._paths[entry]}, " if self._paths else ""
        if joined := next((each for each in found if each.joined), None):
            self._warn_once(
                "%sline %d: the words after the times are taken for one label, %r. "
                "If some are further columns, put a tab before those",
                place or f"{self.files[0]}, ",
                joined.line,
                joined.label,
            )
        if not (recording and recording.channels != 1) and len({each.channel for each in found}) > 1:
            self._warn_once("%r has one channel, but its labels name several; all of them are used", name)
        return FoundLabels(place, found, cut)

    def _on_channel(self, found: list[Segment], recording: Recording, entry: str) -> list[Segment]:
        if not self._channels or not (channel := recording.side or recording.channel):
            return found
        if own := [each for each in found if self._channels[each.channel] == channel]:
            return own
        # Labels of one channel fit a sound that is already reduced to one, whatever they call it.
        if len(named := {each.channel for each in found}) == 1:
            if recording.side:
                own_names = {name_key(recording.name), name_key(recording.origin)}
                if name_key(entry) in own_names - {name_key(recording.file)}:
                    return found
            else:
                read_headers([recording])
                if recording.channels == 1 or not self._names_channels:
                    return found
        raise NoLabelsError(
            f"no labels for channel {channel}, but for {min(named)}; add them, or choose that channel"
        )

    def _channels_of(self, recording: Recording) -> dict[int, str]:
        with suppress(TnetError):  # told when the labels are laid over the frames
            if recording.channels > 1 and not recording.chosen_channel:
                found = self.find(recording.name).segments
                return {self._channels[each.channel]: each.channel for each in found}
        return {}

    def by_channel(self, recordings: list[Recording]) -> list[Recording]:
        """Each with the channel that its labels name. Labels on several make an utterance of each."""
        if not self._names_channels:
            return recordings
        read_headers([each for each in recordings if not (each.channel or each.side)])
        found = []
        for each in recordings:
            named = self._channels_of(each)
            found += [] if named else [each]
            for number, channel in sorted(named.items()):
                name = f"{each.name}-{channel}" if len(named) > 1 else each.name
                self._unsplit[name] = each.name
                found.append(replace(each, name=name, channel=number, origin=each.origin or each.name))
        check_names(found, self.files[0])
        self._recordings = {each.name: each for each in found}
        return found
