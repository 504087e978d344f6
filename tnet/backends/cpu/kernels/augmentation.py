"""Augmentation. An item is one piece."""

from typing import Any

import numpy as np

from tnet.backends.cpu.tasks import Matrix, Task, kernel
from tnet.backends.cpu.vectors import ONE, ZERO, add, assign, fill, multiply
from tnet.backends.ops.augmentation import NOISE_PERIOD, Amount, Changes, Place
from tnet.base.native.declaring import compiled, reduction
from tnet.base.native.intrinsics import line


@reduction
def _level(frame: Matrix) -> Any:
    total = ZERO
    for column in range(len(frame)):
        total += frame[column]
    return total / np.float32(len(frame))


@compiled
def _spoken_rows(place: Matrix) -> tuple[int, int]:
    """Give the first and the end of a piece's rows between its padding."""
    target = place[Place.TARGET.value]
    return target + place[Place.BEFORE.value], target + place[Place.LENGTH.value] - place[Place.AFTER.value]


@compiled
def _noise_row(start: int, time: int) -> int:
    return start - start % NOISE_PERIOD + (start + time) % NOISE_PERIOD


@compiled
def _warp(source: Matrix, warp: Matrix, frame: Matrix) -> None:
    for column in range(len(frame)):
        low = int(warp[column])
        share = warp[column] - np.float32(low)
        frame[column] = source[low] + share * (source[low + (share > 0)] - source[low])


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
    for piece in range(first, end):
        place = line(places, piece)
        (top, bottom), warp, warped = _spoken_rows(place), line(warps, place[Place.WARP.value]), False
        for column in range(len(warp)):
            warped |= warp[column] != column
        for time in range(place[Place.LENGTH.value]):
            row = place[Place.TARGET.value] + time
            nearest = max(min(row, bottom - 1), top)
            source = place[Place.SOURCE.value] + int(
                (nearest - top + 0.5) * amounts[piece, Amount.STEP.value]
            )
            sources[row] = source if nearest == row else ~source
            reach[row, 0] = place[Place.EARLIER.value] + time
            reach[row, 1] = place[Place.LATER.value] + place[Place.LENGTH.value] - 1 - time
            if warped:
                _warp(line(x, source), warp, line(out, row))
            else:
                assign(line(out, row), line(x, source))


@compiled
def _expand(out: Matrix, top: int, bottom: int, expansion: Any, peak: Any) -> None:
    for row in range(top, bottom):
        frame = line(out, row)
        shift = expansion * (_level(frame) - peak)
        for column in range(len(frame)):
            frame[column] += shift


@compiled
def _pad(out: Matrix, noise: Matrix, place: Matrix, level: Any, floor: Matrix) -> None:
    (top, bottom), on_floor = _spoken_rows(place), place[Place.ON_FLOOR.value]
    fill(floor, np.inf if on_floor else 0.0)
    for row in range(top, bottom if on_floor else top):
        frame = line(out, row)
        for column in range(len(frame)):
            floor[column] = min(floor[column], frame[column])
    for time in range(place[Place.LENGTH.value]):
        row = place[Place.TARGET.value] + time
        if not top <= row < bottom:
            frame, padding = line(out, row), line(noise, _noise_row(place[Place.PADDING.value], time))
            for column in range(len(frame)):
                frame[column] = floor[column] + level + padding[column]


@compiled
def _add_noise(out: Matrix, noise: Matrix, place: Matrix, level: Any) -> None:
    for time in range(place[Place.LENGTH.value]):
        frame = line(out, place[Place.TARGET.value] + time)
        clip = line(noise, _noise_row(place[Place.NOISE.value], time))
        for column in range(len(frame)):
            added = level + clip[column]
            frame[column] = max(frame[column], added) + np.log(ONE + np.exp(-abs(frame[column] - added)))


@kernel
def _change_conditions(
    first: int, end: int, noise: Matrix, places: Matrix, amounts: Matrix, floors: Matrix, out: Matrix
) -> None:
    for piece in range(first, end):
        place, amount = line(places, piece), line(amounts, piece)
        (top, bottom), expansion = _spoken_rows(place), np.float32(amount[Amount.EXPANSION.value])
        depth, peak = np.float32(amount[Amount.NOISE_DEPTH.value]), np.float32(-np.inf)
        for row in range(top, bottom if expansion or depth < np.inf else top):
            peak = max(peak, _level(line(out, row)))
        if expansion:
            _expand(out, top, bottom, expansion, peak)
        if bottom - top < place[Place.LENGTH.value]:
            _pad(out, noise, place, np.float32(amount[Amount.PADDING_LEVEL.value]), line(floors, piece))
        if depth < np.inf:
            _add_noise(out, noise, place, peak - depth)


@kernel
def _mask(
    first: int,
    end: int,
    places: Matrix,
    tones: Matrix,
    hidden: Matrix,
    masks: Matrix,
    means: Matrix,
    out: Matrix,
) -> None:
    for piece in range(first, end):
        place, mean, is_hidden = line(places, piece), line(means, piece), line(hidden, piece)
        for time in range(place[Place.LENGTH.value]):
            add(line(out, place[Place.TARGET.value] + time), line(tones, piece), ONE)
        top, bottom = _spoken_rows(place)
        fill(mean, 0.0)
        for row in range(top, bottom):
            add(mean, line(out, row), 1.0)
        multiply(mean, 1 / max(1, bottom - top))
        for row in range(top, bottom):
            frame = line(out, row)
            for column in range(len(frame)):
                frame[column] = np.float32(mean[column]) if is_hidden[column] else frame[column]
        for mask in range(place[Place.FIRST_MASK.value], place[Place.END_MASK.value]):
            for row in range(top + masks[mask, 0], top + masks[mask, 1]):
                frame = line(out, row)
                for column in range(len(frame)):
                    frame[column] = mean[column]


def augment(
    x: Matrix, noise: Matrix, changes: Changes, out: Matrix, reach: Matrix, sources: Matrix
) -> list[Task]:
    places, amounts, tones, hidden, masks, warps = changes
    count, cost = len(places), out.size // len(places)
    return [
        _resample(count, cost, x, places, amounts, warps, out, reach, sources),
        _change_conditions(count, cost, noise, places, amounts, np.zeros_like(tones), out),
        _mask(count, cost, places, tones, hidden, masks, np.zeros(tones.shape), out),
    ]


def take_rows(x: Matrix, sources: Matrix, out: Matrix, padding: int | None = None) -> None:
    # Any other mode works on a copy of `out`.
    np.take(x, np.maximum(sources, ~sources), axis=0, out=out, mode="clip")
    if padding is not None:
        out[sources < 0] = padding
