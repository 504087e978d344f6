"""The held-out perplexity of interpolated bigram models: the baseline for a language model's recipe."""

import argparse
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from tnet.formats.hdf5.archive import Archive


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "archives", nargs=2, type=Path, metavar="ARCHIVE", help="the training and held-out text"
    )


def run(arguments: argparse.Namespace) -> None:
    pairs = []
    for path in arguments.archives:
        with Archive(path) as archive:
            columns, size = archive.read().columns, len(archive.classes or [])
            pairs.append((columns["features"][:, 0], columns["labels"]))
    counts, (before, word) = csr_array((np.ones(len(pairs[0][0])), pairs[0]), (size, size)), pairs[1]
    seen, history, followers = counts[before, word], counts.sum(1)[before], (counts > 0).sum(1)[before]
    unigram, continuation = ((sums + 1) / (sums + 1).sum() for sums in (counts.sum(0), (counts > 0).sum(0)))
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
