"""Running a network that needs whole utterances over a long one, in overlapping windows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tnet.speech.frames import Matrix


class WindowSize(NamedTuple):
    """The frames in a window, and how many of those beside a cut serve only as context."""

    frames: int
    margin: int


ENCODER_WINDOW = WindowSize(1500, 150)  # 30 s and 3 s
#: A recogniser's window and margin. It has learnt from shorter utterances than an encoder has.
RECOGNIZER_SECONDS = 20.0, 2.0
_PAUSE_OUTPUTS = 5


class WindowedUtterance:
    """Runs one utterance window by window as its rows arrive, and joins the outputs where windows overlap.

    `run` gives an output of `width` values for every `step` rows, once it has `span` rows for the first.
    Each output stands for `stride` frames. A recogniser names its `blank`, so that the joins fall in pauses.
    """

    def __init__(
        self,
        run: Callable[[Matrix], Matrix],
        width: int,
        size: WindowSize,
        step: int,
        span: int = 1,
        stride: int = 1,
        blank: int | list[int] | None = None,
    ) -> None:
        self._run, self._step, self._span, self._blank = run, step, span, blank
        self._overlap = 2 * -(-size.margin // stride)
        self._length = max(size.frames // stride, 2 * self._overlap)
        self._nothing = np.zeros((0, width), np.float32)
        self._held: list[Matrix] = []
        self._passed = self._nothing  # the rows just before those that are held
        self._tail = self._nothing  # the last window's outputs that the next one gives again

    def _cut(self, earlier: Matrix, later: Matrix) -> int:
        """Choose where in their overlap one window's outputs give way to the next one's.

        Two windows may put a unit a frame or two apart, so a cut beside one would lose it or double it. The
        cut is therefore where both are surest of a run of blanks, within the middle half of the overlap.
        """
        if self._blank is None or not len(earlier):
            return len(earlier) // 2
        blanks = np.atleast_1d(self._blank)  # any unit that writes nothing may be a checkpoint's true blank
        quiet = np.convolve((earlier[:, blanks] + later[:, blanks]).max(1), np.ones(_PAUSE_OUTPUTS), "same")
        margin = len(earlier) // 4
        return margin + int(quiet[margin : len(earlier) - margin].argmax())

    def _joined(self, outputs: Matrix) -> Matrix:
        cut = self._cut(self._tail, outputs[: self._overlap])
        outputs[:cut] = self._tail[:cut]
        return outputs

    def feed(self, rows: Matrix) -> Matrix:
        """Take the next rows, and give the outputs that no later window will change."""
        self._held.append(rows)
        done = [self._nothing]
        while sum(map(len, self._held)) >= self._length * self._step + self._span:
            held = np.concatenate(self._held) if len(self._held) > 1 else self._held[0]
            rows = held[: (self._length - 1) * self._step + max(self._span, self._step)]
            outputs = self._joined(self._run(rows))
            done.append(outputs[: -self._overlap])
            self._tail = outputs[-self._overlap :]
            self._passed, rest = np.split(held, [len(done[-1]) * self._step])
            self._held = [rest]
        return np.concatenate(done)

    def finish(self) -> Matrix:
        """Give the remaining outputs. What is fed next begins a new utterance."""
        if not self._held:
            return self._nothing
        rows, early = np.concatenate(self._held), 0
        # An encoder normalises each window, so its last is as long as the others.
        if len(self._tail) and self._blank is None:
            early = self._length - (len(rows) - self._span) // self._step - 1
            rows = np.concatenate([self._passed[len(self._passed) - early * self._step :], rows])
        outputs = self._joined(self._run(rows)[early:])
        self._held, self._tail = [], self._nothing
        return outputs
