"""Multiplies matrices on the CPU: blocking, packing, and the instructions for a tile."""
