"""Runs reductions on a GPU, and the ops that rest on them."""

import numpy as np

from tnet.backends.arguments import BATCH_NORM_EPSILON, LayerNormState, Moments, Rows
from tnet.backends.cuda.array import DeviceArray, padded
from tnet.backends.cuda.grids import over_elements, over_rows, over_sums, over_whole_rows
from tnet.backends.cuda.kernel import Launch
from tnet.backends.cuda.recorder import Recorder
from tnet.backends.cuda.scheduling.jobs import KernelJob
from tnet.backends.ops.sums import check_sums


class Sums(Recorder):
    """Implements `SumOps` and `NormalizationOps` on a GPU."""

    def _sums(
        self,
        x: DeviceArray,
        out: DeviceArray,
        keep: float,
        times: DeviceArray | None,
        scale: float,
        by_rows: bool,
    ) -> None:
        """Record sums of rows or columns. Long ones are cut into slices, which a second job adds up."""
        check_sums(x, out, times, kept_axis=0 if by_rows else 1)
        geometry, kernel = over_sums(x.shape, by_rows), "sums.row_sums" if by_rows else "sums.column_sums"
        (across, slices), width = geometry.grid, geometry.block[0]
        if slices == 1:
            self._add(KernelJob(kernel, (x, out), across, x, times, out, float(keep), float(scale), width))
        else:
            partial = self.scratch((padded(slices), padded(out.shape[0])), out.dtype)[:slices, : out.shape[0]]
            self._add(KernelJob(kernel, (x, out), across * slices, x, times, partial, 0.0, 1.0, width))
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
        """Return a buffer that receives the number of rows that are no padding."""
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
        self._each_run("batch_norm.batch_norm_gradient", normalized, out, dy, *batch, scale, gain)

    def layer_norm(
        self, x: DeviceArray, state: LayerNormState, bias: DeviceArray, epsilon: float, out: DeviceArray
    ) -> None:
        geometry = over_whole_rows(x.shape[0], x.shape[1], x, out)
        self._over(geometry, "layer_norm.layer_norm", x, out, *state, bias, float(epsilon))

    def layer_norm_gradient(self, dy: DeviceArray, state: LayerNormState, out: DeviceArray) -> None:
        geometry = over_whole_rows(dy.shape[0], dy.shape[1], dy, out)
        self._over(geometry, "layer_norm.layer_norm_gradient", dy, out, *state)

    def chunk_statistics(self, x: DeviceArray, rows: Rows, variance_floor: float, out: DeviceArray) -> None:
        geometry, rest = over_elements((out.shape[0], x.shape[1])), (rows.frames, float(variance_floor))
        self._over(geometry, "statistics.chunk_statistics", x, out, *rest)

    def chunk_statistics_gradient(
        self, x: DeviceArray, dy: DeviceArray, rows: Rows, variance_floor: float, out: DeviceArray
    ) -> None:
        geometry, rest = over_elements((dy.shape[0], x.shape[1])), (dy, rows.frames, float(variance_floor))
        self._over(geometry, "statistics.chunk_statistics_gradient", x, out, *rest)
