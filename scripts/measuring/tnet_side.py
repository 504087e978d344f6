"""tnet on the reference workloads: the real trainer, and the floors under its step."""

import json
import resource
import statistics
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

import tnet
from measuring.timing import REPEATS, seconds_per_call
from measuring.workloads import WORKLOADS, Workload
from tnet.backends import open_device
from tnet.backends.ops import Ops
from tnet.training.assembly import assemble
from tnet.training.recipe import load_recipe
from tnet.training.trainer import Trainer


def describe_device(device: str) -> str:
    return open_device(device).description.removesuffix(" (fp32)")


def frames_per_second(workload: Workload, archive: Path, device: str, precision: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        tnet.train(workload.recipe(archive, 1 + REPEATS), output=folder, device=device, precision=precision)
        epochs = map(json.loads, Path(folder, "metrics.jsonl").read_text().splitlines()[1:])
    return float(statistics.median(epoch["frames"] / epoch["seconds"] for epoch in epochs))


def speed_and_memory(workload: Workload, archive: Path, device: str, precision: str) -> tuple[float, int]:
    """The memory is the peak of this process in bytes, saving included."""
    speed = frames_per_second(workload, archive, device, precision)
    return speed, 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def floors(name: str, archive: Path, device: str, precision: str) -> tuple[float, int]:
    """The seconds that a step's products take alone, and the fewest bytes that it can move."""
    workload, ops = WORKLOADS[name], open_device(device, precision)
    recipe, random, zeros = load_recipe(workload.recipe(archive, 1)), np.random.default_rng(0), ops.zeros

    def noise(shape: tuple[int, ...], dtype: DTypeLike | None = None) -> Any:
        """A card multiplies zeros faster than real data."""
        buffer = zeros(shape, dtype)
        if dtype is None:
            ops.write(random.standard_normal(shape, np.float32) / 32, buffer)
        return buffer

    kept = {"constant", "write", "read", "record", "aside", "matmul", "grouped_matmul"}
    vars(ops).update(dict.fromkeys(Ops.__abstractmethods__ - kept, lambda *_, **__: None), zeros=noise)
    trainer = Trainer(recipe, assemble(recipe), ops)
    plan, step = trainer.plans[0]
    wait = partial(ops.read, ops.constant(np.zeros(1)))
    seconds = seconds_per_call(step, wait, workload.steps(device))

    # Weights are read by two products; they and their velocities are read and written by the update.
    size = np.dtype(ops.dtype).itemsize
    weights = sum(each.value.size for each in trainer.network.parameters() if not each.by_rows)
    # Each stage's output and its derivative are written once and read once.
    widths = workload.width + sum(stage.layers[-1].output_width for stage in plan.stages)
    return seconds, weights * (2 * size + 16 + 2 * (size == 2)) + 4 * size * workload.batch * widths
