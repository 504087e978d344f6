"""No command ends in a traceback."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import ROOT, make_network
from tnet.cli import convert
from tnet.formats.networks import write_network

pytestmark = pytest.mark.usefixtures("folder")
INTERRUPTED = 0xC000013A if sys.platform == "win32" else -signal.SIGINT
#: A start in which the import of NumPy does something else.
START = """
import runpy, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.argv = ["tnet", "info", "--help"]
sys.addaudithook(lambda event, arguments: event == "import" and arguments[0] == "numpy" and {})
"""


@pytest.mark.parametrize(
    "entry", ["runpy.run_module('tnet', run_name='__main__')", "from tnet.cli.info import main"]
)
@pytest.mark.parametrize(
    ("act", "status", "message"),
    [
        ("signal.raise_signal(signal.SIGINT)", INTERRUPTED, "tnet: interrupted"),
        ("int('9' * 5000)", 1, "tnet: error: ValueError in "),
    ],
)
def test_even_the_start_ends_in_one_line(entry, act, status, message):
    done = subprocess.run(
        [sys.executable, "-c", START.format(act) + entry],
        env=os.environ | {"PYTHONPATH": str(ROOT), "PYTHONDEVMODE": ""},
        capture_output=True,
        text=True,
    )
    assert done.returncode == status and done.stderr.startswith(message) and done.stderr.count("\n") == 1


@pytest.mark.parametrize(
    ("fail", "message"),
    [(lambda: float(10**400), "too large"), (lambda: "café".encode("ascii"), r"'caf\xe9' cannot be written")],
)
def test_what_a_user_can_cause_anywhere(refusal, monkeypatch, fail, message):
    monkeypatch.setattr(convert, "convert", lambda *_, **__: fail())
    assert message in refusal("convert", "a.h5", "b.h5")


@pytest.mark.posix
def test_a_list_names_an_archive_in_any_encoding(command):
    write_network(make_network(2, ["relu"]), Path("net.h5"))
    np.savez("in.npz", u=np.ones((3, 2)))
    name = os.fsdecode(b"donn\xe9es.ark")
    assert command("forward", "net.h5", "in.npz", f"ark,scp:{name},o.scp")[0] == 0
    assert command("forward", "net.h5", "scp:o.scp", "out.npz")[0] == 0
    assert np.load("out.npz")["u"].tolist() == [[1, 1]] * 3


def test_closed_standard_streams(command, refusal, monkeypatch):
    write_network(make_network(2, ["relu"]), Path("net.h5"))
    np.savez("in.npz", u=np.ones((3, 2)))
    monkeypatch.setattr(sys, "stdin", None)
    assert "no utterances" in refusal("forward", "net.h5", "ark:-", "out.npz")
    monkeypatch.setattr(sys, "stdout", None)
    assert "output is closed" in refusal("forward", "net.h5", "in.npz", "ark:-")
    monkeypatch.setattr(sys, "stderr", None)
    assert command("forward", "net.h5", "in.npz", "out.npz")[0] == 0
