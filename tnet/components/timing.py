"""Works out which input frames the outputs of some layers stand for and depend on."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from tnet.components.base import Component

Count = TypeVar("Count", int, NDArray[np.int64])


@dataclass(frozen=True)
class Timing:
    """Describes the context and frame rate of some layers.

    Output i of an utterance stands for its input frame i * stride. Context counts input frames.
    """

    left: int = 0
    right: int = 0
    stride: int = 1
    pools: bool = False  # only the first output is given, for the whole utterance
    gap: int = 0  # frames that a batch must leave between two utterances

    @classmethod
    def of(cls, layers: Iterable[Component]) -> "Timing":
        """Return the timing of layers that run one after another."""
        left, right, stride, pools, gap = 0, 0, 1, False, 0
        for layer in layers:
            if not pools:
                before, after = layer.context_frames
                left, right = left + before * stride, right + after * stride
                gap = max(gap, layer.gap * stride)
                stride, pools = stride * layer.stride, layer.pools
        return cls(left, right, stride, pools, gap)

    @property
    def context(self) -> tuple[int, int]:
        return self.left, self.right

    @property
    def thins(self) -> bool:
        """Tell whether there are fewer outputs than frames."""
        return self.stride > 1 or self.pools

    def strides(self, frames: Count) -> Count:
        """Return how many strides cover so many frames."""
        return -(-frames // self.stride)

    def outputs(self, lengths: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return the number of outputs for utterances of these lengths."""
        return lengths.clip(max=1) if self.pools else self.strides(lengths)

    def kept(self, offsets: NDArray[np.int64], skipped: int = 0) -> NDArray[np.int64]:
        """Return the frames that have an output. The first utterance began `skipped` frames earlier."""
        times = np.arange(offsets[-1]) - np.repeat(offsets[:-1], np.diff(offsets))
        times[: offsets[min(1, len(offsets) - 1)]] += skipped
        return np.flatnonzero((times if self.pools else times % self.stride) == 0)

    def picked(self, listed: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return the frames of the output rows, out of all that a batch lists for each chunk."""
        return listed[..., :1] if self.pools else listed[..., :: self.stride]
