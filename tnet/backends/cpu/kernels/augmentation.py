"""Augmentation. An item is one utterance."""

from typing import Any

import numpy as np

from tnet.backends.cpu.compiled import Matrix, Task, compiled, kernel, reduction
from tnet.backends.cpu.intrinsics import line
from tnet.backends.cpu.kernels.noise import random_word
from tnet.backends.cpu.vectors import ONE, ZERO, add, assign, fill, multiply
from tnet.backends.ops.augmentation import FLUTTER, Amount, Changes, Place

_SOURCE, _TARGET, _LENGTH, _BEFORE, _AFTER, _WARP, _FIRST_MASK, _END_MASK, _KEY = map(int, Place)
_STEP, _EXPANSION, _SILENCE, _NOISE = map(int, Amount)


@compiled
def _flutter(key: int, time: int, column: int) -> Any:
    """Nearly normal: the sum of four random bytes."""
    word = random_word(key, time, column)
    total = np.int32((word & 255) + (word >> 8 & 255) + (word >> 16 & 255) + (word >> 24))
    return np.float32(FLUTTER) * (np.float32(total - 510) / np.float32(147.8))


@reduction
def _level(frame: Matrix) -> Any:
    total = ZERO
    for column in range(len(frame)):
        total += frame[column]
    return total / np.float32(len(frame))


@compiled
def _loudest_level(out: Matrix, top: int, length: int) -> Any:
    peak = _level(line(out, top))
    for row in range(top + 1, top + length):
        peak = max(peak, _level(line(out, row)))
    return peak


@compiled
def _warp(source: Matrix, warp: Matrix, frame: Matrix) -> None:
    for column in range(len(frame)):
        low = int(warp[column])
        share = warp[column] - np.float32(low)
        frame[column] = source[low] + share * (source[low + (share > 0)] - source[low])


@compiled
def _pad(out: Matrix, place: Matrix, depth: Any, quietest: Matrix) -> None:
    top, length = place[_TARGET], place[_LENGTH]
    assign(quietest, line(out, top))
    for row in range(top, top + length):
        frame = line(out, row)
        for column in range(len(frame)):
            quietest[column] = min(quietest[column], frame[column])
    for time in range(length):
        if time < place[_BEFORE] or time >= length - place[_AFTER]:
            frame = line(out, top + time)
            for column in range(len(frame)):
                frame[column] = quietest[column] - depth + _flutter(place[_KEY], time, column)


@compiled
def _add_noise(out: Matrix, place: Matrix, depth: Any, tone: Matrix) -> None:
    level = _loudest_level(out, place[_TARGET], place[_LENGTH]) - depth
    for time in range(place[_LENGTH]):
        frame = line(out, place[_TARGET] + time)
        for column in range(len(frame)):
            noise = level + tone[column] + _flutter(~place[_KEY], time, column)
            frame[column] = max(frame[column], noise) + np.log(ONE + np.exp(-abs(frame[column] - noise)))


@kernel
def _resample(
    first: int,
    end: int,
    x: Matrix,
    places: Matrix,
    amounts: Matrix,
    warps: Matrix,
    out: Matrix,
    reach: Matrix,
    sources: Matrix,
) -> None:
    for utterance in range(first, end):
        place = line(places, utterance)
        length, before, warp = place[_LENGTH], place[_BEFORE], line(warps, place[_WARP])
        warped = False
        for column in range(len(warp)):
            warped |= warp[column] != column
        for time in range(length):
            row, kept = place[_TARGET] + time, min(max(time, before), length - place[_AFTER] - 1) - before
            sources[row] = place[_SOURCE] + int((kept + 0.5) * amounts[utterance, _STEP])
            reach[row, 0], reach[row, 1] = time, length - 1 - time
            if warped:
                _warp(line(x, sources[row]), warp, line(out, row))
            else:
                assign(line(out, row), line(x, sources[row]))


@kernel
def _change_conditions(
    first: int, end: int, places: Matrix, amounts: Matrix, noise_tones: Matrix, work: Matrix, out: Matrix
) -> None:
    for utterance in range(first, end):
        place, amount = line(places, utterance), line(amounts, utterance)
        top, length = place[_TARGET], place[_LENGTH]
        if length and amount[_EXPANSION]:
            peak = _loudest_level(out, top, length)
            for row in range(top, top + length):
                frame = line(out, row)
                shift = np.float32(amount[_EXPANSION]) * (_level(frame) - peak)
                for column in range(len(frame)):
                    frame[column] += shift
        if length and (place[_BEFORE] or place[_AFTER]):
            _pad(out, place, np.float32(amount[_SILENCE]), line(work, utterance))
        if length and amount[_NOISE] < np.inf:
            _add_noise(out, place, np.float32(amount[_NOISE]), line(noise_tones, utterance))


@kernel
def _mask(
    first: int,
    end: int,
    places: Matrix,
    tones: Matrix,
    hidden: Matrix,
    masks: Matrix,
    work: Matrix,
    out: Matrix,
) -> None:
    for utterance in range(first, end):
        place, mean, is_hidden = line(places, utterance), line(work, utterance), line(hidden, utterance)
        top, length = place[_TARGET], place[_LENGTH]
        fill(mean, 0.0)
        for row in range(top, top + length):
            add(line(out, row), line(tones, utterance), ONE)
            add(mean, line(out, row), 1.0)
        multiply(mean, 1 / max(1, length))
        for row in range(top, top + length):
            frame = line(out, row)
            for column in range(len(frame)):
                frame[column] = np.float32(mean[column]) if is_hidden[column] else frame[column]
        for mask in range(place[_FIRST_MASK], place[_END_MASK]):
            for row in range(top + masks[mask, 0], top + masks[mask, 1]):
                frame = line(out, row)
                for column in range(len(frame)):
                    frame[column] = mean[column]


def augment(x: Matrix, changes: Changes, out: Matrix, reach: Matrix, sources: Matrix) -> list[Task]:
    places, amounts, noise_tones, tones, hidden, masks, warps = changes
    count, cost = len(places), out.size // len(places)
    return [
        _resample(count, cost, x, places, amounts, warps, out, reach, sources),
        _change_conditions(count, cost, places, amounts, noise_tones, np.zeros_like(tones), out),
        _mask(count, cost, places, tones, hidden, masks, np.zeros(tones.shape), out),
    ]


def take_rows(x: Matrix, sources: Matrix, out: Matrix) -> None:
    np.take(x, sources, axis=0, out=out, mode="clip")  # any other mode works on a copy of `out`
