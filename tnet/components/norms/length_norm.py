"""Defines length normalisation, which divides each row by its length."""

from tnet.backends.arguments import Array
from tnet.components.base import Component, Step, component


@component("length_norm")
class LengthNorm(Component):
    """The row divided by its length; zeros stay zeros."""

    keeps_shape = True

    def forward(self, step: Step, x: Array, y: Array) -> None:
        factors = step.saved["factors"] = step.ops.zeros(x.shape[:1], step.ops.master_dtype)
        step.ops.row_sums(x, factors, times=x)
        step.ops.inverse_root(factors, factors)
        step.ops.scale_rows(x, factors, y)

    def backward(self, step: Step, x: Array, y: Array, dy: Array, dx: Array) -> None:
        ops, factors = step.ops, step.saved["factors"]
        along = ops.zeros(factors.shape, factors.dtype)
        ops.scale_rows(x, factors, dx)
        ops.row_sums(dy, along, times=dx, scale=-1)
        ops.scale_rows(dx, along, dx)
        ops.add_scaled(dy, 1, dx)
        ops.scale_rows(dx, factors, dx)
