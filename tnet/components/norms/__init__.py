"""Defines the layers that normalise by a batch or by a row."""
