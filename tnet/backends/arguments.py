"""Defines the types and records that ops take."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

#: A view of device memory. On every back end it has `shape`, `dtype`, slices of step 1, `mT`, `swapaxes`
#: and `reshape(shape, copy=False)`; its values are reached only through ops.
Array: TypeAlias = Any
Program: TypeAlias = Callable[[], None]
Precision: TypeAlias = Literal["fp32", "tf32", "bf16"]
CpuPrecision: TypeAlias = Precision | Literal["int8"]
PRECISIONS = ("auto", *get_args(Precision))  # that users can ask for
Function: TypeAlias = str  # a name in `functions.FUNCTIONS`


class Total(IntEnum):
    """Names the columns in which an objective adds up its results."""

    LOSS = 0
    WEIGHT = 1
    CORRECT = 2
    DECISIONS = 3
    FRAMES = 4


@dataclass(frozen=True)
class Rows:
    """Says which frame each row of a batch stands for. A batch is a set of equally long chunks of frames."""

    frames: Array  # int64 (chunks, length); -1 for a row that lies outside the data set (padding)
    #: int32 (frames of the data set, 2): for each frame, its distance from the first and from the last frame
    #: of its utterance. Ops read it to stay within an utterance. Unused entries of a buffer hold -1, and
    #: count as outside the data set.
    reach: Array
    stride: int = 1  # how many frames lie between one row and the next
    whole: bool = False  # each chunk is a whole utterance, and so carries no context

    @property
    def count(self) -> int:
        return int(self.frames.shape[0] * self.frames.shape[1])

    def without_context(self, left: int, right: int) -> "Rows":
        """Return the rows that are left when so many are used up at the two ends of each chunk."""
        return (
            self if self.whole else replace(self, frames=self.frames[:, left : self.frames.shape[1] - right])
        )

    def context(self, offsets: Sequence[int]) -> tuple[int, int]:
        """Return the rows at each end of a chunk that reading at these offsets uses up."""
        return (0, 0) if self.whole else context_of(offsets)


@dataclass(frozen=True)
class Cursor:
    """Holds the position in a pass. It lives on the device so that one program serves every step."""

    step: Array  # int64 (1,)
    #: int64: for each step, the first frame of each chunk, context included; or, if `listed`, every frame.
    starts: Array
    rates: Array  # (steps,)
    rate: Array  # (1,): this step's learning rate
    key: Array  # int64 (1,): with the step, it decides the random numbers
    listed: bool = False
    part: int = 0  # which of a batch's equal parts this rank has; it draws that part's random numbers


@dataclass(frozen=True)
class Targets:
    """Holds a data set's targets: classes (`ids`), weighted classes (both) or dense rows (`values`).

    With neither, every target is 0.
    """

    ids: Array | None  # int32 (frames, k); -1 for none
    values: Array | None  # float32 (frames, k) or (frames, outputs)
    weights: Array | None  # float32 (frames,)
    accuracy_by_block: bool = False  # accuracy counts each softmax block apart, not the row's overall best
    log_loss: bool = False  # see `Ops.squared_error`


@dataclass(frozen=True)
class Update:
    """Holds the settings of one SGD update.

    If a gradient G is given, V = momentum * V + clip * G. Then W = (W - rate * step * V) * (1 - rate *
    decay).
    """

    rate: Array
    step: float
    decay: float
    momentum: float
    clip: Array | None = None
    decays_first: bool = False  # the decay is taken from the weights before the step
    limit: float = 0.0  # if above 0, no element of V goes beyond it


class AdamUpdate(NamedTuple):
    """Holds the settings of one AdamW update.

    With G = scale * clip * gradient, the moments move towards G and its square by 1 - `betas`. Then W -= rate
    * (step * mean / (sqrt(square) + epsilon) + decay * W), both moments corrected for their bias.
    """

    rate: Array
    clip: Array | None
    corrections: Array  # as `count_adam_step` leaves them
    scale: float
    step: float
    decay: float
    betas: tuple[float, float]
    epsilon: float

    @property
    def numbers(self) -> list[float]:
        return [float(number) for number in (self.scale, self.step, self.decay, *self.betas, self.epsilon)]


@dataclass(frozen=True)
class Penalty:
    """Holds the strengths of Kaldi's L2 and L1 penalties."""

    factor: float  # on the learning rate
    l2: float
    l1: float


@dataclass(frozen=True)
class Moments:
    """Holds what batch normalisation keeps for each channel: x is normalised as (x + shift) * scale."""

    mean: Array
    variance: Array
    shift: Array
    scale: Array


BATCH_NORM_EPSILON = 1e-5


class Joining(NamedTuple):
    """Describes the end of a residual branch: scale * dropout(x + bias) + bypass * skip.

    A short bias is repeated.
    """

    bias: Array | None = None
    scale: float = 1.0
    skip: Array | None = None  # of the output's type
    bypass: float = 1.0


UNJOINED = Joining()


class LayerNormState(NamedTuple):
    """Holds what the forward pass of layer normalisation shares with the backward pass."""

    gain: Array
    normalized: Array
    scales: Array  # float32: 1 over each row's standard deviation


@dataclass(frozen=True)
class Cell:
    """Holds one time step of an LSTM, with a row for each stream.

    The four gates lie in the order g, i, f, o.
    """

    rows: Rows  # of length 1. A stream starts afresh at an utterance's edge, and on padding
    reverse: bool
    gates: Array  # float32: the input's product, which the forward pass replaces with the gates' values
    previous: Array  # float32: the cells of the step before
    cells: Array
    peepholes: Array | None  # for i, f and o


@dataclass(frozen=True)
class CellErrors:
    """Holds the derivatives of one time step of an LSTM."""

    #: float32: comes from the step after, unless this is the `last`, and is left for the one before.
    cells: Array
    last: bool
    gates: Array
    passed: Array  # `gates`, but 0 where the stream started afresh
    peepholes: Array | None  # the terms of their gradient


@dataclass(frozen=True)
class Candidates:
    """Holds the classes of a sampled softmax: the samples that all rows share, then each row's label."""

    ids: Array  # float32 (samples + rows, 1); -1 for a row that counts for nothing
    bounds: Array  # int64 (classes,): a random 32-bit word draws the first class whose bound is above it
    log_expected: Array  # float32 (classes,): the logarithm of how often each is drawn in a step


def context_of(offsets: Sequence[int]) -> tuple[int, int]:
    """Return how many frames a splice reads to the left and to the right."""
    return max(0, -min(offsets)), max(0, max(offsets))
