"""Pieces of recorded work, and which must wait for which.

The graph of a step keeps the order of recording only between pieces that touch the same memory, where at
least one of the two writes it.
"""

from collections.abc import Iterable, Sequence

from tnet.backends.cuda.array import DeviceArray
from tnet.backends.regions import Region


class Work:
    """A node of a step's graph, with the arrays that it touches."""

    aside = False  # whether it was recorded in `Ops.aside`

    def __init__(self, reads: Iterable[DeviceArray], writes: Iterable[DeviceArray]) -> None:
        # The lists also keep the buffers alive, since a graph holds only addresses.
        self.reads, self.writes = list(reads), list(writes)


def _neighbours(read: set[Region], written: set[Region]) -> dict[Region, list[Region]]:
    """What each region overlaps, itself included. Two that are only ever read are not compared."""
    found = {each: [each] for each in read | written}
    reaching: dict[bool, list[Region]] = {False: [], True: []}
    for region in sorted(found):
        for kind in (True, False) if region in written else (True,):
            reaching[kind] = [each for each in reaching[kind] if each.end > region.start]
            for other in filter(region.overlaps, reaching[kind]):
                found[region].append(other)
                found[other].append(region)
        reaching[region in written].append(region)
    return found


def dependencies(recorded: Sequence[Work]) -> list[set[int]]:
    """For each piece, the earlier ones that it must wait for."""
    reads = [{array.region for array in work.reads} for work in recorded]
    writes = [{array.region for array in work.writes} for work in recorded]
    neighbours = _neighbours(set().union(*reads), set().union(*writes))
    writer: dict[Region, int] = {}
    readers: dict[Region, list[int]] = {each: [] for each in neighbours}  # since it was last written
    found = []
    for index, (read, written) in enumerate(zip(reads, writes, strict=True)):
        earlier = {writer[near] for each in read | written for near in neighbours[each] if near in writer}
        found.append(earlier.union(*(readers[near] for each in written for near in neighbours[each])))
        for each in read:
            readers[each].append(index)
        for each in written:
            writer[each], readers[each] = index, []
    return found
