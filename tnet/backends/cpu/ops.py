"""`Ops` on the CPU: a program is a list of calls with their arguments bound."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tnet.backends.cpu import blas, elementwise, frames, objectives
from tnet.backends.cpu.elementwise import Matrix
from tnet.backends.ops import Cursor, Function, Ops, Program, Rows, Targets, Update, check_product


class CpuOps(Ops):
    description = "cpu (fp32)"
    dtype = master_dtype = np.float32

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike | None = None) -> Matrix:
        return np.zeros(shape, self.dtype if dtype is None else dtype)

    def constant(self, host: NDArray[Any]) -> Matrix:
        return np.ascontiguousarray(host)

    def write(self, values: Any, out: Matrix) -> None:
        out[...] = values

    def read(self, x: Matrix, like: Any = None) -> Matrix:
        return x.copy()

    def record(self, describe: Callable[[], object]) -> Program:
        calls: list[Callable[[], object]] = []
        self._calls = calls
        describe()
        del self._calls

        def program() -> None:
            # A saturated sigmoid overflows by design, and divergence is reported from the loss.
            with np.errstate(all="ignore"):
                for call in calls:
                    call()

        return program

    def _add(self, function: Callable[..., object], *arguments: object) -> None:
        self._calls.append(partial(function, *arguments))

    def aside(self) -> AbstractContextManager[None]:
        return nullcontext()

    def copy(self, x: Matrix, out: Matrix) -> None:
        self._add(lambda: np.copyto(out, x.reshape(out.shape)))

    def matmul(self, a: Matrix, b: Matrix, out: Matrix, keep: float = 0.0) -> None:
        check_product(a, b, out)
        if out.ndim == 3:
            self.grouped_matmul(list(zip(a, b, out, strict=True)), keep)
        else:
            self._calls.append(blas.product(a, b, out, keep))

    def grouped_matmul(self, products: Sequence[tuple[Matrix, Matrix, Matrix]], keep: float = 0.0) -> None:
        for a, b, out in products:
            self.matmul(a, b, out, keep)

    def activate(self, function: Function, x: Matrix, bias: Matrix | None, out: Matrix) -> None:
        self._add(elementwise.activate, function, x, bias, out)

    def activation_gradient(self, function: Function, y: Matrix, dy: Matrix, out: Matrix) -> None:
        self._add(elementwise.activation_gradient, function, y, dy, out)

    def shift_scale(self, x: Matrix, shift: Matrix | None, scale: Matrix | None, out: Matrix) -> None:
        self._add(elementwise.shift_scale, x, shift, scale, out)

    def softmax(self, x: Matrix, sizes: Sequence[int], out: Matrix, log: bool = False) -> None:
        self._add(elementwise.softmax, x, sizes, out, log)

    def softmax_gradient(self, y: Matrix, dy: Matrix, sizes: Sequence[int], out: Matrix) -> None:
        self._add(elementwise.softmax_gradient, y, dy, sizes, out)

    def column_sums(self, x: Matrix, out: Matrix, keep: float = 0.0, times: Matrix | None = None) -> None:
        self._add(elementwise.column_sums, x, out, keep, times)

    def advance(self, cursor: Cursor) -> None:
        self._add(frames.advance, cursor)

    def gather(
        self,
        features: Matrix,
        cursor: Cursor,
        rows: Rows,
        offsets: Sequence[int],
        shift: Matrix | None,
        scale: Matrix | None,
        out: Matrix,
    ) -> None:
        self._add(frames.gather, features, cursor, rows, np.array(offsets), shift, scale, out)

    def splice(self, x: Matrix, rows: Rows, offsets: Sequence[int], out: Matrix) -> None:
        self._add(frames.splice, x, rows, offsets, out)

    def splice_gradient(self, dy: Matrix, rows: Rows, offsets: Sequence[int], out: Matrix) -> None:
        self._add(frames.splice_gradient, dy, rows, offsets, out)

    def cross_entropy(
        self,
        logits: Matrix,
        bias: Matrix | None,
        sizes: Sequence[int],
        rows: Rows,
        targets: Targets,
        totals: Matrix,
        gradient: Matrix | None,
    ) -> None:
        dense = self.zeros(logits.shape)
        self._add(objectives.cross_entropy, logits, bias, sizes, rows, targets, totals, gradient, dense)

    def squared_error(
        self, y: Matrix, rows: Rows, targets: Targets, totals: Matrix, gradient: Matrix | None
    ) -> None:
        self._add(objectives.squared_error, y, rows, targets, totals, gradient, self.zeros(y.shape))

    def clip_factor(self, gradients: Sequence[Matrix], limit: float, out: Matrix) -> None:
        self._add(elementwise.clip_factor, gradients, limit, out)

    def update(
        self, value: Matrix, operand: Matrix, velocity: Matrix, gradient: Matrix | None, rule: Update
    ) -> None:
        flat_gradient = None if gradient is None else gradient.ravel()
        self._add(elementwise.update, value.ravel(), velocity.ravel(), flat_gradient, rule)
