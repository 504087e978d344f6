"""The optimiser's passes."""

from collections.abc import Sequence

import numpy as np

from tnet.backends.arguments import Penalty, Update
from tnet.backends.cpu.elementwise import Matrix, clip, slices


def clip_factor(gradients: Sequence[Matrix], limit: float, out: Matrix) -> None:
    norm = np.sqrt(sum(np.einsum("i,i", g.ravel(), g.ravel(), dtype=np.float64) for g in gradients))
    out[0] = limit / max(norm, limit)


def update(value: Matrix, operand: Matrix, velocity: Matrix, gradient: Matrix | None, rule: Update) -> None:
    if gradient is not None:
        for v, g in slices(velocity, gradient):
            v *= rule.momentum
            v += g if rule.clip is None else g * rule.clip[0]
    rate = float(rule.rate[0])
    decay = rate * rule.decay
    for w, v in slices(value, velocity):
        clip(v, rule.limit)
        # The small terms are added first: 1 - decay is often exactly 1 in float32.
        change = v * (rate * rule.step * (1 if rule.decays_first else 1 - decay))
        if decay:
            change += w * decay
        w -= change


def update_rows(value: Matrix, operand: Matrix, distinct: Matrix, gradient: Matrix, rule: Update) -> None:
    for entries, listed in slices(gradient, distinct):
        ids, sums = listed[listed >= 0], entries[listed >= 0]
        if len(ids):
            rows = value[ids]
            update(rows, rows, sums if rule.clip is None else sums * rule.clip[0], None, rule)
            value[ids] = rows


def sparsify(value: Matrix, operand: Matrix, mask: Matrix, rate: Matrix, l1: float, decay: float) -> None:
    for w, kept in slices(value, mask):
        w *= kept != 0
        w -= np.clip(w, -rate[0] * l1, rate[0] * l1)
        w -= w * (rate[0] * decay)


def penalize(value: Matrix, velocity: Matrix, rate: Matrix, rows: Matrix, penalty: Penalty) -> None:
    step = float(rate[0]) * penalty.factor
    for w, v in slices(value, velocity):
        w -= w * (step * penalty.l2 * rows[0])
        if penalty.l1:
            pull = np.sign(w) * (step * penalty.l1 * rows[0])
            crosses = (w != 0) & ((w - step * v - pull > 0) != (w > 0))
            w -= pull
            w[crosses] = v[crosses] = 0
