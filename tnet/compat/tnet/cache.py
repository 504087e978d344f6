"""Which frames TNet's cache puts into which bunch. It is worked out from the utterances' lengths alone."""

import numpy as np
from numpy.typing import NDArray

from tnet.speech.frames import offsets_of

#: Stands in a bunch for the share of a thread that has run out of frames.
NO_FRAME = -1


class Rand48:
    """Gives the same numbers as the C library's srand48 and lrand48."""

    def __init__(self, seed: int) -> None:
        self._state = np.uint64((seed & 0xFFFFFFFF) << 16 | 0x330E)

    def draw(self, count: int) -> NDArray[np.int64]:
        # After n steps of x = a x + c, x is a^n x + c (1 + a + ... + a^(n-1)); uint64 wraps as it should.
        powers = np.full(count + 1, 0x5DEECE66D, np.uint64)
        powers[0] = 1
        powers = np.cumprod(powers)
        states = (powers * self._state + (np.cumsum(powers) - powers) * np.uint64(0xB)) % np.uint64(1 << 48)
        self._state = states[-1]
        return np.asarray(states[1:] >> np.uint64(17), np.int64)

    def permutation(self, count: int) -> NDArray[np.int64]:
        """Shuffle as TNet does: swap each place i, from 1 up, with the place lrand48() mod (i + 1).

        There is no loop over the places, which would be slower than training on a GPU.
        """
        places = np.arange(count)
        partner = np.append(0, self.draw(count - 1) % (places[1:] + 1))
        # Swap i always gives away item i. It receives the item of the last swap that had the same partner,
        # or, if there was none, whatever the partner received in its own swap.
        swaps = np.argsort(partner.astype(np.min_scalar_type(count)), kind="stable")
        repeats = np.diff(partner[swaps]) == 0
        followers, received, source = swaps[1:][repeats], places.copy(), partner.copy()
        received[followers], source[followers] = swaps[:-1][repeats], followers
        further = source[source]
        while (further != source).any():
            source, further = further, further[further]
        order, last = received[source], swaps[np.append(~repeats, True)]
        order[partner[last]] = last
        return np.asarray(order)


def bunches(
    lengths: NDArray[np.int64], bunch: int, cache: int, random: Rand48 | None, threads: int = 1
) -> NDArray[np.int64]:
    """Give a row of frame numbers for each bunch, TNet's word for a minibatch.

    Frames count through the utterances in the list's order.
    """
    share = bunch // threads
    fill = max(1, cache // threads // share) * share
    starts, shares = offsets_of(lengths)[:-1], []
    for thread in range(min(threads, len(lengths))):
        own = lengths[thread::threads]
        offsets = offsets_of(own)
        frames = np.arange(offsets[-1]) + np.repeat(starts[thread::threads] - offsets[:-1], own)
        # The fill in which the last utterance begins is the last.
        frames = frames[: (offsets[-2] // fill + 1) * fill]
        if random:
            for start in range(0, len(frames), fill):
                part = frames[start : start + fill]
                part[:] = part[random.permutation(len(part))]
        shares.append(frames[: len(frames) // share * share].reshape(-1, share))
    table = np.full((max(map(len, shares)), threads, share), NO_FRAME)
    for thread, rows in enumerate(shares):
        table[: len(rows), thread] = rows
    return table.reshape(-1, threads * share)
