"""The bundled recipe through the installed commands, on the CPU and on a GPU in each precision."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.devices import open_ops
from tests.helpers import ROOT, train

VALID = ROOT / "data/demo_valid.h5"


def installed(name, *arguments):
    command = [Path(sys.executable).with_name(name), *arguments, "--device", "cpu"]
    return subprocess.run(command, capture_output=True, text=True, check=True)


@pytest.mark.posix  # where the commands are installed beside Python
def test_the_demo_learns_phones(folder):
    log = installed("tnet-train", "demo", "--output", "run").stderr
    metrics = [json.loads(line) for line in Path("run/metrics.jsonl").read_text().splitlines()]
    assert log.startswith("device: cpu") and "\r" not in log
    assert log.count("\n") == len(metrics) + 2 + ("newbob ends the run" in log)
    assert " ".join(metrics[0]) == (
        "epoch learning_rate train_loss train_accuracy valid_loss valid_accuracy accepted frames seconds "
        "updates"
    )
    score = json.loads(installed("tnet-score", "run/final.h5", VALID, "--json").stdout)
    assert score["accuracy"] == max(each["valid_accuracy"] for each in metrics) >= 0.76
    for suffix in ("h5", "nnet"):
        installed("tnet-forward", f"run/final.{suffix}", VALID, f"{suffix}.npz")
    first, second = np.load("h5.npz"), np.load("nnet.npz")
    assert len(first) == 49 and all(np.array_equal(first[name], second[name]) for name in first)


@pytest.mark.gpu
def test_every_precision_ends_within_a_point_of_fp32(folder):
    accuracy = {
        precision: max(
            each["valid_accuracy"]
            for each in train(open_ops(f"cuda-{precision}"), "demo", folder / precision)[1]
        )
        for precision in ("fp32", "tf32", "bf16")
    }
    assert accuracy["fp32"] >= 0.76
    assert accuracy == pytest.approx(dict.fromkeys(accuracy, accuracy["fp32"]), abs=0.01)


def test_the_bundled_speech_is_small():
    assert sum(path.stat().st_size for path in (ROOT / "data").glob("demo_*.h5")) < 3_000_000
