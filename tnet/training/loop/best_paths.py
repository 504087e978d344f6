"""Counts a recogniser's errors in validation."""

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
    """Decodes the best unit of each frame, which validation leaves on the device, and scores the text."""

    def __init__(self, ops: Ops, network: Network, loader: Loader) -> None:
        assert network.units and loader.spelling and loader.frames.transcribed
        self._ops, self._tokenizer, self._stride = ops, Tokenizer(network.units), network.timing.stride
        self._references, self._guesses = loader.spelling.transcripts, loader.frames.transcribed.guesses
        self._hypotheses = [""] * len(self._references)
        self._own: dict[int, str] = {}

    def clear(self) -> None:
        """Mark all frames as unseen, since each rank guesses only those of its own utterances."""
        self._ops.write(np.full(self._guesses.shape, -1, np.int32), self._guesses)

    def read(self, shard: Shard) -> None:
        """Decode this rank's utterances of the shard that is on the device."""
        guesses, offsets = self._ops.read(self._guesses), offsets_of(shard.lengths)
        for index, first, end in zip(shard.utterances, offsets, offsets[1:], strict=False):
            if guesses[first] >= 0:
                self._own[index] = self._tokenizer.text(guesses[first : end : self._stride])
        self.clear()

    def added_to(self, score: Score) -> Score:
        """Return a score with the word and character error rates of all ranks' utterances."""
        heard = {index: text for own in self._ops.ranks.allgather(self._own) for index, text in own.items()}
        self._hypotheses, self._own = [heard.get(index, "") for index in range(len(self._references))], {}
        counts = ErrorCounts()
        for reference, hypothesis in zip(self._references, self._hypotheses, strict=True):
            counts += ErrorCounts.of(reference, hypothesis, self._tokenizer.orthography)
        return replace(
            score, error_rate=counts.word_error_rate, character_error_rate=counts.character_error_rate
        )

    def samples(self) -> list[tuple[str, str]]:
        """Return a few references from all over the data, each with its hypothesis."""
        return list(zip(self._references, self._hypotheses, strict=True))[
            :: -(-len(self._hypotheses) // _SHOWN)
        ]
