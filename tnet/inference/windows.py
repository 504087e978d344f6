"""Running what needs whole utterances over a long one, in overlapping windows."""

from collections.abc import Callable

import numpy as np

from tnet.speech.frames import Matrix

#: In an encoder's frames: 30 s, of which 3 s at each cut serve only as context.
WINDOW, MARGIN = 1500, 150


class WindowedUtterance:
    """Is fed as a `LiveUtterance` is. All windows are equally long, so the last overlaps more.

    `run` gives an output of `width` values for every `step` rows, once it has `span` rows for the first.
    Each output stands for `stride` frames.
    """

    def __init__(
        self, run: Callable[[Matrix], Matrix], width: int, step: int, span: int = 1, stride: int = 1
    ) -> None:
        self._run, self._width, self._step, self._span = run, width, step, span
        self._margin = -(-MARGIN // stride)
        self._length = max(WINDOW // stride, 3 * self._margin)
        self._held: list[Matrix] = []
        self._done = 0  # of the outputs of the rows held, those that were given

    def _outputs(self) -> int:
        return (sum(map(len, self._held)) - self._span) // self._step + 1

    def _window(self, start: int, end: int) -> Matrix:
        """The outputs that are owed, up to `end` of the window that begins at the output `start`."""
        held = np.concatenate(self._held)[start * self._step :]
        rows = (self._length - 1) * self._step + max(self._span, self._step)
        outputs = self._run(held[:rows])[self._done - start : end]
        self._held, self._done = [held], end
        return outputs

    def feed(self, rows: Matrix) -> Matrix:
        self._held.append(rows)
        outputs = [np.zeros((0, self._width), np.float32)]
        while self._outputs() > (start := max(0, self._done - self._margin)) + self._length:
            outputs.append(self._window(start, self._length - self._margin))
        return np.concatenate(outputs)

    def finish(self) -> Matrix:
        """The outputs that are still owed. What is fed next begins a new utterance."""
        outputs = self._window(max(0, self._outputs() - self._length), self._length)
        self._held, self._done = [], 0
        return outputs
