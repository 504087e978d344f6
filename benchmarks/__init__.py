"""Measurements of tnet's speed, memory and accuracy. `python -m benchmarks --help` lists them."""
