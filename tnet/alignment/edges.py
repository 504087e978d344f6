"""Where a sound really starts after a pause, and where it ends before one.

Left to itself, an HMM gives a pause only its steady middle. The slopes of the cepstra change some frames
before a sound starts, and a room rings on after it has ended. The phones' outer states learn those frames,
and then fit any faint noise better than the pause does.
"""

import numpy as np
from numpy.typing import NDArray

from tnet.engine.hmm.flat_start import Labels
from tnet.engine.hmm.topology import FIRST_PHONE, PAUSE, Topology
from tnet.speech.frames import Matrix

#: In dB above the pauses. A sound starts where it rises to the first, and has ended below the second.
_RISEN, _FADED = 7.0, 9.0
_DECAY = 27.0  # in dB below a sound's peak. What is fainter after it is the room's echo.
_FEWEST = Topology.states  # frames that a sound keeps, and that tell what a pause is like
_SHORTEST_PAUSE = 8  # frames. A shorter one between words may be the closure of a stop, and does not grow.


def _leading(quiet: NDArray[np.bool_]) -> int:
    return int(quiet[:-_FEWEST].cumprod().sum())


def true_edges(
    bounds: NDArray[np.float64], is_pause: NDArray[np.bool_], energies: Matrix
) -> NDArray[np.float64]:
    """Give each pause the faint frames of the sounds beside it.

    `bounds` are the frames at which pauses and sounds start, and at which the last ends. `energies` are the
    log energies of a filterbank. Each band is compared with its own noise, so that a hum hides no fricative.
    """
    found, frames = np.array(bounds, np.float64), np.round(bounds).astype(int)
    heard = energies[frames[0] : frames[-1]]
    if len(noise := heard[is_pause.repeat(np.diff(frames))]) < _FEWEST:
        return found
    level = 10 * np.log10(np.exp(energies - np.median(noise, 0)).mean(1))
    is_outer = (frames[:-1] == frames[0]) | (frames[1:] == frames[-1])
    grows = is_pause & (is_outer | (np.diff(frames) >= _SHORTEST_PAUSE))
    for at in np.flatnonzero(grows[:-1] & ~is_pause[1:]) + 1:
        if count := _leading(level[frames[at] : frames[at + 1]] < _RISEN):
            found[at] = frames[at] = frames[at] + count
    for at in np.flatnonzero(~is_pause[:-1] & grows[1:]) + 1:
        own = level[frames[at - 1] : frames[at]]
        if count := _leading(own[::-1] < max(_FADED, own.max(initial=0) - _DECAY)):
            found[at] = frames[at] - count
    return found


def with_true_pauses(labels: Labels, energies: Matrix) -> Labels:
    """Move the edges of the pauses, also at the utterance's ends. A phone keeps its states' proportions."""
    phones = (labels - FIRST_PHONE) // Topology.states
    changes = np.flatnonzero((np.diff(phones) != 0) | (np.diff(labels) < 0)) + 1
    before = np.r_[0, 0, changes, len(labels), len(labels)]
    is_pause = np.r_[True, labels[before[1:-2]] == PAUSE, True]
    after, found = true_edges(before, is_pause, energies).astype(int), labels.copy()
    for at in np.flatnonzero(np.diff(after) < np.diff(before)):
        sources = np.linspace(before[at], before[at + 1] - 1, after[at + 1] - after[at])
        found[before[at] : before[at + 1]] = PAUSE
        found[after[at] : after[at + 1]] = labels[sources.round().astype(int)]
    return found
