"""Draws which classes are taken for which."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from tnet.training.report.drawing import SHARES, label, picture, svg, table
from tnet.training.report.sample import TaskSample

_MOST_CLASSES, _MOST_MISTAKES = 48, 15
_SIDE, _LONGEST_NAME = 540, 12


def confusion(title: str, task: TaskSample, name: Callable[[int], str], unit: str) -> str:
    """Return a section with the confusion matrix of the commonest classes, and the commonest mistakes."""
    labels, guesses = (ids[task.labels >= 0] for ids in (task.labels, task.guesses))
    present, counts = np.unique(labels, return_counts=True)
    shown = np.sort(present[np.argsort(-counts, kind="stable")[:_MOST_CLASSES]])
    # A last row and column take all other classes.
    rows, columns = (
        np.where(np.isin(ids, shown), np.searchsorted(shown, ids), len(shown)) for ids in (labels, guesses)
    )
    matrix = np.zeros((len(shown) + 1,) * 2)
    np.add.at(matrix, (rows, columns), 1)
    names = [name(number) for number in shown]
    if matrix[:-1, -1].any():
        names.append("(other)")
    shares = matrix[:-1, : len(names)] / matrix[:-1].sum(axis=1, keepdims=True)

    cell, margin = min(32, _SIDE / len(names)), 12 + 7 * min(_LONGEST_NAME, max(map(len, names)))
    right, bottom = margin + cell * len(names), margin + cell * len(shown)
    # The root makes rare mistakes visible.
    parts = [picture((margin, margin, right - margin, bottom - margin), np.sqrt(shares), SHARES)]
    for index, shown_name in enumerate(names):
        middle = margin + cell * (index + 0.5)
        parts.append(label(middle, margin - 5, shown_name, "upright", _LONGEST_NAME))
        if index < len(shown):
            parts.append(label(margin - 5, middle, shown_name, "end", _LONGEST_NAME))
            parts.append(label(right + 34, middle, f"{shares[index, index]:.0%}", "end"))

    wrong = labels != guesses
    mistakes = Counter(zip(labels[wrong].tolist(), guesses[wrong].tolist(), strict=True))
    worst = [(name(a), name(b), f"{count:,}") for (a, b), count in mistakes.most_common(_MOST_MISTAKES)]
    which = f", the commonest {len(shown)} of {len(present):,}" if len(shown) < len(present) else ""
    return (
        f"<section><h2>{title}</h2><p>{1 - wrong.mean():.1%} of the sample's {len(labels):,} labelled {unit} "
        f"are right. Rows are labels{which}, each with its accuracy; columns are the network's choices.</p>"
        f'<div class="beside">{svg(right + 40, bottom + 4, title, parts)}'
        f"{table(('label', 'taken for', unit), worst, 'mistakes') if worst else ''}</div></section>"
    )
