"""Runs the optimisers' updates."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tnet.backends.arguments import AdamUpdate, Penalty, Update
from tnet.backends.cpu.kernels.elementwise import slices
from tnet.backends.cpu.kernels.sums import sum_of_squares
from tnet.backends.cpu.tasks import Matrix, Task, kernel, or_absent
from tnet.backends.cpu.vectors import ONE, ZERO, clipped
from tnet.base.native.declaring import compiled
from tnet.base.native.intrinsics import line, part

_RUN = 2048  # elements that stay in the first cache between the loops of an update
_TINY = np.float32(1e-32)


@kernel
def _clip_factor(first: int, end: int, squares: Matrix, limit: float, out: Matrix) -> None:
    norm = np.sqrt(squares[0])
    out[0] = 1 if norm <= limit else limit / norm


def clip_factor(gradients: Sequence[Matrix], limit: float, out: Matrix) -> list[Task]:
    squares = np.zeros(1)
    return [*sum_of_squares(gradients, squares), _clip_factor(1, 1, squares, float(limit), out)]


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
    """Return the factors on the gradient, the velocity and the weight.

    The last is the decay alone, because 1 - decay is often exactly 1 in float32.
    """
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
    """Apply momentum, the step and the decay. An item is a run of elements."""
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
    w, v, g = (array.reshape(-1, copy=False) for array in (value, velocity, or_absent(gradient)))
    task = _update(-(-len(w) // _RUN), _RUN, w, v, g, float(rule.momentum), *_numbers(rule))
    return replace(task, parameter=w.ctypes.data)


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
    """Apply the step and the decay to the table's rows in `distinct`."""
    on_g, on_v, on_w = _factors(rate, clip, step, decay, decays_first)
    for entry in range(first, end):
        if distinct[entry] >= 0:
            w, g = line(value, distinct[entry]), line(gradient, entry)
            for at in range(len(w)):
                w[at] -= clipped(g[at] * on_g, np.float32(limit)) * on_v + w[at] * on_w


def update_rows(value: Matrix, operand: Matrix, distinct: Matrix, gradient: Matrix, rule: Update) -> Task:
    return _update_rows(len(distinct), 2 * value.shape[1], value, distinct, gradient, *_numbers(rule))


@kernel
def _count_adam_step(first: int, end: int, steps: Matrix, a: float, b: float, corrections: Matrix) -> None:
    steps[0] += 1
    corrections[0], corrections[1] = 1 / (1 - a ** float(steps[0])), 1 / np.sqrt(1 - b ** float(steps[0]))


def count_adam_step(steps: Matrix, betas: tuple[float, float], corrections: Matrix) -> Task:
    return _count_adam_step(1, 1, steps, float(betas[0]), float(betas[1]), corrections)


@kernel
def _adam_update(
    first: int,
    end: int,
    value: Matrix,
    mean: Matrix,
    square: Matrix,
    gradient: Matrix,
    rate: Matrix,
    clip: Matrix,
    corrections: Matrix,
    numbers: Matrix,
) -> None:
    """Update both moments and the weights. An item is a run of elements."""
    on_g, on_w = np.float32(numbers[0] * (clip[0] if len(clip) else ONE)), np.float32(rate[0] * numbers[2])
    on_m, unbias = np.float32(rate[0] * numbers[1] * corrections[0]), corrections[1]
    to_mean, to_square, least = np.float32(1 - numbers[3]), np.float32(1 - numbers[4]), np.float32(numbers[5])
    for start in range(first * _RUN, end * _RUN, _RUN):
        count = min(_RUN, len(value) - start)
        w, g = part(value, start, count), part(gradient, start, count)
        m, v = part(mean, start, count), part(square, start, count)
        for at in range(count):
            scaled = g[at] * on_g
            # A moment that only decays would become denormal, which makes every pass many times slower.
            m[at] = moved = _flushed(m[at] + to_mean * (scaled - m[at]))
            v[at] = squared = _flushed(v[at] + to_square * (scaled * scaled - v[at]))
            w[at] -= on_m * moved / (np.sqrt(squared) * unbias + least) + on_w * w[at]


@compiled
def _flushed(value: Any) -> Any:
    return ZERO if abs(value) < _TINY else value


def adam_update(
    value: Matrix, operand: Matrix, mean: Matrix, square: Matrix, gradient: Matrix, rule: AdamUpdate
) -> Task:
    w, m, v, g = (array.reshape(-1, copy=False) for array in (value, mean, square, gradient))
    numbers = (rule.rate, or_absent(rule.clip), rule.corrections, np.array(rule.numbers))
    return replace(_adam_update(-(-len(w) // _RUN), 2 * _RUN, w, m, v, g, *numbers), parameter=w.ctypes.data)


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
