"""Multiplies matrices on a GPU."""

from collections.abc import Sequence

from tnet.backends.cuda.array import ALIGNMENT, DeviceArray, padded
from tnet.backends.cuda.cublas import CublasCall, is_transposed
from tnet.backends.cuda.grids import Geometry
from tnet.backends.cuda.kernel import Launch
from tnet.backends.cuda.recorder import Recorder
from tnet.backends.ops.products import check_product

_GROUPED_TILE = 64  # as in grouped.cu


class Products(Recorder):
    """Implements `ProductOps` on a GPU."""

    def matmul(self, a: DeviceArray, b: DeviceArray, out: DeviceArray, keep: float = 0.0) -> None:
        check_product(a, b, out)
        # Tensor cores need every axis that is contiguous in some operand to be padded.
        rows, inner, columns = out.shape[-2], a.shape[-1], padded(out.shape[-1])
        rows = padded(rows) if is_transposed(a) else rows
        inner = padded(inner) if is_transposed(b) or not is_transposed(a) else inner
        left, right = self._aligned(a, (rows, inner)), self._aligned(b, (inner, columns))
        result = self._aligned(out, (rows, columns), filled=keep != 0)
        self._add(CublasCall(left, right, result, (rows, inner, columns), keep, self._precision == "tf32"))
        if result is not out:
            self.copy(result, out)

    def _aligned(self, x: DeviceArray, needed: tuple[int, int], filled: bool = True) -> DeviceArray:
        """Return `x` if a product can use it as it lies, or else a padded copy, as odd widths need."""
        if is_transposed(x):
            return self._aligned(x.mT, needed[::-1], filled).mT
        fits = all(room >= length for room, length in zip(x.room[-2:], needed, strict=True))
        if fits and all(step % ALIGNMENT == 0 for step in (x.offset, *x.strides[:-1])):
            return x
        scratch: DeviceArray = self.scratch(x.shape, x.dtype)
        if filled:
            self.copy(x, scratch)
        return scratch

    def grouped_matmul(
        self, products: Sequence[tuple[DeviceArray, DeviceArray, DeviceArray]], keep: float = 0.0
    ) -> None:
        # One launch does all the products, with a block of threads for each tile of each output.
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
        launch.reads += [operand for product in products for operand in product[:2]]
        launch.writes += [out for _, _, out in products]
        self._add(launch)
