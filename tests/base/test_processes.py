"""Worker processes end with their parent, and quietly."""

import signal
import subprocess
import sys

import pytest

from tests.helpers import ROOT

pytestmark = pytest.mark.posix
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "cwd": ROOT}
POOL = """
import os, signal, time
from tnet.base.processes import process_pool

with process_pool(1, "json") as pool:
"""


def test_ctrl_c_does_not_reach_a_worker_that_is_starting():
    script = (
        POOL
        + """
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    job = pool.submit(abs, -3)
    while not job.done():
        for worker in list(pool._processes):
            os.kill(worker, signal.SIGINT)
        time.sleep(0.005)
    print(job.result())
"""
    )
    done = subprocess.run([sys.executable, "-c", script], timeout=60, **PIPES)
    assert (done.stdout, done.stderr) == ("3\n", "")


def test_the_pipes_of_a_killed_parent_close_before_it_is_collected():
    script = (
        POOL + "    print(pool.submit(abs, -3).result(), flush=True); os.kill(os.getpid(), signal.SIGKILL)"
    )
    done = subprocess.run([sys.executable, "-c", script], timeout=60, **PIPES)
    assert (done.stdout, done.returncode) == ("3\n", -signal.SIGKILL)
