"""Draws one utterance along time: what goes in, what is wanted, and what comes out."""

from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.training.report.drawing import LEVELS, SHARES, label, picture, rectangle, svg, text
from tnet.training.report.sample import Excerpt, Ids

_LEFT, _WIDTH, _GAP = 84, 900, 8
_PICTURE, _STRIP, _ROW, _LETTER = 110, 20, 12, 6.5


def _runs(ids: Ids) -> Iterator[tuple[int, float, float]]:
    """Yield each run of one id, with its left edge and its width."""
    left, frame = float(_LEFT), _WIDTH / len(ids)
    for value, run in groupby(ids.tolist()):
        width = frame * len(list(run))
        if value >= 0:
            yield value, left, width
        left += width


class _Tracks:
    """Drawings one below the other, on one time axis."""

    def __init__(self) -> None:
        self.parts: list[str] = []
        self.bottom = 0

    def _add(self, title: str, height: int) -> int:
        """Make room for a track, and return its top."""
        top, self.bottom = self.bottom, self.bottom + height + _GAP
        self.parts.append(label(_LEFT - 6, top + height / 2, title, "end strong"))
        return top

    def levels(self, title: str, values: NDArray[Any], like: NDArray[Any] | None = None) -> None:
        """Draw values as colours. Each column has the scale of that in `like`, or by default its own."""
        like = np.nan_to_num(values if like is None else like).astype(np.float64)
        scaled = 0.5 + (values - like.mean(axis=0)) / (4.5 * like.std(axis=0) + 1e-12)
        top = self._add(title, _PICTURE)
        self.parts.append(picture((_LEFT, top, _WIDTH, _PICTURE), scaled.T[::-1], LEVELS))

    def segments(self, title: str, ids: Ids, name: Callable[[int], str], wrong: Ids | None = None) -> None:
        """Draw runs of ids as named boxes, and underline the `wrong` ones."""
        top = self._add(title, _STRIP)
        for value, left, width in _runs(ids):
            self.parts.append(rectangle((left, top, width, _STRIP), "segment", name(value)))
            letters = int(width / _LETTER)
            if letters >= min(4, len(name(value))):
                self.parts.append(label(left + width / 2, top + _STRIP / 2, name(value), longest=letters))
        for _, left, width in () if wrong is None else _runs(wrong):
            self.parts.append(rectangle((left, top + _STRIP, width, 3), "wrong"))

    def classes(self, values: NDArray[Any], classes: Ids, labels: Ids, name: Callable[[int], str]) -> None:
        """Draw a row of posteriors for each class, and outline the labels."""
        top = self._add("", _ROW * len(classes))
        tops = {number: top + _ROW * row for row, number in enumerate(classes.tolist())}
        self.parts.append(picture((_LEFT, top, _WIDTH, _ROW * len(classes)), values.T, SHARES))
        self.parts += [label(_LEFT - 6, y + _ROW / 2, name(number), "end") for number, y in tops.items()]
        for value, left, width in _runs(labels):
            if value in tops:
                self.parts.append(rectangle((left, tops[value], width, _ROW), "wanted"))


def utterance(excerpt: Excerpt, name: Callable[[int], str], word: Callable[[int], str] | None) -> str:
    """Return the section that draws an excerpt. `word` names the features if they are ids."""
    tracks, task, frames = _Tracks(), excerpt.task, len(excerpt.features)
    if word:
        for ids in excerpt.features.T[:4]:
            tracks.segments("input", ids.astype(np.int64), word)
    else:
        tracks.levels("features", excerpt.features)
    note = f"Its first {frames} frames." if frames < excerpt.length else f"{frames} frames."
    if task and excerpt.classes is not None:
        if task.labels.max() < 0:
            note += " Below the network's choices are their posteriors."
        else:
            tracks.segments("labels", task.labels, name)
            note += " Wrong choices are underlined. Below them are the posteriors, with the labels outlined."
        wrong = np.where((task.labels >= 0) & (task.labels != task.guesses), 0, -1)
        tracks.segments("choices", task.guesses, name, wrong)
        tracks.classes(excerpt.outputs, excerpt.classes, task.labels, name)
    else:
        if excerpt.targets is not None:
            tracks.levels("targets", excerpt.targets)
        tracks.levels("outputs", excerpt.outputs, excerpt.targets)
    drawing = svg(_LEFT + _WIDTH + 2, tracks.bottom, "one utterance", tracks.parts)
    return f"<section><h2>Utterance {text(excerpt.name, 80)}</h2><p>{note}</p>{drawing}</section>"
