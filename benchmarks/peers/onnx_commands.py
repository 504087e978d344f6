"""ONNX Runtime, doing what `tnet-transcribe` and `tnet-forward` do."""

import json
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from benchmarks.peers.sharing import CORES, inner_threads, write_transcripts

_ROWS_AT_ONCE, _BATCH = 8192, 1024


def _session(graph: object, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(graph, options)


def transcribe(clips: str, target: str, folder: str, mode: str) -> None:
    """Run the wav2vec 2.0 that `encoder_peer.export_int8` wrote."""
    import soundfile

    session = _session(Path(folder, "model.onnx"), inner_threads(mode))
    letters = json.loads(Path(folder, "letters.json").read_bytes())

    def words(path: Path) -> str:
        samples = soundfile.read(path, dtype="float32")[0]
        (logits,) = session.run(None, {"x": (samples[None] - samples.mean()) / np.sqrt(samples.var() + 1e-7)})
        return "".join(letters[unit] for unit, _ in groupby(logits[0].argmax(1)) if unit).replace("|", " ")

    write_transcripts(words, clips, target, mode)


def forward(archive: str, target: str, graph: str) -> None:
    """Read an archive, and write the outputs with checksums, as tnet does."""
    import h5py

    session = _session(graph, CORES)
    width = session.get_outputs()[0].shape[1]
    with h5py.File(archive) as source, h5py.File(target, "w") as file:
        features, file["offsets"] = source["features"], source["offsets"][()]
        chunk = min(len(features), (1 << 18) // width), width
        outputs = file.create_dataset("features", (len(features), width), "f4", chunks=chunk, fletcher32=True)
        for first in range(0, len(features), _ROWS_AT_ONCE):
            rows = features[first : first + _ROWS_AT_ONCE]
            batches = (rows[start : start + _BATCH] for start in range(0, len(rows), _BATCH))
            outputs[first : first + len(rows)] = np.concatenate(
                [session.run(None, {"x": x})[0] for x in batches]
            )
