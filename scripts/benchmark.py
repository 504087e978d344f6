#!/usr/bin/env python3
"""Measure tnet beside PyTorch, print a table and write JSON. docs/performance.md gives the method."""

import argparse
import json
import os
import platform
import re
import sys
import tempfile
from importlib.metadata import version
from itertools import product
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

from measuring.timing import isolated
from measuring.workloads import FEW_WORDS, POOLINGS, WORKLOADS

PARTS = [*WORKLOADS, "vocabulary", "operators"]
# On a card, the compiled mode is graphed too.
PEER_MODES = {"cpu": ("eager", "compiled"), "cuda": ("eager", "graphed", "compiled")}


def measure(name: str, device: str, precision: str, rounds: int, copy_rate: float) -> dict[str, Any]:
    workload, ours = WORKLOADS[name], []
    theirs: dict[str, list[float]] = {mode: [] for mode in PEER_MODES[device]}
    with tempfile.TemporaryDirectory() as folder:
        archive = Path(folder, "data.h5")
        workload.write_archive(archive, device)
        for number in range(rounds):
            print(f"{name}, {precision}: round {number + 1} of {rounds}", file=sys.stderr)
            ours.append(isolated("tnet_side.frames_per_second", workload, archive, device, precision))
            for mode, speeds in theirs.items():
                speeds.append(isolated("torch_peer.frames_per_second", name, mode, device, precision))
        products, traffic = isolated("tnet_side.floors", name, archive, device, precision)
    best = max(theirs, key=lambda mode: median(theirs[mode]))
    return {
        "workload": name,
        "precision": precision,
        "frames_per_second": {"tnet": ours, **theirs},
        "best_mode": best,
        "ratio_to_best": median(ours) / median(theirs[best]),
        "ratio_to_eager": median(ours) / median(theirs["eager"]),
        "step_ms": 1e3 * workload.batch / median(ours),
        "products_ms": 1e3 * products,
        "traffic_ms": 1e3 * traffic / copy_rate,
    }


def table(rows: list[dict[str, Any]]) -> str:
    lines = [
        "| workload | precision | tnet, frames/s | PyTorch's best | ratio to best | ratio to eager "
        "| step, ms | products alone, ms | least traffic, ms |",
        "|---|---|" + "--:|" * 7,
    ]
    for row in rows:
        speeds, best = row["frames_per_second"], row["best_mode"]
        lines.append(
            f"| `{row['workload']}` | {row['precision']} | {median(speeds['tnet']):,.0f} "
            f"| {median(speeds[best]):,.0f} ({best}) | {row['ratio_to_best']:.2f} | "
            f"{row['ratio_to_eager']:.2f} "
            f"| {row['step_ms']:.3g} | {row['products_ms']:.3g} | {row['traffic_ms']:.3g} |"
        )
    for precision in dict.fromkeys(row["precision"] for row in rows):
        same = [row for row in rows if row["precision"] == precision]
        means = (geometric_mean(row[key] for row in same) for key in ("ratio_to_best", "ratio_to_eager"))
        lines.append("| geometric mean | {} | | | {:.2f} | {:.2f} | | | |".format(precision, *means))
    return "\n".join(lines)


def measure_vocabulary(device: str, precision: str, rounds: int) -> dict[str, float]:
    """`words` with its 600,000 rows against 6,000."""
    print("vocabulary", file=sys.stderr)
    runs: dict[int, list[tuple[float, int]]] = {0: [], 1: []}
    with tempfile.TemporaryDirectory() as folder:
        for _, (side, workload) in product(range(rounds), enumerate((WORKLOADS["words"], FEW_WORDS))):
            workload.write_archive(archive := Path(folder, "data.h5"), device)
            runs[side].append(isolated("tnet_side.speed_and_memory", workload, archive, device, precision))
    many, few = (median(speed for speed, _ in side) for side in runs.values())
    return {"time_ratio": few / many, "peak_host_bytes": max(peak for _, peak in runs[0])}


def measure_operators(device: str, copy_rate: float) -> dict[str, Any]:
    print("operators", file=sys.stderr)
    pooling = []
    for name in POOLINGS:
        seconds, traffic = isolated("operators.pooling", name, device)
        ratio = isolated("torch_peer.pooling_seconds", name, device) / seconds
        pooling.append(
            {"name": name, "ratio_to_pytorch": ratio, "share_of_copy_rate": traffic / seconds / copy_rate}
        )
    reductions = isolated("operators.reductions", device, copy_rate)
    return {"reductions": reductions, "pooling": pooling, "fusion": isolated("operators.fusion", device)}


def operator_table(results: dict[str, Any]) -> str:
    """Reductions show their worst shape; the JSON has them all."""
    lines = ["| operator | share of the copy rate | speed ratio | to |", "|---|--:|--:|---|"]
    for kind in dict.fromkeys(row["kind"] for row in results["reductions"]):
        rows = [row for row in results["reductions"] if row["kind"] == kind]
        share, ratio = (min(row[key] for row in rows) for key in ("share_of_copy_rate", "ratio_to_library"))
        lines.append(f"| {kind}, worst | {share:.0%} | {ratio:.2f} | {rows[0]['library']} |")
    for row in results["pooling"]:
        lines.append(
            f"| {row['name']} max pooling | {row['share_of_copy_rate']:.0%} | {row['ratio_to_pytorch']:.2f} "
            "| PyTorch |"
        )
    return "\n".join(
        lines + [f"| fused {name} | | {ratio:.2f} | unfused |" for name, ratio in results["fusion"].items()]
    )


def processor() -> str:
    details = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", details.read_text()) if details.exists() else None
    return f"{name[1] if name else platform.machine()}, {os.cpu_count()} cores"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto")
    parser.add_argument(
        "--precision", choices=("fp32", "tf32", "bf16"), help="on a card (default: tf32 and bf16)"
    )
    parser.add_argument(
        "--rounds", type=int, default=3, help="how often the two sides alternate (default: 3)"
    )
    parser.add_argument("--json", type=Path, default=Path("benchmark.json"), help="default: benchmark.json")
    arguments = parser.parse_args()
    for unknown in set(arguments.workloads) - set(PARTS):
        parser.error(f"there is no workload '{unknown}'")

    description = isolated("tnet_side.describe_device", arguments.device)
    device = "cpu" if description == "cpu" else "cuda"
    precisions = (
        ["fp32"] if device == "cpu" else [arguments.precision] if arguments.precision else ["tf32", "bf16"]
    )
    results: dict[str, Any] = {
        "device": description,
        "processor": processor(),
        "versions": {name: version(name) for name in ("tnet", "numpy", "scipy", "torch")},
        "copy_bytes_per_second": isolated("torch_peer.copy_rate", device),
        "training": [],
    }
    chosen, copy_rate = arguments.workloads or PARTS, results["copy_bytes_per_second"]
    try:
        for precision, name in product(precisions, (name for name in chosen if name in WORKLOADS)):
            results["training"].append(measure(name, device, precision, arguments.rounds, copy_rate))
        if "vocabulary" in chosen:
            results["vocabulary"] = measure_vocabulary(device, precisions[0], arguments.rounds)
        if "operators" in chosen:
            results["operators"] = measure_operators(device, copy_rate)
    finally:  # a run that is cut short still leaves its figures
        arguments.json.write_text(json.dumps(results, indent=1) + "\n")
    print(f"{description}; {results['processor']}", table(results["training"]), sep="\n\n")
    if words := results.get("vocabulary"):
        print(
            f"\n`words` with 600,000 rows takes {words['time_ratio']:.2f} times as long as with 6,000, "
            f"and peaks at {words['peak_host_bytes'] / 1e9:.2f} GB of host memory."
        )
    if "operators" in results:
        print("\n" + operator_table(results["operators"]))


if __name__ == "__main__":
    main()
