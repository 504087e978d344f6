"""Train the `classifier` recipe on the Free Spoken Digit Dataset: the table of docs/classification.md."""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.commands import call

OFFICIAL, TEST_TAKES = "official", 5
PAIRS = ["george,theo", "jackson,yweweler", "lucas,nicolas"]


def is_tested(recording: Path, split: str) -> bool:
    _, speaker, take = recording.stem.split("_")
    return int(take) < TEST_TAKES if split == OFFICIAL else speaker in split.split(",")


def pack(recordings: list[Path], archive: Path) -> None:
    listed, labels = archive.with_suffix(".list"), archive.with_suffix(".labels")
    listed.write_text("".join(f"{each}\n" for each in recordings))
    labels.write_text("".join(f"{each.stem} {each.stem.partition('_')[0]}\n" for each in recordings))
    call("tnet-pack", listed, archive, "--utterance-labels", labels)


def measure(recordings: list[Path], split: str, seed: int, folder: Path) -> float:
    """Prints a row of the table, and gives the accuracy."""
    train, test, run = folder / "train.h5", folder / "test.h5", folder / "run"
    pack([each for each in recordings if not is_tested(each, split)], train)
    pack([each for each in recordings if is_tested(each, split)], test)
    start = time.perf_counter()
    call(
        "tnet-train", "classifier", f"data.train={train}", f"seed={seed}", "--output", run, "--device", "cpu"
    )
    seconds = time.perf_counter() - start
    score = json.loads(call("tnet-score", run / "final.h5", test, "--json", "--device", "cpu"))
    print(f"| {split} | {score['utterances']:,} | {score['accuracy']:.1%} | {seconds:.0f} |", flush=True)
    return float(score["accuracy"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path, help="the data set's folder recordings/")
    parser.add_argument("--splits", nargs="+", choices=[OFFICIAL, *PAIRS], default=[OFFICIAL, *PAIRS])
    parser.add_argument("--seed", type=int, default=1)
    arguments, accuracies = parser.parse_args(), {}
    if not (recordings := sorted(arguments.recordings.resolve().glob("[0-9]_*_*.wav"))):
        parser.error(f"{arguments.recordings} has no recordings with names such as 7_theo_12.wav")
    print("| test set | recordings | accuracy | seconds of training |\n|---|---|---|---|")
    for split in arguments.splits:
        with tempfile.TemporaryDirectory() as folder:
            accuracies[split] = measure(recordings, split, arguments.seed, Path(folder))
    if accuracies.keys() >= set(PAIRS):
        print(f"| mean of the pairs | | {statistics.mean(accuracies[each] for each in PAIRS):.1%} | |")


if __name__ == "__main__":
    main()
