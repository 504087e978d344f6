"""The errors of a recogniser's best paths, from the guesses that a validation leaves on the device."""

from dataclasses import replace

import numpy as np

from tnet.backends.ops import Ops
from tnet.components.network import Network
from tnet.engine.objectives.base import Score
from tnet.inference.scoring.error_rates import ErrorCounts
from tnet.speech.frames import offsets_of
from tnet.speech.tokenizer import Tokenizer
from tnet.training.data.loader import Loader
from tnet.training.data.shards import Shard

_SHOWN = 8


class BestPaths:
    def __init__(self, ops: Ops, network: Network, loader: Loader) -> None:
        assert network.units and loader.spelling and loader.frames.transcribed
        self._ops, self._tokenizer, self._stride = ops, Tokenizer(network.units), network.timing.stride
        self._transcripts, self._guesses = loader.spelling.transcripts, loader.frames.transcribed.guesses
        self._answers = [""] * len(self._transcripts)

    def clear(self) -> None:
        """Each rank guesses only its own part, and leaves 0 elsewhere."""
        self._ops.write(np.zeros(self._guesses.shape, np.int32), self._guesses)

    def read(self, shard: Shard) -> None:
        guesses, offsets = self._ops.read(self._guesses).astype(np.float64), offsets_of(shard.lengths)
        self._ops.ranks.all_sum(guesses)
        for index, first, end in zip(shard.utterances, offsets, offsets[1:], strict=False):
            self._answers[index] = self._tokenizer.text(guesses[first : end : self._stride].astype(np.int32))
        self.clear()

    def added_to(self, score: Score) -> Score:
        counts = ErrorCounts()
        for reference, hypothesis in zip(self._transcripts, self._answers, strict=True):
            counts += ErrorCounts.of(reference, hypothesis, self._tokenizer.orthography)
        return replace(
            score, error_rate=counts.word_error_rate, character_error_rate=counts.character_error_rate
        )

    def samples(self) -> list[tuple[str, str]]:
        """A few transcripts from all over the data, each with its answer."""
        return list(zip(self._transcripts, self._answers, strict=True))[:: -(-len(self._answers) // _SHOWN)]
