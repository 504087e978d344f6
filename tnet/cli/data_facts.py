"""Descriptions of the sound, features and text that tnet-pack takes."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tnet.corpus.extractor import total_seconds
from tnet.formats import text
from tnet.formats.features import Features
from tnet.speech.frames import FrameBatch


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
    counts = _counts(text.read_groups(path, vocabulary))
    lines = counts["utterances"]
    return {"kind": "text", "lines": lines, "words": counts["frames"] - lines, "vocabulary": len(vocabulary)}


def input_facts(features: Features) -> dict[str, Any]:
    if not (recordings := features.recordings):
        return {"kind": "features", **_counts(features.unpadded(features.padded_groups()))}
    return {
        "kind": "audio",
        "utterances": len(recordings),
        "seconds": round(total_seconds(recordings), 3),
        "sample_rates": sorted({each.rate for each in recordings}),
        "channels": sorted({each.channels for each in recordings}),
        "speakers": len({each.speaker for each in recordings} - {""}) or None,
    }
