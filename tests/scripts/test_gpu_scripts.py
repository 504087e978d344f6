"""The shell scripts that meet a GPU, with small scripts in place of the programs that they call."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import ROOT

OLD_BANNER = "| NVIDIA-SMI 550.54.15    Driver Version: 550.54.15    CUDA Version: 12.4     |"
NEW_BANNER = "| NVIDIA-SMI 610.43.02    KMD Version: 610.43.02     CUDA UMD Version: 13.3     |"
PYTHON = f"""case "$*" in
    "- "*) exec {sys.executable} "$@" ;;
    "-m venv"*) mkdir -p "$4/bin" "$4/lib/python3/site-packages" && cp "$0" "$4/bin/python" ;;
    *WORKLOADS*) echo mlp ;;
    *SECTIONS*) echo training start ;;
    *--self-test*) exit 3 ;;
    *"train demo"*tf32) sleep ${{SLOW:-0}} ;;
esac"""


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


@pytest.mark.parametrize(
    ("banner", "extra"), [(OLD_BANNER, "cuda12"), (NEW_BANNER, "cuda13"), ("failed", "")]
)
def test_setup_installs_the_drivers_cupy_and_tests_it_or_says_why_not(folder, banner, extra):
    for name in ("pip", "python", "tnet-info"):
        stand_in(f".venv/bin/{name}")
    stand_in("bin/nvidia-smi", f"echo '{banner}'")
    Path("scripts").mkdir()
    done, calls = run(shutil.copy(ROOT / "scripts/setup.sh", "scripts"))
    assert done.returncode == 0
    installed, _, after = calls.partition("\npython -m compileall -q tnet\n")
    assert installed.endswith(f".[{extra}]" if extra else "--editable .")
    assert after == ("tnet-info --self-test --device cuda\n" if extra else "")
    assert ("CuPy is not installed" in done.stderr) == (not extra)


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


def test_prepare_downloads_for_the_nodes_python_what_it_lacks(folder):
    stand_in("bin/python3", PYTHON)
    done, calls = run(ROOT / "scripts/check_gpu.sh", "--prepare", "3.13", "12.4", "torch")
    asked = [line.partition("--python-version 3.13 ")[2] for line in calls.splitlines()]
    assert done.returncode == 0 and {"pip", "cupy-cuda12x[ctk]>=14", "pytest", "onnxruntime"} <= set(asked)
    assert "soundfile>=0.12" in asked and "torch" not in asked


def test_the_check_goes_on_in_slices_past_failures_and_repeats_nothing(folder):
    stand_in("bin/python3", PYTHON)
    stand_in("bin/nvidia-smi", f"echo '{NEW_BANNER}'")
    check, output = (ROOT / "scripts/check_gpu.sh", "my results"), Path("my results")
    done, calls = run(*check, SLOW="50", SLICE_SECONDS="9")
    assert done.returncode == 75 and "--no-index" in calls and "cupy-cuda13x" in calls
    assert "FAILED with status 3" in (output / "self-test.result").read_text()
    assert not (output / "demo-tf32.result").exists()

    done, calls = run(*check, SLOW="50", SLICE_SECONDS="6")
    assert done.returncode == 75 and "--self-test" not in calls
    assert "FAILED: stopped" in (output / "demo-tf32.result").read_text()

    done, calls = run(*check)
    marks = ["--precision bf16", "training --workloads mlp", "-m pytest", "profile mlp", "json start"]
    assert sorted(marks, key=calls.index) == marks and "tf32" not in calls
    assert done.returncode == 1 and (output / "summary.txt").read_text().count("FAILED") == 2
