"""Defines the layers that work across the frames of an utterance, other than the plain splice."""
