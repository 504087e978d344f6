"""Cuts patches and pools on a GPU. The geometry is compiled in, so an unused axis costs nothing."""

from tnet.backends.cuda.array import DeviceArray
from tnet.backends.cuda.grids import over_elements, over_runs
from tnet.backends.cuda.kernel import Launch
from tnet.backends.cuda.recorder import Recorder
from tnet.backends.geometry import Pooling, Windowing


def window_constants(pooling: Pooling) -> str:
    """Return the C++ declarations that give a kernel its geometry."""
    windows = pooling.windows
    axes = zip("XYZ", windows.shape, windows.size, windows.step, windows.padding, windows.counts, strict=True)
    lines = [f"using {name} = Axis<{', '.join(map(str, numbers))}>;\n" for name, *numbers in axes]
    return (
        "".join(lines)
        + f"enum {{ AVERAGE = {int(pooling.average)}, RECTIFIED = {int(pooling.rectified)} }};\n"
    )


class Images(Recorder):
    """Implements `ImageOps` on a GPU."""

    def _patches(self, kernel: str, x: DeviceArray, windows: Windowing, out: DeviceArray) -> None:
        constants = window_constants(Pooling(windows))
        self._add(Launch(kernel, (x, out), over_runs(out.shape, x, out), x, out, constants=constants))

    def unfold(self, x: DeviceArray, windows: Windowing, out: DeviceArray) -> None:
        self._patches("patches.unfold", x, windows, out)

    def fold(self, patches: DeviceArray, windows: Windowing, out: DeviceArray) -> None:
        self._patches("patches.fold", patches, windows, out)

    def pool(self, x: DeviceArray, pooling: Pooling, bias: DeviceArray | None, out: DeviceArray) -> None:
        geometry, constants = over_elements(out.shape), window_constants(pooling)
        self._add(Launch("pooling.pool", (x, out), geometry, x, out, bias, constants=constants))

    def pool_gradient(
        self,
        x: DeviceArray,
        y: DeviceArray,
        dy: DeviceArray,
        pooling: Pooling,
        bias: DeviceArray | None,
        out: DeviceArray,
    ) -> None:
        # The input and the derivatives have the activations' type; the output may be the network's own.
        geometry, constants = over_elements(out.shape), window_constants(pooling)
        self._add(Launch("pooling.pool_gradient", (x, y), geometry, x, out, y, dy, bias, constants=constants))
