"""What the commands say of themselves and of the machine."""

import subprocess
import sys
import tomllib
from importlib.metadata import version

import pytest

from tests.devices import open_ops
from tests.helpers import ROOT
from tnet.__main__ import COMMANDS, main
from tnet.base.errors import TnetError


@pytest.fixture
def output(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as exit:
            main(arguments)
        assert exit.value.code == 0
        return " ".join(capsys.readouterr().out.split())

    return run


def test_python_m_knows_every_command():
    scripts = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]
    assert set(scripts) == {f"tnet-{name}" for name in COMMANDS}


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example_and_version_works(output, name):
    assert f"example: tnet-{name} " in output(name, "--help")
    assert output(f"tnet-{name}", "--version") == f"tnet {version('tnet')}"


def test_python_m_itself(output):
    assert "example: python -m tnet train" in output("--help")
    assert output("--version") == f"tnet {version('tnet')}"
    done = subprocess.run([sys.executable, "-m", "tnet", "info", "absent.h5"], capture_output=True, text=True)
    assert done.returncode == 1 and done.stderr.startswith("tnet-info: error: absent.h5")


def broken_driver():
    raise TnetError("the NVIDIA driver does not start")


@pytest.mark.parametrize(
    ("driver", "reason"),
    [
        (lambda: (0, 0), "cuda: not usable, because no NVIDIA GPU"),
        (broken_driver, "cuda: not usable, because the NVIDIA driver does not start"),
        (lambda: (1, 11), "cuda:0: not usable, because the NVIDIA driver supports only CUDA 11"),
        (lambda: (1, 13), 'pip install "cupy-cuda13x[ctk]"'),
    ],
)
def test_devices_says_why_not(output, monkeypatch, driver, reason):
    monkeypatch.setattr("tnet.backends._driver", driver)
    monkeypatch.setitem(sys.modules, "cupy", None)
    text = output("info", "--devices")
    assert text.startswith("cpu: usable") and reason in text


@pytest.mark.posix
def test_devices_tries_each_gpu(output, monkeypatch):
    def open_gpu(index, precision):
        if index:
            raise TnetError("it is full")
        return open_ops("host")

    monkeypatch.setattr("tnet.backends._driver", lambda: (2, 12))
    monkeypatch.setattr("tnet.backends._open_gpu", open_gpu)
    text = output("info", "--devices")
    assert text.startswith("cpu: usable cuda:0, ") and text.endswith(
        ": usable cuda:1: not usable, because it is full"
    )
