"""Layers, one family a file. Importing a family registers its types."""

from tnet.components import (  # noqa: F401
    activations,
    batch_norm,
    dropout,
    embedding,
    images,
    linear,
    lstm,
    normalize,
    softmax,
    splice,
)
