"""Saying what a file holds."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

from tnet.api.arguments import corpus_of, refuse_keywords
from tnet.api.runs import compare_runs
from tnet.api.summaries import Summary, archive_facts, as_lines, layer_table, network_facts
from tnet.corpus.annotation_files import is_annotation_file
from tnet.corpus.extractor import feature_stream
from tnet.corpus.recordings import is_audio
from tnet.formats import text
from tnet.formats.hdf5 import common as hdf5
from tnet.formats.hdf5.layouts import is_foreign
from tnet.formats.kaldi.tables import is_specifier
from tnet.formats.networks import is_network, network_file, read_network
from tnet.formats.pretrained.files import is_checkpoint
from tnet.speech.frames import FrameBatch
from tnet.speech.types import Corpus


def _counts(batches: Iterable[FrameBatch]) -> dict[str, Any]:
    utterances = frames = 0
    for batch in batches:
        utterances, frames = utterances + len(batch.names), frames + len(batch.features)
    return {
        "utterances": utterances,
        "frames": frames,
        "width": batch.features.shape[1],
        "frame_shift": batch.frame_shift,
        "classes": batch.classes,
        "datasets": {
            name: f"{column.dtype} {(frames, *column.shape[1:])}" for name, column in batch.columns.items()
        },
    }


def _text_facts(path: Path) -> dict[str, Any]:
    vocabulary = text.count_vocabulary(path)
    counts = _counts(text.read_batches(path, vocabulary))
    lines = counts["utterances"]
    return {"kind": "text", "lines": lines, "words": counts["frames"] - lines, "vocabulary": len(vocabulary)}


def _corpus_facts(corpus: Corpus) -> dict[str, Any]:
    if not corpus.is_audio:
        return {"kind": "features", **_counts(feature_stream(corpus).batches())}
    return {
        "kind": "audio",
        "utterances": len(corpus),
        "seconds": round(sum(utterance.duration for utterance in corpus), 3),
        "sample_rates": sorted({utterance.audio.sample_rate for utterance in corpus}),
        "channels": sorted({utterance.audio.channels for utterance in corpus}),
        "speakers": len({utterance.speaker for utterance in corpus} - {None}) or None,
    }


def _file_summary(source: str | PathLike[str]) -> Summary | None:
    """Describe a file that is no corpus, or an archive whose header tells all."""
    path = network_file(Path(source))
    is_file = not (is_specifier(source) or path.is_dir())
    if is_file and is_annotation_file(path.name):
        return None
    if is_checkpoint(path) or (is_file and is_network(path)):
        network = read_network(Path(source))
        facts = network_facts(network)
        return Summary(f"{as_lines(facts)}\n{layer_table(network)}", **facts)
    if is_file and hdf5.is_hdf5(path) and not is_foreign(path):
        facts = archive_facts(path)
    elif is_file and path.suffix.lower() == ".txt" and not is_audio(path):
        facts = _text_facts(path)
    else:
        return None
    return Summary(as_lines(facts), **facts)


def info(source: Any, **options: Any) -> Summary:
    """Describe a network, an archive, a text, a corpus or some runs, as `tnet-info` does.

    Args:
        source: A file, a corpus, or anything that `read_corpus` takes; or a run's folder, a list of
            those, or a pattern such as `runs/*`.
        options: For audio and features, the keywords of `read_corpus` that `Model` lists.

    Example:
        >>> tnet.info("clips/").seconds
        12.5
    """
    summary = compare_runs(source) or (_file_summary(source) if isinstance(source, str | PathLike) else None)
    if summary:
        refuse_keywords(f"{source}: this is not audio", options | {"allow_commands": False})
        return summary
    corpus, rest = corpus_of(source, options)
    refuse_keywords("tnet.info describes its input as it is", rest | {"allow_commands": False})
    facts = _corpus_facts(corpus)
    return Summary(as_lines(facts), **facts)
