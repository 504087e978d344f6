"""The targets in Kaldi's tables: alignments and posteriors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import TnetError
from tnet.formats.kaldi.primitives import Reader
from tnet.formats.kaldi.tables import Table

Alignment = NDArray[np.int32]


@dataclass(frozen=True, eq=False)
class Posterior:
    """Soft targets with a row for each frame, padded with id -1 and weight 0."""

    ids: NDArray[np.int32]
    weights: NDArray[np.float32]

    def __len__(self) -> int:
        return len(self.ids)

    def widened(self, width: int) -> "Posterior":
        padding = (0, 0), (0, width - self.ids.shape[1])
        return Posterior(np.pad(self.ids, padding, constant_values=-1), np.pad(self.weights, padding))


def _posterior(counts: Sequence[int], ids: NDArray[Any], weights: NDArray[Any]) -> Posterior:
    used = np.arange(max([1, *counts])) < np.array(counts, np.int64)[:, None]
    result = Posterior(np.full(used.shape, -1, np.int32), np.zeros(used.shape, np.float32))
    result.ids[used], result.weights[used] = ids, weights
    # Of a repeated id, Kaldi takes the last weight.
    order = np.argsort(result.ids, axis=1, kind="stable")
    frames, ranks = np.nonzero(np.diff(np.take_along_axis(result.ids, order, 1)) == 0)
    result.ids[frames, order[frames, ranks]], result.weights[frames, order[frames, ranks]] = -1, 0
    return result


def _binary_posterior(reader: Reader, frames: int, run: NDArray[np.int32]) -> Posterior:
    numbers, at, starts = run.tolist(), 0, list[int]()
    while at < len(numbers) and numbers[at] >= 0:
        starts.append(at)
        at += 1 + 2 * numbers[at]
    if (len(starts), at) != (frames, len(numbers)):
        raise reader.error(f"{len(run)} numbers are not the labels of {frames} frames; is the file damaged?")
    pairs = np.delete(run, starts)
    return _posterior(run[starts].tolist(), pairs[::2], pairs[1::2].view(np.float32))


def _text_posterior(reader: Reader, line: bytes) -> Posterior:
    *groups, rest = (group.replace(b"[", b"[ ").split() for group in line.split(b"]"))
    if rest or any(group[:1] != [b"["] or len(group) % 2 == 0 for group in groups):
        raise reader.error("this is no posterior; write [ id weight ... ] for each frame, all on one line")
    words = [word for group in groups for word in group[1:]]
    ids, weights = reader.numbers(words[::2], np.int32), reader.numbers(words[1::2], np.float32)
    return _posterior([len(group) // 2 for group in groups], ids, weights)


def _labels(reader: Reader) -> Alignment | Posterior:
    """Read an alignment or a posterior. In binary, only the length tells which it is."""
    if reader.binary:
        frames, run = reader.count("an alignment or a posterior"), reader.sized_run()
        return _binary_posterior(reader, frames, run) if len(run) != frames else run
    line = reader.line()
    if b"[" in line:
        return _text_posterior(reader, line)
    return reader.numbers(line.split(), np.int32)


def read_labels(table: Table) -> Mapping[str, Alignment | Posterior]:
    """Read a table of alignments, or of posteriors, which all get one width."""
    width = 0

    def measured(reader: Reader) -> Alignment | Posterior:
        nonlocal width
        labels = _labels(reader)
        width = max(width, labels.ids.shape[1]) if isinstance(labels, Posterior) else width
        return labels

    found = table.by_key(measured)
    if not width:
        return found
    for key, labels in found.items():
        if isinstance(labels, Posterior):
            if labels.ids.shape[1] < width:
                found[key] = labels.widened(width)
        elif labels.any():
            raise TnetError(f"{table}: {key!r} is an alignment among posteriors; use one kind")
        else:  # frames without targets look like an alignment to class 0
            found[key] = _posterior([0] * len(labels), np.zeros(0), np.zeros(0)).widened(width)
    return found
