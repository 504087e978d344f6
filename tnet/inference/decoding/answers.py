"""The class that a pooling network chooses for each utterance."""

from collections.abc import Iterable, Iterator

from tnet.components.network import Network
from tnet.formats.labels.by_utterance import Answer
from tnet.inference.decoding.segments import class_name
from tnet.speech.frames import FrameBatch


def answers(network: Network, groups: Iterable[FrameBatch]) -> Iterator[Answer]:
    """`groups` hold its probabilities."""
    for group in groups:
        for name, rows in group.each():
            if len(rows):
                yield Answer(name, class_name(network, int(rows.argmax())), float(rows.max()))
            else:
                yield Answer(name, "", None)
