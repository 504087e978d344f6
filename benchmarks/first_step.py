"""Train until the first step ends. Print when that was, and how long passes over the data took before it.

The arguments are a recipe as JSON, a device and a precision. It imports little more than `tnet-train`.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import tnet.cli.train  # noqa: F401
from benchmarks.steps import first_step
from tnet.backends import open_device
from tnet.training import assembly
from tnet.training.data.loader import Loader
from tnet.training.recipe.settings import load_recipe

passes: list[float] = []


def _timed(function: Callable[..., Any]) -> Callable[..., Any]:
    def run(*arguments: object) -> Any:
        start, result = time.perf_counter(), function(*arguments)
        passes.append(time.perf_counter() - start)
        return result

    return run


if __name__ == "__main__":
    for owner, name in ((assembly, "scan"), (Loader, "load")):
        setattr(owner, name, _timed(getattr(owner, name)))
    step = first_step(load_recipe(json.loads(sys.argv[1])), open_device(sys.argv[2], sys.argv[3]))
    print(step.ended, step.earlier_seconds + sum(passes))
