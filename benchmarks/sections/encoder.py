"""Packing a pretrained encoder's features: the speed beside `transformers`, and the memory for an hour."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import h5py
import numpy as np
import soundfile

from benchmarks.sections.base import Measured, Rows, Run, Section
from benchmarks.tables import markdown
from benchmarks.timing import alternate, isolated, worker
from tnet.formats.hdf5.archive import Archive

_LAYER, _RATE = 5, 16_000
_CLIPS = {"cpu": 20, "cuda": 500}
_MODES = {"cpu": ("eager", "oneDNN"), "cuda": ("eager",)}


def _write_noise(path: Path, seconds: float, random: np.random.Generator) -> None:
    soundfile.write(path, random.integers(-4000, 4000, round(seconds * _RATE), np.int16), _RATE)


def _difference(ours: Path, theirs: Path) -> float:
    with Archive(ours) as archive, h5py.File(theirs) as file:
        return max(float(np.abs(features - file[name][()]).max()) for name, features in archive.read().each())


def measure_speed(run: Run) -> Measured:
    model, clips, ours, theirs = (run.folder / name for name in ("model", "clips", "ours.h5", "theirs.h5"))
    lengths = (random := np.random.default_rng(0)).uniform(2, 10, _CLIPS[run.device])
    clips.mkdir()
    for index, seconds in enumerate(lengths):
        _write_noise(clips / f"{index}.wav", seconds, random)

    def speed(call: Callable[..., Any], *arguments: object) -> float:
        return float(lengths.sum() / call(*arguments))

    with worker() as tnet, worker() as torch:
        torch("peers.encoder_peer.save_model", model, _LAYER)
        for precision in run.precisions:
            how = run.device, precision
            sides = {
                "tnet": partial(speed, tnet, "tnet_side.packing_seconds", model, _LAYER, clips, ours, *how)
            }
            for mode in _MODES[run.device]:
                sides[mode] = partial(
                    speed,
                    torch,
                    "peers.encoder_peer.packing_seconds",
                    model,
                    _LAYER,
                    clips,
                    theirs,
                    mode,
                    *how,
                )
            alternate(1, **sides)  # which loads the kernels
            speeds = alternate(run.rounds, **sides)
            yield precision, {"speeds": speeds, "difference": _difference(ours, theirs)}


def speed_table(rows: Rows) -> str:
    lines = []
    for precision, row in rows.items():
        speeds = {side: median(rounds) for side, rounds in row["speeds"].items()}
        ours, peer = speeds.pop("tnet"), max(speeds.values())
        lines.append(
            [precision, f"{ours:.1f}", f"{peer:.1f}", f"{ours / peer:.2f}", f"{row['difference']:.1e}"]
        )
    header = [
        "seconds of sound a second",
        "`tnet-pack`",
        "`transformers`' best",
        "ratio",
        "largest difference",
    ]
    return markdown(header, lines)


def measure_hour(run: Run) -> Measured:
    model, talk, archive = (run.folder / name for name in ("model", "talk.wav", "talk.h5"))
    isolated("peers.encoder_peer.save_model", model, _LAYER)
    _write_noise(talk, 3600, np.random.default_rng(0))
    with worker() as tnet:
        tnet("tnet_side.packing_seconds", model, _LAYER, talk, archive, run.device, run.precisions[0])
        yield "one hour", {"memory": tnet("tnet_side.peak_memory"), "disk": archive.stat().st_size}


def hour_table(rows: Rows) -> str:
    lines = [[name, f"{row['memory'] / 1e6:,.0f}", f"{row['disk'] / 1e6:,.0f}"] for name, row in rows.items()]
    return markdown(["recording", "peak of memory, MB", "archive, MB"], lines)


SPEED = Section(
    "Packing with an encoder",
    ("cpu", "cuda"),
    measure_speed,
    speed_table,
)
HOUR = Section("A long recording through an encoder", ("cpu",), measure_hour, hour_table)
