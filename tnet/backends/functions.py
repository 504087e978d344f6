"""Declares each element-wise function once, as an expression that both back ends compile.

An expression is both Python and C, with every number in float32. It may call `choose(condition, a, b)`,
`exp`, `log`, `sigmoid`, `tanh`, and the standard normal's `normal_cdf` and `normal_pdf`.
"""

import re
from typing import NamedTuple


class Elementwise(NamedTuple):
    """Holds the expressions for a function's value and derivative."""

    value: str  # of the input x
    slope: str  # of the output y if that will do, since the input can then be overwritten; otherwise of x

    @property
    def needs_input(self) -> bool:
        """Tell whether the derivative is computed from the input, which must then be kept."""
        return bool(re.search(r"\bx\b", self.slope))


FUNCTIONS = {
    "identity": Elementwise("x", "1.0"),
    "sigmoid": Elementwise("sigmoid(x)", "y * (1.0 - y)"),
    "tanh": Elementwise("tanh(x)", "1.0 - y * y"),
    "relu": Elementwise("choose(x < 0.0, 0.0, x)", "choose(y > 0.0, 1.0, 0.0)"),  # a maximum would hide NaN
    "log": Elementwise("log(x)", "exp(-y)"),
    "swish": Elementwise("x * sigmoid(x)", "sigmoid(x) * (1.0 + x * (1.0 - sigmoid(x)))"),
    "gelu": Elementwise("x * normal_cdf(x)", "normal_cdf(x) + x * normal_pdf(x)"),
}


def in_float32(expression: str, form: str) -> str:
    """Return `expression` with each number put into `form` in place of `{}`."""
    return re.sub(r"\d+\.\d+", lambda number: form.format(number[0]), expression)
