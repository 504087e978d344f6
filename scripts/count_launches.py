#!/usr/bin/env python3
"""Count the launches in each workload's GPU step, and its longest chain. It needs g++ and no GPU."""

import argparse
import sys
import tempfile
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

sys.path.insert(0, str(Path(__file__).parents[1]))  # benchmarks/ and tests/ are not installed

from benchmarks.steps import first_step
from benchmarks.tables import markdown
from benchmarks.workloads import WORKLOADS
from tnet.backends.cuda.ops import CudaOps
from tnet.training.recipe.settings import load_recipe


def counts(name: str) -> tuple[int, int]:
    """Count the launches and the longest chain of the trainer's graph at bf16, without running it."""
    host, workload = import_module("tests.host_gpu"), WORKLOADS[name].on("cuda")
    ops = CudaOps(host.host_gpu(), "bf16")
    with tempfile.TemporaryDirectory() as folder, patch.object(host.cupy.Graph, "launch"):
        workload.write_archive(archive := Path(folder, "data.h5"), "cpu")
        graph = host.graph_of(first_step(load_recipe(workload.recipe(archive, 1)), ops).program)
    return len(graph.nodes), graph.longest_chain()


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    rows = [[f"`{name}`", *map(str, counts(name))] for name in WORKLOADS]
    print(markdown(["workload", "launches", "longest chain"], rows))


if __name__ == "__main__":
    main()
