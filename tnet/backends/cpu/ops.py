"""`Ops` on the CPU: a program is a list of calls with their arguments bound."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tnet.backends.arguments import Program, Rows, Targets
from tnet.backends.cpu import blas, elementwise, frames, images, lstm, noise, objectives, sums, tables, update
from tnet.backends.cpu.elementwise import Matrix
from tnet.backends.host import free_host_memory
from tnet.backends.ops import Ops, check_product, check_sums

P = ParamSpec("P")


def _recorded(function: Callable[P, None]) -> Callable[Concatenate["CpuOps", P], None]:
    """An op that needs no preparation."""

    @wraps(function)
    def op(self: "CpuOps", /, *arguments: P.args, **named: P.kwargs) -> None:
        self._calls.append(partial(function, *arguments, **named))

    return op


class CpuOps(Ops):
    description = "cpu (fp32)"
    dtype = master_dtype = np.float32
    slice_bytes = 16 << 20
    shares_host_memory = True

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike | None = None) -> Matrix:
        return self.constant(np.zeros(shape, self.dtype if dtype is None else dtype))

    def constant(self, host: NDArray[Any]) -> Matrix:
        self.allocated += host.nbytes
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

    def free_memory(self) -> int:
        return free_host_memory() // self.ranks.local_size

    def all_sum(self, x: Matrix) -> None:
        self._add(self.ranks.all_sum, x)

    def all_gather(self, x: Matrix, out: Matrix) -> None:
        self._add(self.ranks.all_gather, x, out)

    copy = _recorded(elementwise.copy)
    activate = _recorded(elementwise.activate)
    activation_gradient = _recorded(elementwise.activation_gradient)
    shift_scale = _recorded(elementwise.shift_scale)
    softmax = _recorded(elementwise.softmax)
    softmax_gradient = _recorded(elementwise.softmax_gradient)
    advance = _recorded(frames.advance)
    gather = _recorded(frames.gather)
    splice = _recorded(frames.splice)
    splice_gradient = _recorded(frames.splice_gradient)
    mask = _recorded(frames.mask)
    unfold = _recorded(images.unfold)
    fold = _recorded(images.fold)
    pool = _recorded(images.pool)
    pool_gradient = _recorded(images.pool_gradient)
    batch_moments = _recorded(sums.batch_moments)
    batch_norm_gradient = _recorded(sums.batch_norm_gradient)
    dropout = _recorded(noise.dropout)
    scale_rows = _recorded(elementwise.scale_rows)
    lstm_cell = _recorded(lstm.lstm_cell)
    lstm_cell_gradient = _recorded(lstm.lstm_cell_gradient)
    embed = _recorded(tables.embed)
    sum_by_id = _recorded(tables.sum_by_id)
    draw_candidates = _recorded(tables.draw_candidates)
    sampled_cross_entropy = _recorded(tables.sampled_cross_entropy)
    update_rows = _recorded(update.update_rows)
    add_scaled = _recorded(elementwise.add_scaled)
    exceeds = _recorded(elementwise.exceeds)
    take_columns = _recorded(elementwise.take_columns)
    forget = _recorded(lstm.forget)
    draw_noise = _recorded(noise.draw_noise)
    sparsify = _recorded(update.sparsify)
    clamp = _recorded(elementwise.clamp)
    inverse_root = _recorded(elementwise.inverse_root)
    chunk_sums = _recorded(frames.chunk_sums)
    penalize = _recorded(update.penalize)
    clip_factor = _recorded(update.clip_factor)
    update = _recorded(update.update)

    def matmul(self, a: Matrix, b: Matrix, out: Matrix, keep: float = 0.0) -> None:
        check_product(a, b, out)
        if out.ndim == 3:
            self.grouped_matmul(list(zip(a, b, out, strict=True)), keep)
        else:
            self._calls.append(blas.product(a, b, out, keep))

    def grouped_matmul(self, products: Sequence[tuple[Matrix, Matrix, Matrix]], keep: float = 0.0) -> None:
        for a, b, out in products:
            self.matmul(a, b, out, keep)

    def column_sums(
        self, x: Matrix, out: Matrix, keep: float = 0.0, times: Matrix | None = None, scale: float = 1.0
    ) -> None:
        check_sums(x, out, times, kept_axis=1)
        self._add(sums.column_sums, x, out, keep, times, scale)

    def row_sums(
        self, x: Matrix, out: Matrix, keep: float = 0.0, times: Matrix | None = None, scale: float = 1.0
    ) -> None:
        check_sums(x, out, times, kept_axis=0)
        self._add(sums.column_sums, x.T, out, keep, None if times is None else times.T, scale)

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
        if targets.values is None and targets.ids is not None and targets.ids.shape[1] == len(sizes) == 1:
            self._add(objectives.label_cross_entropy, logits, bias, rows, targets, totals, gradient)
        else:
            dense = self.zeros(logits.shape)
            self._add(objectives.cross_entropy, logits, bias, sizes, rows, targets, totals, gradient, dense)

    def squared_error(
        self, y: Matrix, rows: Rows, targets: Targets, totals: Matrix, gradient: Matrix | None
    ) -> None:
        self._add(objectives.squared_error, y, rows, targets, totals, gradient, self.zeros(y.shape))
