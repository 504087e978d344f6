"""A list of phrases as a CTC graph, and the Viterbi pass through it.

A path's cost is how far it falls behind the best path over all units, so a phrase that the network spells by
itself costs nothing. The phrases share their beginnings.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.base.native.code import native
from tnet.inference.decoding.vocabulary import Term
from tnet.speech.frames import Matrix
from tnet.speech.text import UNSPACED

_UNSPACED = re.compile(f"[{UNSPACED}]").match
_ANYWHERE = "\n"  # stands for the space before a keyword of a script without spaces


class Column(IntEnum):
    """Names the columns of costs that follow those of the units."""

    GAP = -1  # a space, or a pause
    QUIET = -2  # that, or the blank
    BEFORE = -3  # whatever may come before a word
    AFTER = -4  # whatever may come after one
    ANY = -5


@native
def _advance(
    start: int, stop: int, costs: Matrix, states: Any, sources: Any, limits: Any, paths: Any, done: Any
) -> None:
    """Extend the best path to each state frame by frame, and stop after one that is within its limit."""
    for frame in range(start, stop):
        time, is_hit = done[0], False
        for state in range(len(states) - 1, -1, -1):  # a state's sources come before it
            column, is_spoken, first, end = (
                states[state, 0],
                states[state, 1],
                states[state, 2],
                states[state, 3],
            )
            best = sources[first]
            for source in sources[first + 1 : end]:
                if paths[source, 0] < paths[best, 0]:
                    best = source
            paths[state, 0] = paths[best, 0] + costs[frame, column]
            paths[state, 1] = time if is_spoken and paths[best, 1] < 0 else paths[best, 1]
            paths[state, 2] = time + 1 if is_spoken else paths[best, 2]
            paths[state, 3] = best
            is_hit |= paths[state, 0] <= limits[state]
        done[0] += 1
        if is_hit:
            return


class PhraseGraph:
    """Holds the best path to each state. With `anywhere`, any speech may come before and after a phrase.

    `letters` are those of each unit, as `Vocabulary` has them.
    """

    def __init__(self, terms: Sequence[Term], letters: Sequence[str], blank: int, anywhere: bool) -> None:
        self._units, self._blank = defaultdict[str, list[int]](list), blank
        for unit, spelt in enumerate(letters):
            self._units[spelt] += [unit] * (unit != blank and spelt != " ")
        self._longest = max(map(len, letters))
        #: For each state, the letters that have been heard.
        self.prefixes, self._columns, self._sources = list[str](), list[int](), list[list[int]]()
        self._nodes = {"": [self._add("", Column.ANY if anywhere else Column.QUIET, [])]}
        self._before = Column.BEFORE if anywhere else Column.GAP
        ends, beginnings = [], {unit for unit, spelt in enumerate(letters) if spelt.startswith(" ")}
        for term in terms:
            text = (_ANYWHERE if anywhere and _UNSPACED(term.letters) else " ") + term.letters
            for length in range(1, len(text) + 1):
                self._nodes[text[:length]] = self._nodes.get(text[:length]) or self._node(text[:length])
            after = Column.QUIET if not anywhere else Column.ANY if _UNSPACED(text[-1]) else Column.AFTER
            # A piece that is a whole word and lasts two frames must not pass for the next word's beginning.
            barred = beginnings if after is Column.AFTER else set()
            sources = [state for state in self._nodes[text] if self._columns[state] not in barred]
            ends.append(self._add(text, after, sources, repeats=not anywhere))
        #: The state that follows each term's last letter.
        self.ends = np.array(ends)
        self.is_spoken = np.array([column >= 0 and column != blank for column in self._columns])
        fewest = [0]
        for state, sources in enumerate(self._sources[1:], 1):
            is_unit = self.is_spoken[state] or (
                self._columns[state] == Column.GAP and len(self.prefixes[state]) > 1
            )
            fewest.append(min(fewest[source] for source in sources if source != state) + int(is_unit))
        #: The fewest units that spell each term.
        self.lengths = np.array(fewest)[self.ends]
        bounds = np.cumsum([0, *map(len, self._sources)])
        self._states = np.column_stack([self._columns, self.is_spoken, bounds[:-1], bounds[1:]])
        self._all_sources = np.concatenate(self._sources)
        #: `advance` stops when a state's cost is no more than this.
        self.limits = np.full(len(self._states), -1.0)
        self._paths, self._done = np.zeros((len(self._states), 4)), np.zeros(1, np.int64)
        #: Of each path: its cost, where its letters begin (or -1) and end, and its state a frame ago.
        self.costs, self.firsts, self.lasts, self.before = self._paths.T
        self.reset()

    def _add(self, prefix: str, column: int, sources: list[int], repeats: bool = True) -> int:
        state = len(self.prefixes)
        self.prefixes.append(prefix)
        self._columns.append(column)
        self._sources.append([state] * repeats + sources)
        return state

    def _node(self, prefix: str) -> list[int]:
        """Add a state for each unit that may end these letters, and one for the blank after them."""
        if prefix[-1].isspace():
            column = Column.ANY if prefix == _ANYWHERE else self._before if prefix == " " else Column.GAP
            gap = self._add(prefix, column, self._nodes[prefix[:-1]])
            return [gap, self._add(prefix, Column.QUIET, [gap])]
        states = []
        for cut in range(max(0, len(prefix) - self._longest), len(prefix)):
            # After a gap, a piece may bring a space of its own.
            spaced = self._units.get(" " + prefix[cut:], []) if prefix[:cut][-1:].isspace() else []
            for unit in self._units.get(prefix[cut:], []) + spaced:
                others = [state for state in self._nodes[prefix[:cut]] if self._columns[state] != unit]
                states.append(self._add(prefix, unit, others))
        return [*states, self._add(prefix, self._blank, states)]

    @property
    def frames(self) -> int:
        """The number of frames so far."""
        return int(self._done[0])

    def reset(self) -> None:
        """Begin an utterance. A frame of pause must come first, and has the number -1."""
        self._paths[:], self.costs[0], self._done[0] = (np.inf, -1, -1, 0), 0, -1

    def advance(self, costs: Matrix) -> Matrix:
        """Take frames until a state is within its limit, and give those that are left."""
        before = self.frames
        _advance(len(costs), costs, self._states, self._all_sources, self.limits, self._paths, self._done)
        return costs[self.frames - before :]

    def most_ahead(self, values: NDArray[Any]) -> NDArray[Any]:
        """Given a value for each term, give for each state the highest of those that it leads to."""
        most = np.zeros(len(self._states))
        most[self.ends] = values
        for state, sources in reversed(list(enumerate(self._sources))):
            most[sources] = np.maximum(most[sources], most[state])
        return most
