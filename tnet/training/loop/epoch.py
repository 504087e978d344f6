"""A pass over a whole data set, shard by shard, that can be left between steps and taken up again."""

from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tnet.base.seeds import AUGMENT, NOISE, SHUFFLE
from tnet.engine.batching import Order
from tnet.engine.objectives.base import Score
from tnet.engine.optimizers.averaging import Averaging
from tnet.training.data.augmenter import Drawn
from tnet.training.data.loader import Loader
from tnet.training.data.shards import Shard, Shards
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


class _Arrangement(NamedTuple):
    """All that is drawn for one shard of an epoch."""

    order: Order
    augmented: Drawn | None


class _Arranger:
    """Arranges each shard. While its steps run, a thread arranges the next, even of the next epoch."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self._made: dict[tuple[int, int, int], Future[_Arrangement]] = {}  # by seed, epoch and shard

    def take(self, epoch: Epoch, drawn: list[Shard], index: int) -> _Arrangement:
        made = self._made.get((epoch.seed, epoch.number, index))
        arrangement = made.result() if made else self._arrange(epoch, drawn, index)
        if epoch.number and self._loader.can_arrange_ahead:
            index += 1
            if index == len(drawn):
                epoch, drawn, index = replace(epoch, number=epoch.number + 1), [], 0
            thread = ThreadPoolExecutor(1, "tnet-shuffler")
            self._made = {
                (epoch.seed, epoch.number, index): thread.submit(self._arrange, epoch, drawn, index)
            }
            thread.shutdown(wait=False)
        return arrangement

    def _arrange(self, epoch: Epoch, drawn: list[Shard], index: int) -> _Arrangement:
        loader, augmented = self._loader, None
        shard = (drawn or epoch.draw(loader.shards))[index]
        if loader.augmenter:
            augmented = loader.augmenter.draw(shard, epoch.augmenter(index), epoch.faded)
            shard = replace(shard, lengths=augmented.lengths)
        return _Arrangement(loader.shards.arrange(shard, epoch.shuffler(index)), augmented)


class EpochLoop:
    """Takes a runner's steps over all shards of a loader."""

    def __init__(self, loader: Loader, steps: Runner, averaging: Averaging | None = None) -> None:
        self.loader, self.steps, self._averaging = loader, steps, averaging
        self._shard = self._taken = 0
        self._arranger = _Arranger(loader)
        #: Is called when the steps over a shard are taken, while it is still on the device.
        self.after_shard: Callable[[Shard], None] | None = None

    def prepare(self) -> None:
        """Load and record what can be, ahead of the first pass."""
        self.loader.load()
        self.steps.replayer.prepare(self.loader.shards.arrange(self.loader.shards.draw(None)[0]))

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
    ) -> Score:
        """`pause` is called a few times a second, where `position` may be asked."""
        with closing(self._walk(epoch or Epoch(), start or Position())) as steps:
            return self.steps.follow(title, islice(steps, most_steps), pause)

    def _walk(self, epoch: Epoch, start: Position) -> Generator[float, None, None]:
        shards, averaging = self.loader.shards, self._averaging
        drawn = epoch.draw(shards)
        done = np.cumsum([0, *(each.frames for each in drawn)]) / shards.frames
        for index, shard in enumerate(self.loader.serve(drawn[start.shard :]), start.shard):
            order, augmented = self._arranger.take(epoch, drawn, index)
            if augmented and self.loader.augmenter:
                self.loader.augmenter.apply(augmented)
            count, first = len(order.turns), index == start.shard
            progress = done[index] + (done[index + 1] - done[index]) * np.arange(1, count + 1) / count
            self._shard, self._taken = index, start.steps if first else 0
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
            if self.after_shard:
                self.after_shard(shard)
