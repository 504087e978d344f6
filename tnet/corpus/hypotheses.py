"""Texts without their audio: references, and what any program recognised."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path

from tnet.base.errors import TnetError, located
from tnet.base.files import File
from tnet.base.text import first_line, read_lines
from tnet.corpus.listings import add_entries
from tnet.corpus.names import NameIndex, some
from tnet.corpus.speakers import with_speakers
from tnet.corpus.texts import Transcripts
from tnet.formats import data_directory
from tnet.formats.annotations import ctm
from tnet.formats.annotations.columns import LabelOptions
from tnet.formats.sheets import find_layout, read_sheet
from tnet.speech.types import Corpus, Utterance

log = logging.getLogger(__name__)

#: A file or folder, texts by name, or utterances that have texts.
Texts = File | Mapping[str, str] | Iterable[Utterance]
_TRN = re.compile(r"(.*)\(([^\s()]+)(?: -?\d+)?\)")  # Sphinx puts a score after the name
_ANSWERS = ("hypothesis", "hyp", "prediction", "pred_text")  # the last is NeMo's


def _of_trn(path: Path) -> dict[str, str]:
    """Read NIST's lines of `words... (name)`. Gives nothing for a file of another kind."""
    is_named_so = path.suffix.lower() == ".trn"
    if path.is_dir() or not (_TRN.fullmatch(first_line(path)) or is_named_so):
        return {}
    lines = [(number, _TRN.fullmatch(line)) for number, line in read_lines(path)]
    entries = [((path, number), match[2], match[1]) for number, match in lines if match]
    texts: dict[str, str] = {}
    if is_named_so or len({name for _, name, _ in entries}) > max(1, len(lines) / 2):
        if unnamed := [number for number, match in lines if not match]:
            raise TnetError(f"{path}, line {unnamed[0]}: it does not end in (NAME); add the utterance's name")
        add_entries(texts, entries, "transcript")
    return texts


def _of_ctm(path: Path) -> dict[str, str]:
    words: dict[str, list[str]] = {}
    for utterance in ctm.read(path, LabelOptions()) if path.suffix.lower() == ".ctm" else ():
        labels = (word.label for tier in utterance.tiers.values() for word in tier)
        words.setdefault(utterance.id, []).extend(labels)
    return {name: " ".join(labels) for name, labels in words.items()}


def _of_answers(path: Path) -> dict[str, str]:
    """Read a table's column of hypotheses, if it has one. Its column `text` then holds the references."""
    layout, texts = None if path.is_dir() else find_layout(path), dict[str, str]()
    column = layout and next((name for name in _ANSWERS if name in (layout.columns or ())), None)
    if layout and column:
        sheet = read_sheet(path, layout)
        key = sheet.column("sound", "name")
        rows = ((origin, sheet.value(row, key) or "", sheet.value(row, column)) for origin, row in sheet.rows)
        add_entries(texts, rows, "hypothesis")
        sheet.report_unused(key, column)
        if not texts:
            raise TnetError(f"{path}: the column {column!r} is empty; fill it, or remove it")
    return texts


def read_texts(source: Texts, name: str, known: Sequence[Utterance] = ()) -> Corpus:
    """Give an utterance for each text. Hypotheses come with the references, which are then `known`."""
    files: Sequence[Path] = []
    if isinstance(source, str | PathLike):
        path, name = Path(source), str(source)
        source, files = _of_ctm(path) or _of_trn(path) or (_of_answers(path) if known else {}), [path]
        if not source:
            transcripts = Transcripts(path, known)
            source, files = transcripts.listed(), transcripts.files
    if isinstance(source, Mapping):
        source = [Utterance(str(key), text=text) for key, text in source.items()]
    utterances = list(source) if isinstance(source, Iterable) else []
    if not utterances or not all(isinstance(getattr(item, "text", None), str) for item in utterances):
        raise TnetError(f"{name}: some or all texts are missing; give 'name words...' for each utterance")
    return Corpus(name, utterances, tuple(files))


def read_references(source: Texts, speakers: File | None) -> Corpus:
    """Read references with their `speakers`, by default those of their Kaldi data directory."""
    corpus = read_texts(source, "the references")
    names = [utterance.id for utterance in corpus]
    if (
        corpus.files
        and Path(corpus.name).is_file()
        and all(name.isalpha() and len(name) > 1 for name in names)
    ):
        log.warning(
            "%s: %s are taken as names; if they were said, start each line with a name", source, some(names)
        )
    if not speakers and corpus.files and corpus.files[0].name == data_directory.TEXT:
        beside = corpus.files[0].with_name(data_directory.SPEAKERS)
        speakers = beside if beside.is_file() else None
    return with_speakers(corpus, Path(speakers)) if speakers else corpus


def matched(hypotheses: Corpus, references: Corpus) -> list[str | None]:
    """Give the hypothesis for each reference, or None where there is none."""
    texts = {utterance.id: utterance.text for utterance in hypotheses}
    index = NameIndex(texts, references.utterances, "hypothesis", by_recording=False)
    with located(hypotheses.name):
        found = [texts[match.entry] if match else None for match in map(index.find, references)]
    missing = [utterance.id for utterance, text in zip(references, found, strict=True) if text is None]
    if len(missing) == len(found):
        raise TnetError(
            f"{hypotheses.name}: its names ({some(list(texts))}) are not those of {references.name} "
            f"({some(missing)}); start each line with the utterance's name"
        )
    if missing:
        log.warning(
            "%s has no text for %d utterance(s), whose words count as deleted: %s",
            hypotheses.name,
            len(missing),
            some(missing),
        )
    index.report_unused(hypotheses.name)
    return found
