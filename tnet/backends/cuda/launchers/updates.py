"""Runs the optimisers' steps on a GPU. They are jobs, so those of many parameters share a launch."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from tnet.backends.arguments import AdamUpdate, Update
from tnet.backends.cuda.array import BFLOAT16, DeviceArray
from tnet.backends.cuda.grids import ONE_THREAD, over_rows, over_runs
from tnet.backends.cuda.kernel import Argument, Launch
from tnet.backends.cuda.recorder import Recorder
from tnet.backends.cuda.scheduling.jobs import KernelJob

_SQUARES_A_BLOCK = 8192


class Updates(Recorder):
    """Implements `UpdateOps` on a GPU."""

    def _step(
        self, kernel: str, buffers: Sequence[DeviceArray | None], operand: DeviceArray, *rest: Argument
    ) -> None:
        """Update the parameter `buffers[0]`. Padding takes part and stays zero, so no index is worked out."""
        value, *others = (buffer and buffer.storage() for buffer in buffers)
        assert value
        narrow = operand.storage() if operand.dtype == BFLOAT16 else None
        blocks = over_runs(value.shape, self._typed).grid[0]
        self._add(KernelJob(kernel, (value, self._typed), blocks, value, narrow, *others, *rest))

    def update(
        self,
        value: DeviceArray,
        operand: DeviceArray,
        velocity: DeviceArray,
        gradient: DeviceArray | None,
        rule: Update,
    ) -> None:
        numbers = (*map(float, (rule.step, rule.decay, rule.momentum, rule.limit)), rule.decays_first)
        self._step("update.update", (value, velocity, gradient), operand, rule.rate, rule.clip, *numbers)

    def count_adam_step(
        self, steps: DeviceArray, betas: tuple[float, float], corrections: DeviceArray
    ) -> None:
        types = (corrections, self._typed)
        self._add(Launch("adam.count_adam_step", types, ONE_THREAD, steps, corrections, *map(float, betas)))

    def adam_update(
        self,
        value: DeviceArray,
        operand: DeviceArray,
        mean: DeviceArray,
        square: DeviceArray,
        gradient: DeviceArray,
        rule: AdamUpdate,
    ) -> None:
        factors = (rule.rate, rule.clip, rule.corrections, *rule.numbers)
        self._step("adam.adam_update", (value, mean, square, gradient), operand, *factors)

    def clip_factor(self, gradients: Sequence[DeviceArray], limit: float, out: DeviceArray) -> None:
        vectors, types = [gradient.storage() for gradient in gradients], (out, self._typed)
        ends = list(accumulate((-(-vector.shape[0] // _SQUARES_A_BLOCK) for vector in vectors), initial=0))
        squares = self.scratch((ends[-1],), np.float64)
        for vector, (first, end) in zip(vectors, pairwise(ends), strict=True):
            self._add(KernelJob("update.sum_squares", types, end - first, vector, squares[first:end]))
        self._add(Launch("update.clip_factor", types, over_rows(1, ends[-1]), squares, out, float(limit)))
