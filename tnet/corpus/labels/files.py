"""A file or folder of labels with times, as entries that can be read by name."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from operator import itemgetter
from pathlib import Path
from typing import Any

from tnet.base.errors import TnetError, suggest
from tnet.base.folders import files_under
from tnet.base.spill import Spill
from tnet.corpus.names import names_within
from tnet.formats.annotations.columns import LabelOptions, channel_numbers
from tnet.formats.annotations.mlf import Mlf
from tnet.formats.annotations.table import FORMATS, format_to_read
from tnet.speech.text import as_label, composed
from tnet.speech.types import Interval, Recording

Tiers = Mapping[str, Sequence[Interval]]
#: By preference: beside TIMIT's .phn, or an aligner's TextGrid, the later kinds hold words or transcripts.
_SUFFIXES = [
    suffix.lower()
    for name in ("textgrid", "labels", "audacity", "ctm", "rttm", "eaf")
    for suffix in FORMATS[name].suffixes
]
_TIERED = (".textgrid", ".eaf")
_USUAL_TIERS = ("phones", "phone", "phonemes", "phoneme")
_TIMIT_RATE = 16_000
_LEAST_PAUSE = 0.035  # seconds; an aligner's last frame ends a window before the recording


def _label_files(folder: Path, tier: str | None) -> list[Path]:
    found = list(files_under(folder))
    present = {path.suffix.lower() for path in found}
    wanted = (f".{tier.lower().lstrip('.')}", *_TIERED) if tier else _SUFFIXES
    if not (chosen := next((suffix for suffix in wanted if suffix in present), None)):
        raise TnetError(
            f"{folder}: no label file here ends in {', '.join(wanted)}; check the path and --tier"
        )
    return [path for path in found if path.suffix.lower() == chosen]


def has_pause(intervals: Sequence[Interval], end: float = 0) -> bool:
    """Whether some time before the last interval's end, or before `end`, has no label."""
    covered = 0.0
    for interval in sorted(intervals, key=itemgetter(0)):
        if interval.label and interval.start > covered + _LEAST_PAUSE:
            return True
        covered, end = max(covered, interval.end if interval.label else 0), max(end, interval.end)
    return end > covered + _LEAST_PAUSE


def chosen_tiers(tiers: Tiers, tier: str | None, path: Path) -> Tiers:
    """Take the tier of that name, or without one the only tier, or the one that is named for phones.

    Tiers such as `ida - phones` and `ove - phones`, one for each speaker, are together the tier `phones`.
    """
    if not tiers:
        raise TnetError(f"{path}: there is no interval tier; points label no frames, so add one")
    kinds = {name: name.strip().rpartition(" - ")[2].casefold() for name in tiers}
    present = set(kinds.values())
    wanted = [composed(tier).casefold()] if tier else present if len(present) == 1 else _USUAL_TIERS
    chosen = [name for name in tiers if name.strip().casefold() in wanted]
    if len(chosen) > 1 or not (chosen or present.intersection(wanted) or tier):
        remedy = "rename one" if tier else "choose one with --tier"
        raise TnetError(f"{path}: the labels could be in any of the tiers {list(tiers)}; {remedy}")
    chosen = chosen or [name for name in tiers if kinds[name] in wanted]
    if not chosen:
        raise TnetError(f"{path}: there is no interval tier {tier!r}; {suggest(tier or '', tiers)}")
    return {
        name: [
            Interval(start, end, as_label(label), score, line)
            for start, end, label, score, line in tiers[name]
        ]
        for name in chosen
    }


class LabelFiles:
    """An entry is a file that is about one recording, a name in a CTM or an RTTM, or a pattern in an MLF."""

    def __init__(self, source: Path, tier: str | None) -> None:
        self._source, self._tier, self._options = source, tier, LabelOptions()
        self._is_folder = source.is_dir()
        self.paths = _label_files(source, tier) if self._is_folder else [source]
        suffix = self.paths[0].suffix.lower()
        self._form = format_to_read(self.paths[0])
        if self._is_folder and suffix not in (*_TIERED, ".ctm", ".rttm"):
            self._form = FORMATS["labels"]
        if tier and not self._is_folder and suffix not in (*_TIERED, f".{tier.lower().lstrip('.')}"):
            raise TnetError(f"{source}: this file has no tiers; leave out --tier")
        self.mlf = Mlf(source) if self._form is FORMATS["mlf"] else None
        #: Whether each line names its utterance and its channel.
        self.is_table = not (self.mlf or self._form.holds_one)
        #: Whether nothing but custom says that a line's second number is an end.
        self.may_hold_durations = not self.is_table and suffix not in _TIERED
        #: The file of each entry.
        self.entries: dict[str, Path] = {}
        self.channels: dict[str, int] = {}
        if self.mlf:
            self.entries = dict.fromkeys(self.mlf.by_pattern, source)
        elif self.is_table:
            self._read_tables()
        else:
            names = names_within(self.paths, source if self._is_folder else None)
            self.entries = dict(zip(names, self.paths, strict=True))
        # A file with only channel 1, or only 0, just fills the column in.
        self.names_channels = bool(self.channels) and set(self.channels) not in ({"0"}, {"1"})
        self._cached = lru_cache(4)(self._read)  # the segments of a recording mostly follow each other

    def _read_tables(self) -> None:
        """Keep the lines on disk, run by run, since those of an utterance need not follow each other."""
        assert self._form.read
        self._runs, self._runs_of = Spill[int, dict[str, list[Any]]](), defaultdict[str, list[int]](list)
        channels = set[str]()
        for path in self.paths:
            for utterance in self._form.read(path, self._options):
                self._runs_of[utterance.id].append(len(self._runs))
                # Plain tuples are pickled several times faster.
                self._runs[len(self._runs)] = {
                    name: [*map(tuple, tier)] for name, tier in utterance.tiers.items()
                }
                self.entries[utterance.id] = path
                channels.update(utterance.tiers)
        if not self.entries:
            raise TnetError(f"{self.paths[0]}: there are no labels in this file; check how it was made")
        self.channels = channel_numbers(channels)

    def _read(self, entry: str, sample_rate: int) -> Tiers:
        path, self._options.sample_rate = self.entries[entry], sample_rate
        if self.mlf:
            return self.mlf.by_pattern[entry].utterance(path, self._options).tiers
        if self.is_table:
            tiers = defaultdict[str, list[Interval]](list)
            for run in self._runs_of[entry]:
                for channel, rows in self._runs[run].items():
                    tiers[channel] += map(Interval._make, rows)
            return dict(tiers)
        assert self._form.read
        (utterance,) = self._form.read(path, self._options)
        return chosen_tiers(utterance.tiers, self._tier, path) if self._form.load else utterance.tiers

    def read(self, entry: str, recording: Recording | None = None) -> Tiers:
        """Read an entry. Times that are whole numbers count the samples of `recording`, once that is open."""
        header = recording.source.known_header if recording else None
        return self._cached(entry, header.sample_rate if header else _TIMIT_RATE)

    def labels(self) -> set[str]:
        """Collect the labels of all entries. The empty one stands for any pause before or between them."""
        found, failure = set[str](), None
        for entry in self.entries:
            try:
                for tier in self.read(entry).values():
                    found.update(interval.label for interval in tier if interval.label)
                    if "" not in found and has_pause(tier):
                        found.add("")
            except TnetError as error:  # told when an utterance needs this entry
                failure = failure or error
        if not found - {""}:
            raise failure or TnetError(f"{self._source}: every label is empty; check the files and --tier")
        return found

    def may_overlap(self, tiers: Tiers) -> bool:
        """Whether these tiers are the turns of speakers."""
        return self._form.overlaps or any(" - " in name for name in tiers)

    def place(self, entry: str) -> str:
        """Give what goes before a line's number in a message."""
        return f"{self.entries[entry]}, " if self._is_folder or self._form.holds_one else ""

    @property
    def hint(self) -> str:
        """What to tell a user whose utterance has no entry."""
        if self._is_folder or self._form.holds_one:
            return f"only {self.paths[0].suffix} files are read here"
        return f"there are some for {next(iter(self.entries))}"
