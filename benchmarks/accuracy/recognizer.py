"""Train the bundled recogniser with several seeds, and print the table of docs/training-recognizers.md.

Relative paths in wav.scp start from the working folder. The language model is estimated from the
training transcripts alone.
"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

from benchmarks.commands import call, wall_seconds
from tnet.formats.hdf5.archive import Archive


def measure_seed(folder: Path, test: Path, seed: int, precision: str) -> list[float]:
    run, lm = folder / f"seed{seed}", ("--lm", folder / "sentences.txt")
    keys = f"data.train={folder / 'train.h5'}", f"seed={seed}"
    training = wall_seconds("tnet-train", "recognizer", *keys, "--output", run, "--precision", precision)
    scores = [
        json.loads(call("tnet-score", run / "final.h5", folder / "test.h5", "--json", *flags))
        for flags in ((), lm)
    ]
    decoding = wall_seconds("tnet-transcribe", run / "final.h5", test, *lm)
    with Archive(folder / "test.h5") as archive:
        speech = archive.frames * (archive.frame_shift or 0)
    return [*(score["word_error_rate"] for score in scores), training, speech / decoding]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("train", type=Path, help="a Kaldi data directory")
    parser.add_argument("test", type=Path, help="another")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--precision", default="fp32", help="of training (default: fp32)")


def run(arguments: argparse.Namespace) -> None:
    row = "| {} | {:.1%} | {:.1%} | {:.0f} | {:.0f} |"
    with tempfile.TemporaryDirectory() as name:
        folder, results = Path(name), []
        call("tnet-pack", arguments.train, folder / "train.h5")
        call("tnet-pack", arguments.test, folder / "test.h5")
        with Archive(folder / "train.h5") as archive:
            (folder / "sentences.txt").write_text("\n".join(archive.transcripts() or []), "utf-8")
        print("| seed | best path | with `--lm` | training, seconds | decoding, times real time |")
        print("|---|---|---|---|---|")
        for seed in arguments.seeds:
            results.append(measure_seed(folder, arguments.test, seed, arguments.precision))
            print(row.format(seed, *results[-1]), flush=True)
    print(row.format("mean", *map(statistics.mean, zip(*results, strict=True))))
