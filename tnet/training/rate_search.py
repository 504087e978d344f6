"""Finds a learning rate by short trials, for a loss whose safe rate depends on the scale of the data."""

import math
from collections.abc import Callable

_MOST_HALVINGS, _PATIENCE = 40, 3
_AS_GOOD = 0.1  # of the lowest loss, or of what that gained if it is less
_BLOWN_UP = 2  # times the loss of the untrained network


def search_rate(highest: float, trial: Callable[[float], list[float]]) -> float:
    """Halve `highest` until that no longer lowers the loss of a trial, and return a rate to train with.

    `trial(rate)` gives the loss of each of its passes. The result is the highest rate which does about as
    well as the best, or half of it if a higher one did badly.
    """
    # A network that blew up and came back has often lost its units, and only looks good for a while.
    untrained, losses = trial(0)[0], list[float]()
    for halvings in range(_MOST_HALVINGS):
        passes = trial(highest / 2**halvings)
        losses.append(passes[-1] if all(loss <= _BLOWN_UP * untrained for loss in passes) else math.inf)
        if min(losses[:-_PATIENCE], default=math.inf) <= min(losses[-_PATIENCE:]) < math.inf:
            break
    best = min(losses)
    good_enough = best + _AS_GOOD * min(best, abs(untrained - best))
    halvings = next(index for index, loss in enumerate(losses) if loss <= good_enough)
    return highest / 2.0 ** (halvings + 1) if halvings else highest
