"""Utterances through a network: in batches, or live."""
