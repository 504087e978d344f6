"""Recorded steps replayed over a data set, to train on it or to score it."""
