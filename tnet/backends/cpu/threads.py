"""Runs tasks on all cores, with no Python between them.

Tasks are cut into pieces, which threads claim in order. A piece waits for the pieces of earlier tasks and
never for a thread, so the caller does everything itself if no helper gets a core.
"""

import ctypes
import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from queue import SimpleQueue

import numpy as np

from tnet.backends.arguments import Program
from tnet.backends.cpu.tasks import Matrix, Task, kernel
from tnet.base.native.code import Entry
from tnet.base.native.intrinsics import atomic_increment, atomic_read, call_entry, claim, yield_core

_LEAST_COST = 1 << 14  # of a piece: below this, handing it over takes longer than doing it
_PIECES_A_THREAD = 16
_SPINS = 1 << 15  # some tens of microseconds, after which a waiting thread offers its core to others
# A few milliseconds of such offers, for which a helper awaits the next run. Waking a core that has gone to
# sleep may take longer than a step, above all in a virtual machine.
_LINGERING = 1 << 13
CACHE_LINE = 64
_runs = np.zeros(1, np.int64)  # that have begun in this process


class _Helpers:
    """Holds the process's worker threads, which sleep between programs."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        """Start with no threads, as a forked child must."""
        self._jobs: SimpleQueue[Program] = SimpleQueue()
        self._started = 0

    def _serve(self) -> None:
        while True:
            self._jobs.get()()

    def invite(self, job: Program, count: int) -> None:
        """Offer `job` to `count` threads, starting any that are missing."""
        while self._started < count:
            self._started += 1
            with suppress(RuntimeError):  # the system allows no more threads
                threading.Thread(target=self._serve, name="tnet-cpu", daemon=True).start()
        # Invitations that nobody has taken up must not pile up, nor keep their buffers alive.
        for _ in range(min(count, self._started - self._jobs.qsize())):
            self._jobs.put(job)


_helpers = _Helpers()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_helpers.forget)


@kernel
def _work(counters: int, run: int, pieces: Matrix, paired: int, runs: Matrix, lingering: int) -> None:
    """Claim and run pieces until none is left.

    In place of a range, it takes the address of this run's two counters, and the run's number if this thread
    is a helper; the caller passes 0.
    """
    claimed, finished, spins, task, taken = counters, counters + CACHE_LINE, 0, -1, 0
    begun, stays = np.int64(runs.ctypes.data), not run
    if stays:
        atomic_increment(begun)
    while True:
        piece = atomic_read(claimed)
        if piece == len(pieces):
            if stays and atomic_read(finished) == piece:
                return
            if not stays:
                for _ in range(lingering):
                    if atomic_read(begun) > run:
                        break
                    yield_core()
                return
        elif atomic_read(finished) >= pieces[piece, 4] and claim(claimed, piece):
            if paired:  # the two work from a task's two ends, and so find their rows in their own caches
                taken, task = taken + 1 if pieces[piece, 5] == task else 0, pieces[piece, 5]
                piece = task + taken if stays else pieces[piece, 6] - taken
            call_entry(pieces[piece, 0], pieces[piece, 1], pieces[piece, 2], pieces[piece, 3])
            atomic_increment(finished)
            spins = 0
        spins += 1
        if spins > _SPINS:
            yield_core()


def _pieces(tasks: Sequence[Task], threads: int) -> Matrix:
    """Cut tasks into pieces, and return a row for each.

    A row holds the kernel, its range, its arguments, how many pieces must be finished first, and its task's
    first and last piece.
    """
    pieces: list[tuple[int, ...]] = []
    earlier = 0
    for task in tasks:
        earlier, words = earlier if task.concurrent else len(pieces), task.words.ctypes.data
        most = min(task.count, _PIECES_A_THREAD * threads if threads > 1 else 1)
        count = min(most, max(1, task.count * task.cost // _LEAST_COST))
        entry, ends = task.code.address, (len(pieces), len(pieces) + count - 1)
        pieces += [
            (entry, task.count * part // count, task.count * (part + 1) // count, words, earlier, *ends)
            for part in range(count)
        ]
    return np.array(pieces, np.int64).reshape(-1, 7)


def in_parallel(tasks: Sequence[Task], threads: int) -> Program:
    """Return a program that runs the tasks in order."""
    pieces = _pieces(tasks, threads)
    loop = _work(0, 0, pieces, int(threads == 2), _runs, _LINGERING)
    widest = np.bincount(pieces[:, 4], minlength=1).max()
    worth = sum(task.count * task.cost for task in tasks) // (8 * _LEAST_COST)  # waking a thread takes time
    helpers, entry, words = min(threads, widest, worth) - 1, Entry(loop.code.address), loop.words.ctypes.data

    def work(counters: ctypes.Array[ctypes.c_char], run: int, table: object = loop) -> None:
        entry(ctypes.addressof(counters), run, words)

    # It outlasts every piece, so a helper that lingers need not keep the buffers alive.
    def program(buffers: object = tasks) -> None:
        # New for each run, so that a helper who comes late finds its own run finished.
        counters = (ctypes.c_char * (2 * CACHE_LINE))()
        try:
            if helpers > 0:
                _helpers.invite(partial(work, counters, int(_runs[0]) + 1), helpers)
        finally:  # an interrupt must not leave the helpers writing behind the caller's back
            work(counters, 0)

    return program
