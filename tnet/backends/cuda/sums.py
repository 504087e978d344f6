"""Reductions on a GPU, and the ops that rest on them."""

from collections.abc import Sequence

import numpy as np

from tnet.backends.arguments import BATCH_NORM_EPSILON, LayerNorming, Moments, Rows
from tnet.backends.cuda.array import ALIGNMENT, DeviceArray
from tnet.backends.cuda.kernel import ONE_THREAD, Launch, over_elements, over_rows, over_sums
from tnet.backends.cuda.recorder import Recorder
from tnet.backends.ops.sums import check_sums


class ColumnSums(Launch):
    """Plain sums into float32 that take one launch, which the update of `out` may take over."""

    def __init__(self, x: DeviceArray, out: DeviceArray, keep: float, scale: float) -> None:
        self.x, self.out, self.factors = x, out, (float(keep), float(scale))
        super().__init__("sums.column_sums", (x, out), over_sums(x.shape, False), x, None, out, *self.factors)


class Sums(Recorder):
    def _sums(
        self,
        x: DeviceArray,
        out: DeviceArray,
        keep: float,
        times: DeviceArray | None,
        scale: float,
        by_rows: bool,
    ) -> None:
        check_sums(x, out, times, kept_axis=0 if by_rows else 1)
        geometry, kernel = over_sums(x.shape, by_rows), "sums.row_sums" if by_rows else "sums.column_sums"
        slices, plain = geometry.grid[1], not (by_rows or times or np.float64 in (x.dtype, out.dtype))
        if slices == 1 and plain:
            self._add(ColumnSums(x, out, keep, scale))
        elif slices == 1:
            self._add(Launch(kernel, (x, out), geometry, x, times, out, float(keep), float(scale)))
        else:
            partial = self.zeros((slices, *out.shape), out.dtype)
            self._add(Launch(kernel, (x, out), geometry, x, times, partial, 0.0, 1.0))
            self.column_sums(partial, out, keep, scale=scale)

    def column_sums(
        self,
        x: DeviceArray,
        out: DeviceArray,
        keep: float = 0.0,
        times: DeviceArray | None = None,
        scale: float = 1.0,
    ) -> None:
        self._sums(x, out, keep, times, scale, by_rows=False)

    def row_sums(
        self,
        x: DeviceArray,
        out: DeviceArray,
        keep: float = 0.0,
        times: DeviceArray | None = None,
        scale: float = 1.0,
    ) -> None:
        self._sums(x, out, keep, times, scale, by_rows=True)

    def _rows_inside(self, rows: Rows) -> DeviceArray:
        count = self.zeros((1,), np.float32)
        self._add(
            Launch("batch_norm.count_inside", (count, count), over_rows(1, rows.count), rows.frames, count)
        )
        return count

    def batch_moments(
        self, sums: DeviceArray | None, rows: Rows, positions: int, rate: float, moments: Moments
    ) -> None:
        batch = (sums, sums and self._rows_inside(rows), positions, rate / rows.count, BATCH_NORM_EPSILON)
        self._each(
            "batch_norm.batch_moments", moments.mean, moments.variance, moments.shift, moments.scale, *batch
        )

    def batch_norm_gradient(
        self,
        normalized: DeviceArray,
        dy: DeviceArray,
        sums: DeviceArray,
        summed: Rows,
        rows: Rows,
        scale: DeviceArray,
        gain: DeviceArray,
        out: DeviceArray,
    ) -> None:
        batch = (sums, rows.frames, self._rows_inside(summed))
        self._each("batch_norm.batch_norm_gradient", normalized, out, dy, *batch, scale, gain)

    def layer_norm(
        self, x: DeviceArray, norming: LayerNorming, bias: DeviceArray, epsilon: float, out: DeviceArray
    ) -> None:
        geometry = over_rows(x.shape[0], x.shape[1])
        self._over(geometry, "layer_norm.layer_norm", x, out, *norming, bias, float(epsilon))

    def layer_norm_gradient(self, dy: DeviceArray, norming: LayerNorming, out: DeviceArray) -> None:
        self._over(over_rows(dy.shape[0], dy.shape[1]), "layer_norm.layer_norm_gradient", dy, out, *norming)

    def chunk_statistics(self, x: DeviceArray, rows: Rows, variance_floor: float, out: DeviceArray) -> None:
        geometry, rest = over_elements((out.shape[0], x.shape[1])), (rows.frames, float(variance_floor))
        self._over(geometry, "statistics.chunk_statistics", x, out, *rest)

    def chunk_statistics_gradient(
        self, x: DeviceArray, dy: DeviceArray, rows: Rows, variance_floor: float, out: DeviceArray
    ) -> None:
        geometry, rest = over_elements((dy.shape[0], x.shape[1])), (dy, rows.frames, float(variance_floor))
        self._over(geometry, "statistics.chunk_statistics_gradient", x, out, *rest)

    def clip_factor(self, gradients: Sequence[DeviceArray], limit: float, out: DeviceArray) -> None:
        squares = self.zeros((ALIGNMENT,), np.float64)
        for index, gradient in enumerate(gradients):
            flat = gradient.storage()
            tall = flat.reshape((flat.shape[0] // ALIGNMENT, ALIGNMENT))
            self.column_sums(tall, squares, keep=1 if index else 0, times=tall)
        self._add(Launch("update.clip_factor", (out, out), ONE_THREAD, squares, out, float(limit)))
