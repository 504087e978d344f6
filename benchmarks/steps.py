"""The real trainer's recorded step: catching it, timing its ops, and the floors under them."""

import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from inspect import signature
from math import prod
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from benchmarks.timing import seconds_per_call
from tnet.backends.arguments import Array, Cell, CellErrors, Program
from tnet.backends.ops import Ops
from tnet.training.recipe.settings import Recipe
from tnet.training.trainer import run_recipe

_NOT_RECORDED = {"zeros", "constant", "write", "read", "_record", "background", "free_memory", "sizer"}
_BLAS_SPINS = 0.3  # seconds after a product for which OpenBLAS's threads may keep the cores busy
_GPU_REPEATS = 20  # of an op in one graph, so that its launch does not count


def _size(x: Array) -> int:
    return int(prod(x.shape) * np.dtype(x.dtype).itemsize)


def _arrays(value: object) -> Iterator[Array]:
    """Those of an argument that an op goes through in full."""
    if hasattr(value, "dtype"):
        yield value
    elif isinstance(value, list | tuple | Cell | CellErrors):
        for part in value if isinstance(value, list | tuple) else vars(value).values():
            yield from _arrays(part)


@dataclass(frozen=True)
class Call:
    op: str
    arguments: dict[str, Any]

    @property
    def products(self) -> Sequence[tuple[Array, Array, Array]]:
        given = self.arguments
        return [(given["a"], given["b"], given["out"])] if self.op == "matmul" else given.get("products", [])

    @property
    def flops(self) -> int:
        return sum(2 * prod(out.shape) * a.shape[-1] for a, _, out in self.products)

    @property
    def traffic(self) -> int:
        """The bytes that it must read and write. Of a table or a corpus, only some rows count."""
        given = self.arguments
        match self.op:
            case "gather":
                return 2 * _size(given["out"])
            case "embed":
                return int(1 + given["ids"].shape[1]) * _size(given["out"])
            case "update_rows":
                return 3 * _size(given["gradient"])
        return sum(map(_size, _arrays(list(given.values()))))

    @property
    def label(self) -> str:
        if self.op == "matmul":
            shapes = [self.arguments[name].shape for name in "ab"]
        else:
            arrays = _arrays([self.arguments.get("out"), *self.arguments.values()])
            shapes = [array.shape for array in arrays][:1]
        return f"{self.op} " + " @ ".join("x".join(map(str, shape)) for shape in shapes)


@dataclass
class Step:
    ops: Ops
    calls: list[Call] = field(default_factory=list)
    program: Program = field(init=False)
    ended: float = 0.0  # by `time.time`
    earlier_seconds: float = 0.0  # in the programs that ran before it: the passes over the data

    def replaying(self, calls: Sequence[Call]) -> Program:
        return self.ops.record(lambda: [getattr(self.ops, call.op)(**call.arguments) for call in calls])


class _Caught(BaseException):
    """Ends the run, past any handler of errors."""


def waiter(ops: Ops) -> Callable[[], object]:
    return partial(ops.read, ops.zeros((1,)))


def first_step(recipe: Recipe, ops: Ops) -> Step:
    """Train until one step has been taken."""
    step, record, wait = Step(ops), ops.record, waiter(ops)
    calls: list[Call] = []
    inside: list[str] = []

    def observed(name: str, op: Callable[..., None], *arguments: object, **named: object) -> None:
        if not inside:  # an op may be made of others
            declared = signature(partial(getattr(Ops, name), ops))
            calls.append(Call(name, declared.bind(*arguments, **named).arguments))
        inside.append(name)
        op(*arguments, **named)
        inside.pop()

    def run(program: Program, own: list[Call]) -> None:
        start = time.perf_counter()
        program()
        wait()
        if any(call.op in ("update", "update_rows", "adam_update") for call in own):
            step.program, step.calls, step.ended = program, own, time.time()
            raise _Caught
        step.earlier_seconds += time.perf_counter() - start

    def observed_record(describe: Callable[[], object], *scratch: Callable[..., Array]) -> Program:
        calls.clear()
        return partial(run, record(describe, *scratch), list(calls))

    spies = {
        name: partial(observed, name, getattr(ops, name)) for name in Ops.__abstractmethods__ - _NOT_RECORDED
    }
    vars(ops).update(spies, record=observed_record)
    try:
        with tempfile.TemporaryDirectory() as folder:
            run_recipe(recipe, Path(folder), ops)
    except _Caught:
        return step
    finally:
        for name in (*spies, "record"):
            delattr(ops, name)
    raise ValueError("the recipe takes no training step")


@dataclass(frozen=True)
class Rates:
    flops: float
    bytes: float

    def floor(self, calls: Sequence[Call]) -> float:
        return sum(max(call.flops / self.flops, call.traffic / self.bytes) for call in calls)


def rates(ops: Ops, side: int) -> Rates:
    """Of a square product and of a large copy. On the CPU, NumPy's BLAS sets the first if it is faster."""
    host, wait = np.random.default_rng(0).standard_normal((side, side), np.float32), waiter(ops)
    a, out = ops.zeros(host.shape), ops.zeros(host.shape)
    ops.write(host, a)  # a GPU multiplies zeros faster than real data
    source, target = (ops.zeros((16, side, side), np.float32) for _ in range(2))
    ops.record(partial(ops.copy, target, source))()  # pages that were never written are all one page
    copying = seconds_per_call(ops.record(partial(ops.copy, source, target)), wait, 4)
    programs: list[Callable[[], object]] = [ops.record(partial(ops.matmul, a, a, out))]
    programs += [partial(np.matmul, a, a, out=out)] if ops.shares_host_memory else []
    multiplying = min(seconds_per_call(program, wait, 2) for program in programs)
    time.sleep(_BLAS_SPINS)
    return Rates(2 * side**3 / multiplying, 2 * _size(source) / copying)


def time_parts(step: Step, parts: Sequence[Sequence[Call]], rounds: int) -> list[float]:
    """The median seconds of the whole step, and then of each part replayed on its own.

    Each round starts with the step itself, so that the parts find real values in their buffers.
    """
    ops, wait = step.ops, waiter(step.ops)
    repeats = 1 if ops.shares_host_memory else _GPU_REPEATS
    cursor = next(call.arguments["cursor"] for call in step.calls if call.op == "advance")

    def seconds(program: Program) -> float:
        ops.write(np.array([-1 if program is step.program else 0]), cursor.step)
        wait()
        start = time.perf_counter()
        program()
        wait()
        return time.perf_counter() - start

    programs = [step.program, *(step.replaying(list(part) * repeats) for part in parts)]
    times = [[seconds(program) for program in programs] for _ in range(1 + rounds)]
    whole, *others = map(median, zip(*times[1:], strict=True))
    return [whole, *(total / repeats for total in others)]


def by_label(step: Step) -> dict[str, list[Call]]:
    """`advance` is left out: repeated, it would run off the end of the epoch."""
    groups = defaultdict(list)
    for call in step.calls:
        if call.op != "advance":
            groups[call.label].append(call)
    return groups
