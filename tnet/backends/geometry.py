"""Describes the geometry of convolution and pooling. A row is an x by y by z array with z fastest."""

from dataclasses import dataclass

Triple = tuple[int, int, int]


@dataclass(frozen=True)
class Windowing:
    """Describes a window of `size` that slides over an image of `shape`."""

    shape: Triple
    size: Triple
    step: Triple
    padding: Triple = (0, 0, 0)

    @property
    def counts(self) -> Triple:
        """Return how many windows fit along each axis; what is left over is not read."""
        axes = zip(self.shape, self.size, self.step, self.padding, strict=True)
        x, y, z = ((length + 2 * padding - size) // step + 1 for length, size, step, padding in axes)
        return x, y, z


@dataclass(frozen=True)
class Pooling:
    """Describes max or average pooling over some windows."""

    windows: Windowing
    average: bool = False
    rectified: bool = False  # only for the maximum
