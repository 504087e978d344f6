"""Overlapping the making of items with their use."""

import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import tnet
from tests.helpers import ROOT, make_network, toy_archive
from tnet.base.errors import TnetError
from tnet.base.prefetch import prefetch
from tnet.formats.hdf5.archive import Archive
from tnet.formats.networks import write_network
from tnet.inference.batched import Forwarder


def test_the_next_item_is_made_during_the_use_of_the_last_and_no_more():
    begun, closed = [threading.Event() for _ in range(4)], []

    def source():
        try:
            for number, event in enumerate(begun):
                event.set()
                yield number
        finally:
            closed.append(True)

    with prefetch(source()) as items:
        assert next(items) == 0
        assert begun[1].wait(60)
    assert closed and not begun[2].is_set()


def test_items_keep_their_order_and_an_error_comes_in_its_turn():
    def source():
        yield from (0, None, [])
        raise TnetError("damaged")

    seen = []
    with pytest.raises(TnetError, match="damaged"), prefetch(source()) as first, prefetch(first) as second:
        seen.extend(second)
    assert seen == [0, None, []]
    with prefetch(range(5)) as items:
        assert list(items) == [0, 1, 2, 3, 4]


ECHO = """
import sys
from tnet.base.prefetch import prefetch

with prefetch(sys.stdin.buffer) as lines, prefetch(line.strip().upper() for line in lines) as answers:
    for answer in answers:
        if answer == b"BAD":
            sys.exit(3)
        print(answer.decode(), flush=True)
"""


def test_a_pipe_is_answered_line_by_line_and_left_while_it_is_open():
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", ECHO], cwd=ROOT, text=True, bufsize=1, **pipes) as process:
        for word in ("one", "two"):
            print(word, file=process.stdin)
            assert process.stdout.readline() == f"{word.upper()}\n"
        print("bad", file=process.stdin)
        assert (process.wait(60), process.stderr.read()) == (3, "")


def test_a_failing_command_leaves_no_thread_inside_hdf5(folder, refusal, monkeypatch):
    write_network(make_network(4, ["relu"]), Path("net.h5"))
    read, finished = Archive.read, []

    def slowly(*arguments):
        time.sleep(1.2)  # longer than a thread on a pipe is waited for
        finished.append(True)
        return read(*arguments)

    monkeypatch.setattr(Archive, "read", slowly)
    assert "cannot write" in refusal("forward", "net.h5", toy_archive("in.h5"), "missing/out.h5")
    assert finished


def test_a_call_after_a_failure_shares_no_buffers_with_a_thread_that_was_left_at_work(folder, monkeypatch):
    write_network(make_network(4, ["relu"]), Path("net.h5"))
    model, start, forwarders = tnet.load("net.h5", device="cpu"), Forwarder.start, []
    begun, released = threading.Event(), threading.Event()

    def held_up(self, *arguments):
        forwarders.append(self)
        if not begun.is_set():
            begun.set()
            released.wait(60)
        return start(self, *arguments)

    def full_disk(_):
        begun.wait(60)
        raise TnetError("the disk is full")

    monkeypatch.setattr(Forwarder, "start", held_up)
    monkeypatch.setattr("tnet.base.prefetch._PATIENCE", 0.01)
    monkeypatch.setattr("tnet.api.writing.choose_writer", lambda *_, **__: full_disk)
    np.savez("in.npz", u=np.ones((3, 4), np.float32))
    with pytest.raises(TnetError, match="full"):
        tnet.forward(model, "in.npz", "out.h5")
    monkeypatch.setattr("tnet.base.prefetch._PATIENCE", 60)
    results = [model.predict("in.npz")["u"] for _ in range(2)]
    released.set()
    assert np.array_equal(results, np.ones((2, 3, 4)))
    assert forwarders[0] is not forwarders[1] and forwarders[1] is forwarders[2]
