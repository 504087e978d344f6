"""Posteriors to segments."""
