"""Writes that fail or are interrupted: one message, the old file, and no litter."""

import io
import itertools
import os
import signal
import subprocess
import sys
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pytest

from tests.helpers import ROOT, layer, make_network, toy_archive
from tests.runs import contents, in_child, limit
from tnet import TnetError
from tnet.base.files import atomic_write, write_text
from tnet.base.kinds import FileKind
from tnet.formats.hdf5 import archive
from tnet.formats.hdf5 import common as hdf5
from tnet.formats.networks import write_network

WRITERS = [
    *(f"convert net.h5 old.{suffix}" for suffix in ("h5", "nnet", "kaldi", "onnx")),
    *(f"forward net.h5 in.h5 {each}" for each in ("old.h5", "old.npz", "old.ctm", "ark:old.ark", "htk:.")),
    "pack in.h5 old.h5",
]
TO_HDF5 = [each for each in WRITERS if each.endswith("old.h5")]


@pytest.fixture
def old(folder):
    """The files of a folder in which every output exists already."""
    toy_archive("in.h5", frames=2000)
    layers = [layer("linear", units=300), layer("linear", units=20), "softmax"]
    write_network(make_network(4, layers), Path("net.h5"))
    for suffix in ("h5", "nnet", "kaldi", "onnx", "npz", "ctm", "ark", "scp"):
        write_text(Path(f"old.{suffix}"), "precious")
    write_text(Path("u0.fea"), "precious")
    return contents(folder)


def ends_with(command, words, status, message, prepare):
    """In a child, since HDF5 answers some failures with a crash."""

    def work():
        prepare()
        sys.unraisablehook = lambda _: os._exit(9)
        found, _, log = command(*words.split())
        os._exit(0 if found == status and message in log.splitlines()[-1] else 8)

    return in_child(work) == 0


@pytest.mark.parametrize("words", WRITERS)
@pytest.mark.posix
def test_a_full_disk(command, folder, old, words):
    if words.startswith("forward"):  # so that no kernel is left to be compiled and stored
        assert command("forward", "net.h5", "in.h5", "ark:/dev/null", *["--log"] * ("ctm" in words))[0] == 0
    for size in (100, 5000, 20_000) if words in TO_HDF5 else (100,):

        def starve(size=size):
            limit("FSIZE", size)

        assert ends_with(command, words, 1, "cannot write (File too large)", starve)
        assert contents(folder) == old


def during_write(monkeypatch, number, disturbance):
    """One of the writes that HDF5 makes happens inside `disturbance`."""
    left = itertools.count(number, -1)

    class Disturbed(io.BufferedRandom):
        def write(self, data):
            with nullcontext() if next(left) else disturbance():
                count = super().write(data)
                self.flush()
            return count

    monkeypatch.setattr(io, "BufferedRandom", Disturbed)


@contextmanager
def no_room():
    before = limit("FSIZE", 0)
    yield
    limit("FSIZE", before)


@contextmanager
def interruption():
    signal.raise_signal(signal.SIGINT)
    yield


@pytest.mark.parametrize("words", TO_HDF5)
@pytest.mark.parametrize(
    ("act", "status", "message"),
    [(no_room, 1, "File too large"), (interruption, 130, "interrupted")],
)
@pytest.mark.posix
def test_one_disturbed_write_among_good_ones(command, folder, old, monkeypatch, words, act, status, message):
    for number in (0, 2, 9):
        assert ends_with(
            command, words, status, message, lambda at=number: during_write(monkeypatch, at, act)
        )
        assert contents(folder) == old


@pytest.mark.posix
def test_an_archive_is_kept_if_its_list_cannot_be_written(refusal, folder, old):
    assert "No space left" in refusal("forward", "net.h5", "in.h5", "ark,scp:old.ark,/dev/full")
    assert contents(folder) == old


@pytest.mark.posix
def test_a_full_standard_output_is_one_error(old):
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(
            [sys.executable, "-m", "tnet", "info", "net.h5"],
            env=os.environ | {"PYTHONPATH": str(ROOT), "PYTHONUNBUFFERED": ""},
            stdout=full,
            stderr=subprocess.PIPE,
            text=True,
        )
    assert (done.returncode, done.stderr) == (1, "tnet-info: error: [Errno 28] No space left on device\n")


def test_a_closed_standard_output_is_no_error(command, old, monkeypatch):
    monkeypatch.setattr(sys, "stdout", None)
    assert command("convert", "net.h5", "new.h5")[0] == 0


@pytest.mark.posix
def test_termination_leaves_no_drafts(folder, old):
    def work():
        with atomic_write(Path("old.scp")) as draft, hdf5.creating(Path("old.h5"), FileKind.ARCHIVE):
            draft.touch()
            signal.raise_signal(signal.SIGTERM)

    assert in_child(work) == -signal.SIGTERM
    assert contents(folder) == old


def test_permissions_are_kept_and_heeded(command, refusal, folder, old):
    Path("old.h5").chmod(0o444)
    assert "write-protected" in refusal("convert", "net.h5", "old.h5") and contents(folder) == old
    Path("old.h5").chmod(0o600)
    mode = Path("old.h5").stat().st_mode
    assert command("convert", "net.h5", "old.h5")[0] == 0
    assert Path("old.h5").stat().st_mode == mode


def test_an_input_that_is_rewritten_meanwhile_is_not_copied(folder, old):
    groups = archive.read_stream(toy_archive(Path("in.h5"), frames=20_000)).batched()
    first = next(groups)
    os.truncate("in.h5", 200_000)
    with pytest.raises(TnetError, match=r"in\.h5: the archive changed"):
        archive.write(itertools.chain([first], groups), Path("old.h5"))
    assert Path("old.h5").read_text() == "precious"
