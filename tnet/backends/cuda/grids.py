"""Chooses how a kernel's threads and blocks are laid over its work."""

from dataclasses import dataclass
from math import prod

from tnet.backends.cuda.array import DeviceArray
from tnet.backends.cuda.sources import TYPE_NAMES, run_length

# Enough to fill any GPU several times over; kernels stride over what is left.
_MOST_BLOCKS = 4096
_FULL_GPU = 1024  # blocks that the largest GPUs hold at once
_TERMS_A_THREAD = 16
_FEW_TERMS, _FEW_SUMS = 2048, 8192
THREADS = 256


@dataclass(frozen=True)
class Geometry:
    """Holds the grid and block sizes of a launch."""

    grid: tuple[int, int]
    block: tuple[int, int]


ONE_THREAD = Geometry((1, 1), (1, 1))


def _power_of_two(at_least: int, at_most: int) -> int:
    return min(1 << max(0, at_least - 1).bit_length(), at_most)


def over_elements(shape: tuple[int, ...]) -> Geometry:
    """Lay threads along the columns, and down the rows where those are narrow."""
    rows, columns = prod(shape[:-1]), shape[-1]
    width = _power_of_two(columns, THREADS)
    height = THREADS // width
    across = min(-(-columns // width), _MOST_BLOCKS)
    return Geometry((across, min(-(-rows // height), _MOST_BLOCKS // across)), (width, height))


def _runs(columns: int, types: tuple[DeviceArray, ...]) -> int:
    return -(-columns // run_length(*(TYPE_NAMES[array.dtype] for array in types)))


def over_runs(shape: tuple[int, ...], *types: DeviceArray) -> Geometry:
    """Do as `over_elements` does, for a kernel of these types that uses `for_each_run`."""
    return over_elements((*shape[:-1], _runs(shape[-1], types)))


def over_whole_rows(rows: int, columns: int, *types: DeviceArray) -> Geometry:
    """Do as `over_runs` does, but share no row among blocks; for `for_each_row` and fused kernels."""
    width = _power_of_two(_runs(columns, types), THREADS)
    height = THREADS // width
    return Geometry((1, min(-(-rows // height), _MOST_BLOCKS)), (width, height))


def over_rows(rows: int, columns: int, *types: DeviceArray) -> Geometry:
    """Give each row a block of whole warps. A kernel that works in runs passes its types."""
    return Geometry((rows, 1), (_power_of_two(max(32, _runs(columns, types)), 2 * THREADS), 1))


def over_sums(shape: tuple[int, ...], by_rows: bool) -> Geometry:
    """Lay threads over the sums of a matrix's rows or columns.

    The grid's x covers the sums, and its y cuts each into slices where there are too few to fill a GPU.

    A block's threads always lie along the contiguous axis first. They share one sum only as far as each still
    gets a good run of terms. The columns of a small matrix, such as a bias's gradient, take narrow blocks in
    place of slices, which would cost a second launch.
    """
    count, terms = shape if by_rows else shape[::-1]
    wanted = _power_of_two(-(-terms // _TERMS_A_THREAD), THREADS)
    small = not by_rows and terms <= _FEW_TERMS and count <= _FEW_SUMS
    if by_rows:
        sharing = max(wanted, _power_of_two(terms // 4, 32))
    else:
        sharing = min(wanted, THREADS // _power_of_two(count, 8 if small else 32))
    apart = THREADS // sharing
    across = min(-(-count // apart), _MOST_BLOCKS)
    slices = 1 if small else max(1, min(_FULL_GPU // across, terms // (sharing * _TERMS_A_THREAD)))
    return Geometry((across, slices), (sharing, apart) if by_rows else (apart, sharing))
