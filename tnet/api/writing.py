"""Writing results: those that are in memory, and those of a whole corpus while they are made."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from tqdm import tqdm

from tnet.api.arguments import as_corpus, corpus_of, validated
from tnet.api.forwarding import Forwarding, SegmentOptions
from tnet.api.model import Model, runtime_of
from tnet.base.errors import TnetError, located
from tnet.base.files import File, Inputs, as_path
from tnet.formats.annotations import transcripts
from tnet.formats.annotations.table import FORMATS
from tnet.formats.annotations.writing import (
    ANSWER_FORMATS,
    SEGMENT_FORMATS,
    WORD_FORMATS,
    AnnotationOutput,
    annotation_output,
    distinct_lines,
)
from tnet.formats.features import choose_writer
from tnet.inference.decoding.selection import Selection
from tnet.inference.decoding.vocabulary import SearchOptions
from tnet.inference.results import hypothesis, units_of, with_hypothesis
from tnet.speech.frames import grouped
from tnet.speech.stream import UtteranceStream
from tnet.speech.tokenizer import Tokenizer
from tnet.speech.types import Utterance

log = logging.getLogger(__name__)


def _name(output: File) -> str:
    """Give an OUTPUT as it was typed, since a Kaldi specifier is no path."""
    path = as_path(output)
    return output if isinstance(output, str) else str(path)


def _output(
    target: str, forms: Sequence[str], inputs: Inputs, planned: Sequence[Utterance]
) -> AnnotationOutput:
    output = annotation_output(target, forms, inputs, planned)
    if not output:
        suffixes = ", ".join(dict.fromkeys(FORMATS[form].suffixes[0] for form in forms))
        raise TnetError(f"{target}: the name tells no format for these results; end it in one of {suffixes}")
    return output


def _forms_for(utterances: Sequence[Utterance]) -> list[str]:
    """List the formats that can hold what is known of some utterances, by preference."""
    tiers = {name for utterance in utterances for name in utterance.tiers}
    known = {
        ("scores",): any(utterance.status for utterance in utterances),
        WORD_FORMATS: "words" in tiers or not utterances,
        SEGMENT_FORMATS: bool(tiers) or not utterances,
        ("text",): any(utterance.text is not None for utterance in utterances),
        ANSWER_FORMATS: not tiers or any(utterance.label for utterance in utterances),
    }
    return [form for forms, fits in known.items() if fits for form in forms]


def write(
    results: Iterable[Utterance] | Mapping[str, Any], output: File, *, allow_commands: bool = False
) -> None:
    """Write results to any OUTPUT of the commands.

    Args:
        results: The utterances from `recognize`, `segment`, `classify` or `align`, or the arrays by name
            from `predict`.
        output: A file whose suffix tells the format, a folder as in `textgrid:DIR`, or a Kaldi table.
        allow_commands: Whether a Kaldi table may go to a shell command.

    Example:
        >>> tnet.write(model.recognize("talk.wav"), "talk.srt")
        >>> tnet.write(aligner.align(corpus), "textgrid:grids")
    """
    target = _name(output)
    if isinstance(results, Mapping):
        arrays = {str(name): np.asarray(rows) for name, rows in results.items()}
        if not arrays:
            raise TnetError(f"{target}: there are no arrays to write; give some by name")
        vectors = all(rows.ndim == 1 or not rows.size for rows in arrays.values())
        items = ((name, {"features": np.atleast_2d(rows)}) for name, rows in arrays.items())
        writer = choose_writer(target, Inputs([]), commands=allow_commands, vectors=vectors)
        writer(UtteranceStream(grouped("the arrays", items)))
        return
    corpus = as_corpus(list(results) if isinstance(results, Iterable) else [results])
    forms = _forms_for(corpus.utterances)
    _output(target, forms, Inputs(corpus.files), corpus.utterances).write(corpus)


def forward(
    model: Model | File,
    corpus: Any,
    output: File,
    *,
    device: str | None = None,
    precision: str | None = None,
    **options: Any,
) -> None:
    """Do what `tnet-forward` does. The results are written as they are made, so a corpus may be of any size.

    Args:
        model: A model, or its file.
        corpus: The utterances, as `Model` describes them.
        output: Where to write rows, segments or a classifier's answers. The name tells which.
        device, precision: For a model's file, as in `load`.
        options: The command's other flags.

    Example:
        >>> tnet.forward(model, "train.h5", "bottleneck.h5", layer="linear2")
    """
    runtime, target = runtime_of(model, device, precision), _name(output)
    corpus, rest = corpus_of(corpus, options, tool="TFEACAT")
    chosen, commands = validated(SegmentOptions, rest), bool(options.get("allow_commands"))
    forwarding = Forwarding(runtime, corpus, chosen, commands)
    inputs, selection = Inputs(forwarding.files), chosen.selection(forwarding.network)
    written = annotation_output(target, SEGMENT_FORMATS + ANSWER_FORMATS, inputs, corpus.audio_utterances)
    is_segments = written and written.form in SEGMENT_FORMATS
    if not is_segments and selection != Selection():
        raise TnetError(
            f"{target}: this gets no segments; leave out --keep, --min-duration and --pad, "
            "or write segments such as a .ctm"
        )
    if written:
        if written.form == "segments" and not selection.keep:
            log.warning("warning: Kaldi's segments name no classes, and all are written; --keep chooses some")
        with forwarding.segments(target) if is_segments else forwarding.classes(target) as utterances:
            written.write(utterances)
        return
    little_endian = bool(corpus.features and corpus.features.little_endian)
    writer = choose_writer(target, inputs, little_endian, commands, vectors=forwarding.network.timing.pools)
    with forwarding.rows() as rows:
        writer(rows)


def _logging_errors(recognized: Iterable[Utterance], tokenizer: Tokenizer) -> Iterator[Utterance]:
    """Pass utterances on, and log at the end how their words differ from their transcripts."""
    from tnet.inference.scoring.error_rates import ErrorCounts  # only here, to spare other runs' start

    total = ErrorCounts()
    for utterance in recognized:
        if utterance.text is not None:
            total += ErrorCounts.of(utterance.text, hypothesis(utterance), tokenizer.orthography)
        yield utterance
    log.info("word error rate against the transcripts: %.2f%%", 100 * total.word_error_rate)


def transcribe(
    model: Model | File,
    corpus: Any,
    output: File | None = None,
    *,
    device: str | None = None,
    precision: str | None = None,
    **options: Any,
) -> None:
    """Do what `tnet-transcribe` does. The words are written as they are found.

    Args:
        model: A recogniser, or its file.
        corpus: The utterances, as `Model` describes them.
        output: Where to write the words. Without it, or with "-", they are printed.
        device, precision: For a model's file, as in `load`.
        options: Those of `Model.recognize`.

    Example:
        >>> tnet.transcribe("run/final.h5", "talks/", "srt:subtitles", lm="sentences.txt")
    """
    runtime, written = runtime_of(model, device, precision), None
    with located(runtime.name):
        tokenizer = Tokenizer(units_of(runtime.network))
    corpus, rest = corpus_of(corpus, options)
    search = validated(SearchOptions, rest)
    with runtime.lock:
        extractor = runtime.extractor(runtime.network) if corpus.is_audio else None
    if output is not None and _name(output) != "-":
        inputs = Inputs([*runtime.files(corpus, extractor), *search.files])
        written = _output(_name(output), WORD_FORMATS, inputs, corpus.audio_utterances)
    with runtime.recognized(corpus, search) as recognized:
        has_references = options.get("text") or options.get("tier")
        found = map(with_hypothesis, _logging_errors(recognized, tokenizer) if has_references else recognized)
        if written:
            written.write(found)
        else:
            for line in transcripts.write_lines(distinct_lines(found)):
                tqdm.write(line, end="")
