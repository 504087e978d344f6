"""Defines the embedding layer: a frame's ids name rows of a table, which are added up or averaged."""

from dataclasses import field
from pathlib import Path
from typing import Annotated, Literal

import numpy as np

from tnet.backends.arguments import Array
from tnet.base.errors import TnetError
from tnet.base.options import AnyCase, Width
from tnet.components.base import Component, Step, Trainable, component
from tnet.components.initial import Init, Initial


@component("embedding")
class Embedding(Trainable):
    """Looks a frame's ids up in a table; -1 is no id. Only a `splice` may come before it."""

    vocabulary: Width | None = None
    """Rows of the table; by default the length of `words`, or of the archive's `classes`."""
    units: Width
    """The width of a row."""
    combine: Annotated[Literal["sum", "mean"], AnyCase] = "sum"
    """How a frame's rows become one. The mean is over the ids that are not -1."""
    init: Init = field(default_factory=Initial)
    """How the first weights are drawn: one of the kinds of `weights`, or the keys of `init`."""
    # The trainer reads these two files.
    vectors: Path | None = None
    """Pretrained vectors in word2vec's or GloVe's text format. Words that the file lacks keep their `init`.
    """
    words: Path | None = None
    """A file that lists the words in the order of their ids; by default the archive's `classes`, if they are
    as many as the rows. Without any, line n of `vectors` is row n.
    """

    def build(self, input_width: int) -> int:
        if self.vocabulary is None:
            raise TnetError("'vocabulary' is missing, and the archive names no words; give the number of ids")
        self.table = self.add_parameter("table", (self.vocabulary, self.units))
        self.table.by_rows, self.table.in_products = True, False
        return self.units

    def initialize(self, random: np.random.Generator, above: Component | None) -> None:
        self.init.draw_weights(random, self.table.value, 2 * self.units, above)

    def forward(self, step: Step, x: Array, y: Array) -> None:
        step.ops.embed(x, step[self.table].value, self.combine == "mean", y)

    def gradients(self, step: Step, x: Array, dy: Array) -> None:
        ids = step.ops.zeros(x.shape, x.dtype)
        step.ops.mask(x, step.rows, ids, fill=-1)  # or padding would decay a row
        step.set_row_gradient(self.table, ids, dy, self.combine == "mean")
