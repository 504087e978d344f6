"""A pass whose batches are given, where the engine's own pass would choose them."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from tnet.compat.cache import NO_FRAME
from tnet.training.passes import Pass, Score


class OrderedPass(Pass):
    """Its shape must be (frames in a bunch, 1)."""

    def take(self, bunches: NDArray[np.int64], frames: int, rate: float = 0.0) -> Iterator[NDArray[np.int64]]:
        """Start each bunch's step and give the bunch, without waiting for the device."""
        # The plan has room for as many steps as there are frames to fill; threads that run dry make more.
        for start in range(0, len(bunches), self.steps):
            part = bunches[start : start + self.steps]
            starts = np.full((self.steps, part.shape[1]), frames)  # a row past the end counts for nothing
            starts[: len(part)] = np.where(part == NO_FRAME, frames, part)
            self.plan.rewind(starts.ravel(), np.full(self.steps, rate))
            for bunch in part:
                self.step()
                yield bunch

    def score(self) -> Score:
        return self._score()
