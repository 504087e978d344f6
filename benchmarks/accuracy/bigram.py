"""The held-out perplexity of interpolated bigram models: the baseline for a language model's recipe."""

import argparse
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from tnet.formats.hdf5.archive import Archive


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "archives", nargs=2, type=Path, metavar="ARCHIVE", help="the training and held-out text"
    )
    pairs = []
    for path in parser.parse_args().archives:
        with Archive(path) as archive:
            columns, size = archive.read().columns, len(archive.classes or [])
            pairs.append((columns["features"][:, 0], columns["labels"]))
    counts, (before, word) = csr_array((np.ones(len(pairs[0][0])), pairs[0]), (size, size)), pairs[1]
    seen, history, followers = counts[before, word], counts.sum(1)[before], (counts > 0).sum(1)[before]
    unigram, continuation = ((each + 1) / (each + 1).sum() for each in (counts.sum(0), (counts > 0).sum(0)))
    known, history = history > 0, np.maximum(history, 1)
    models = {
        "linear": lambda share: share * seen / history + (1 - share * known) * unigram[word],
        "Kneser-Ney": lambda cut: (
            np.maximum(seen - cut, 0) / history
            + np.where(known, cut * followers / history, 1) * continuation[word]
        ),
    }
    for name, model in models.items():
        # Tuned on the held-out text itself, which can only flatter the baseline.
        best = min(np.exp(-np.log(model(weight)).mean()) for weight in np.arange(0.05, 1, 0.05))  # type: ignore[no-untyped-call]
        print(f"{name} interpolation: perplexity {best:.2f}")


if __name__ == "__main__":
    main()
