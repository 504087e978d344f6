"""Embedding: a frame's ids name rows of a table, which are added up or averaged."""

from dataclasses import field
from pathlib import Path
from typing import Annotated, Literal

import numpy as np

from tnet.backends.arguments import Array
from tnet.components.base import Component, Step, Trainable, component
from tnet.components.initial import Init, Initial
from tnet.errors import TnetError
from tnet.options import AnyCase, Width


@component("embedding")
class Embedding(Trainable):
    vocabulary: Width | None = None
    units: Width
    combine: Annotated[Literal["sum", "mean"], AnyCase] = "sum"
    init: Init = field(default_factory=Initial)
    #: Pretrained vectors, and the list of words in the order of their ids; the trainer reads both.
    vectors: Path | None = None
    words: Path | None = None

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
