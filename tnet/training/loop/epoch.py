"""A pass over a whole corpus, window by window, that can be left between steps and taken up again."""

from collections.abc import Callable, Generator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.base.seeds import AUGMENT, NOISE, SHUFFLE
from tnet.engine.batching import Order
from tnet.engine.objectives.base import Score
from tnet.engine.optimizers.averaging import Averaging
from tnet.training.data.loader import Loader
from tnet.training.data.shards import Window, Windows
from tnet.training.loop.runner import Runner


@dataclass(frozen=True)
class Epoch:
    """All chance in an epoch follows from these, so a position is its whole random state."""

    seed: int = 0
    number: int = 0
    shuffle: bool = False
    #: The learning rate for each share of the epoch that is done.
    rates: Callable[[NDArray[np.float64]], NDArray[np.float64]] = np.zeros_like

    def shuffler(self, *purpose: int) -> np.random.Generator | None:
        return np.random.default_rng([self.seed, SHUFFLE, self.number, *purpose]) if self.shuffle else None

    def draw(self, windows: Windows) -> list[Window]:
        return windows.draw(self.shuffler(0, 1))

    def noise_key(self, window: int) -> int:
        return int(np.random.default_rng([self.seed, NOISE, self.number, window]).integers(1 << 32))


@dataclass(frozen=True)
class Position:
    window: int = 0
    steps: int = 0  # taken in that window
    buffers: Mapping[str, NDArray[Any]] = field(default_factory=dict)  # as `Runner.buffers` names them


class _Orders:
    """The order of each window's steps. While those run, a thread makes the next, even of the next epoch."""

    def __init__(self, windows: Windows, ahead: bool) -> None:
        self._windows, self._ahead = windows, ahead
        self._made: dict[tuple[int, int, int], Future[Order]] = {}  # by seed, epoch and window

    def take(self, epoch: Epoch, drawn: list[Window], index: int, window: Window) -> Order:
        """`window` is `drawn[index]` as it lies on the device."""
        if not (self._ahead and epoch.shuffle):
            return self._windows.arrange(window, epoch.shuffler(index))
        made = self._made.get((epoch.seed, epoch.number, index))
        order = made.result() if made else self._arrange(epoch, drawn, index)
        if (index := index + 1) == len(drawn):
            epoch, drawn, index = replace(epoch, number=epoch.number + 1), [], 0
        shuffler = ThreadPoolExecutor(1, "tnet-shuffler")
        self._made = {(epoch.seed, epoch.number, index): shuffler.submit(self._arrange, epoch, drawn, index)}
        shuffler.shutdown(wait=False)
        return order

    def _arrange(self, epoch: Epoch, drawn: list[Window], index: int) -> Order:
        return self._windows.arrange((drawn or epoch.draw(self._windows))[index], epoch.shuffler(index))


class EpochLoop:
    def __init__(self, feed: Loader, steps: Runner, averaging: Averaging | None = None) -> None:
        self.feed, self.steps, self._averaging = feed, steps, averaging
        self._window = self._taken = 0
        self._orders = _Orders(feed.windows, feed.can_arrange_ahead)
        #: Is called when the steps over a window are taken, while it is still on the device.
        self.after_window: Callable[[Window], None] | None = None

    def prepare(self) -> None:
        """Load and record what can be, ahead of the first pass."""
        self.feed.load()
        self.steps.replayer.prepare(self.feed.windows.arrange(self.feed.windows.draw(None)[0]))

    def position(self) -> Position:
        return Position(self._window, self._taken, self.steps.buffers())

    def run(
        self,
        title: str,
        epoch: Epoch | None = None,
        start: Position | None = None,
        pause: Callable[[], object] = object,
    ) -> Score:
        """`pause` is called a few times a second, where `position` may be asked."""
        return self.steps.follow(title, self._walk(epoch or Epoch(), start or Position()), pause)

    def _walk(self, epoch: Epoch, start: Position) -> Generator[float, None, None]:
        windows, averaging = self.feed.windows, self._averaging
        drawn = epoch.draw(windows)
        if epoch.number:
            drawn = [
                replace(each, seed=(epoch.seed, AUGMENT, epoch.number, index))
                for index, each in enumerate(drawn)
            ]
        done = np.cumsum([0, *(each.frames for each in drawn)]) / windows.frames
        for index, window in enumerate(self.feed.serve(drawn[start.window :]), start.window):
            order = self._orders.take(epoch, drawn, index, window)
            count, first = len(order.turns), index == start.window
            progress = done[index] + (done[index + 1] - done[index]) * np.arange(1, count + 1) / count
            self._window, self._taken = index, start.steps if first else 0
            if first:
                self.steps.reset(order, start.buffers)
            steps = self.steps.replayer.run(order, epoch.rates(progress), epoch.noise_key(index), self._taken)
            while self._taken < count:
                if averaging:
                    averaging.begin_block()
                self._taken += sum(1 for _ in islice(steps, averaging.steps if averaging else 1))
                if averaging:
                    averaging.end_block()
                yield progress[self._taken - 1]
            if self.after_window:
                self.after_window(window)
