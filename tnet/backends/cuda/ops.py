"""`Ops` on a GPU. Ops that are one plain launch are here; the other families are mixed in."""

from collections.abc import Sequence
from dataclasses import astuple
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from tnet.backends.arguments import (
    UNJOINED,
    Cell,
    CellErrors,
    Cursor,
    Function,
    Joining,
    Penalty,
    Rows,
    Targets,
)
from tnet.backends.cuda.array import DeviceArray
from tnet.backends.cuda.grids import ONE_THREAD, over_elements, over_rows
from tnet.backends.cuda.kernel import Argument, Launch
from tnet.backends.cuda.launchers.attention import CudaAttention
from tnet.backends.cuda.launchers.depthwise import Depthwise
from tnet.backends.cuda.launchers.graphs import CudaGraphs
from tnet.backends.cuda.launchers.images import Images
from tnet.backends.cuda.launchers.products import Products
from tnet.backends.cuda.launchers.sums import Sums
from tnet.backends.cuda.launchers.tables import Tables
from tnet.backends.cuda.launchers.updates import Updates
from tnet.backends.functions import FUNCTIONS
from tnet.backends.ops.augmentation import NOISE_PERIOD, Changes
from tnet.backends.ops.elementwise import check_alike


def _cell_arguments(cell: Cell) -> tuple[Argument, ...]:
    batch = (cell.rows.frames, cell.rows.reach, cell.reverse)
    return *batch, cell.gates, cell.previous, cell.cells, cell.peepholes


def _drawn(cursor: Cursor) -> tuple[Argument, ...]:
    """What a kernel's random numbers follow from."""
    return cursor.key, cursor.step, cursor.part


class CudaOps(CudaAttention, Depthwise, Products, Sums, Images, Tables, Updates, CudaGraphs):
    def activate(
        self, function: Function, x: DeviceArray, bias: DeviceArray | None, out: DeviceArray
    ) -> None:
        self._each_run("activations.activate", x, out, bias, list(FUNCTIONS).index(function))

    def activation_gradient(
        self,
        function: Function,
        y: DeviceArray,
        dy: DeviceArray,
        out: DeviceArray,
        bias: DeviceArray | None = None,
    ) -> None:
        self._each_run("activations.activation_gradient", y, out, dy, bias, list(FUNCTIONS).index(function))

    def shift_scale(
        self, x: DeviceArray, shift: DeviceArray | None, scale: DeviceArray | None, out: DeviceArray
    ) -> None:
        self._each_run("elementwise.shift_scale", x, out, shift, scale)

    def _bounds(self, sizes: Sequence[int]) -> DeviceArray:
        return self._integers(list(accumulate(sizes, initial=0)))

    def softmax(self, x: DeviceArray, sizes: Sequence[int], out: DeviceArray, log: bool = False) -> None:
        geometry = over_rows(x.shape[0], max(sizes), x, out)
        self._over(geometry, "softmax.softmax", x, out, self._bounds(sizes), log)

    def softmax_gradient(
        self, y: DeviceArray, dy: DeviceArray, sizes: Sequence[int], out: DeviceArray
    ) -> None:
        geometry = over_rows(y.shape[0], max(sizes), y, out)
        self._over(geometry, "softmax.softmax_gradient", y, out, dy, self._bounds(sizes))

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
        batch = (rows.frames, rows.reach, self._integers(offsets), cursor.step, cursor.starts, cursor.listed)
        self._each_run("frames.gather", features, out, *batch, shift, scale)

    def _splice(
        self, kernel: str, x: DeviceArray, rows: Rows, offsets: Sequence[int], out: DeviceArray, stride: int
    ) -> None:
        batch = (rows.frames, rows.reach, rows.stride)
        self._each_run(kernel, x, out, *batch, self._integers(offsets), *rows.context(offsets), stride)

    def splice(
        self, x: DeviceArray, rows: Rows, offsets: Sequence[int], out: DeviceArray, stride: int = 1
    ) -> None:
        self._splice("frames.splice", x, rows, offsets, out, stride)

    def splice_gradient(
        self, dy: DeviceArray, rows: Rows, offsets: Sequence[int], out: DeviceArray, stride: int = 1
    ) -> None:
        self._splice("frames.splice_gradient", dy, rows, offsets, out, stride)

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
        types = (y, gradient or y)
        self._add(
            Launch(kernel, types, over_rows(y.shape[0], y.shape[1], *types), y, gradient, *wanted, *rest)
        )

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
        rest = (totals, bias, self._bounds(sizes), targets.accuracy_by_block)
        self._objective("objectives.cross_entropy", logits, gradient, rows, targets, *rest)

    def squared_error(
        self, y: DeviceArray, rows: Rows, targets: Targets, totals: DeviceArray, gradient: DeviceArray | None
    ) -> None:
        self._objective("objectives.squared_error", y, gradient, rows, targets, totals, targets.log_loss)

    def smooth_and_weigh(
        self,
        gradient: DeviceArray,
        rows: Rows,
        targets: Targets,
        smoothing: float,
        class_weights: DeviceArray | None,
    ) -> None:
        wanted = (rows.frames, targets.ids, targets.weights, float(smoothing), class_weights)
        self._each("objectives.smooth_and_weigh", gradient, gradient, *wanted)

    def repeat_edges(self, x: DeviceArray, rows: Rows, count: int, out: DeviceArray) -> None:
        self._each("frames.repeat_edges", x, out, rows.frames, count)

    def repeat_edges_gradient(self, dy: DeviceArray, rows: Rows, count: int, out: DeviceArray) -> None:
        self._each("frames.repeat_edges_gradient", dy, out, rows.frames, count)

    def trim(self, rows: Rows, margins: Sequence[int], shortest: int, out: DeviceArray) -> None:
        arguments = (rows.frames, out, rows.reach, rows.stride, *margins, shortest)
        self._add(Launch("frames.trim", (self._typed, self._typed), over_elements(out.shape), *arguments))

    def mask(self, x: DeviceArray, rows: Rows, out: DeviceArray, fill: float = 0.0) -> None:
        self._each_run("frames.mask", x, out, rows.frames, float(fill))

    def _in_type_of(self, out: DeviceArray, x: DeviceArray) -> DeviceArray:
        """A layer's input and output differ in type where one of them keeps full precision."""
        if x.dtype == out.dtype:
            return x
        converted: DeviceArray = self.scratch(x.shape, out.dtype)
        self.copy(x, converted)
        return converted

    def add(
        self, a: DeviceArray, b: DeviceArray, out: DeviceArray, a_scale: float = 1.0, b_scale: float = 1.0
    ) -> None:
        b = self._in_type_of(out, b)
        check_alike(a, b, out)
        self._each_run("elementwise.add", a, out, b, float(a_scale), float(b_scale))

    def multiply(self, a: DeviceArray, b: DeviceArray, out: DeviceArray) -> None:
        b = self._in_type_of(out, b)
        check_alike(a, b, out)
        self._each_run("elementwise.multiply", a, out, b)

    def take_columns(self, x: DeviceArray, columns: NDArray[np.int64], out: DeviceArray) -> None:
        self._each("elementwise.take_columns", x, out, self.constant(columns))

    def take_rows(
        self, x: DeviceArray, sources: DeviceArray, out: DeviceArray, padding: int | None = None
    ) -> None:
        self._each("copy.take_rows", x, out, sources, padding is not None, padding or 0)

    def augment(
        self,
        x: DeviceArray,
        noise: DeviceArray,
        changes: Changes,
        out: DeviceArray,
        reach: DeviceArray,
        sources: DeviceArray,
    ) -> None:
        geometry = over_rows(changes.places.shape[0], 4 * x.shape[1])  # a thread for each column
        self._over(geometry, "augmentation.augment", x, out, noise, reach, sources, *changes, NOISE_PERIOD)

    def forget(self, x: DeviceArray, rows: Rows, out: DeviceArray) -> None:
        self._each("lstm.forget", x, out, rows.frames, rows.reach)

    def draw_noise(self, cursor: Cursor, gaussian: bool, out: DeviceArray) -> None:
        geometry = over_elements(out.shape)
        self._add(Launch("elementwise.draw_noise", (out, out), geometry, out, *_drawn(cursor), gaussian))

    def exceeds(self, x: DeviceArray, threshold: DeviceArray, out: DeviceArray) -> None:
        self._each("elementwise.exceeds", x, out, threshold)

    def sparsify(
        self,
        value: DeviceArray,
        operand: DeviceArray,
        mask: DeviceArray,
        rate: DeviceArray,
        l1: float,
        decay: float,
    ) -> None:
        self._each("update.sparsify", value, operand, mask, rate, float(l1), float(decay))

    def scale_rows(self, x: DeviceArray, factors: DeviceArray, out: DeviceArray) -> None:
        self._each("elementwise.scale_rows", x, out, factors)

    def clamp(self, x: DeviceArray, low: float, high: float, out: DeviceArray) -> None:
        self._each("elementwise.clamp", x, out, float(low), float(high))

    def inverse_root(self, x: DeviceArray, out: DeviceArray) -> None:
        self._each("elementwise.inverse_root", x, out)

    def chunk_sums(self, x: DeviceArray, rows: Rows, shrinkage: float | None, out: DeviceArray) -> None:
        geometry = over_elements((rows.frames.shape[0], out.shape[1]))
        divisor = (shrinkage is not None, float(shrinkage or 0))
        self._over(geometry, "frames.chunk_sums", x, out, rows.frames, *divisor)

    def penalize(
        self,
        value: DeviceArray,
        velocity: DeviceArray,
        rate: DeviceArray,
        rows: DeviceArray,
        penalty: Penalty,
    ) -> None:
        self._each("update.penalize", value, velocity, rate, rows, *map(float, astuple(penalty)))

    def lstm_cell(
        self, cell: Cell, recurrent: DeviceArray, bias: DeviceArray, cell_clip: float, out: DeviceArray
    ) -> None:
        self._each("lstm.lstm_cell", recurrent, out, *_cell_arguments(cell), bias, float(cell_clip))

    def lstm_cell_gradient(
        self, cell: Cell, dy: DeviceArray, diff_clip: float, cell_diff_clip: float, out: CellErrors
    ) -> None:
        errors = (out.cells, out.last, out.gates, out.passed, out.peepholes)
        arguments = (dy, *_cell_arguments(cell), *errors, float(diff_clip), float(cell_diff_clip))
        self._add(Launch("lstm.lstm_cell_gradient", (dy, dy), over_elements(dy.shape), *arguments))

    def dropout(
        self,
        x: DeviceArray,
        cursor: Cursor,
        salt: int,
        rate: float,
        out: DeviceArray,
        joining: Joining = UNJOINED,
    ) -> None:
        drawn = (*_drawn(cursor), salt, int(rate * 2**32), joining.scale / (1 - rate))
        self._each_run(
            "elementwise.dropout", x, out, *drawn, joining.bias, joining.skip, float(joining.bypass)
        )
