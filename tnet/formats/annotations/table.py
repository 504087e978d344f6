"""The one table of annotation formats. Readers give utterances, and writers take them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tnet.base.kinds import FileKind
from tnet.formats.annotations import (
    answers,
    ctm,
    kaldi_segments,
    label_lines,
    mlf,
    rttm,
    subtitles,
    textgrid,
    transcripts,
)
from tnet.formats.annotations.columns import LabelOptions
from tnet.speech.types import Utterance


@dataclass(frozen=True)
class AnnotationFormat:
    suffixes: tuple[str, ...]  # the first is written
    signature: Callable[[Path], bool] | None = None  # knows a file by its content, whatever its suffix
    read: Callable[[Path, LabelOptions], Iterator[Utterance]] | None = None
    write: Callable[[Iterable[Utterance]], Iterator[str]] | None = None  # gives the text, in pieces
    holds_one: bool = False  # whether a file is about one recording, whose name it has
    overlaps: bool = False  # whether labels may overlap, as the turns of different speakers do
    kind: FileKind = FileKind.TEXT  # the kind of file that an output may replace

    def has_suffix(self, path: Path) -> bool:
        return path.suffix.lower() in map(str.lower, self.suffixes)


#: Signatures are tried in this order.
FORMATS = {
    "mlf": AnnotationFormat((".mlf",), mlf.recognizes, mlf.read),
    "textgrid": AnnotationFormat((".TextGrid",), None, textgrid.read, textgrid.write, holds_one=True),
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
    "srt": AnnotationFormat((".srt",), write=partial(subtitles.write, form="srt"), holds_one=True),
    "vtt": AnnotationFormat((".vtt",), write=partial(subtitles.write, form="vtt"), holds_one=True),
    "csv": AnnotationFormat((".csv",), write=answers.write, kind=FileKind.ANSWERS),
    "tsv": AnnotationFormat((".tsv",), write=partial(answers.write, separator="\t"), kind=FileKind.ANSWERS),
    "scores": AnnotationFormat((".csv",), write=answers.write_scores),
}


def format_to_read(path: Path) -> AnnotationFormat:
    """Find the format of a file of labels. An unknown one is left to the CTM reader to refuse."""
    for form in FORMATS.values():
        if not form.read or (form.holds_one and not form.has_suffix(path)):
            continue
        if form.signature is None or form.signature(path):
            return form
    return FORMATS["ctm"]
