"""Train the bundled recogniser with several seeds, and print the table of docs/training-recognizers.md.

Run it in the folder that the paths in wav.scp are relative to. The language model is estimated from the
training transcripts alone.
"""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.commands import call
from tnet.formats.hdf5.archive import Archive


def timed(*command: str | Path) -> float:
    """A command's wall time."""
    start = time.perf_counter()
    call(*command)
    return time.perf_counter() - start


def measured(folder: Path, test: Path, seed: int, precision: str) -> list[float]:
    run, lm = folder / f"seed{seed}", ("--lm", folder / "sentences.txt")
    keys = f"data.train={folder / 'train.h5'}", f"seed={seed}"
    training = timed("tnet-train", "recognizer", *keys, "--output", run, "--precision", precision)
    scores = [
        json.loads(call("tnet-score", run / "final.h5", folder / "test.h5", "--json", *flags))
        for flags in ((), lm)
    ]
    decoding = timed("tnet-transcribe", run / "final.h5", test, *lm)
    with Archive(folder / "test.h5") as archive:
        speech = archive.frames * (archive.frame_shift or 0)
    return [*(each["word_error_rate"] for each in scores), training, speech / decoding]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path, help="a Kaldi data directory")
    parser.add_argument("test", type=Path, help="another")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--precision", default="fp32", help="of training (default: fp32)")
    arguments, row = parser.parse_args(), "| {} | {:.1%} | {:.1%} | {:.0f} | {:.0f} |"
    with tempfile.TemporaryDirectory() as name:
        folder, results = Path(name), []
        call("tnet-pack", arguments.train, folder / "train.h5")
        call("tnet-pack", arguments.test, folder / "test.h5")
        with Archive(folder / "train.h5") as archive:
            (folder / "sentences.txt").write_text("\n".join(archive.transcripts() or []), "utf-8")
        print("| seed | best path | with `--lm` | training, seconds | decoding, times real time |")
        print("|---|---|---|---|---|")
        for seed in arguments.seeds:
            results.append(measured(folder, arguments.test, seed, arguments.precision))
            print(row.format(seed, *results[-1]), flush=True)
    print(row.format("mean", *map(statistics.mean, zip(*results, strict=True))))


if __name__ == "__main__":
    main()
