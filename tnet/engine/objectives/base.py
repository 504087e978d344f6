"""Defines the base class of objectives, and the score that their totals come to."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from numpy.typing import NDArray

from tnet.backends.arguments import Array, Total
from tnet.base.options import options
from tnet.components.network import Network
from tnet.engine.plan import Frames, Plan, Top

Figure = Literal["accuracy", "loss", "error_rate"]


@dataclass(frozen=True)
class Score:
    """Holds the figures of one pass over a data set."""

    loss: float  # for each frame
    accuracy: float | None
    frames: int
    perplexity: float | None = None
    error_rate: float | None = None  # of words
    character_error_rate: float | None = None

    def __str__(self) -> str:
        figures = (
            ("loss {:.4f}", self.loss),
            ("accuracy {:.2%}", self.accuracy),
            ("perplexity {:.2f}", self.perplexity),
            ("word errors {:.1%}", self.error_rate),
            ("character errors {:.1%}", self.character_error_rate),
        )
        return ", ".join(form.format(value) for form, value in figures if value is not None)

    def with_perplexity(self) -> "Score":
        return Score(self.loss, self.accuracy, self.frames, math.exp(min(self.loss, 700)))


@options
class Objective(ABC):
    """This is the base class of objectives, which record a loss and its derivative on a network's output.

    A subclass's annotated fields are its options, and become keys of a recipe. The first paragraph of its
    docstring describes it to users.
    """

    #: The archive's datasets that it can learn from, by preference.
    targets: ClassVar[tuple[str, ...]] = ()
    #: Whether the targets are probabilities, whose sums are then the network's priors.
    probabilities: ClassVar[bool] = False
    #: Whether it learns from transcripts, for which a batch is whole utterances.
    transcribed: ClassVar[bool] = False
    #: Whether its gradient grows with the scale of the data, so that no one rate suits plain descent.
    follows_scale: ClassVar[bool] = False
    #: The section of a recipe that holds its options; by default they stand at the top.
    section: ClassVar[str] = ""
    top = Top()
    parts = 1  # how many sets of totals it keeps

    @property
    def validation(self) -> "Objective":
        """Return the objective that a network is validated with."""
        return self

    def blocks(self, network: Network) -> list[int]:
        """Return the widths of the output's softmax blocks, or its one width.

        An unsuitable network is refused.
        """
        return [network.output_width]

    def prepare(self, network: Network, columns: Mapping[str, NDArray[Any]]) -> None:  # noqa: B027
        """Get the network ready for training on data with these columns, or refuse."""

    def weigh_classes(self, network: Network) -> None:  # noqa: B027
        """Set the class weights. It is called once the network has its classes and priors."""

    def aligned_weight(self, epoch: int, epochs: int) -> float:
        """Return the weight of a second loss on an aligner's labels.

        It never rises; `epoch` counts from 1.
        """
        return 0.0

    def figure(self, network: Network) -> Figure:
        """Return the figure by which networks are compared, unless the recipe names one."""
        return "loss"

    def further_figures(self, network: Network) -> tuple[str, ...]:
        """Return the fields of `Score` that a validation shows beside loss and accuracy."""
        return ()

    @abstractmethod
    def describe(self, network: Network) -> list[str]:
        """Name the parts of the objective's work, for `--check`."""

    @abstractmethod
    def record(self, plan: Plan, totals: Array) -> None:
        """Add the results of `plan.output` to `totals`; and call `plan.backward` if the plan trains."""

    def classifies(self, frames: Frames) -> bool:
        """Tell whether an accuracy is reported for these frames."""
        return frames.targets is not None and frames.targets.ids is not None

    def score(self, sums: Sequence[float], frames: Frames) -> Score:
        """Turn the sums of the totals, in the order of `Total`, into a score."""
        accuracy = sums[Total.CORRECT] / (sums[Total.DECISIONS] or 1) if self.classifies(frames) else None
        return Score(sums[Total.LOSS] / (sums[Total.WEIGHT] or 1), accuracy, round(sums[Total.FRAMES]))
