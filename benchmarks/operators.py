"""Single operators, through the ops and stages that the trainer records."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from itertools import product
from math import prod
from typing import Any

import numpy as np

from benchmarks.steps import waiter
from benchmarks.timing import seconds_per_call
from benchmarks.workloads import CALLS, POOLINGS, REDUCTIONS, ROWS, SQUARES, WORKLOADS
from tnet.backends import open_device
from tnet.backends.arguments import Array
from tnet.backends.geometry import Pooling
from tnet.backends.ops import Ops
from tnet.components.base import Component, create
from tnet.components.network import Network
from tnet.corpus.frames import reach_of
from tnet.engine.plan import Frames, Plan
from tnet.engine.weights import Weights


def _seconds(ops: Ops, device: str, describe: Callable[[], object]) -> float:
    return seconds_per_call(ops.record(describe), waiter(ops), CALLS[device])


def _noise(ops: Ops, *shape: int) -> Array:
    return ops.constant(np.random.default_rng(0).standard_normal(shape, np.float32))


def reductions(device: str, copy_rate: float) -> dict[str, dict[str, Any]]:
    """Sums and sums of squares beside those of the array library: CuPy on a GPU, else NumPy."""
    ops, library = open_device(device), import_module("cupy" if device == "cuda" else "numpy")
    wait = waiter(ops)
    kinds: dict[str, dict[str, Any]] = {}
    for dtype in ("float32", "float64"):
        host = np.random.default_rng(0).random(prod(SQUARES[-1])).astype(dtype)
        ours, theirs = ops.constant(host), library.asarray(host)
        for shape, axis, squared in product(REDUCTIONS + SQUARES, (0, 1), (False, True)):
            x, other = (values[: prod(shape)].reshape(shape) for values in (ours, theirs))
            out, op = ops.zeros((shape[1 - axis],), dtype), (ops.column_sums, ops.row_sums)[axis]
            calls = max(CALLS[device], min(500, (1 << 23) // prod(shape)))
            seconds = seconds_per_call(
                ops.record(partial(op, x, out, times=x if squared else None)), wait, calls
            )
            peer = (
                partial(library.einsum, f"ij,ij->{'ji'[axis]}", other, other)
                if squared
                else partial(other.sum, axis)
            )
            kind = f"{('column', 'row')[axis]} sums, {'16 shapes' if shape in REDUCTIONS else 'squares'}"
            cases = kinds.setdefault(kind, {})
            cases[f"{shape[0]}x{shape[1]} {dtype}{' squared' * squared}"] = {
                "share_of_copy_rate": round(prod(shape) * host.itemsize / seconds / copy_rate, 4),
                "ratio": round(seconds_per_call(peer, wait, calls) / seconds, 3),
            }
    return kinds


def pooling(name: str, device: str) -> tuple[float, int]:
    """The seconds of forward and backward, and the bytes that they must move."""
    ops, windows = open_device(device), POOLINGS[name]
    x, dx = (_noise(ops, ROWS, prod(windows.shape)) for _ in range(2))
    y, dy = (_noise(ops, ROWS, prod(windows.counts)) for _ in range(2))

    def both() -> None:
        ops.pool(x, Pooling(windows), None, y)
        ops.pool_gradient(x, y, dy, Pooling(windows), None, dx)

    return _seconds(ops, device, both), 3 * 4 * (prod(x.shape) + prod(y.shape))


def _forward_and_back(plan: Plan) -> None:
    y = plan.chain.forward(plan.chain.values[0])
    dy, stages = _noise(plan.ops, *y.shape), plan.chain.stages
    for index, stage in reversed(list(enumerate(stages))):
        step, (x, y) = plan.steps[index], plan.chain.values[index : index + 2]
        error, dy = stage.error(step, y, dy, True), plan.ops.zeros(x.shape)
        if index:
            stage.backward(step, x, y, error, dy)


def fusion(device: str) -> dict[str, float]:
    """How much faster the first layers of `cnn` are fused, forward and back to the convolution's output."""
    ops, workload, ratios = open_device(device, "tf32"), WORKLOADS["cnn"], {}
    features = np.random.default_rng(0).standard_normal((ROWS, workload.width), np.float32)
    offsets = np.array([0, ROWS])
    frames = Frames(ops.constant(features), ops.constant(reach_of(offsets)), None, offsets)
    layers: list[Component] = []
    for entry in workload.hidden[:4]:
        options = {"type": entry} if isinstance(entry, str) else dict(entry)
        layer = create(options.pop("type"), options)
        layer.connect(
            layers[-1].output_width if layers else workload.width, layers[-1].output_shape if layers else None
        )
        layer.initialize(np.random.default_rng(0), None)
        layers.append(layer)
    for name, count in (("conv + bias + ReLU", 3), ("conv + bias + ReLU + pooling", 4)):
        network, seconds = Network(layers[:count]), []
        for fused in (False, True):
            plan = Plan(network, Weights(ops, network), frames, (1, ROWS), 1, fused=fused)
            plan.rewind(np.zeros(1, np.int64))
            ops.record(plan.forward)()
            seconds.append(_seconds(ops, device, partial(_forward_and_back, plan)))
        ratios[name] = seconds[0] / seconds[1]
    return ratios
