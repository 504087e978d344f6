"""Numba, for the passes where NumPy's one operator at a time is the larger part of a step.

The loops run on one thread, so that no second pool fights BLAS's, and are written so that they vectorise.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

F = TypeVar("F", bound=Callable[..., Any])

ZERO, ONE = np.float32(0), np.float32(1)
_ROUNDER = np.float32(3 << 22)  # adding this leaves the nearest whole number in the lowest bits
_LOG2_E, _LN2_HIGH = np.float32(1 / np.log(2)), np.float32(355 / 512)
_LN2_LOW = np.float32(np.log(2) - 355 / 512)
_TAYLOR = tuple(np.float32(1 / factorial) for factorial in (5040, 720, 120, 24, 6, 2, 1, 1))


def compiled(function: F) -> F:
    return cast(F, numba.njit(cache=True, error_model="numpy", fastmath={"contract"})(function))


@compiled
def clipped(value: Any, limit: Any) -> Any:
    """A limit of 0 is off. Comparisons keep a NaN."""
    return value if limit == 0 else limit if value > limit else -limit if value < -limit else value


@compiled
def sigmoid(value: Any) -> Any:
    """With an exponential of its own, because a call to the C library's stops a loop from vectorising."""
    x = clipped(-value, np.float32(80))
    rounded = np.float32(x * _LOG2_E + _ROUNDER)
    twos = rounded - _ROUNDER
    rest, series = x - twos * _LN2_HIGH - twos * _LN2_LOW, ZERO
    for coefficient in _TAYLOR:
        series = series * rest + coefficient
    power = np.int32((rounded.view(np.int32) + 127) << 23).view(np.float32)
    return ONE / (ONE + series * power)


@compiled
def tanh(value: Any) -> Any:
    half = sigmoid(value + value)
    return half + half - ONE
