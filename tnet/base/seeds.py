"""The numbers of the random streams. Each use has its own, so a change in one leaves the others alone."""

INITIAL, SPLIT, SHUFFLE, NOISE, AUGMENT = range(5)
