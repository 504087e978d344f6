"""The optimiser's passes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tnet.backends.arguments import Penalty, Update
from tnet.backends.cpu.compiled import Matrix, Task, compiled, kernel, or_absent
from tnet.backends.cpu.elementwise import slices
from tnet.backends.cpu.intrinsics import line, part
from tnet.backends.cpu.sums import row_sums
from tnet.backends.cpu.vectors import ONE, clipped

_RUN = 2048  # elements that stay in the first cache between the loops of an update


@kernel
def _clip_factor(first: int, end: int, squares: Matrix, limit: float, out: Matrix) -> None:
    norm = np.sqrt(squares[0])
    out[0] = 1 if norm <= limit else limit / norm


def clip_factor(gradients: Sequence[Matrix], limit: float, out: Matrix) -> list[Task]:
    squares, rows = np.zeros(1), [each.reshape((1, -1), copy=False) for each in gradients]
    tasks = [task for index, row in enumerate(rows) for task in row_sums(row, squares, index > 0, row)]
    return [*tasks, _clip_factor(1, 1, squares, float(limit), out)]


def _numbers(rule: Update) -> tuple[Matrix, Matrix, float, float, bool, float]:
    return (
        rule.rate,
        or_absent(rule.clip),
        float(rule.step),
        float(rule.decay),
        rule.decays_first,
        float(rule.limit),
    )


@compiled
def _factors(
    rate: Matrix, clip: Matrix, step: float, decay: float, decays_first: bool
) -> tuple[Any, Any, Any]:
    """On the gradient, the velocity and the weight. 1 - decay itself is often exactly 1 in float32."""
    decay *= rate[0]
    step *= rate[0] * (1 if decays_first else 1 - decay)
    return clip[0] if len(clip) else ONE, np.float32(step), np.float32(decay)


@kernel
def _update(
    first: int,
    end: int,
    value: Matrix,
    velocity: Matrix,
    gradient: Matrix,
    momentum: float,
    rate: Matrix,
    clip: Matrix,
    step: float,
    decay: float,
    decays_first: bool,
    limit: float,
) -> None:
    on_g, on_v, on_w = _factors(rate, clip, step, decay, decays_first)
    for start in range(first * _RUN, end * _RUN, _RUN):
        count = min(_RUN, len(value) - start)
        w, v, g = part(value, start, count), part(velocity, start, count), part(gradient, start, count)
        if len(gradient):
            for at in range(count):
                v[at] = v[at] * np.float32(momentum) + g[at] * on_g
        if limit:
            for at in range(count):
                v[at] = clipped(v[at], np.float32(limit))
        for at in range(count):
            w[at] -= v[at] * on_v + w[at] * on_w


def update(value: Matrix, operand: Matrix, velocity: Matrix, gradient: Matrix | None, rule: Update) -> Task:
    w, v, g = (each.reshape(-1, copy=False) for each in (value, velocity, or_absent(gradient)))
    return _update(-(-len(w) // _RUN), _RUN, w, v, g, float(rule.momentum), *_numbers(rule))


@kernel
def _update_rows(
    first: int,
    end: int,
    value: Matrix,
    distinct: Matrix,
    gradient: Matrix,
    rate: Matrix,
    clip: Matrix,
    step: float,
    decay: float,
    decays_first: bool,
    limit: float,
) -> None:
    on_g, on_v, on_w = _factors(rate, clip, step, decay, decays_first)
    for entry in range(first, end):
        if distinct[entry] >= 0:
            w, g = line(value, distinct[entry]), line(gradient, entry)
            for at in range(len(w)):
                w[at] -= clipped(g[at] * on_g, np.float32(limit)) * on_v + w[at] * on_w


def update_rows(value: Matrix, operand: Matrix, distinct: Matrix, gradient: Matrix, rule: Update) -> Task:
    return _update_rows(len(distinct), 2 * value.shape[1], value, distinct, gradient, *_numbers(rule))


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
