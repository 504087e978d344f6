"""Archives that are read from disk while they are trained on."""

from dataclasses import replace
from functools import partial
from statistics import median

import h5py
import numpy as np

from benchmarks.commands import wall_seconds
from benchmarks.sections.base import Measured, Rows, Run, Section
from benchmarks.tables import markdown
from benchmarks.timing import alternate, isolated, worker
from benchmarks.workloads import SMALL, WORKLOADS

_LARGE_FRAMES = 2 * 10**9 // (4 * SMALL.width)
_DNN_FRAMES = {"cpu": 20_000, "cuda": 500_000}
_UTTERANCES = 10**6


def _growth(run: Run) -> dict[str, list[list[float]]]:
    archives = {"large": run.folder / "large.h5", "tenth": run.folder / "tenth.h5"}
    SMALL.write_frames(archives["large"], _LARGE_FRAMES)
    SMALL.write_frames(archives["tenth"], _LARGE_FRAMES // 10)
    figures: dict[str, list[list[float]]] = {name: [] for name in archives}
    for _ in range(run.rounds):
        for name, path in archives.items():
            # A process for each, since a peak of memory never falls.
            on = (run.device, run.precisions[0])
            figures[name].append(isolated("tnet_side.second_epoch", SMALL, path, "200MB", *on)[1:])
    for path in archives.values():
        path.unlink()
    return figures


def _streamed(run: Run) -> dict[str, list[float]]:
    workload, archive = WORKLOADS["dnn"], run.folder / "dnn.h5"
    workload.write_frames(archive, _DNN_FRAMES[run.device])
    megabytes = archive.stat().st_size // 10**6
    with worker() as ours:

        def speed(memory: str) -> float:
            on = (run.device, run.precisions[0])
            frames, seconds, _ = ours("tnet_side.second_epoch", workload, archive, memory, *on)
            return float(frames / seconds)

        return alternate(
            run.rounds,
            streamed=partial(speed, f"{megabytes // 4}MB"),
            held=partial(speed, f"{megabytes * 4}MB"),
        )


def _opening(run: Run) -> dict[str, list[float]]:
    replace(SMALL, width=4).write_frames(path := run.folder / "many.h5", 5 * _UTTERANCES)
    with h5py.File(path, "a") as file:
        del file["offsets"]
        file["offsets"] = 5 * np.arange(_UTTERANCES + 1)
        file["names"] = [f"utterance{index}" for index in range(_UTTERANCES)]
    return alternate(run.rounds, seconds=partial(wall_seconds, "tnet-info", path))


def measure(run: Run) -> Measured:
    yield "seconds_and_peak_bytes", _growth(run)
    yield "dnn_frames_per_second", _streamed(run)
    yield "opening", _opening(run)


def table(rows: Rows) -> str:
    lines = []
    if growth := rows.get("seconds_and_peak_bytes"):
        (seconds, peak), (tenth_seconds, tenth_peak) = (
            np.median(growth[name], axis=0) for name in ("large", "tenth")
        )
        lines += [
            ["peak of host memory with a 2 GB archive, MB", f"{peak / 1e6:.0f}"],
            ["that memory / with a tenth of the frames", f"{peak / tenth_peak:.2f}"],
            ["its epoch's time / with a tenth of the frames", f"{seconds / tenth_seconds:.1f}"],
        ]
    if speeds := rows.get("dnn_frames_per_second"):
        ratio = median(speeds["streamed"]) / median(speeds["held"])
        lines.append(["speed of `dnn`, streamed / held in memory", f"{ratio:.2f}"])
    if opening := rows.get("opening"):
        lines.append(["`tnet-info` on a million utterances, s", f"{median(opening['seconds']):.2f}"])
    return markdown(["what", "figure"], lines)


STREAMING = Section("Streaming", ("cpu", "cuda"), measure, table)
