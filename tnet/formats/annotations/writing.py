"""Writing utterances' segments as a CTM, an RTTM, Kaldi's `segments`, TextGrids or Audacity's labels."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tnet.base.errors import TnetError
from tnet.base.files import Inputs, write_text
from tnet.base.kinds import FileKind
from tnet.corpus.recordings import Recording
from tnet.formats.annotations import ctm, textgrid
from tnet.formats.annotations.textgrid import Interval
from tnet.formats.htk.sets import output_path
from tnet.formats.kaldi.tables import is_specifier
from tnet.formats.labels.segments import one_word

_FORMS = {
    ".ctm": "ctm",
    ".rttm": "rttm",
    ".segments": "segments",
    ".textgrid": "textgrid",
    ".txt": "audacity",
}
_IN_FOLDERS = {"textgrid": ".TextGrid", "audacity": ".txt"}


class Segmented(NamedTuple):
    name: str
    duration: float
    tiers: list[list[Interval]]  # one for each softmax block


def _lines(utterances: Iterable[Segmented]) -> Iterator[ctm.Line]:
    for each in utterances:
        for channel, tier in enumerate(each.tiers, 1):
            yield from ((each.name, channel, *interval) for interval in tier)


def _rttm(utterances: Iterable[Segmented]) -> Iterator[str]:
    for line in _lines(utterances):
        *where, label = ctm.as_words(line)
        yield f"SPEAKER {' '.join(where)} <NA> <NA> {label} <NA> <NA>\n"


def _kaldi(utterances: Iterable[Segmented], recordings: Mapping[str, Recording]) -> Iterator[str]:
    """The segments of a stretch are given in the time of its recording, so that the same wav.scp serves."""
    for name, _, tiers in utterances:
        source = recordings.get(name) or Recording(name, "")
        channel = f" {source.channel - 1}" if source.channel else ""  # Kaldi counts from 0
        spans = {(source.start + start, source.start + end) for tier in tiers for start, end, _ in tier}
        for start, end in sorted(spans):
            key = f"{one_word(name)}-{1000 * start:08.0f}-{1000 * end:08.0f}"
            yield f"{key} {one_word(source.origin or name)} {start:.3f} {end:.3f}{channel}\n"


def _textgrid(each: Segmented) -> Iterator[str]:
    names = ["classes", *(f"classes{number}" for number in range(2, len(each.tiers) + 1))]
    yield textgrid.long_form(dict(zip(names, each.tiers, strict=True)), each.duration)


def _audacity(each: Segmented) -> Iterator[str]:
    for start, end, label in sorted(interval for tier in each.tiers for interval in tier):
        yield f"{start:.6f}\t{end:.6f}\t{' '.join(label.split())}\n"


def distinct(utterances: Iterable[Any], key: Callable[[str], object]) -> Iterator[Any]:
    """Refuses two utterances whose names have the same `key`."""
    owners: dict[object, str] = {}
    for each in utterances:
        if (own := key(each.name)) in owners:
            raise TnetError(
                f"the utterances {owners[own]!r} and {each.name!r} would be one in the output; rename one"
            )
        owners[own] = each.name
        yield each


class SegmentOutput(NamedTuple):
    form: str
    target: str
    is_folder: bool

    def _write(self, path: Path, texts: Iterable[str]) -> None:
        # Audacity's suffix is also that of transcripts, which must not be replaced.
        kind = FileKind.AUDACITY if self.form == "audacity" else FileKind.TEXT
        write_text(path, texts, kind)

    def _only_one(self, utterances: Iterable[Segmented]) -> Iterator[Segmented]:
        for index, each in enumerate(utterances):
            if index:
                raise TnetError(
                    f"{self.target}: this file holds one utterance, but there are several; "
                    f"give {self.form}:FOLDER to get a file for each"
                )
            yield each

    def write(self, utterances: Iterable[Segmented], inputs: Inputs, recordings: Iterable[Recording]) -> None:
        path, text_of = Path(self.target), _textgrid if self.form == "textgrid" else _audacity
        if self.is_folder:

            def path_of(name: str) -> Path:
                return output_path(f"{path}/{name}{_IN_FOLDERS[self.form]}", self.target, inputs).resolve()

            for each in distinct(utterances, path_of):
                path_of(each.name).parent.mkdir(parents=True, exist_ok=True)
                self._write(path_of(each.name), text_of(each))
            return
        inputs.check_spared(path)
        utterances = distinct(utterances, one_word)
        if self.form == "ctm":
            write_text(path, (" ".join(ctm.as_words(line)) + "\n" for line in _lines(utterances)))
        elif self.form == "rttm":
            self._write(path, _rttm(utterances))
        elif self.form == "segments":
            self._write(path, _kaldi(utterances, {each.name: each for each in recordings}))
        else:
            self._write(path, (text for each in self._only_one(utterances) for text in text_of(each)))


def segment_output(target: str) -> SegmentOutput | None:
    """None if the name asks for no segments."""
    prefix, _, folder = target.partition(":")
    if folder and prefix.lower() in _IN_FOLDERS:
        return SegmentOutput(prefix.lower(), folder, True)
    if is_specifier(target) or (folder and prefix.lower() == "htk"):
        return None
    path = Path(target)
    form = "segments" if path.name == "segments" else _FORMS.get(path.suffix.lower())
    return SegmentOutput(form, target, False) if form else None
