"""Measurements of accuracy. Each prints a table of the manual."""
