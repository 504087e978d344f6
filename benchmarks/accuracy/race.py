"""Time a recogniser in PyTorch, and then ever longer runs of `recognizer`, until one makes no more errors.

Each side's time runs from the recordings to the error rate of the best path. Relative paths in wav.scp start
from the working folder.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

from benchmarks.commands import call
from benchmarks.tables import markdown
from benchmarks.timing import isolated


def word_error_rate(train: Path, test: Path, updates: int) -> float:
    with tempfile.TemporaryDirectory() as name:
        archive, run = Path(name, "train.h5"), Path(name, "run")
        call("tnet-pack", train, archive)
        # The peer holds nothing out either.
        keys = f"data.train={archive}", "data.valid=0", f"schedule.updates={updates}", "schedule.min_epochs=1"
        call("tnet-train", "recognizer", *keys, "schedule.warmup=1", "schedule.average=1", "--output", run)
        return float(json.loads(call("tnet-score", run / "final.h5", test, "--json"))["word_error_rate"])


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("train", type=Path, help="a Kaldi data directory")
    parser.add_argument("test", type=Path, help="another")
    parser.add_argument("--epochs", type=int, default=30, help="of PyTorch (default: 30)")
    parser.add_argument(
        "--mode", choices=("eager", "oneDNN", "compiled"), default="oneDNN", help="of PyTorch"
    )
    parser.add_argument(
        "--updates", type=int, nargs="+", default=[700, 1000, 1400, 2000, 3000], help="of tnet"
    )


def run(arguments: argparse.Namespace) -> None:
    data, start = (arguments.train, arguments.test), time.perf_counter()
    goal = isolated("peers.recognizer_peer.word_error_rate", *data, arguments.epochs, arguments.mode)
    peer = time.perf_counter() - start
    rows = [[f"PyTorch, {arguments.epochs} epochs", f"{goal:.1%}", f"{peer:.0f}", ""]]
    for updates in arguments.updates:
        start = time.perf_counter()
        errors, seconds = word_error_rate(*data, updates), time.perf_counter() - start
        rows.append([f"tnet, {updates} updates", f"{errors:.1%}", f"{seconds:.0f}", f"{peer / seconds:.1f}"])
        if errors <= goal:
            break
    print(markdown(["", "words wrong", "s", "PyTorch / tnet"], rows))
