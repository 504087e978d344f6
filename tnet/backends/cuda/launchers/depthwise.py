"""Convolves each column over time, on a GPU."""

import numpy as np

from tnet.backends.arguments import Rows
from tnet.backends.cuda.array import DeviceArray, padded
from tnet.backends.cuda.grids import over_runs
from tnet.backends.cuda.kernel import Argument, Launch
from tnet.backends.cuda.recorder import Recorder

_ROWS_A_PART, _MOST_PARTS = 32, 256


def _batch(rows: Rows, left: int) -> tuple[Argument, ...]:
    return rows.frames, rows.reach, rows.stride, left, rows.context([-left])[0]


class Depthwise(Recorder):
    """Implements `DepthwiseOps` on a GPU."""

    def depthwise_conv(
        self, x: DeviceArray, rows: Rows, taps: DeviceArray, left: int, out: DeviceArray
    ) -> None:
        self._each_run("depthwise.convolve", x, out, taps, *_batch(rows, left))

    def depthwise_conv_gradient(
        self, dy: DeviceArray, rows: Rows, taps: DeviceArray, left: int, out: DeviceArray
    ) -> None:
        self._each_run("depthwise.convolve_back", dy, out, taps, *_batch(rows, left))

    def depthwise_taps_gradient(
        self, x: DeviceArray, dy: DeviceArray, rows: Rows, left: int, out: DeviceArray
    ) -> None:
        """Sum parts of the rows apart and then join them, since the taps alone are too few to fill a GPU."""
        (taps, width), parts = out.shape, min(-(-dy.shape[0] // _ROWS_A_PART), _MOST_PARTS)
        sums = self.scratch((padded(parts), taps * width), np.float32)[:parts]
        geometry = over_runs((parts * taps, width), x, dy)
        self._add(Launch("depthwise.sum_taps", (x, dy), geometry, x, dy, sums, *_batch(rows, left)))
        with self.writing(out, (taps * width,)) as vector:
            self.column_sums(sums, vector)
