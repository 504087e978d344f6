"""The four trainers, which differ in how they cut a corpus into steps."""

from itertools import pairwise
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from tnet.base.errors import TnetError
from tnet.base.options import Positive, options
from tnet.compat.kaldi.losses import Steps
from tnet.compat.kaldi.training import Count, NnetTrainer, minibatches
from tnet.components.base import Memory
from tnet.components.network import Network
from tnet.engine.front_end import carried_context
from tnet.formats.kaldi.network import SEED
from tnet.speech.frames import FrameBatch


def _utterances(data: FrameBatch) -> Steps:
    return [np.arange(*span) for span in pairwise(data.offsets)]


def _side_by_side(streams: Steps, length: int) -> NDArray[np.int64]:
    """Make a step with a row for each stream, cut or padded to `length` frames."""
    table = np.full((len(streams), length), -1)
    for row, frames in zip(table, streams, strict=True):
        row[: len(frames)] = frames[:length]
    return table


@options
class FrameShuffling(NnetTrainer):
    """Trains for one epoch on shuffled frames, or cross-validates."""

    name = "nnet-train-frmshuff"

    max_frames: Count = 360_000
    minibatch_size: Count = 256
    randomize: bool = True
    randomizer_seed: Annotated[int, Field(ge=0)] = SEED
    randomizer_size: Count = 32_768
    utt_weights: str = ""

    def longest(self) -> float:
        return self.max_frames

    def check(self, network: Network) -> None:
        if network.memory:
            raise TnetError(
                "this network looks along its utterance, which shuffled frames are not; "
                "use nnet-train-perutt or nnet-train-multistream"
            )

    def steps(self, data: FrameBatch) -> Steps:
        shuffles = self.randomize and not self.cross_validate
        random = np.random.default_rng([self.randomizer_seed, self.key]) if shuffles else None
        kept = np.flatnonzero(data.columns["weights"])
        ends = np.searchsorted(kept, data.offsets[1:])
        return minibatches(kept, ends, self.minibatch_size, self.randomizer_size, random)


@options
class PerUtterance(NnetTrainer):
    """Trains for one epoch with an update for each utterance, or cross-validates."""

    name = "nnet-train-perutt"

    max_frames: Count = 6000

    def longest(self) -> float:
        return self.max_frames

    def steps(self, data: FrameBatch) -> Steps:
        return [frames[None] for frames in _utterances(data)]


@options
class Multistream(NnetTrainer):
    """Trains for one epoch on several utterances at a time, in short chunks, or cross-validates."""

    name = "nnet-train-multistream"

    batch_size: Annotated[int, Field(ge=1, le=100_000)] = 20
    num_streams: Annotated[int, Field(ge=1, le=100_000)] = 4

    def check(self, network: Network) -> None:
        if network.memory is Memory.WHOLE and any(carried_context(network)):
            raise TnetError(
                "a <Splice> would read across the chunks of this network; use nnet-train-multistream-perutt"
            )

    def steps(self, data: FrameBatch) -> Steps:
        waiting, steps, nothing = iter(_utterances(data)), Steps(), np.arange(0)
        streams = [nothing] * self.num_streams
        while True:
            streams = [stream if len(stream) else next(waiting, nothing) for stream in streams]
            if not all(map(len, streams)):  # Kaldi stops once it cannot fill every stream
                return steps
            steps.append(_side_by_side(streams, self.batch_size))
            streams = [stream[self.batch_size :] for stream in streams]


@options
class MultistreamPerUtterance(NnetTrainer):
    """Trains for one epoch on groups of whole utterances of like length, or cross-validates."""

    name = "nnet-train-multistream-perutt"

    max_frames: Positive = 8000
    num_streams: Count = 20

    def steps(self, data: FrameBatch) -> Steps:
        groups: list[Steps] = []
        for frames in sorted(_utterances(data), key=len):
            if not groups or len(groups[-1]) >= min(self.num_streams, self.max_frames // len(frames)):
                groups.append([])
            groups[-1].append(frames)
        order = np.random.default_rng(SEED).permutation(len(groups))
        return [_side_by_side(groups[index], len(groups[index][-1])) for index in order]
