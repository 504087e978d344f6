"""Layers, one family a file. Importing a family registers its types."""

from tnet.components import activations, linear, normalize, softmax, splice

__all__ = ["activations", "linear", "normalize", "softmax", "splice"]
