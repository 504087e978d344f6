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
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

from measuring.timing import isolated
from measuring.workloads import WORKLOADS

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
            ours.append(isolated("tnet_side.frames_per_second", name, archive, device, precision))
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


def processor() -> str:
    details = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", details.read_text()) if details.exists() else None
    return f"{name[1] if name else platform.machine()}, {os.cpu_count()} cores"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(WORKLOADS)} (default: all)")
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto")
    parser.add_argument(
        "--precision", choices=("fp32", "tf32", "bf16"), help="on a card (default: tf32 and bf16)"
    )
    parser.add_argument(
        "--rounds", type=int, default=3, help="how often the two sides alternate (default: 3)"
    )
    parser.add_argument("--json", type=Path, default=Path("benchmark.json"), help="default: benchmark.json")
    arguments = parser.parse_args()
    for unknown in set(arguments.workloads) - set(WORKLOADS):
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
    for precision in precisions:
        for name in arguments.workloads or WORKLOADS:
            row = measure(name, device, precision, arguments.rounds, results["copy_bytes_per_second"])
            results["training"].append(row)
            # Written as it grows, so that a run cut short still leaves its figures.
            arguments.json.write_text(json.dumps(results, indent=1) + "\n")
    print(f"{description}; {results['processor']}\n\n{table(results['training'])}")


if __name__ == "__main__":
    main()
