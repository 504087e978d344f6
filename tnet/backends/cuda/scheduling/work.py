"""Describes pieces of recorded work, and which must wait for which.

The graph of a step keeps the order of recording only between pieces that touch the same memory, where at
least one of the two writes it.
"""

from collections.abc import Iterable, Sequence

from tnet.backends.cuda.array import DeviceArray
from tnet.backends.regions import Region


class Work:
    """This is a node of a step's graph, with the arrays that it touches."""

    background = False  # whether it was recorded in `Ops.background`

    def __init__(self, reads: Iterable[DeviceArray], writes: Iterable[DeviceArray]) -> None:
        # The lists also keep the buffers alive, since a graph holds only addresses.
        self.reads, self.writes = list(reads), list(writes)


def _neighbours(read: set[Region], written: set[Region]) -> dict[Region, list[Region]]:
    """Return the regions that each overlaps, itself included. Two that are only read are not compared."""
    found = {region: [region] for region in read | written}
    reaching: dict[bool, list[Region]] = {False: [], True: []}
    for region in sorted(found):
        for kind in (True, False) if region in written else (True,):
            reaching[kind] = [other for other in reaching[kind] if other.end > region.start]
            for other in filter(region.overlaps, reaching[kind]):
                found[region].append(other)
                found[other].append(region)
        reaching[region in written].append(region)
    return found


def dependencies(recorded: Sequence[Work]) -> list[set[int]]:
    """Return, for each piece, the earlier ones that it must wait for."""
    reads = [{array.region for array in work.reads} for work in recorded]
    writes = [{array.region for array in work.writes} for work in recorded]
    neighbours = _neighbours(set().union(*reads), set().union(*writes))
    writer: dict[Region, int] = {}
    readers: dict[Region, list[int]] = {region: [] for region in neighbours}  # since it was last written
    found = []
    for index, (read, written) in enumerate(zip(reads, writes, strict=True)):
        earlier = {writer[near] for region in read | written for near in neighbours[region] if near in writer}
        found.append(earlier.union(*(readers[near] for region in written for near in neighbours[region])))
        for region in read:
            readers[region].append(index)
        for region in written:
            writer[region], readers[region] = index, []
    return found
