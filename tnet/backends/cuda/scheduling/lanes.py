"""Shares recorded work among a few CUDA streams, or lanes, adding little order to what the work needs."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from tnet.backends.cuda.nccl import Exchange
from tnet.backends.cuda.scheduling.work import Work, dependencies

#: Work on the urgent lanes gets the GPU first. The others take the background work.
URGENT_LANES, SIDE_LANES = range(4), range(4, 7)
LANES = range(SIDE_LANES.stop)
#: Work with a longer chain still to follow, such as a pass back through time, is always urgent.
_LONG_CHAIN = 12


class Scheduled(NamedTuple):
    """Holds a piece of work with its place in the schedule."""

    work: Work
    lane: int
    waits: list[int]  # for these earlier entries, besides the last on its lane


def _in_order(recorded: Sequence[Work]) -> tuple[list[int], list[set[int]], list[int]]:
    """Return the pieces' order by earliest start, what each needs, and the longest chain that follows it."""
    needs, ahead, behind = dependencies(recorded), [0] * len(recorded), list[int]()
    for index in reversed(range(len(recorded))):
        for earlier in needs[index]:
            ahead[earlier] = max(ahead[earlier], ahead[index] + 1)
    # Ranks that took their exchanges in different orders would hang.
    for earlier, later in pairwise(at for at, work in enumerate(recorded) if isinstance(work, Exchange)):
        needs[later].add(earlier)
    for needed in needs:
        behind.append(max((behind[earlier] + 1 for earlier in needed), default=0))
    return sorted(range(len(recorded)), key=lambda index: (behind[index], -ahead[index])), needs, ahead


def schedule(recorded: Sequence[Work]) -> list[Scheduled]:
    """Assign the work to lanes, and list what each piece waits for.

    A piece takes a lane whose last work it must follow anyway, or else the one that has been idle longest.
    """
    order, needs, ahead = _in_order(recorded)
    position_of = {index: position for position, index in enumerate(order)}
    scheduled: list[Scheduled] = []
    last = [-1 for _ in LANES]
    # For each position, the latest one on each lane that is over when it is. The key -1 is the start.
    over = {-1: list(last)}
    for index in order:
        work, needed = recorded[index], [position_of[earlier] for earlier in needs[index]]
        latest = [max(ends) for ends in zip(over[-1], *(over[earlier] for earlier in needed), strict=True)]
        lanes = SIDE_LANES if work.background and ahead[index] <= _LONG_CHAIN else URGENT_LANES
        free = [lane for lane in lanes if latest[lane] == last[lane]]
        lane = max(free, key=last.__getitem__) if free else min(lanes, key=last.__getitem__)
        waits, known = [], over[last[lane]]
        for earlier in sorted(needed, reverse=True):
            if earlier > known[scheduled[earlier].lane]:
                waits.append(earlier)
                known = list(map(max, known, over[earlier]))
        last[lane] = len(scheduled)
        over[len(scheduled)] = [*known[:lane], len(scheduled), *known[lane + 1 :]]
        scheduled.append(Scheduled(work, lane, waits))
    return scheduled
