"""Decoders, which turn log probabilities into words or labelled segments."""
