"""Builds a pair of kernels for each function that `backends/functions.py` declares."""

import zlib
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from tnet.backends.arguments import Function
from tnet.backends.cpu.tasks import ABSENT, Matrix, Task, kernel, or_absent
from tnet.backends.cpu.vectors import assign, normal_cdf, normal_pdf, shift_and_scale, sigmoid, tanh
from tnet.backends.functions import FUNCTIONS, in_float32
from tnet.base.native.declaring import compiled
from tnet.base.native.intrinsics import line, part, use_widest_vectors


@compiled
def _choose(condition: Any, a: Any, b: Any) -> Any:
    return a if condition else b


_NAMES = {function.__name__: function for function in (np.exp, np.log, sigmoid, tanh, normal_cdf, normal_pdf)}


def _named(function: Any, expression: str) -> Any:
    """Give `function` a name for its expression, since the cache and the linker know it only by name."""
    function.__name__ = function.__qualname__ = f"{function.__name__}_{zlib.crc32(expression.encode()):x}"
    return function


def _compiled(expression: str) -> Any:
    """Compile an expression as a function of one argument, which is both x and y since only one is used."""
    code = f"lambda x: (lambda y: {in_float32(expression, 'np.float32({})')})(x)"
    names = {"__name__": __name__, "np": np, "choose": _choose, **_NAMES}
    return compiled(_named(eval(code, names), expression))


@cache
def _value_kernel(expression: str) -> Callable[..., Task]:
    """Make the kernel that shifts and scales each row, and then applies `expression`."""
    value = _compiled(expression)

    def activate(first: int, end: int, x: Matrix, shift: Matrix, scale: Matrix, out: Matrix) -> None:
        use_widest_vectors()
        for row in range(first, end):
            y = line(out, row)
            assign(y, line(x, row))
            shift_and_scale(y, shift, scale)
            for at in range(len(y)):
                y[at] = value(y[at])

    return kernel(_named(activate, expression))


@cache
def _slope_kernel(expression: str) -> Callable[..., Task]:
    """Make the kernel that multiplies dy by the derivative `expression`."""
    slope = _compiled(expression)

    def gradient(first: int, end: int, given: Matrix, bias: Matrix, dy: Matrix, out: Matrix) -> None:
        use_widest_vectors()
        for row in range(first, end):
            y, dx = line(given, row), line(out, row)
            assign(dx, line(dy, row))
            if not len(bias):
                for at in range(len(y)):
                    dx[at] *= slope(y[at])
            for repeat in range(len(y) // len(bias) if len(bias) else 0):
                x, errors = part(y, repeat * len(bias), len(bias)), part(dx, repeat * len(bias), len(bias))
                for at in range(len(x)):
                    errors[at] *= slope(x[at] + bias[at])

    return kernel(_named(gradient, expression))


def activate(function: Function, x: Matrix, bias: Matrix | None, out: Matrix) -> Task:
    task = _value_kernel(FUNCTIONS[function].value)(len(x), 2 * x.shape[1], x, or_absent(bias), ABSENT, out)
    return task.by_rows(x, out)


def shift_scale(x: Matrix, shift: Matrix | None, scale: Matrix | None, out: Matrix) -> Task:
    return _value_kernel("x")(len(x), x.shape[1], x, or_absent(shift), or_absent(scale), out).by_rows(x, out)


def activation_gradient(
    function: Function, y: Matrix, dy: Matrix, out: Matrix, bias: Matrix | None = None
) -> Task:
    task = _slope_kernel(FUNCTIONS[function].slope)(len(y), y.shape[1], y, or_absent(bias), dy, out)
    return task.by_rows(y, dy, out)
