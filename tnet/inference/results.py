"""Filling utterances in from a network's outputs: with words, with segments, or with one class."""

import logging
import math
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tnet.base.errors import TnetError
from tnet.components.network import Network
from tnet.inference.decoding.decoder import Decoder
from tnet.inference.decoding.segments import Smoother, class_name
from tnet.inference.decoding.selection import Selection
from tnet.inference.forward import ForwardPass
from tnet.speech.frames import USUAL_SHIFT, FrameBatch
from tnet.speech.stream import Part, UtteranceStream
from tnet.speech.types import Interval, Utterance
from tnet.speech.units import Units

log = logging.getLogger(__name__)


def units_of(network: Network) -> Units:
    """Give a recogniser's units, and refuse any other network."""
    if not (network.units and network.softmax):
        raise TnetError(
            "this network is no recogniser, so it gives no words; train one with 'tnet-train recognizer' "
            "and use its final.h5, or use tnet-forward"
        )
    return network.units


def assumed_shift(network: Network, source: object) -> float:
    """Give the seconds from one output to the next, for features that do not record their frame shift."""
    if not network.audio:
        log.warning("%s: the frame shift is not recorded, so it is taken as 10 ms", source)
    return (network.audio.frame_shift if network.audio else USUAL_SHIFT) * network.timing.stride


def lead_of(network: Network) -> float:
    """Give the time of the first output. As in Kaldi and HTK, only a window of three shifts moves it."""
    return math.floor(network.audio.lead) * network.audio.frame_shift if network.audio else 0


def recognized(
    network: Network, log_probabilities: ForwardPass, decoder: Decoder, features: UtteranceStream
) -> Iterator[Utterance]:
    """Give each utterance the tier `words`. Its `text` stays the reference, until `with_hypothesis`."""
    lengths, shift, lead, stride = deque[int | None](), 0.0, lead_of(network), network.timing.stride

    def counted() -> Iterator[Part]:
        for part in features.batched():
            lengths.extend(
                np.diff(part.offsets).tolist() if isinstance(part, FrameBatch) else [part[1].length]
            )
            yield part

    for utterance, scores in log_probabilities(counted()):
        shift = scores.head.frame_shift or shift or assumed_shift(network, scores.head.source)
        decoder.shift = shift
        # The last output may stand for fewer frames than the others.
        origin, last = utterance.start + lead, (lengths.popleft() or math.inf) / stride
        tiers = {
            name: [
                Interval(origin + first * shift, origin + min(end, last) * shift, label, score)
                for first, end, label, score, _ in tier
            ]
            for name, tier in decoder.decode(scores).items()
        }
        yield replace(utterance, tiers=tiers)


def hypothesis(utterance: Utterance) -> str:
    """Join the words that were recognised."""
    return " ".join(word.label for word in utterance.tiers["words"])


def with_hypothesis(utterance: Utterance) -> Utterance:
    return replace(
        utterance, text=hypothesis(utterance), label=None, score=None, status=None, model_labelled=True
    )


def segmented(
    network: Network, log_probabilities: UtteranceStream, penalty: float, selection: Selection
) -> Iterator[Utterance]:
    """Give each utterance a tier for each softmax block: `classes`, `classes2`, and so on."""
    smoother, shift, lead = Smoother(network, penalty), 0.0, lead_of(network)
    for utterance, scores in log_probabilities:
        shift = scores.head.frame_shift or shift or assumed_shift(network, scores.head.source)
        tiers, duration = {}, 0.0
        for name, tier in smoother.decode(scores).items():
            duration = lead + tier[-1].end * shift if tier else 0
            segments = (
                Interval(first and lead + first * shift, lead + end * shift, label)
                for first, end, label, *_ in tier
            )
            tiers[name] = [segment.shifted(utterance.start) for segment in selection.of(segments, duration)]
        # Bare features have nothing else to tell their length.
        yield replace(utterance, end=utterance.end if utterance.recording else duration, tiers=tiers)


def classified(network: Network, probabilities: UtteranceStream) -> Iterator[Utterance]:
    """Give each utterance its `label`, and that class's probability. One without a frame gets neither."""
    for utterance, blocks in probabilities:
        rows = blocks.whole()["features"]
        label, score = (
            (class_name(network, int(rows.argmax())), float(rows.max())) if len(rows) else (None, None)
        )
        yield replace(utterance, label=label, score=score, status=None)
