"""Set-up and the Slurm job, with small scripts in place of the programs that they call."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.helpers import ROOT

OLD_BANNER = "| NVIDIA-SMI 550.54.15    Driver Version: 550.54.15    CUDA Version: 12.4     |"
NEW_BANNER = "| NVIDIA-SMI 610.43.02    KMD Version: 610.43.02     CUDA UMD Version: 13.3     |"


def stand_in(path, body=""):
    """A program that notes how it was called."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'#!/bin/sh\necho "{path.name} $*" >> {Path.cwd()}/calls\n{body}\n')
    path.chmod(0o755)


def run(*command, **variables):
    Path("calls").write_text("")
    environment = os.environ | {"PATH": f"{Path.cwd()}/bin:{os.environ['PATH']}"} | variables
    done = subprocess.run(["bash", *command], env=environment, capture_output=True, text=True, timeout=60)
    return done, Path("calls").read_text()


def set_up(banner, capabilities):
    for name in ("pip", "python", "tnet-info"):
        stand_in(f".venv/bin/{name}")
    stand_in(
        "bin/nvidia-smi",
        f"case $* in *compute_cap*) printf '%s\\n' {capabilities};; *) echo '{banner}';; esac",
    )
    Path("scripts").mkdir()
    done, calls = run(shutil.copy(ROOT / "scripts/setup.sh", "scripts"))
    assert done.returncode == 0
    return done.stderr, calls


@pytest.mark.parametrize(
    ("banner", "capabilities", "extra"),
    [
        (OLD_BANNER, "9.0", "cuda12"),
        (NEW_BANNER, "7.5 12.0", "cuda13"),
        (NEW_BANNER, "[N/A]", "cuda13"),
        (NEW_BANNER, "6.1", "cuda12"),
        (NEW_BANNER, "9.0 7.0", "cuda12"),
    ],
)
def test_setup_installs_the_cupy_that_suits_the_driver_and_the_gpus_and_tests_it(
    folder, banner, capabilities, extra
):
    Path(".venv/lib/python3/site-packages/cupy_cuda13x-14.0.dist-info").mkdir(parents=True)
    _, calls = set_up(banner, capabilities)
    installed = calls.index(f".[{extra}]")
    assert ("pip uninstall" in calls[:installed]) == (extra == "cuda12") and "--self-test" in calls[
        installed:
    ]


def test_setup_says_why_it_installs_no_cupy(folder):
    log, calls = set_up("failed", "")
    assert "CuPy is not installed" in log and "cuda" not in calls


@pytest.mark.parametrize(
    ("library", "chosen", "plugin"),
    [
        ("Open MPI v5.0.3", "", "pmix"),
        ("MPICH Version: 4.2", "", "pmi2"),
        ("MPICH", "cray_shasta", "cray_shasta"),
    ],
)
def test_slurm_starts_ranks_as_their_library_needs(folder, library, chosen, plugin):
    stand_in("bin/python", f"echo {library}")
    stand_in("bin/srun")
    assert f"srun --mpi={plugin} " in run(ROOT / "scripts/train.slurm", "r", "o", SLURM_MPI_TYPE=chosen)[1]
