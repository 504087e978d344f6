"""Train the `classifier` recipe on the Free Spoken Digit Dataset: the table of benchmarks/README.md."""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

from benchmarks.commands import call, wall_seconds

OFFICIAL, TEST_TAKES = "official", 5
PAIRS = ["george,theo", "jackson,yweweler", "lucas,nicolas"]


def is_tested(recording: Path, split: str) -> bool:
    _, speaker, take = recording.stem.split("_")
    return int(take) < TEST_TAKES if split == OFFICIAL else speaker in split.split(",")


def pack(recordings: list[Path], archive: Path) -> None:
    listed, labels = archive.with_suffix(".list"), archive.with_suffix(".labels")
    listed.write_text("".join(f"{path}\n" for path in recordings))
    labels.write_text("".join(f"{path.stem} {path.stem.partition('_')[0]}\n" for path in recordings))
    call("tnet-pack", listed, archive, "--utterance-labels", labels)


def measure(recordings: list[Path], split: str, seed: int, folder: Path) -> float:
    """Train and test on one split, print its row of the table, and return the accuracy."""
    train, test, run = folder / "train.h5", folder / "test.h5", folder / "run"
    pack([path for path in recordings if not is_tested(path, split)], train)
    pack([path for path in recordings if is_tested(path, split)], test)
    seconds = wall_seconds(
        "tnet-train", "classifier", f"data.train={train}", f"seed={seed}", "--output", run, "--device", "cpu"
    )
    score = json.loads(call("tnet-score", run / "final.h5", test, "--json", "--device", "cpu"))
    print(f"| {split} | {score['utterances']:,} | {score['accuracy']:.1%} | {seconds:.0f} |", flush=True)
    return float(score["accuracy"])


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recordings", type=Path, help="the data set's folder recordings/")
    parser.add_argument("--splits", nargs="+", choices=[OFFICIAL, *PAIRS], default=[OFFICIAL, *PAIRS])
    parser.add_argument("--seed", type=int, default=1)


def run(arguments: argparse.Namespace) -> None:
    accuracies = {}
    if not (recordings := sorted(arguments.recordings.resolve().glob("[0-9]_*_*.wav"))):
        arguments.error(f"{arguments.recordings} has no recordings with names such as 7_theo_12.wav")
    print("| test set | recordings | accuracy | seconds of training |\n|---|---|---|---|")
    for split in arguments.splits:
        with tempfile.TemporaryDirectory() as folder:
            accuracies[split] = measure(recordings, split, arguments.seed, Path(folder))
    if accuracies.keys() >= set(PAIRS):
        print(f"| mean of the pairs | | {statistics.mean(accuracies[pair] for pair in PAIRS):.1%} | |")
