"""Holds the arithmetic that kernels share, written so that their loops vectorise.

A loop that writes one array and reads another falls back to single elements if the two are the same. So a
kernel whose output may be its input copies the row, and then works in place.
"""

from typing import Any

import numpy as np
from llvmlite import ir

from tnet.backends.cpu.tasks import Matrix
from tnet.base.native.declaring import compiled, instructions, reduction
from tnet.base.native.intrinsics import move_bytes, part
from tnet.base.native.lanes import broadcast, choose_if_less
from tnet.base.native.simd import VECTOR, WIDTH

ZERO, ONE = np.float32(0), np.float32(1)
ROUNDER = np.float32(3 << 22)  # adding this leaves the nearest whole number in the lowest bits
LOG2_E, LN2_HIGH = np.float32(1 / np.log(2)), np.float32(355 / 512)
LN2_LOW = np.float32(np.log(2) - 355 / 512)
EXP_SERIES = tuple(np.float32(1 / factorial) for factorial in (5040, 720, 120, 24, 6, 2, 1, 1))
_TANH_SERIES = tuple(np.float32(term) for term in (62 / 2835, -17 / 315, 2 / 15, -1 / 3, 1))
_HALF, _NORMAL_PEAK, _TAIL_RATE = np.float32(0.5), np.float32((2 * np.pi) ** -0.5), np.float32(0.2316419)
_TAIL_SERIES = tuple(map(np.float32, (1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.319381530)))
_LARGEST_EXPONENT, _SMALL = np.float32(80), np.float32(0.25)
_NEGLIGIBLE = np.float32(-40)  # the products of smaller weights might be denormal, which is slow
_INTEGERS = ir.VectorType(ir.IntType(32), WIDTH)


@compiled
def clipped(value: Any, limit: Any) -> Any:
    """Clip a value to ±limit. A limit of 0 is off, and a NaN is kept."""
    return value if limit == 0 else limit if value > limit else -limit if value < -limit else value


@compiled
def _exp(x: Any) -> Any:
    """Return exp(x) for moderate x. A call to the C library's would stop a loop from vectorising."""
    rounded = np.float32(x * LOG2_E + ROUNDER)
    twos = rounded - ROUNDER
    rest, series = x - twos * LN2_HIGH - twos * LN2_LOW, EXP_SERIES[0]
    for coefficient in EXP_SERIES[1:]:
        series = series * rest + coefficient
    return series * np.int32((rounded.view(np.int32) + 127) << 23).view(np.float32)


@compiled
def sigmoid(value: Any) -> Any:
    return ONE / (ONE + _exp(clipped(-value, _LARGEST_EXPONENT)))


@compiled
def tanh(value: Any) -> Any:
    """Return tanh, by a series near 0, where the difference of sigmoids would lose most of its digits."""
    half, series = sigmoid(value + value), _TANH_SERIES[0]
    for coefficient in _TANH_SERIES[1:]:
        series = series * (value * value) + coefficient
    return value * series if abs(value) < _SMALL else half + half - ONE


@compiled
def normal_pdf(value: Any) -> Any:
    return _NORMAL_PEAK * _softmax_term(-_HALF * value * value)


@compiled
def normal_cdf(value: Any) -> Any:
    """Return the normal distribution function within 1e-7, by formula 26.2.17 of Abramowitz and Stegun."""
    ratio, series = ONE / (ONE + _TAIL_RATE * abs(value)), _TAIL_SERIES[0]
    for coefficient in _TAIL_SERIES[1:]:
        series = series * ratio + coefficient
    tail = normal_pdf(value) * series * ratio
    return tail if value < 0 else ONE - tail


@compiled
def assign(target: Matrix, source: Matrix) -> None:
    if target.ctypes.data != source.ctypes.data:
        move_bytes(target.ctypes.data, source.ctypes.data, len(target) * target.itemsize)


@compiled
def fill(target: Matrix, value: Any) -> None:
    for at in range(len(target)):
        target[at] = value


@compiled
def add(target: Matrix, source: Matrix, factor: Any) -> None:
    for at in range(len(target)):
        target[at] += source[at] * factor


@compiled
def multiply(target: Matrix, factor: Any) -> None:
    for at in range(len(target)):
        target[at] *= factor


@compiled
def shift_and_scale(y: Matrix, shift: Matrix, scale: Matrix) -> None:
    """Compute y = (y + shift) * scale. Short vectors are repeated, and empty ones left out."""
    for repeat in range(len(y) // len(shift) if len(shift) else 0):
        add(part(y, repeat * len(shift), len(shift)), shift, ONE)
    for repeat in range(len(y) // len(scale) if len(scale) else 0):
        run = part(y, repeat * len(scale), len(scale))
        for at in range(len(run)):
            run[at] *= scale[at]


@compiled
def _ordered(bits: Any) -> Any:
    """Turn the bits of floats into integers in the same order, and back."""
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@compiled
def maximum(x: Matrix) -> Any:
    """Return the largest element, compared as integers because that vectorises. A NaN may be missed."""
    best = np.int32(-(1 << 31))
    for at in range(len(x)):
        best = max(best, _ordered(np.float32(x[at]).view(np.int32)))
    return np.int32(_ordered(best)).view(np.float32)


@compiled
def extremes(x: Matrix) -> tuple[Any, Any]:
    """Return the least and the largest of the elements and 0, compared as `maximum` does."""
    low, high = np.int32(0), np.int32(0)
    for at in range(len(x)):
        bits = _ordered(np.float32(x[at]).view(np.int32))
        low, high = min(low, bits), max(high, bits)
    return np.int32(_ordered(low)).view(np.float32), np.int32(_ordered(high)).view(np.float32)


@compiled
def _softmax_term(x: Any) -> Any:
    return ZERO if x < -_LARGEST_EXPONENT else _exp(x)


@reduction
def exponentiate(z: Matrix, peak: Any) -> Any:
    """Replace z with exp(z - peak), and give the sum."""
    total = ZERO
    for at in range(len(z)):
        z[at] = _softmax_term(z[at] - peak)
        total += z[at]
    return total


@reduction
def partition(z: Matrix, peak: Any) -> Any:
    """Return the sum that `exponentiate` would give."""
    total = ZERO
    for at in range(len(z)):
        total += _softmax_term(z[at] - peak)
    return total


@instructions("lanes")
def _power_of_two(builder: Any, rounded: Any) -> Any:
    biased = builder.add(builder.bitcast(rounded, _INTEGERS), _INTEGERS([127] * WIDTH))
    return builder.bitcast(builder.shl(biased, _INTEGERS([23] * WIDTH)), VECTOR)


@compiled
def weight_of(x: Any) -> Any:
    """Compute exp(x) for a softmax, whose x is not above 0, in lanes."""
    rounded = x * broadcast(LOG2_E) + broadcast(ROUNDER)
    twos = rounded - broadcast(ROUNDER)
    rest, series = x - twos * broadcast(LN2_HIGH) - twos * broadcast(LN2_LOW), broadcast(EXP_SERIES[0])
    for coefficient in EXP_SERIES[1:]:
        series = series * rest + broadcast(coefficient)
    return choose_if_less(
        x, broadcast(_NEGLIGIBLE), broadcast(np.float32(0)), series * _power_of_two(rounded)
    )
