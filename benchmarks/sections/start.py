"""From starting Python to the end of the first training step."""

import compileall
import json
import sys
import time
from pathlib import Path
from statistics import median
from typing import Any

import tnet
from benchmarks.commands import call
from benchmarks.sections.base import Measured, Rows, Run, Section
from benchmarks.tables import markdown
from benchmarks.workloads import WORKLOADS


def _seconds(recipe: Any, run: Run) -> tuple[float, float]:
    given = json.dumps(recipe, default=str), run.device, run.precisions[0]
    start = time.time()
    printed = call(sys.executable, "-m", "benchmarks.first_step", *given, folder=Path(__file__).parents[2])
    ended, passes = map(float, printed.split())
    return ended - start - passes, passes


def measure(run: Run) -> Measured:
    compileall.compile_dir(Path(tnet.__file__).parent, quiet=1)  # as pip does when it installs
    workload, archive = WORKLOADS["mlp"], run.folder / "data.h5"
    workload.write_archive(archive, "cpu")  # the smaller one on any device: reading it is not the point
    for name, recipe in (("demo", "demo"), ("mlp", workload.recipe(archive, 1))):
        _, *cached = (_seconds(recipe, run) for _ in range(1 + run.rounds))
        seconds, passes = map(median, zip(*cached, strict=True))
        yield f"`{name}`", {"seconds": seconds, "seconds_in_passes": passes}


def table(rows: Rows) -> str:
    lines = [[name, f"{row['seconds']:.2f}", f"{row['seconds_in_passes']:.2f}"] for name, row in rows.items()]
    return markdown(["recipe", "to the first step, s", "besides, in passes over the data"], lines)


START = Section("Start", ("cpu", "cuda"), measure, table)
