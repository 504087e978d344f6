"""The one table of annotation formats. Readers give utterances, and writers take them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tnet.base.kinds import FileKind
from tnet.formats.annotations import (
    answers,
    ctm,
    cues,
    elan,
    elan_writing,
    kaldi_segments,
    label_lines,
    mlf,
    rttm,
    subtitles,
    textgrid,
    transcripts,
)
from tnet.formats.annotations.columns import LabelOptions
from tnet.formats.annotations.document import AnnotationFile, Output
from tnet.speech.types import Origin, Utterance


@dataclass(frozen=True)
class AnnotationFormat:
    suffixes: tuple[str, ...]  # the first is written
    signature: Callable[[Path], bool] | None = None  # knows a file by its content, whatever its suffix
    read: Callable[[Path, LabelOptions], Iterator[Utterance]] | None = None
    write: Callable[[Iterable[Utterance]], Iterator[str]] | None = None  # gives the text, in pieces
    holds_one: bool = False  # whether a file is about one recording, whose name it has
    overlaps: bool = False  # whether labels may overlap, as the turns of different speakers do
    kind: FileKind = FileKind.TEXT  # the kind of file that an output may replace
    #: For the files of editors: reads one as tiers, on the clock of the given recording.
    load: Callable[[Path, Path | None], AnnotationFile] | None = None
    render: Callable[[Output], str] | None = None  # in place of `write`, for a file of tiers

    def has_suffix(self, path: Path) -> bool:
        return path.suffix.lower() in map(str.lower, self.suffixes)


def _read_tiers(path: Path, options: LabelOptions) -> Iterator[Utterance]:
    yield Utterance(path.stem, tiers=load(path).interval_tiers(), origin=Origin(path))


#: Signatures are tried in this order.
FORMATS = {
    "mlf": AnnotationFormat((".mlf",), mlf.recognizes, mlf.read),
    "eaf": AnnotationFormat(
        (".eaf",), None, _read_tiers, holds_one=True, load=elan.load, render=elan_writing.render
    ),
    "textgrid": AnnotationFormat(
        (".TextGrid",), None, _read_tiers, holds_one=True, load=textgrid.load, render=textgrid.render
    ),
    "labels": AnnotationFormat(
        (".phn", ".lab", ".rec", ".seg", ".segs", ".wrd"), None, label_lines.read, holds_one=True
    ),
    "rttm": AnnotationFormat((".rttm",), rttm.recognizes, rttm.read, rttm.write, overlaps=True),
    "ctm": AnnotationFormat((".ctm",), ctm.recognizes, ctm.read, ctm.write),
    "audacity": AnnotationFormat(
        (".txt",), label_lines.recognizes, label_lines.read, label_lines.write, True, kind=FileKind.AUDACITY
    ),
    "segments": AnnotationFormat((".segments",), write=kaldi_segments.write),
    "text": AnnotationFormat((".txt",), write=transcripts.write_lines),
    "json": AnnotationFormat((".json",), write=transcripts.write_json),
    "vtt": AnnotationFormat(
        (".vtt",), write=partial(subtitles.write, form="vtt"), holds_one=True, load=cues.load
    ),
    "srt": AnnotationFormat(
        (".srt",), write=partial(subtitles.write, form="srt"), holds_one=True, load=cues.load
    ),
    "csv": AnnotationFormat((".csv",), write=answers.write, kind=FileKind.ANSWERS),
    "tsv": AnnotationFormat((".tsv",), write=partial(answers.write, separator="\t"), kind=FileKind.ANSWERS),
    "scores": AnnotationFormat((".csv",), write=answers.write_scores),
}
#: The readers of the files that are transcripts with times, by their suffixes in the order of preference.
DOCUMENTS = {form.suffixes[0].lower(): form.load for form in FORMATS.values() if form.load}


def load(path: Path, recording: Path | None = None) -> AnnotationFile:
    """Read an ELAN file, a TextGrid or subtitles."""
    return DOCUMENTS[path.suffix.lower()](path, recording)


def format_to_read(path: Path) -> AnnotationFormat:
    """Find the format of a file of labels. An unknown one is left to the CTM reader to refuse."""
    for form in FORMATS.values():
        if not form.read or (form.holds_one and not form.has_suffix(path)):
            continue
        if form.signature is None or form.signature(path):
            return form
    return FORMATS["ctm"]
