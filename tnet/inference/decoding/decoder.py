"""What every decoder offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

from tnet.speech.frames import Matrix
from tnet.speech.types import Interval

#: Intervals by the name of their tier. Their times count the network's outputs, and not yet seconds.
DecodedTiers = dict[str, list[Interval]]


class Decoder(ABC):
    """Turns one utterance's log probabilities into labelled intervals, while they arrive."""

    #: The seconds from one output to the next. Set it before `feed`.
    shift = 0.01

    @abstractmethod
    def reset(self) -> None:
        """Forget what was fed, so that a new utterance begins."""

    @abstractmethod
    def feed(self, scores: Matrix) -> None:
        """Take the next outputs, with a row for each frame."""

    @abstractmethod
    def partial(self) -> DecodedTiers:
        """Give the best result so far. Later frames may change it."""

    @property
    @abstractmethod
    def silence(self) -> int:
        """The number of outputs since something was last heard."""

    def finish(self) -> DecodedTiers:
        """Give the final result, and begin a new utterance."""
        tiers = self.partial()
        self.reset()
        return tiers

    def decode(self, blocks: Iterable[Matrix]) -> DecodedTiers:
        """Decode one whole utterance."""
        self.reset()
        for scores in blocks:
            self.feed(scores)
        return self.finish()
