"""Train the bundled recogniser with several seeds, and print the tables of benchmarks/README.md.

Relative paths in wav.scp start from the working folder. The language model is estimated from the
training transcripts alone. The test recordings must be at 16 kHz.
"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

from benchmarks.accuracy.conditions import write_conditions, write_noise
from benchmarks.commands import call, wall_seconds
from benchmarks.tables import markdown
from tnet.formats.hdf5.archive import Archive


def measure_seed(
    folder: Path, tests: dict[str, Path], seed: int, arguments: argparse.Namespace
) -> dict[str, float]:
    """Train with one seed, and give each figure by the heading of its row."""
    run, lm = folder / f"seed{seed}", ("--lm", folder / "sentences.txt")
    keys = f"data.train={folder / 'train.h5'}", f"seed={seed}"
    training = wall_seconds(
        "tnet-train", "recognizer", *keys, "--output", run, "--precision", arguments.precision
    )
    model, figures = run / "final.h5", {}
    for condition, archive in tests.items():
        for search, flags in (("best path", ()), ("with `--lm`", lm)):
            score = json.loads(call("tnet-score", model, archive, "--json", *flags))
            figures[f"% wrong, {condition}, {search}"] = 100 * score[f"{arguments.errors}_error_rate"]
    figures["words from a minute of noise"] = len(
        call("tnet-transcribe", model, folder / "noise.wav").split()[1:]
    )
    with Archive(folder / "test.h5") as packed:
        speech = packed.frames * (packed.frame_shift or 0)
    decoding = wall_seconds("tnet-transcribe", model, arguments.test, *lm)
    return figures | {"training, seconds": training, "`--lm` decoding, times real time": speech / decoding}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("train", type=Path, help="a Kaldi data directory")
    parser.add_argument("test", type=Path, help="another")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--errors", choices=("word", "character"), default="word", help="what is counted")
    parser.add_argument("--precision", default="auto", help="of training (default: auto)")


def run(arguments: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        tests = {"clips as published": folder / "test.h5"}
        call("tnet-pack", arguments.train, folder / "train.h5")
        call("tnet-pack", arguments.test, folder / "test.h5")
        for condition, recordings in write_conditions(arguments.test, folder).items():
            tests[condition] = recordings.with_suffix(".h5")
            call("tnet-pack", recordings, tests[condition], "--text", recordings)
        write_noise(folder / "noise.wav")
        with Archive(folder / "train.h5") as archive:
            (folder / "sentences.txt").write_text("\n".join(archive.transcripts() or []), "utf-8")
        results = [measure_seed(folder, tests, seed, arguments) for seed in arguments.seeds]
    columns = {heading: [figures[heading] for figures in results] for heading in results[0]}
    rows = [
        [heading, *(f"{value:.1f}" for value in (*values, statistics.mean(values)))]
        for heading, values in columns.items()
    ]
    print(markdown(["", *(f"seed {seed}" for seed in arguments.seeds), "mean"], rows))
