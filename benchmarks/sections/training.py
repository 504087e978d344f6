"""Training on the reference workloads, beside PyTorch, Kaldi and the floors."""

import os
import platform
import sys
import time
import traceback
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from statistics import geometric_mean, median
from typing import Any
from unittest import mock

from benchmarks.peers import kaldi_peer
from benchmarks.sections.base import Measured, Rows, Run, Section
from benchmarks.tables import markdown
from benchmarks.timing import alternate, worker
from benchmarks.workloads import RECOGNIZERS, WORKLOADS
from tnet.base.native.processor import HAS_BF16

# On a GPU, the compiled mode is graphed too.
_MODES = {"cpu": ("eager", "compiled", "oneDNN"), "cuda": ("eager", "graphed", "compiled")}
_AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


def _attempt(side: str, measure_side: Callable[[], float]) -> float:
    """Measure and log one side's speed. A peer's mode that fails counts as 0, and the table names it."""
    began = time.perf_counter()
    try:
        speed = measure_side()
    except Exception:
        if side in ("tnet", "eager"):
            raise
        traceback.print_exc()
        speed = 0.0
    print(f"{side}: {speed:,.0f} frames/s, in {time.perf_counter() - began:.0f} s", file=sys.stderr)
    return speed


def measure(run: Run) -> Measured:
    archive, failed = run.folder / "data.h5", set()
    with worker() as ours, worker() as theirs:
        for name in run.workloads:
            workload, peer = (
                WORKLOADS[name].on(run.device),
                "ctc_peer" if name in RECOGNIZERS else "torch_peer",
            )
            workload.write_archive(archive, run.device)
            for precision in run.precisions:
                on = (run.device, precision)
                sides: dict[str, Any] = {
                    "tnet": partial(ours, "tnet_side.frames_per_second", workload, archive, *on)
                }
                for mode in _MODES[run.device]:
                    sides[mode] = partial(theirs, f"peers.{peer}.frames_per_second", name, mode, *on)
                if on == ("cpu", "fp32") and name in kaldi_peer.NETWORKS and kaldi_peer.installed():
                    sides["kaldi"] = kaldi_peer.prepare(workload, run.folder)
                # Before the modes, since one that fails may leave the peer's process unusable.
                peer_copy_rate = theirs("peers.torch_peer.copy_rate", run.device)
                attempts = {side: partial(_attempt, side, call) for side, call in sides.items()}
                speeds = alternate(run.rounds, **attempts)
                failed |= {f"{side} on {name}" for side, rounds in speeds.items() if not all(rounds)}
                seconds, share, flops, traffic = ours("tnet_side.floors", workload, archive, *on)
                flop_rate, copy_rate = ours("tnet_side.rates", *on)
                figures = {
                    "precision": precision,
                    "frames_per_second": speeds,
                    # A recogniser's batches differ in size, so its floors stand beside their own step.
                    "step_seconds": seconds
                    if name in RECOGNIZERS
                    else workload.batch / median(speeds["tnet"]),
                    "share_in_products": share,
                    "step_flops": flops,
                    "step_bytes": traffic,
                    "flops_per_second": flop_rate,
                    "copy_bytes_per_second": max(copy_rate, peer_copy_rate),
                }
                yield f"`{name}`" + f", {precision}" * (on != ("cpu", "fp32")), figures
    if failed:
        raise SystemExit(f"the ratios may flatter tnet, because these failed: {', '.join(sorted(failed))}")


def _measure_six(run: Run, *precisions: str) -> Measured:
    six = [name for name in run.workloads if name not in RECOGNIZERS]
    return measure(replace(run, precisions=list(precisions), workloads=six))


def measure_bf16(run: Run) -> Measured:
    if HAS_BF16:
        yield from _measure_six(run, "fp32", "bf16")


def measure_avx2(run: Run) -> Measured:
    if platform.machine() == "x86_64":
        # PyTorch would take from its cache what it compiled for AVX-512, and crash.
        with mock.patch.dict(os.environ, _AVX2, TORCHINDUCTOR_CACHE_DIR=str(run.folder / "avx2")):
            yield from _measure_six(run, "fp32")


def _beside_peers(rows: Rows) -> str:
    lines: list[list[str]] = []
    ratios: dict[str, list[tuple[float, float]]] = {}
    for name, row in rows.items():
        speeds = {side: median(rounds) for side, rounds in row["frames_per_second"].items()}
        ours, kaldi = speeds.pop("tnet"), speeds.pop("kaldi", None)
        mode = max(speeds, key=speeds.__getitem__)
        best, eager = ours / speeds[mode], ours / speeds["eager"]
        if name.split("`")[1] not in RECOGNIZERS:
            ratios.setdefault(row["precision"], []).append((best, eager))
        exact = rows.get(name.removesuffix(", bf16")) if row["precision"] == "bf16" else None
        others = (kaldi, exact and median(exact["frames_per_second"]["tnet"]))
        figures = (best, eager, *(other and ours / other for other in others))
        shown = (f"{ratio:.2f}" if ratio else "" for ratio in figures)
        notes = [
            mode,
            *(f"{side} failed" for side, rounds in row["frames_per_second"].items() if not all(rounds)),
        ]
        lines.append([name, f"{ours:,.0f}", f"{speeds[mode]:,.0f} ({'; '.join(notes)})", *shown])
    for precision, pairs in ratios.items():
        means = (f"{geometric_mean(column):.2f}" for column in zip(*pairs, strict=True))
        lines.append([f"geometric mean, {precision}", "", "", *means, "", ""])
    header = [
        "workload",
        "tnet, frames/s",
        "PyTorch's best",
        "ratio to best",
        "to eager",
        "to Kaldi",
        "to fp32",
    ]
    filled = [column for column in zip(header, *lines, strict=True) if any(column[1:])]
    header, *lines = map(list, zip(*filled, strict=True))
    return markdown(header, lines)


def _beside_floors(rows: Rows) -> str:
    lines = []
    for name, row in rows.items():
        step, floor = row["step_seconds"], row["step_flops"] / row["flops_per_second"]
        times = (
            step,
            step * row["share_in_products"],
            floor,
            row["step_bytes"] / row["copy_bytes_per_second"],
        )
        lines.append(
            [
                name,
                *(f"{1e3 * seconds:.3g}" for seconds in times),
                f"{row['share_in_products']:.0%}",
                f"{floor / step:.0%}",
            ]
        )
    header = [
        "workload",
        "step, ms",
        "products alone",
        "products at peak",
        "traffic",
        "alone / step",
        "peak / step",
    ]
    return markdown(header, lines)


TRAINING = Section(
    "Training",
    ("cpu", "cuda"),
    measure,
    lambda rows: f"{_beside_peers(rows)}\n\n{_beside_floors(rows)}",
)
BF16 = Section(
    "Training in bf16",
    ("cpu",),
    measure_bf16,
    _beside_peers,
)
AVX2 = Section(
    "Training with AVX2 only",
    ("cpu",),
    measure_avx2,
    _beside_peers,
)
