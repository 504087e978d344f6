"""The class that a pooling network chooses for each utterance."""

from collections.abc import Iterator
from dataclasses import replace

from tnet.components.network import Network
from tnet.inference.decoding.segments import class_name
from tnet.speech.stream import UtteranceStream
from tnet.speech.types import Utterance


def answers(network: Network, probabilities: UtteranceStream) -> Iterator[Utterance]:
    """Give each utterance its `label` and that class's probability. One without a frame gets neither."""
    for utterance, blocks in probabilities:
        rows = blocks.whole()["features"]
        if len(rows):
            yield replace(utterance, label=class_name(network, int(rows.argmax())), score=float(rows.max()))
        else:
            yield utterance
