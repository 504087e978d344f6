"""Turns a network and a batch shape into steps that can be replayed."""
