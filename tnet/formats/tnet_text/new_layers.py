"""Layers that TNet never had, in its text style: a vector for each option, then the parameters."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import TnetError
from tnet.components.base import Component, create
from tnet.formats.tnet_text.tokens import Tokens

# The order is part of the format. An option that is not set is written as the one number 0.
OPTIONS = {
    "reshape": ("shape",),
    "conv": ("input_shape", "filters", "size", "step", "padding"),
    "max_pool": ("input_shape", "size", "step"),
    "avg_pool": ("input_shape", "size", "step"),
    "batch_norm": ("channels",),
    "dropout": ("rate",),
    "lstm": (
        "cells",
        "projection",
        "peepholes",
        "bidirectional",
        "cell_clip",
        "diff_clip",
        "cell_diff_clip",
        "grad_clip",
    ),
    "embedding": ("vocabulary", "units", "combine"),
}
_UNSET_IF_ZERO = ("step", "padding", "projection")
_CHOICES = {"combine": ["sum", "mean"]}  # written as their positions


def read_layer(tokens: Tokens, kind: str, inputs: int, below: Component | None) -> Component:
    start, options = tokens.mark, {}
    for name in OPTIONS[kind]:
        values = [float(str(value)) for value in tokens.vector()]  # the shortest decimal, so 0.1 stays 0.1
        if values != [0] or name not in _UNSET_IF_ZERO:
            choices: dict[float, str] = dict(enumerate(_CHOICES.get(name, [])))
            options[name] = values if len(values) > 1 else choices.get(values[0], values[0])
    try:
        layer = create(kind, options).connect(inputs, below.output_shape if below else None)
    except TnetError as error:
        raise tokens.error(f"{kind}: {error}", start) from None
    for parameter in layer.parameters.values():
        shape = parameter.value.shape
        parameter.value = tokens.matrix(*shape) if len(shape) == 2 else tokens.vector(*shape)
    return layer


def option_vectors(layer: Component) -> Iterator[NDArray[np.float64]]:
    """Give a layer's options as vectors. TNet's own layers have none."""
    for name in OPTIONS.get(layer.kind, ()):
        value = getattr(layer, name) or 0
        yield np.array(_CHOICES[name].index(str(value)) if name in _CHOICES else value, float, ndmin=1)
