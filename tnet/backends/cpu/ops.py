"""`Ops` on the CPU: a program is runs of compiled tasks, with any NumPy or MPI calls between them."""

import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cache, partial, wraps
from itertools import groupby
from math import prod
from typing import Any, Concatenate, ParamSpec

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tnet.backends.arguments import CpuPrecision, Program, Rows, Targets
from tnet.backends.cpu.fusion import fuse_rows, update_together
from tnet.backends.cpu.kernels import (
    activations,
    attention,
    augmentation,
    depthwise,
    elementwise,
    frames,
    images,
    lstm,
    noise,
    normalization,
    objectives,
    statistics,
    sums,
    tables,
    update,
)
from tnet.backends.cpu.kernels.graphs import CpuGraphs
from tnet.backends.cpu.matmul import amx, integers
from tnet.backends.cpu.matmul.prepacked import Prepacked
from tnet.backends.cpu.matmul.products import matmul, pack, product
from tnet.backends.cpu.tasks import Matrix, Task
from tnet.backends.cpu.threads import CACHE_LINE, in_parallel
from tnet.backends.host import free_host_memory
from tnet.backends.ops import Ops
from tnet.backends.ops.products import check_product
from tnet.backends.sizer import Sizer
from tnet.base.errors import TnetError
from tnet.base.limits import thread_count
from tnet.base.native.processor import HAS_BF16, HAS_INT8, IS_AMD

P = ParamSpec("P")
Work = Task | Program
_LARGEST_PACKED = 64 << 20  # bytes of one matrix, of which packing makes a second copy


def _compiled(prepare: Callable[P, Work | list[Task]]) -> Callable[Concatenate["CpuOps", P], None]:
    """An op whose function gives the work to be replayed."""

    @wraps(prepare)
    def op(self: "CpuOps", /, *arguments: P.args, **named: P.kwargs) -> None:
        work = prepare(*arguments, **named)
        self._work += work if isinstance(work, list) else [work]

    return op


def _in_numpy(function: Callable[P, None]) -> Callable[Concatenate["CpuOps", P], None]:
    """An op whose function is itself replayed."""

    @wraps(function)
    def op(self: "CpuOps", /, *arguments: P.args, **named: P.kwargs) -> None:
        self._add(partial(function, *arguments, **named))

    return op


def is_faster(precision: CpuPrecision) -> bool:
    """Tell whether this processor multiplies faster than in fp32. Intel's vectors do not in bf16."""
    if precision == "bf16":
        return HAS_BF16 and (IS_AMD or amx.is_granted())
    return precision == "int8" and HAS_INT8


class CpuOps(CpuGraphs, Ops):
    precisions = ("fp32", "bf16") if HAS_BF16 else ("fp32",)
    dtype = master_dtype = np.float32
    slice_bytes = 16 << 20
    shares_host_memory = True

    def __init__(self, threads: int | None = None, precision: CpuPrecision = "fp32") -> None:
        """Only products round their operands; all that is stored stays float32.

        tf32 means fp32. So does int8, except in the large products by frozen weights.
        """
        self.threads, self._pairs = threads or thread_count(), precision == "bf16"
        self._integers = precision == "int8"
        # Frozen weights are packed when a recording ends, so that all its kernels are compiled together.
        self._packing: list[Task] = []
        self.description = f"cpu ({'fp32' if precision == 'tf32' else precision})"
        if self._integers:
            self.most_prepacked = sys.maxsize
        if self._pairs and "bf16" not in self.precisions:
            raise TnetError("this processor has no bf16 instructions (AVX-512 BF16); use --precision fp32")

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike | None = None) -> Matrix:
        """On a cache line, so that vectors do not straddle two."""
        kind = np.dtype(self.dtype if dtype is None else dtype)
        memory = np.zeros(prod(shape) * kind.itemsize + CACHE_LINE, np.uint8)
        return self.constant(np.ndarray(shape, kind, memory, -memory.ctypes.data % CACHE_LINE))

    def constant(self, host: NDArray[Any]) -> Matrix:
        self.allocated += host.nbytes
        return np.ascontiguousarray(host)

    def write(self, values: Any, out: Matrix) -> None:
        out[...] = values

    def read(self, x: Matrix, like: Any = None) -> Matrix:
        return x.copy()

    def _record(self, describe: Callable[[], object]) -> Program:
        self._work: list[Work] = []
        # Products follow one another, so those of one shape can round their inputs into the same place.
        self._shared_scratch = cache(self.scratch)
        describe()
        if self._packing:
            in_parallel(self._packing, self.threads)()
            self._packing.clear()
        calls: list[Any] = []
        for are_tasks, run in groupby(self._work, lambda work: isinstance(work, Task)):
            works: list[Any] = list(run)
            calls += [in_parallel(update_together(fuse_rows(works)), self.threads)] if are_tasks else works
        del self._work, self._shared_scratch

        def program() -> None:
            for call in calls:
                call()

        return calls[0] if len(calls) == 1 else program

    def _add(self, function: Callable[..., None], *arguments: object) -> None:
        # Divergence is reported from the loss.
        self._work.append(partial(np.errstate(all="ignore")(function), *arguments))

    def background(self) -> AbstractContextManager[None]:
        return nullcontext()

    def free_memory(self) -> int:
        return free_host_memory() // self.ranks.local_size

    def sizer(self) -> Ops:
        return Sizer(self)

    def all_sum(self, x: Matrix) -> None:
        self._add(self.ranks.all_sum, x)

    def all_gather(self, x: Matrix, out: Matrix) -> None:
        self._add(self.ranks.all_gather, x, out)

    clamp = _in_numpy(elementwise.clamp)
    exceeds = _in_numpy(elementwise.exceeds)
    inverse_root = _in_numpy(elementwise.inverse_root)
    scale_rows = _in_numpy(elementwise.scale_rows)
    softmax_gradient = _in_numpy(elementwise.softmax_gradient)
    take_columns = _in_numpy(elementwise.take_columns)
    take_rows = _in_numpy(augmentation.take_rows)
    chunk_sums = _in_numpy(frames.chunk_sums)
    draw_noise = _in_numpy(noise.draw_noise)
    draw_candidates = _in_numpy(tables.draw_candidates)
    sampled_cross_entropy = _in_numpy(tables.sampled_cross_entropy)
    penalize = _in_numpy(update.penalize)
    sparsify = _in_numpy(update.sparsify)

    activate = _compiled(activations.activate)
    activation_gradient = _compiled(activations.activation_gradient)
    attend = _compiled(attention.attend)
    attention_gradient = _compiled(attention.attention_gradient)
    augment = _compiled(augmentation.augment)
    depthwise_conv = _compiled(depthwise.depthwise_conv)
    depthwise_conv_gradient = _compiled(depthwise.depthwise_conv_gradient)
    depthwise_taps_gradient = _compiled(depthwise.depthwise_taps_gradient)
    add = _compiled(elementwise.add)
    multiply = _compiled(elementwise.multiply)
    copy = _compiled(elementwise.copy)
    shift_scale = _compiled(activations.shift_scale)
    softmax = _compiled(elementwise.softmax)
    advance = _compiled(frames.advance)
    gather = _compiled(frames.gather)
    mask = _compiled(frames.mask)
    repeat_edges = _compiled(frames.repeat_edges)
    repeat_edges_gradient = _compiled(frames.repeat_edges_gradient)
    trim = _compiled(frames.trim)
    splice = _compiled(frames.splice)
    splice_gradient = _compiled(frames.splice_gradient)
    fold = _compiled(images.fold)
    pool = _compiled(images.pool)
    pool_gradient = _compiled(images.pool_gradient)
    unfold = _compiled(images.unfold)
    forget = _compiled(lstm.forget)
    lstm_cell = _compiled(lstm.lstm_cell)
    lstm_cell_gradient = _compiled(lstm.lstm_cell_gradient)
    dropout = _compiled(noise.dropout)
    batch_moments = _compiled(normalization.batch_moments)
    batch_norm_gradient = _compiled(normalization.batch_norm_gradient)
    layer_norm = _compiled(normalization.layer_norm)
    layer_norm_gradient = _compiled(normalization.layer_norm_gradient)
    smooth_and_weigh = _compiled(objectives.smooth_and_weigh)
    chunk_statistics = _compiled(statistics.chunk_statistics)
    chunk_statistics_gradient = _compiled(statistics.chunk_statistics_gradient)
    column_sums = _compiled(sums.column_sums)
    row_sums = _compiled(sums.row_sums)
    embed = _compiled(tables.embed)
    sum_by_id = _compiled(tables.sum_by_id)
    count_adam_step = _compiled(update.count_adam_step)
    clip_factor = _compiled(update.clip_factor)
    update_rows = _compiled(update.update_rows)
    adam_update = _compiled(update.adam_update)
    update = _compiled(update.update)

    def matmul(self, a: Matrix, b: Matrix, out: Matrix, keep: float = 0.0) -> None:
        check_product(a, b, out)
        if self._integers and isinstance(b, Prepacked) and not b.scratch and integers.suits(a, b):
            self._work += integers.product(a, self._rounded(b), out, keep, self._shared_scratch)
        elif isinstance(b, Prepacked) and b.nbytes <= _LARGEST_PACKED:
            packed = self._packed(b)
            self._work.append(product(a, b, out, keep, self.threads, self._pairs, packed))
        else:
            self._work += matmul(a, b, out, keep, self.threads, self._pairs)

    def prepack(self, weights: Matrix, scratch: Callable[[tuple[int, ...]], Matrix] | None = None) -> Matrix:
        if isinstance(weights, Prepacked):
            return weights
        view = weights.view(Prepacked)
        view.scratch = scratch
        return view

    def _rounded(self, b: Prepacked) -> integers.Rounded:
        key = "int8", b.ctypes.data, b.shape, b.strides
        if key not in b.packed:
            b.packed[key] = integers.pack(b, self.zeros, lambda task: in_parallel([task], self.threads)())
        rounded: integers.Rounded = b.packed[key]
        return rounded

    def _packed(self, b: Prepacked) -> Matrix:
        key = b.ctypes.data, b.shape, b.strides
        if key not in b.packed:
            task, packed = pack(b, self._pairs, b.scratch or self.zeros)
            (self._work if b.scratch else self._packing).append(task)
            b.packed[key] = packed
        panels: Matrix = b.packed[key]
        return panels

    def grouped_matmul(self, products: Sequence[tuple[Matrix, Matrix, Matrix]], keep: float = 0.0) -> None:
        for index, (a, b, out) in enumerate(products):
            check_product(a, b, out)
            self._work.append(
                replace(product(a, b, out, keep, self.threads, self._pairs), concurrent=index > 0)
            )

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
            self._work.append(objectives.label_cross_entropy(logits, bias, rows, targets, totals, gradient))
        else:
            dense = self.zeros(logits.shape)
            self._work.append(activations.shift_scale(logits, bias, None, logits))
            self._add(objectives.cross_entropy, logits, sizes, rows, targets, totals, gradient, dense)

    def squared_error(
        self, y: Matrix, rows: Rows, targets: Targets, totals: Matrix, gradient: Matrix | None
    ) -> None:
        self._add(objectives.squared_error, y, rows, targets, totals, gradient, self.zeros(y.shape))
