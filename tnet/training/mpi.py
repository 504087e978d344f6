"""Joins the processes that mpiexec or srun started, and lets them fail together."""

import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

from numpy.typing import NDArray

from tnet.backends import count_gpus, open_device
from tnet.backends.arguments import CpuPrecision
from tnet.backends.ops import Ops
from tnet.backends.ranks import ALONE, Ranks
from tnet.base.errors import TnetError
from tnet.base.limits import allowed_cores, own_cores

T = TypeVar("T")
log = logging.getLogger("tnet")

# Set by MPICH and Intel MPI, by Open MPI, and by srun. SLURM_NTASKS would be set in a batch script too.
_SIZE_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")
_SECONDS_TO_FAIL_TOGETHER = 3


class MpiRanks(Ranks):
    """Implements `Ranks` with MPI."""

    def __init__(self) -> None:
        try:
            from mpi4py import MPI
            from mpi4py.util import pkl5
        except (ImportError, RuntimeError) as error:
            reason = str(error).partition("\n")[0]
            raise TnetError(
                f"several processes need mpi4py and an MPI library ({reason}); run: pip install mpi4py mpich"
            ) from None
        self._world, self._in_place = MPI.COMM_WORLD, MPI.IN_PLACE
        self._objects = pkl5.Intracomm(self._world)  # for objects of any size
        self._failures = self._world.Dup()
        self._local = local = self._world.Split_type(MPI.COMM_TYPE_SHARED)
        self.rank, self.size = self._world.rank, self._world.size
        self.local_rank, self.local_size = local.Get_rank(), local.Get_size()

    def all_sum(self, values: NDArray[Any]) -> None:
        self._world.Allreduce(self._in_place, values)

    def all_gather(self, values: NDArray[Any], out: NDArray[Any]) -> None:
        self._world.Allgather(values.ravel(), out)

    def allgather(self, own: T) -> list[T]:
        return self._objects.allgather(own)

    def neighbours(self, own: T) -> list[T]:
        """Gather an object from each rank on this machine."""
        return self._local.allgather(own)

    def each(self, make: Callable[[], T]) -> list[T]:
        try:
            own: T | TnetError = make()
        except TnetError as error:
            own = TnetError(str(error))
        results = self.allgather(own)
        for result in results:
            if isinstance(result, TnetError):
                raise result
        return cast(list[T], results)

    def broadcast(self, make: Callable[[], T]) -> T:
        return cast(T, self._objects.bcast(None if self.rank else make()))

    def fail(self, error: BaseException) -> None:
        """Return if all ranks have failed, as a mistake in the recipe makes them; else end them all."""
        barrier, end = self._failures.Ibarrier(), time.monotonic() + _SECONDS_TO_FAIL_TOGETHER
        while not barrier.Test():
            if time.monotonic() > end:
                log.setLevel(logging.ERROR)
                expected = isinstance(error, TnetError | OSError | MemoryError | KeyboardInterrupt)
                log.error("rank %d: error: %s", self.rank, error, exc_info=None if expected else error)
                time.sleep(0.5)  # mpiexec drops what it has not yet passed on
                self._world.Abort(1)
            time.sleep(0.01)


def _size_variable() -> str | None:
    """Return the variable which says that several processes were started together, if one does."""
    name = next((name for name in _SIZE_VARIABLES if os.environ.get(name)), None)
    # What is typed into the shell of `srun --pty` inherits the step's variables, but is none of its tasks.
    is_task = os.environ.get("SLURM_TASK_PID") == str(os.getpid()) or "PMIX_RANK" in os.environ
    typed = name == "SLURM_STEP_NUM_TASKS" and "SLURM_PTY_PORT" in os.environ and not is_task
    return name if name and not typed and int(os.environ[name]) > 1 else None


@contextmanager
def joined() -> Iterator[Ranks]:
    """Join any processes that were started with this one, and take its share of the machine's cores."""
    variable = _size_variable()
    if not variable:
        yield ALONE
        return
    started, alone = int(os.environ[variable]), f"If this process is meant to run alone, unset {variable}"
    try:
        ranks = MpiRanks()
    except TnetError as error:
        raise TnetError(f"{error}. {alone}") from None
    if ranks.size != started:
        raise TnetError(
            f"{started} processes were started but MPI joined {ranks.size}; use the mpiexec of the MPI "
            "library that mpi4py loads, or srun with --mpi=pmix for Open MPI and --mpi=pmi2 for MPICH. "
            + alone
        )
    if ranks.rank:
        log.setLevel(logging.CRITICAL)
    try:
        os.environ.setdefault("OMP_NUM_THREADS", str(share_of_cores(ranks.neighbours(own_cores()))))
        log.info("%d processes", ranks.size)
        yield ranks
    except BaseException as error:
        ranks.fail(error)
        raise


def share_of_cores(neighbours: list[set[int]]) -> int:
    """Return how many threads this process should use, given the cores of all on its machine.

    A launcher may bind each process to cores of its own, or leave all on the same ones.
    """
    own = own_cores()
    rivals = sum(bool(own & cores) for cores in neighbours)
    # A quota of time is the whole job's.
    return max(1, len(own) // rivals if allowed_cores() == len(own) else allowed_cores() // len(neighbours))


def own_device(device: str, ranks: Ranks) -> str:
    """Name this rank's device. Where any GPU will do, those of a machine go to its ranks in turn."""
    takes_gpu = ranks.size > 1 and device in ("auto", "cuda") and count_gpus()
    return f"cuda:{ranks.local_rank % count_gpus()}" if takes_gpu else device


def open_own(ranks: Ranks, device: str, precision: str, on_cpu: CpuPrecision = "fp32") -> Ops:
    """Open this rank's device for training, and join it to any others."""
    ops = open_device(own_device(device, ranks), precision, on_cpu, on_gpu="tf32")
    if ranks is ALONE:
        return ops
    if len(set(ranks.allgather((ops.shares_host_memory, precision)))) > 1:
        raise TnetError(
            "the processes differ in device or precision; give all the same --device and --precision"
        )
    ops.join(ranks)
    return ops
