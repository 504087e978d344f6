"""Layers, one family a file. Importing a family registers its types."""

from tnet.components import activations, batch_norm, dropout, images, linear, normalize, softmax, splice  # noqa: F401
