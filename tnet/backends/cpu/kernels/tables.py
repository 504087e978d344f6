"""Runs the ops on rows of large tables: embeddings, and the classes of a sampled softmax."""

from typing import Any

import numpy as np

from tnet.backends.arguments import Candidates, Cursor, Rows, Targets
from tnet.backends.cpu.kernels.noise import random_words
from tnet.backends.cpu.kernels.objectives import add_totals, row_weights
from tnet.backends.cpu.tasks import Matrix, Task, kernel
from tnet.backends.cpu.vectors import ONE, ZERO, add, fill
from tnet.base.native.declaring import compiled
from tnet.base.native.intrinsics import line


@compiled
def _share(ids: Matrix, row: int, beyond: float) -> Any:
    """Return what each id of a row counts for in their mean."""
    named = 0
    for index in range(ids.shape[1]):
        named += 0 <= ids[row, index] < beyond
    return ONE / np.float32(named)


@kernel
def _embed(first: int, end: int, ids: Matrix, table: Matrix, mean: bool, out: Matrix) -> None:
    for row in range(first, end):
        fill(line(out, row), ZERO)
        share = _share(ids, row, float(len(table))) if mean else ONE
        for index in range(ids.shape[1]):
            if 0 <= ids[row, index] < len(table):
                add(line(out, row), line(table, np.int64(ids[row, index])), share)


def embed(ids: Matrix, table: Matrix, mean: bool, out: Matrix) -> Task:
    return _embed(len(ids), 2 * ids.shape[1] * out.shape[1], ids, table, mean, out)


@kernel
def _chain(first: int, end: int, ids: Matrix, latest: Matrix, following: Matrix, distinct: Matrix) -> None:
    """Link each entry to the next with the same id. `latest` hashes ids to their last entries."""
    for slot in range(len(latest)):
        latest[slot, 0] = -1
    for entry in range(ids.size):
        value = ids[divmod(entry, ids.shape[1])]
        following[entry] = distinct[entry] = -1
        if value >= 0:
            word = np.int64(value)
            slot = int(word * 0x9E3779B1 >> 16) & (len(latest) - 1)
            while latest[slot, 0] >= 0 and latest[slot, 0] != word:
                slot = (slot + 1) & (len(latest) - 1)
            if latest[slot, 0] < 0:
                distinct[entry] = word
            else:
                following[latest[slot, 1]] = entry
            latest[slot, 0], latest[slot, 1] = word, entry


@kernel
def _sum_chains(
    first: int,
    end: int,
    ids: Matrix,
    dy: Matrix,
    mean: bool,
    following: Matrix,
    distinct: Matrix,
    out: Matrix,
) -> None:
    """Add up the derivatives along each chain of entries, into the row of its first."""
    for head in range(first, end):
        fill(line(out, head), ZERO)
        entry = head if distinct[head] >= 0 else -1
        while entry >= 0:
            row = entry // ids.shape[1]
            add(line(out, head), line(dy, row), _share(ids, row, np.inf) if mean else ONE)
            entry = following[entry]


def sum_by_id(ids: Matrix, dy: Matrix, mean: bool, distinct: Matrix, out: Matrix) -> list[Task]:
    latest, following = np.zeros((2 << ids.size.bit_length(), 2), np.int64), np.zeros(ids.size, np.int64)
    return [
        _chain(1, ids.size, ids, latest, following, distinct),
        _sum_chains(ids.size, 2 * dy.shape[1], ids, dy, mean, following, distinct, out),
    ]


def draw_candidates(cursor: Cursor, rows: Rows, targets: Targets, candidates: Candidates) -> None:
    assert targets.ids is not None
    samples = len(candidates.ids) - rows.count
    words = random_words(cursor, -1, (1, samples))[0]
    candidates.ids[:samples, 0] = np.searchsorted(candidates.bounds, words.astype(np.int64), "right")
    candidates.ids[samples:, 0] = np.where(
        row_weights(rows, targets) > 0, targets.ids[rows.frames.ravel(), 0], -1
    )


def sampled_cross_entropy(
    logits: Matrix,
    at_label: Matrix,
    bias: Matrix,
    candidates: Candidates,
    rows: Rows,
    targets: Targets,
    totals: Matrix,
    gradient: Matrix,
) -> None:
    """Compute the sampled softmax's loss and derivatives in NumPy."""
    samples, labels = np.split(candidates.ids[:, 0].astype(np.int64), [logits.shape[1]])
    weights, wanted = row_weights(rows, targets), at_label + bias[labels]
    z = np.add(logits, bias[samples] - candidates.log_expected[samples], out=gradient)
    z[samples == labels[:, None]] = -np.inf
    peak = np.maximum(z.max(axis=1), wanted)
    z -= peak[:, None]
    others = np.exp(z, out=z).sum(axis=1)
    partition = others + np.exp(wanted - peak)
    z *= (weights / partition)[:, None]
    at_label[...] = -weights * others / partition
    add_totals(totals, weights, np.log(partition) + peak - wanted, np.zeros(1), 0)
