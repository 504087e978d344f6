"""YAML to validated, immutable settings, and settings to a network."""
