"""A pass over a whole data set, shard by shard, that can be left between steps and taken up again."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.base.seeds import AUGMENT, NOISE, SHUFFLE
from tnet.engine.batching import Order
from tnet.engine.objectives.base import Score
from tnet.engine.optimizers.accumulation import Accumulation
from tnet.engine.optimizers.averaging import Averaging
from tnet.training.data.loader import Loader
from tnet.training.data.shards import Shard, Shards
from tnet.training.data.shares import Window
from tnet.training.loop.runner import Runner


@dataclass(frozen=True)
class Epoch:
    """All chance in an epoch follows from these, so a position is its whole random state."""

    seed: int = 0
    number: int = 0
    shuffle: bool = False
    #: The learning rate for each share of the epoch that is done.
    rates: Callable[[NDArray[np.float64]], NDArray[np.float64]] = np.zeros_like
    last: int = 1  # the number of the run's last epoch
    fades_from: float = 0  # the first epoch in which `augment.fade` acts

    @property
    def faded(self) -> float:
        """The share of the run that `augment.fade` takes to be done."""
        return self.number / self.last if self.number >= self.fades_from else 0.0

    def shuffler(self, *purpose: int) -> np.random.Generator | None:
        return np.random.default_rng([self.seed, SHUFFLE, self.number, *purpose]) if self.shuffle else None

    def augmenter(self, shard: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, AUGMENT, self.number, shard])

    def draw(self, shards: Shards) -> list[Shard]:
        return shards.draw(self.shuffler(0, 1))

    def noise_key(self, shard: int) -> int:
        return int(np.random.default_rng([self.seed, NOISE, self.number, shard]).integers(1 << 32))


@dataclass(frozen=True)
class Position:
    shard: int = 0
    steps: int = 0  # taken in that shard
    buffers: Mapping[str, NDArray[Any]] = field(default_factory=dict)  # as `Runner.buffers` names them


class _Arranger:
    """Gives the windows of each shard. On a GPU, a thread arranges the start of the next epoch meanwhile."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self._made: dict[tuple[int, int, int], Future[Iterable[Window]]] = {}  # by seed, epoch and shard

    def take(self, epoch: Epoch, drawn: list[Shard], index: int) -> Iterable[Window]:
        made = self._made.pop((epoch.seed, epoch.number, index), None)
        windows = made.result() if made else self._arrange(epoch, drawn, index)
        if epoch.number and index == len(drawn) - 1 and self._loader.can_arrange_ahead:
            epoch, thread = replace(epoch, number=epoch.number + 1), ThreadPoolExecutor(1, "tnet-shuffler")
            self._made = {(epoch.seed, epoch.number, 0): thread.submit(self._arrange, epoch, [], 0)}
            thread.shutdown(wait=False)
        return windows

    def _arrange(self, epoch: Epoch, drawn: list[Shard], index: int) -> Iterable[Window]:
        shard = (drawn or epoch.draw(self._loader.shards))[index]
        return self._loader.windows(shard, epoch.shuffler(index), epoch.augmenter(index), epoch.faded)


class EpochLoop:
    """Takes a runner's steps over all shards of a loader. A shard's end also ends an update or a block."""

    def __init__(
        self,
        loader: Loader,
        steps: Runner,
        averaging: Averaging | None = None,
        accumulation: Accumulation | None = None,
    ) -> None:
        self.loader, self.steps, self._averaging, self._accumulation = loader, steps, averaging, accumulation
        self._shard = self._taken = 0
        self._arranger = _Arranger(loader)
        #: Is called when the steps over a window are taken, while it is still on the device.
        self.after_window: Callable[[Shard], None] | None = None
        self.updates = 0  # counts on from whatever it is set to
        self.done = 0.0  # the share of the pass

    def prepare(self) -> None:
        """Load and record what can be, ahead of the first pass."""
        self.loader.load()
        shards = self.loader.shards
        self.steps.replayer.prepare(shards.arrange(shards.draw(None)[0], None, self.loader.ranks))

    def outlines(self, epoch: Epoch) -> Iterator[Order]:
        """The batch shapes of each shard of an epoch, with no steps. Epoch 0 is not augmented."""
        loader = self.loader
        for index, shard in enumerate(epoch.draw(loader.shards)):
            lengths = shard.lengths if len(shard.lengths) else np.array([shard.frames])
            if loader.augmenter and epoch.number:
                lengths = loader.augmenter.draw_layout(shard, epoch.augmenter(index)).lengths
            yield loader.shards.batching.outline(lengths)

    def position(self) -> Position:
        return Position(self._shard, self._taken, self.steps.buffers())

    def run(
        self,
        title: str,
        epoch: Epoch | None = None,
        start: Position | None = None,
        pause: Callable[[], object] = object,
        most_steps: int | None = None,
        before_update: Callable[[], object] = object,
    ) -> Score:
        """`pause` is called a few times a second. There and in `before_update`, `position` may be asked."""
        with closing(self._walk(epoch or Epoch(), start or Position(), before_update)) as steps:
            return self.steps.follow(title, islice(steps, most_steps), pause)

    def _walk(
        self, epoch: Epoch, start: Position, before_update: Callable[[], object]
    ) -> Generator[float, None, None]:
        """Take the steps, and yield the share that is done wherever all ranks hold the same weights."""
        loader, averaging, accumulation = self.loader, self._averaging, self._accumulation
        batches = accumulation.batches if accumulation else 1
        block = batches * (averaging.steps if averaging else 1)
        drawn, begun = epoch.draw(loader.shards), -1
        done = np.cumsum([0, *(shard.frames for shard in drawn)]) / loader.shards.frames
        windows = (
            (index, window)
            for index in range(start.shard, len(drawn))
            for window in self._arranger.take(epoch, drawn, index)
            if (index, window.steps.stop) >= (start.shard, start.steps)
        )
        with closing(loader.serve(windows, lambda item: item[1].shard)) as served:
            for index, (shard, order, own_steps, augmented) in served:
                if augmented and loader.augmenter:
                    loader.augmenter.apply(augmented)
                if index != begun:
                    count, first, begun = len(order.turns), index == start.shard, index
                    shares = done[index] + (done[index + 1] - done[index]) * np.arange(count + 1) / count
                    self._shard, self._taken = index, start.steps if first else 0
                    self.done = shares[self._taken]
                    if first:
                        self.steps.reset(order, start.buffers)
                    rates, key = epoch.rates(shares[1:]), epoch.noise_key(index)
                    steps = self.steps.replayer.run(order, rates, key, self._taken)
                for taken in range(self._taken + 1, own_steps.stop + 1):
                    if not self._taken % block:
                        before_update()
                        if averaging:
                            averaging.begin_block()
                    next(steps)
                    self._taken = taken
                    if not taken % batches or taken == count:
                        self.updates += 1
                        if accumulation:
                            accumulation.update()
                    if not taken % block or taken == count:
                        if averaging:
                            averaging.end_block()
                        self.done = shares[taken]
                        yield self.done
                if self.after_window:
                    self.after_window(shard)
