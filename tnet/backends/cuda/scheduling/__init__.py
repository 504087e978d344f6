"""Arranges a step's recorded work for capture: its dependencies, fused and shared launches, and streams."""
