"""Rows of large tables: embeddings, and the classes of a sampled softmax."""

import numpy as np
from scipy.sparse import csr_array

from tnet.backends.arguments import Candidates, Cursor, Rows, Targets
from tnet.backends.cpu.elementwise import Matrix
from tnet.backends.cpu.noise import random_words, row_keys
from tnet.backends.cpu.objectives import add_totals, row_weights


def _entries(ids: Matrix, named: Matrix, mean: bool) -> tuple[Matrix, Matrix, Matrix]:
    """For each id that is `named`: its row of the batch, the id, and its share of that row."""
    rows = np.nonzero(named)[0]
    shares = 1 / named.sum(axis=1)[rows] if mean else np.ones(len(rows))
    return rows, ids[named].astype(np.int64), shares.astype(np.float32)


def embed(ids: Matrix, table: Matrix, mean: bool, out: Matrix) -> None:
    rows, chosen, shares = _entries(ids, (ids >= 0) & (ids < len(table)), mean)
    out[...] = csr_array((shares, (rows, chosen)), (len(ids), len(table))) @ table


def sum_by_id(ids: Matrix, dy: Matrix, mean: bool, distinct: Matrix, out: Matrix) -> None:
    rows, chosen, shares = _entries(ids, ids >= 0, mean)
    unique, first, inverse = np.unique(chosen, return_index=True, return_inverse=True)
    places = np.flatnonzero(ids >= 0)[first]
    distinct[...] = -1
    distinct[places] = unique
    out[...] = csr_array((shares, (places[inverse], rows)), (len(out), len(ids))) @ dy


def draw_candidates(cursor: Cursor, rows: Rows, targets: Targets, candidates: Candidates) -> None:
    assert targets.ids is not None
    samples = len(candidates.ids) - rows.count
    words = random_words(row_keys(cursor, -1, 1), samples)[0]
    candidates.ids[:samples, 0] = np.searchsorted(candidates.bounds, words.astype(np.int64), "right")
    candidates.ids[samples:, 0] = np.where(
        row_weights(rows, targets) > 0, targets.ids[rows.frames.ravel(), 0], -1
    )


def sampled_cross_entropy(
    logits: Matrix,
    own: Matrix,
    bias: Matrix,
    candidates: Candidates,
    rows: Rows,
    targets: Targets,
    totals: Matrix,
    gradient: Matrix,
) -> None:
    samples, labels = np.split(candidates.ids[:, 0].astype(np.int64), [logits.shape[1]])
    weights, wanted = row_weights(rows, targets), own + bias[labels]
    z = np.add(logits, bias[samples] - candidates.log_expected[samples], out=gradient)
    z[samples == labels[:, None]] = -np.inf
    peak = np.maximum(z.max(axis=1), wanted)
    z -= peak[:, None]
    others = np.exp(z, out=z).sum(axis=1)
    partition = others + np.exp(wanted - peak)
    z *= (weights / partition)[:, None]
    own[...] = -weights * others / partition
    add_totals(totals, weights, np.log(partition) + peak - wanted, np.zeros(1), 0)
