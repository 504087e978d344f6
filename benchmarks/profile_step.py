"""List the ops of a training step, each beside its floor, with the largest gap first."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.steps import Rates, Step, by_label, first_step, rates, time_parts
from benchmarks.tables import markdown
from benchmarks.workloads import PRODUCT_SIDE, WORKLOADS
from tnet.backends import open_device
from tnet.base.errors import TnetError
from tnet.training.recipe.settings import load_recipe


def report(step: Step, limits: Rates, rounds: int) -> str:
    groups = by_label(step)
    whole, *times = time_parts(step, list(groups.values()), rounds)
    rows = [
        (label, len(calls), seconds, limits.floor(calls))
        for (label, calls), seconds in zip(groups.items(), times, strict=True)
    ]
    rows.sort(key=lambda row: row[3] - row[2])
    count, floor = sum(row[1] for row in rows), sum(row[3] for row in rows)
    rows += [("all, one by one", count, sum(times), floor), ("the step", count, whole, floor)]
    table = markdown(
        ["op", "calls", "ms", "floor, ms", "floor / time"],
        [
            [name, str(n), f"{1e3 * own:.3f}", f"{1e3 * least:.3f}", f"{least / own:.0%}"]
            for name, n, own, least in rows
        ],
    )
    speeds = f"{limits.flops / 1e9:,.0f} GFLOP/s and copies {limits.bytes / 1e9:,.1f} GB/s"
    return f"{step.ops.description} multiplies at {speeds}.\n\n{table}"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("what", metavar="WORKLOAD|RECIPE", help=f"{', '.join(WORKLOADS)}, or a recipe")
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    parser.add_argument("--precision", choices=("fp32", "tf32", "bf16"), default="tf32", help="default: tf32")
    parser.add_argument("--rounds", type=int, default=7, help="times are medians of so many (default: 7)")


def run(arguments: argparse.Namespace) -> None:
    try:
        ops = open_device(arguments.device, arguments.precision)
        device = "cpu" if ops.shares_host_memory else "cuda"
        with tempfile.TemporaryDirectory() as folder:
            source, archive = arguments.what, Path(folder, "data.h5")
            if workload := WORKLOADS.get(source):
                workload.on(device).write_archive(archive, device)
                source = workload.on(device).recipe(archive, 1)
            step = first_step(load_recipe(source), ops)
    except TnetError as error:
        arguments.error(str(error))
    print(report(step, rates(ops, PRODUCT_SIDE[device]), max(1, arguments.rounds)))
