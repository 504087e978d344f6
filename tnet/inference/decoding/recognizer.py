"""From utterances' features to their words and times."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.backends.ops import Ops
from tnet.base.errors import TnetError, located
from tnet.components.base import Memory
from tnet.components.network import Network
from tnet.components.softmax import LogSoftmax
from tnet.corpus.labelled import check_features
from tnet.engine.weights import Weights
from tnet.formats.annotations.subtitles import TimedWord, Transcription
from tnet.inference.batched import Forwarder
from tnet.inference.decoding.search import Scores, Search
from tnet.inference.decoding.segments import assumed_shift, lead_of
from tnet.inference.decoding.windows import Overlapping
from tnet.speech.features import check_same
from tnet.speech.frames import FrameBatch, bounded, each_in_pieces, offsets_of
from tnet.speech.units import Units

WINDOW_SECONDS, OVERLAP_SECONDS = 20.0, 4.0


def units_of(network: Network) -> Units:
    if not (network.units and network.softmax):
        raise TnetError(
            "this network is no recogniser, so it gives no words; train one with 'tnet-train recognizer' "
            "and use its final.h5, or use tnet-forward"
        )
    return network.units


class Recognizer:
    def __init__(self, ops: Ops, network: Network) -> None:
        self._network, self._units = network, units_of(network)
        assert network.softmax
        scoring = Network([*network.layers[:-1], LogSoftmax(network.softmax)]).for_inference()
        self._forwarder = Forwarder(scoring, Weights.frozen(ops, scoring))
        self._stride, self._lead, self._last_shift = network.timing.stride, lead_of(network), 0.0

    def _shift(self, group: FrameBatch) -> float:
        self._last_shift = group.frame_shift or self._last_shift or assumed_shift(self._network, group.source)
        return self._last_shift

    def _windows(self, shift: float) -> Overlapping:
        """A network whose context is bounded gets all of it, and so answers as it would without cuts."""
        context = max(self._network.timing.context) if self._network.memory is Memory.NONE else 0
        overlap = max(round(OVERLAP_SECONDS / shift / self._stride), 4 * (context // self._stride + 2))
        length = max(round(WINDOW_SECONDS / shift / self._stride), 2 * overlap)
        return Overlapping(length * self._stride, overlap * self._stride, self._stride, self._units.blank)

    def _run(self, source: str, features: NDArray[Any], offsets: NDArray[np.int64] | None = None) -> Scores:
        scores: Scores = self._forwarder(
            features, offsets_of([len(features)]) if offsets is None else offsets
        )
        if not np.isfinite(scores).all():
            raise TnetError(f"{source}: the network's outputs are not finite; check the features' scale")
        return scores

    def _checked(self, groups: Iterable[FrameBatch]) -> Iterator[FrameBatch]:
        """An utterance that is longer than a window comes in pieces."""
        for group in groups:
            with located(group.source):
                check_same(group.audio, self._network.audio, "the network")
            check_features(group, self._network)
            length = self._windows(self._shift(group)).length
            yield from (
                bounded([group], length, cut=True) if np.diff(group.offsets).max() > length else [group]
            )

    def scores(self, groups: Iterable[FrameBatch]) -> Iterator[tuple[FrameBatch, int, int, Iterable[Scores]]]:
        """For each utterance: its group, its place there, its frames, and the pieces of its scores."""
        checked = self._checked(groups)
        for group in checked:
            if group.remaining:
                whole = next(each_in_pieces(chain([group], checked)))
                windows = self._windows(self._shift(group))
                yield group, 0, whole.shape[0], windows.scores(whole.pieces, partial(self._run, group.source))
            else:
                lengths = np.diff(group.offsets)
                scores = self._run(group.source, group.features, group.offsets)
                for index, (first, end) in enumerate(pairwise(offsets_of(-(-lengths // self._stride)))):
                    yield group, index, int(lengths[index]), [scores[first:end]]

    def transcribe(self, groups: Iterable[FrameBatch], search: Search) -> Iterator[Transcription]:
        for group, index, frames, pieces in self.scores(groups):
            shift, stride, lead = self._shift(group), self._stride, self._lead
            words = [
                TimedWord(
                    word, (first * stride + lead) * shift, (min(end * stride, frames) + lead) * shift, sure
                )
                for word, first, end, sure in search(pieces)
            ]
            speaker, said = (each[index] if each else None for each in (group.speakers, group.transcripts))
            yield Transcription(group.names[index], words, speaker, said)
