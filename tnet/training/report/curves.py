"""Draws charts of figures against the epoch."""

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from tnet.training.report.drawing import label, svg
from tnet.training.wording import epoch_text

_WIDTH, _HEIGHT = 460, 220
_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 448, 10, 184
_MOST_DOTS, _FAR_ABOVE, _NOTE_WIDTH = 40, 100, 60


class Point(NamedTuple):
    epoch: float
    value: float
    accepted: bool


def _ticks(low: float, high: float, least_step: float = 0) -> list[float]:
    """Return round numbers from `low` or below to `high` or above."""
    rough = max((high - low) / 5, abs(high) * 1e-3, least_step, 1e-30)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough)
    first = math.floor(low / step)
    return [multiple * step for multiple in range(first, max(first + 1, math.ceil(high / step)) + 1)]


def _range(points: Sequence[Point], from_zero: bool) -> tuple[float, float]:
    """Return the ends of the scale. An epoch that blew up is left off it, or would flatten the others."""
    every = [point.value for point in points]
    kept = [point.value for point in points if point.accepted] or every
    usual = statistics.median_low(kept)
    if not from_zero and usual > 0:
        kept = [value for value in kept if value <= _FAR_ABOVE * usual]
    room = max(kept) - min(kept) or abs(kept[0])
    near = [value for value in every if min(kept) - room <= value <= max(kept) + room]
    return 0 if from_zero else min(near), max(near) or 1


def chart(
    title: str, series: Mapping[str, Sequence[Point]], show: Callable[[float], str], from_zero: bool = False
) -> str:
    """Return a section with a line for each series, or nothing if there are no points.

    The series are named by their class in the style sheet.
    """
    points = [point for own in series.values() for point in own]
    if not points:
        return ""
    first, last = min(points).epoch, max(points).epoch
    levels = _ticks(*_range(points, from_zero))
    slack = (levels[-1] - levels[0]) / 1000

    def place(epoch: float, value: float) -> tuple[float, float]:
        along, up = (epoch - first + 0.5) / (last - first + 1), (value - levels[0]) / (levels[-1] - levels[0])
        return _LEFT + along * (_RIGHT - _LEFT), _BOTTOM - min(max(up, 0), 1) * (_BOTTOM - _TOP)

    parts = [label((_LEFT + _RIGHT) / 2, _HEIGHT - 7, "epoch")]
    for level in levels:
        y = place(first, level)[1]
        parts += [
            f'<path d="M{_LEFT} {y:.1f}H{_RIGHT}" class="grid"/>',
            label(_LEFT - 6, y, show(level), "end"),
        ]
    for epoch in _ticks(first, last, 1):
        if first <= epoch <= last:
            parts.append(label(place(epoch, 0)[0], _BOTTOM + 12, round(epoch)))
    for index, (name, own) in enumerate(series.items()):
        line, marks, noted = [], [], -math.inf
        for point in own:
            x, y = place(point.epoch, point.value)
            tip = f"epoch {epoch_text(point.epoch)}: {show(point.value)}"
            if not levels[0] - slack <= point.value <= levels[-1] + slack:
                # A mark at the edge would be read as the edge's value.
                arrow, inwards = ("▲", 1) if y == _TOP else ("▼", -1)
                written, noted = ("", noted) if x < noted + _NOTE_WIDTH else (show(point.value), x)
                mark = f"{arrow}{written} ✕" if written and not point.accepted else f"{arrow}{written}"
                side = "end" if x > _RIGHT - _NOTE_WIDTH else "start"
                mark = mark if side == "start" else mark[1:] + arrow
                note = label(
                    x + (5 if side == "end" else -5), y + inwards * 12 * index, mark, f"{side} beyond", 16
                )
                marks.append(f"<g><title>{tip}</title>{note}</g>")
                continue
            if not point.accepted:
                cross = f'd="M{x - 4:.1f} {y - 4:.1f}l8 8m0 -8l-8 8" class="rejected"'
                marks.append(f"<path {cross}><title>{tip}, rejected</title></path>")
                continue
            line.append(f"{x:.1f},{y:.1f}")
            if len(own) <= _MOST_DOTS:
                marks.append(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3"><title>{tip}</title></circle>')
        parts.append(f'<g class="{name}"><polyline points="{" ".join(line)}"/>{"".join(marks)}</g>')
    keys = [
        f'<span class="{name}">● {name}</span>' for name, own in series.items() if own and len(series) > 1
    ]
    if not all(point.accepted for point in points):
        keys.append('<span class="rejected">✕ rejected</span>')
    return f"<section><h2>{title}{''.join(keys)}</h2>{svg(_WIDTH, _HEIGHT, title, parts)}</section>"
