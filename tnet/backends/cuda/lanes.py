"""Sharing recorded work among a few streams, so that capture adds little order to what the work needs."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from tnet.backends.cuda.nccl import Exchange
from tnet.backends.cuda.work import Work, dependencies

#: Work on the urgent lanes gets the GPU first. The others take what was set aside.
URGENT_LANES, SIDE_LANES = range(4), range(4, 7)
LANES = range(SIDE_LANES.stop)
#: Work with more than this still to follow it, such as a pass back through time, is urgent even if set aside.
_LONG_CHAIN = 12


class Turn(NamedTuple):
    work: Work
    lane: int
    waits: list[int]  # for these earlier turns, besides the last on its lane


def _in_order(recorded: Sequence[Work]) -> tuple[list[int], list[set[int]], list[int]]:
    """The pieces from the earliest that can start; what each needs; and the longest chain that follows it."""
    needs, ahead, behind = dependencies(recorded), [0] * len(recorded), list[int]()
    for index in reversed(range(len(recorded))):
        for earlier in needs[index]:
            ahead[earlier] = max(ahead[earlier], ahead[index] + 1)
    # Ranks that took their exchanges in different orders would hang.
    for earlier, later in pairwise(at for at, work in enumerate(recorded) if isinstance(work, Exchange)):
        needs[later].add(earlier)
    for own in needs:
        behind.append(max((behind[each] + 1 for each in own), default=0))
    return sorted(range(len(recorded)), key=lambda each: (behind[each], -ahead[each])), needs, ahead


def take_turns(recorded: Sequence[Work]) -> list[Turn]:
    """A piece takes a lane whose last work it must follow anyway, or else the one that has rested longest."""
    order, needs, ahead = _in_order(recorded)
    turn_of = {index: turn for turn, index in enumerate(order)}
    turns: list[Turn] = []
    last = [-1 for _ in LANES]
    # For each turn, the latest turn on each lane that is over when it is. The key -1 stands for the start.
    over = {-1: list(last)}
    for index in order:
        work, needed = recorded[index], [turn_of[each] for each in needs[index]]
        latest = [max(each) for each in zip(over[-1], *(over[each] for each in needed), strict=True)]
        lanes = SIDE_LANES if work.aside and ahead[index] <= _LONG_CHAIN else URGENT_LANES
        free = [each for each in lanes if latest[each] == last[each]]
        lane = max(free, key=last.__getitem__) if free else min(lanes, key=last.__getitem__)
        waits, known = [], over[last[lane]]
        for each in sorted(needed, reverse=True):
            if each > known[turns[each].lane]:
                waits.append(each)
                known = list(map(max, known, over[each]))
        last[lane] = len(turns)
        over[len(turns)] = [*known[:lane], len(turns), *known[lane + 1 :]]
        turns.append(Turn(work, lane, waits))
    return turns
