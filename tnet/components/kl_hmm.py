"""Defines the KL-HMM layer, which scores a row of probabilities against each state's distribution."""

import numpy as np
from numpy.typing import NDArray

from tnet.backends.arguments import Array
from tnet.base.errors import TnetError
from tnet.base.options import Width
from tnet.components.base import Component, Step, component

FLOOR = 1e-20


@component("kl_hmm")
class KlHmm(Component):
    """Minus the divergence of a row from each state's counts, which can only come from a Kaldi network."""

    units: Width
    """How many states there are."""

    def build(self, input_width: int) -> int:
        self.counts = self.add_constant("counts", (self.units, input_width))
        return self.units

    def initialize(self, random: np.random.Generator, above: Component | None) -> None:
        raise TnetError("the counts of kl_hmm are not learnt; take the layer from a Kaldi network")

    def log_shares(self) -> NDArray[np.float32]:
        """Return the logarithm of each state's counts, normalised to probabilities."""
        sums = self.counts.value.sum(axis=1, keepdims=True, dtype=np.float64)
        return np.asarray(np.log((self.counts.value / np.where(sums, sums, 1)).clip(FLOOR)), np.float32)

    def forward(self, step: Step, x: Array, y: Array) -> None:
        ops = step.ops
        shares, logs = ops.zeros(self.counts.value.shape), ops.zeros(x.shape)
        entropy, spread = (ops.zeros(shape, ops.master_dtype) for shape in (y.shape[:1], y.shape))
        ops.write(self.log_shares(), shares)
        ops.clamp(x, FLOOR, np.inf, logs)
        ops.activate("log", logs, None, logs)
        ops.row_sums(x, entropy, times=logs, scale=-1)
        ops.scale_rows(ops.constant(np.ones(y.shape, np.float32)), entropy, spread)
        ops.matmul(x, shares.mT, y)
        ops.add_scaled(spread, 1, y)
        step.saved.update(shares=shares, logs=logs)

    def backward(self, step: Step, x: Array, y: Array, dy: Array, dx: Array) -> None:
        ops, sums = step.ops, step.ops.zeros(dy.shape[:1], step.ops.master_dtype)
        ops.row_sums(dy, sums, scale=-1)
        ops.shift_scale(step.saved["logs"], ops.constant(np.ones(1, np.float32)), None, dx)
        ops.scale_rows(dx, sums, dx)
        ops.matmul(dy, step.saved["shares"], dx, keep=1)
