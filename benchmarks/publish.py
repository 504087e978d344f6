"""Merge files of figures, from `speed` or scripts/check_gpu.sh, into the published JSON and pages."""

import argparse
import json
from pathlib import Path

from benchmarks import speed


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", metavar="FILE", type=Path, nargs="+")


def run(arguments: argparse.Namespace) -> None:
    results = json.loads(speed.RESULTS.read_text())
    for path in arguments.files:
        figures = json.loads(path.read_text())
        sections = [
            (device, name, machine)
            for device in ("cpu", "cuda")
            for name, machine in figures.get(device, {}).get("machines", {}).items()
        ]
        if not sections:
            arguments.error(f"{path} has no figures of speed that name their machine")
        for device, name, machine in sections:
            speed.merge(results.setdefault(device, {}), name, machine, figures[device][name])
    speed.save(results, speed.RESULTS)
