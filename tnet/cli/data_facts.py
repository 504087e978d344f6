"""Descriptions of the sound, features and text that tnet-pack takes."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tnet.corpus.extractor import feature_stream
from tnet.formats import text
from tnet.speech.frames import FrameBatch
from tnet.speech.types import Corpus


def _counts(groups: Iterable[FrameBatch]) -> dict[str, Any]:
    utterances = frames = 0
    for group in groups:
        utterances, frames = utterances + len(group.names), frames + len(group.features)
    return {
        "utterances": utterances,
        "frames": frames,
        "width": group.features.shape[1],
        "frame_shift": group.frame_shift,
        "classes": group.classes,
        "datasets": {
            name: f"{each.dtype} {(frames, *each.shape[1:])}" for name, each in group.columns.items()
        },
    }


def text_facts(path: Path) -> dict[str, Any]:
    vocabulary = text.count_vocabulary(path)
    counts = _counts(text.read_batches(path, vocabulary))
    lines = counts["utterances"]
    return {"kind": "text", "lines": lines, "words": counts["frames"] - lines, "vocabulary": len(vocabulary)}


def input_facts(corpus: Corpus) -> dict[str, Any]:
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
