"""The compiled loop that goes from samples to mel energies.

It works on a group of frames at once, with a lane of each vector for each frame. Every frame thus goes
through the same arithmetic wherever it lies, and the Fourier transform needs no shuffling within vectors.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.base.native.code import native
from tnet.base.native.declaring import compiled
from tnet.base.native.intrinsics import floats_at
from tnet.base.native.lanes import ROW, address, broadcast, get_row, load, put_row
from tnet.base.native.simd import WIDTH
from tnet.speech.frames import Matrix

_ZERO = np.float32(0)


@compiled
def _sample(hops: int, pitch: int, hop: int, at: int) -> Any:
    return load(hops + 4 * (at * pitch + hop), WIDTH)


@compiled
def _windowed(hops: int, pitch: int, shift: int, emphasis: Any, window: Any, order: Any, z: int) -> Any:
    """Take off the mean, emphasise, apply the window, and put the samples in `order`. Give the energy."""
    first, total = _sample(hops, pitch, 0, 0), broadcast(_ZERO)
    for start in range(0, len(window), shift):
        for at in range(min(shift, len(window) - start)):
            total = total + (_sample(hops, pitch, start // shift, at) - first)  # exact in digital silence
    mean, energy = first + total / broadcast(np.float32(len(window))), broadcast(_ZERO)
    before = first - mean
    for start in range(0, len(window), shift):
        for at in range(min(shift, len(window) - start)):
            value = _sample(hops, pitch, start // shift, at) - mean
            put_row(z, order[start + at], (value - emphasis * before) * broadcast(window[start + at]))
            energy, before = energy + value * value, value
    for at in range(len(window), len(order)):
        put_row(z, order[at], broadcast(_ZERO))
    return energy


@compiled
def _turned(turns: Matrix, turn: int, real: Any, imaginary: Any) -> Any:
    cosine, sine = broadcast(turns[turn, 0]), broadcast(turns[turn, 1])
    return real * cosine - imaginary * sine, real * sine + imaginary * cosine


@compiled
def _powers(z: int, butterflies: Any, turns: Matrix, powers: int) -> None:
    """Transform real samples as half as many complex ones, and give four times each frequency's power."""
    for at in range(len(butterflies)):
        low, high = butterflies[at, 0], butterflies[at, 1]
        a, b = get_row(z, low), get_row(z, low + 1)
        c, d = _turned(turns, butterflies[at, 2], get_row(z, high), get_row(z, high + 1))
        put_row(z, low, a + c)
        put_row(z, low + 1, b + d)
        put_row(z, high, a - c)
        put_row(z, high + 1, b - d)
    half = len(turns)
    for low in range(half // 2 + 1):
        high = (half - low) & (half - 1)
        a, b = get_row(z, 2 * low), get_row(z, 2 * low + 1)
        c, d = get_row(z, 2 * high), get_row(z, 2 * high + 1)
        (e, f), (g, h) = (a + c, b - d), _turned(turns, low, b + d, c - a)  # of the even and odd samples
        put_row(powers, low, (e + g) * (e + g) + (f + h) * (f + h))
        put_row(powers, half - low, (e - g) * (e - g) + (f - h) * (f - h))


@native
def _energies(
    first: int,
    end: int,
    samples: Matrix,
    shift: int,
    preemphasis: float,
    window: Matrix,
    order: Any,
    butterflies: Any,
    turns: Matrix,
    filters: Matrix,
    spans: Any,
    space: Matrix,
    out: Matrix,
) -> None:
    z, pitch = (address(space, 0, 0) + ROW - 1) // ROW * ROW, WIDTH + len(window) // shift
    powers, hops = z + len(order) * ROW, z + (len(order) + len(turns) + 1) * ROW
    # A column for each shift's samples, so that a row's vector holds the same sample of successive frames.
    by_hop, by_bin = floats_at(hops, shift * pitch), floats_at(z, out.shape[1] * WIDTH)
    for top in range(first, end, WIDTH):
        for hop in range(pitch):
            start = (top + hop) * shift
            for at in range(min(shift, len(samples) - start)):
                by_hop[at * pitch + hop] = samples[np.uint64(start + at)]
        energy = _windowed(hops, pitch, shift, broadcast(np.float32(preemphasis)), window, order, z)
        _powers(z, butterflies, turns, powers)
        put_row(z, 0, energy)
        for mel in range(len(filters)):
            total = broadcast(_ZERO)
            for at in range(spans[mel, 0], spans[mel, 1]):
                total = total + get_row(powers, at) * broadcast(filters[mel, at])
            put_row(z, 1 + mel, total)
        for lane in range(min(WIDTH, end - top)):
            for column in range(out.shape[1]):
                out[top + lane, column] = by_bin[column * WIDTH + lane]


def _plan(half: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Plan a transform of `half` complex values, each of which takes two rows.

    Give the row of each sample, and for each butterfly its two rows and its turn. Short transforms are
    joined as soon as they are ready, while they are in the cache.
    """
    if half == 1:
        return np.arange(2), np.zeros((0, 3), np.int64)
    (order, butterflies), rows = _plan(half // 2), np.arange(0, half, 2)
    last = np.column_stack([rows, rows + half, rows])
    order = np.hstack([order.reshape(-1, 2), order.reshape(-1, 2) + half]).ravel()
    return order, np.vstack([butterflies * (1, 1, 2), butterflies * (1, 1, 2) + (half, half, 0), last])


class MelEnergies:
    """Gives a row for each whole window of some samples: its energy, and then that under each filter."""

    def __init__(self, shift: int, preemphasis: float, window: NDArray[Any], filters: NDArray[Any]) -> None:
        """`filters` has a row for each bin, and a column for each frequency up to half the rate."""
        self._shift, self._length, self._width = shift, len(window), 1 + len(filters)
        half = filters.shape[1] - 1
        angles = -np.pi / half * np.arange(half)
        turns = np.column_stack([np.cos(angles), np.sin(angles)]).astype(np.float32)
        spans = np.array([np.flatnonzero(row)[[0, -1]] + (0, 1) for row in filters])
        weights = np.ascontiguousarray(filters / 4, np.float32)
        self._tables = preemphasis, window.astype(np.float32), *_plan(half), turns, weights, spans
        self._space = (3 * half + 2 + shift) * WIDTH + len(window)

    def __call__(self, samples: Matrix) -> Matrix:
        count = max(0, (len(samples) - self._length) // self._shift + 1)
        out = np.empty((count, self._width), np.float32)
        _energies(count, samples, self._shift, *self._tables, np.zeros((1, self._space), np.float32), out)
        return out
