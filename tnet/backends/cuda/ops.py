"""`Ops` on a card: a program is a CUDA graph."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, cycle
from math import prod
from typing import Any, get_args

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tnet.backends.cuda.array import ALIGNMENT, BFLOAT16, DeviceArray, padded
from tnet.backends.cuda.card import MAIN_LANE, SIDE_LANES, Card, Work
from tnet.backends.cuda.cublas import is_transposed
from tnet.backends.cuda.kernel import (
    ONE_THREAD,
    THREADS,
    Argument,
    Geometry,
    Launch,
    Stack,
    over_elements,
    over_rows,
)
from tnet.backends.ops import (
    Cursor,
    Function,
    Ops,
    Precision,
    Program,
    Rows,
    Targets,
    Update,
    check_product,
    context_of,
)
from tnet.errors import TnetError

_GROUPED_TILE = 64  # as in grouped.cu
_ROWS_A_THREAD = 64  # beyond this, a column sum is shared among several blocks


class CudaOps(Ops):
    master_dtype = np.float32

    def __init__(self, card: Card, precision: Precision) -> None:
        if precision == "bf16" and not card.has_bfloat16:
            raise TnetError(f"{card.name} has no bf16 arithmetic; use --precision tf32")
        self.description = f"{card.name} ({precision})"
        self.dtype = BFLOAT16 if precision == "bf16" else np.float32
        self._card, self._tf32 = card, precision == "tf32"
        self._lane, self._side_lanes = MAIN_LANE, cycle(range(1, 1 + SIDE_LANES))
        self._try_out()

    def _try_out(self) -> None:
        """Use the compiler, cuBLAS and a graph once, so that a broken installation shows before any work."""
        x, y = self.zeros((2, 2)), self.zeros((2, 2))
        self.write(np.ones((2, 2), np.float32), x)
        self.record(lambda: self.matmul(x, x, y))()
        if not (self.read(y) == 2).all():
            raise RuntimeError("a trial product gave the wrong result")

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike | None = None) -> DeviceArray:
        return self._card.zeros(shape, self.dtype if dtype is None else dtype)

    def constant(self, host: NDArray[Any]) -> DeviceArray:
        return self._card.upload(host, host.dtype)

    def _integers(self, values: Sequence[int] | Sequence[Sequence[int]]) -> DeviceArray:
        return self.constant(np.array(values, np.int64))

    def write(self, values: Any, out: DeviceArray) -> None:
        self._card.run(_copy(self._card.upload(values, _host_type(out)), out))

    def read(self, x: DeviceArray, like: Any = None) -> Any:
        plain = self._card.unpadded(x.shape, _host_type(x))
        self._card.run(_copy(x, plain))
        return self._card.download(plain, like)

    def record(self, describe: Callable[[], object]) -> Program:
        self._recorded: list[tuple[int, Work]] = []
        describe()
        program = self._card.capture(self._recorded)
        del self._recorded
        return program

    @contextmanager
    def aside(self) -> Iterator[None]:
        self._lane = next(self._side_lanes)
        try:
            yield
        finally:
            self._lane = MAIN_LANE

    def _add(self, work: Work) -> None:
        self._recorded.append((self._lane, work))

    def _each(self, kernel: str, x: DeviceArray, out: DeviceArray, *arguments: Argument) -> None:
        """Launch `kernel(x, out, ...)` over the elements of `out`."""
        self._add(Launch(kernel, (x, out), over_elements(out.shape), x, out, *arguments))

    def copy(self, x: DeviceArray, out: DeviceArray) -> None:
        self._add(_copy(x, out))

    def matmul(self, a: DeviceArray, b: DeviceArray, out: DeviceArray, keep: float = 0.0) -> None:
        check_product(a, b, out)
        # Tensor cores need every axis that is contiguous in some operand to be padded.
        rows, inner, columns = out.shape[-2], a.shape[-1], padded(out.shape[-1])
        rows = padded(rows) if is_transposed(a) else rows
        inner = padded(inner) if is_transposed(b) or not is_transposed(a) else inner
        left, right = self._aligned(a, (rows, inner)), self._aligned(b, (inner, columns))
        result = self._aligned(out, (rows, columns), filled=keep != 0)
        self._add(
            lambda cublas: cublas.multiply(left, right, result, (rows, inner, columns), keep, self._tf32)
        )
        if result is not out:
            self.copy(result, out)

    def _aligned(self, x: DeviceArray, needed: tuple[int, int], filled: bool = True) -> DeviceArray:
        """`x` if a product can use it as it lies, else a padded stand-in. Blocks of odd widths need one."""
        if is_transposed(x):
            return self._aligned(x.mT, needed[::-1], filled).mT
        fits = all(room >= length for room, length in zip(x.room[-2:], needed, strict=True))
        if fits and all(step % ALIGNMENT == 0 for step in (x.offset, *x.strides[:-1])):
            return x
        scratch = self.zeros(x.shape, x.dtype)
        if filled:
            self.copy(x, scratch)
        return scratch

    def grouped_matmul(
        self, products: Sequence[tuple[DeviceArray, DeviceArray, DeviceArray]], keep: float = 0.0
    ) -> None:
        tiles = []
        for a, b, out in products:
            check_product(a, b, out)
            tiles += [
                [*a.as_stack(), *b.as_stack(), *out.as_stack(), row, column]
                for row in range(0, out.shape[0], _GROUPED_TILE)
                for column in range(0, out.shape[1], _GROUPED_TILE)
            ]
        types, geometry = (products[0][0], products[0][2]), Geometry((len(tiles), 1), (16, 16))
        launch = Launch("grouped.grouped_matmul", types, geometry, self._integers(tiles), float(keep))
        launch.buffers += products
        self._add(launch)

    def activate(
        self, function: Function, x: DeviceArray, bias: DeviceArray | None, out: DeviceArray
    ) -> None:
        self._each("elementwise.activate", x, out, bias, get_args(Function).index(function))

    def activation_gradient(
        self, function: Function, y: DeviceArray, dy: DeviceArray, out: DeviceArray
    ) -> None:
        self._each("elementwise.activation_gradient", y, out, dy, get_args(Function).index(function))

    def shift_scale(
        self, x: DeviceArray, shift: DeviceArray | None, scale: DeviceArray | None, out: DeviceArray
    ) -> None:
        self._each("elementwise.shift_scale", x, out, shift, scale)

    def _bounds(self, sizes: Sequence[int]) -> DeviceArray:
        return self._integers(list(accumulate(sizes, initial=0)))

    def softmax(self, x: DeviceArray, sizes: Sequence[int], out: DeviceArray, log: bool = False) -> None:
        geometry = over_rows(x.shape[0], max(sizes))
        self._add(Launch("softmax.softmax", (x, out), geometry, x, out, self._bounds(sizes), log))

    def softmax_gradient(
        self, y: DeviceArray, dy: DeviceArray, sizes: Sequence[int], out: DeviceArray
    ) -> None:
        geometry = over_rows(y.shape[0], max(sizes))
        self._add(Launch("softmax.softmax_gradient", (y, out), geometry, y, out, dy, self._bounds(sizes)))

    def column_sums(
        self, x: DeviceArray, out: DeviceArray, keep: float = 0.0, times: DeviceArray | None = None
    ) -> None:
        whole = over_elements(x.shape, widest=32)
        slices = min(whole.grid[1], -(-x.shape[0] // (whole.block[1] * _ROWS_A_THREAD)), THREADS)
        geometry = Geometry((whole.grid[0], slices), whole.block)
        if slices == 1:
            self._add(Launch("sums.column_sums", (x, out), geometry, x, times, out, float(keep)))
        else:
            partial = self.zeros((slices, x.shape[1]), out.dtype)
            self._add(Launch("sums.column_sums", (x, out), geometry, x, times, partial, 0.0))
            self.column_sums(partial, out, keep)

    def advance(self, cursor: Cursor) -> None:
        arguments = (cursor.step, cursor.rates, cursor.rate)
        self._add(Launch("update.advance", (cursor.rate, cursor.rate), ONE_THREAD, *arguments))

    def gather(
        self,
        features: DeviceArray,
        cursor: Cursor,
        rows: Rows,
        offsets: Sequence[int],
        shift: DeviceArray | None,
        scale: DeviceArray | None,
        out: DeviceArray,
    ) -> None:
        batch = (rows.frames, rows.reach, self._integers(offsets), cursor.step, cursor.starts)
        self._each("frames.gather", features, out, *batch, shift, scale)

    def _splice(
        self, kernel: str, x: DeviceArray, rows: Rows, offsets: Sequence[int], out: DeviceArray
    ) -> None:
        self._each(kernel, x, out, rows.frames, rows.reach, self._integers(offsets), *context_of(offsets))

    def splice(self, x: DeviceArray, rows: Rows, offsets: Sequence[int], out: DeviceArray) -> None:
        self._splice("frames.splice", x, rows, offsets, out)

    def splice_gradient(self, dy: DeviceArray, rows: Rows, offsets: Sequence[int], out: DeviceArray) -> None:
        self._splice("frames.splice_gradient", dy, rows, offsets, out)

    def _objective(
        self,
        kernel: str,
        y: DeviceArray,
        gradient: DeviceArray | None,
        rows: Rows,
        targets: Targets,
        *rest: Argument,
    ) -> None:
        wanted = (rows.frames, targets.ids, targets.values, targets.weights)
        self._add(Launch(kernel, (y, gradient or y), over_rows(*y.shape), y, gradient, *wanted, *rest))

    def cross_entropy(
        self,
        logits: DeviceArray,
        bias: DeviceArray | None,
        sizes: Sequence[int],
        rows: Rows,
        targets: Targets,
        totals: DeviceArray,
        gradient: DeviceArray | None,
    ) -> None:
        rest = (totals, bias, self._bounds(sizes), targets.judge_blocks)
        self._objective("objectives.cross_entropy", logits, gradient, rows, targets, *rest)

    def squared_error(
        self, y: DeviceArray, rows: Rows, targets: Targets, totals: DeviceArray, gradient: DeviceArray | None
    ) -> None:
        self._objective("objectives.squared_error", y, gradient, rows, targets, totals)

    def clip_factor(self, gradients: Sequence[DeviceArray], limit: float, out: DeviceArray) -> None:
        squares = self.zeros((ALIGNMENT,), np.float64)
        for index, gradient in enumerate(gradients):
            flat = gradient.storage()
            tall = flat.reshape((flat.shape[0] // ALIGNMENT, ALIGNMENT))
            self.column_sums(tall, squares, keep=1 if index else 0, times=tall)
        self._add(Launch("update.clip_factor", (out, out), ONE_THREAD, squares, out, float(limit)))

    def update(
        self,
        value: DeviceArray,
        operand: DeviceArray,
        velocity: DeviceArray,
        gradient: DeviceArray | None,
        rule: Update,
    ) -> None:
        # Padding takes part, and stays zero: a flat pass needs no index arithmetic.
        buffers = (velocity.storage(), None if gradient is None else gradient.storage(), rule.rate, rule.clip)
        numbers = map(float, (rule.step, rule.decay, rule.momentum))
        self._each("update.update", value.storage(), operand.storage(), *buffers, *numbers)


def _host_type(x: DeviceArray) -> DTypeLike:
    return np.float32 if x.dtype == BFLOAT16 else x.dtype


def _copy(x: DeviceArray, out: DeviceArray) -> Launch:
    if prod(x.shape) != prod(out.shape):
        raise ValueError(f"cannot copy {x.shape} into {out.shape}")
    return Launch("copy.copy", (x, out), over_elements(out.shape), Stack(x), Stack(out))
