"""An utterance's HMM: its words' pronunciations in turn, with an optional pause around each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.engine.graphs import StateGraph

#: The first two units. The filler matches any speech, less well than the right phone does.
PAUSE, FILLER = 0, 1
FIRST_PHONE = 2  # the unit of the first state of phone 0
UNKNOWN = -1  # a phone that has no model, and is given the filler's
SILENT = -2  # a phone that is given the pause's model
BREAK = -3  # where a word, such as a number, may have a pause inside it

#: A word's pronunciations, each as its phones' numbers and a log probability.
Pronunciations = Sequence[tuple[Sequence[int], float]]

_PAUSE_WEIGHT = -1.0
_START = -1

Place = tuple[int, int, int]


@dataclass(frozen=True)
class Hmm:
    graph: StateGraph
    #: For each state: its word, which pronunciation of it, and which phone of that. Between words, the word
    #: is the next one, the pronunciation is -1, and the phone is PAUSE or FILLER.
    places: NDArray[np.int32]


class _GraphBuilder:
    def __init__(self) -> None:
        self.units: list[int] = []
        self.places: list[Place] = []
        self.arcs: list[tuple[int, int, float]] = []

    def chain(
        self, units: Sequence[int], place: Place, after: Sequence[int], weight: float, loops: int
    ) -> int:
        """Add a state for each unit, of which the last `loops` may repeat, and give the last."""
        first = len(self.units)
        end = first + len(units)
        self.units += units
        self.places += [place] * len(units)
        self.arcs += [(source, first, weight) for source in after]
        self.arcs += [(state - 1, state, 0) for state in range(first + 1, end)]
        self.arcs += [(state, state, 0) for state in range(end - loops, end)]
        return end - 1

    def finished(self, ends: Sequence[int], fewest: int) -> Hmm:
        columns = np.array(self.arcs).T
        (sources, targets), weights = columns[:2].astype(np.int32), columns[2].astype(np.float32)
        start, final = np.full((2, len(self.units)), -np.inf, np.float32)
        first = sources == _START
        np.maximum.at(start, targets[first], weights[first])
        final[[end for end in ends if end != _START]] = 0
        arcs = sources[~first], targets[~first], weights[~first]
        graph = StateGraph(np.array(self.units, np.int32), start, final, *arcs, max(1, fewest))
        return Hmm(graph, np.array(self.places, np.int32))


@dataclass(frozen=True)
class Topology:
    phones: int
    states: int = 3  # of a phone, left to right

    @property
    def units(self) -> int:
        return FIRST_PHONE + self.states * self.phones

    def units_of(self, phone: int) -> Sequence[int]:
        if phone < 0:
            return [FILLER if phone == UNKNOWN else PAUSE] * self.states
        return range(FIRST_PHONE + self.states * phone, FIRST_PHONE + self.states * (phone + 1))

    def fewest_frames(self, words: Sequence[Pronunciations]) -> int:
        return self.states * sum(
            min(len(phones) - phones.count(BREAK) for phones, _ in word) for word in words
        )

    def hmm(
        self,
        words: Sequence[Pronunciations],
        extra_speech: float | None = None,
        hurried: bool = False,
    ) -> Hmm:
        """Build the HMM of some words.

        With the weight `extra_speech`, the filler may stand between words. A `hurried` phone has only its
        middle state.
        """
        built, ends = _GraphBuilder(), [_START]
        kept = slice(self.states // 2, self.states // 2 + 1) if hurried else slice(None)
        for index in range(len(words) + 1):
            # Between words, a silence of less than about 50 ms is taken for the closure of a stop.
            shortest, weight = (2 * self.states - 1, _PAUSE_WEIGHT) if 0 < index < len(words) else (1, 0)
            pause = built.chain([PAUSE] * shortest, (index, -1, PAUSE), ends, weight, 1)
            ends = [*ends, pause]
            if extra_speech is not None:
                ends.append(built.chain([FILLER], (index, -1, FILLER), ends, extra_speech, 1))
                built.arcs.append((ends[-1], pause, 0))
            if index < len(words):
                before, ends = ends, []
                for choice, (phones, weight) in enumerate(words[index]):
                    last = before
                    for position, phone in enumerate(phones):
                        place, units = (index, choice, position), self.units_of(phone)[kept]
                        if phone == BREAK:
                            last = [*last, built.chain([PAUSE] * (2 * self.states - 1), place, last, 0, 1)]
                        else:
                            last = [built.chain(units, place, last, 0 if position else weight, len(units))]
                    ends += last
        return built.finished(ends, self.fewest_frames(words) // (self.states if hurried else 1))


def chain_graph(units: NDArray[np.integer[Any]]) -> StateGraph:
    """Build the graph whose paths take every state in turn."""
    states = np.arange(len(units), dtype=np.int32)
    start, final = np.full((2, len(units)), -np.inf, np.float32)
    start[0] = final[-1] = 0
    sources, targets = np.r_[states, states[:-1]], np.r_[states, states[1:]]
    return StateGraph(units, start, final, sources, targets, np.zeros(len(sources), np.float32), len(units))
