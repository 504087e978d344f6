"""A component from outside tnet that computes in Python is refused, for it would train on zeros."""

import numpy as np
import pytest

import tnet
from tests.devices import open_ops
from tests.helpers import forward, make_network

MISTAKES = {
    "assignment": "y[:] = x",
    "arithmetic": "step.ops.copy(2 * x, y)",
    "in place": "y += x",
    "ufunc": "np.tanh(x, out=y)",
    "function": "step.ops.copy(np.roll(x, 1), y)",
    "method": "step.ops.copy(x.clip(0), y)",
    "own buffer": "step.ops.zeros(x.shape)[:, :1] = 1",
    "parameter": "step.ops.shift_scale(x, None, -step[self.gain].value, y)",
    "picking": "step.ops.copy(x[:, [1, 0]], y)",
}


@tnet.component("mistaken")
class Mistaken(tnet.Trainable):
    line: str

    def build(self, input_width):
        self.gain = self.add_parameter("gain", (input_width,))
        return input_width

    def forward(self, step, x, y):
        exec(self.line, {"np": np, "self": self, "step": step, "x": x, "y": y})


@pytest.mark.parametrize("line", MISTAKES.values(), ids=MISTAKES)
def test_python_arithmetic_is_an_error(ops, line):
    with pytest.raises(tnet.TnetError, match=r"use the calls of step\.ops"):
        forward(ops, make_network(2, [{"type": "mistaken", "line": line}]), np.ones((3, 2)))


@pytest.mark.usefixtures("spoilt_scratch")
def test_what_it_leaves_unwritten_is_zero(ops):
    network = make_network(8, [{"type": "mistaken", "line": "step.ops.copy(x[:, :1], y[:, 7:])"}])
    assert forward(ops, network, np.ones((8, 8))).tolist() == [[0] * 7 + [1]] * 8


@tnet.component("square_and_half")
class SquareAndHalf(tnet.Component):
    """y = x * x + x / 2"""

    def forward(self, step, x, y):
        step.ops.multiply(x, x, y)
        step.ops.add(x, y, y, a_scale=0.5)

    def backward(self, step, x, y, dy, dx):
        step.ops.multiply(x, dy, dx)
        step.ops.add(dx, dy, dx, 2, 0.5)


@pytest.mark.parametrize("above", [[], [{"type": "copy", "columns": [0, 1, 2]}]], ids=["last", "hidden"])
@pytest.mark.parametrize("device", ["cpu", "host-bf16", "cuda-bf16"])
def test_it_may_add_and_multiply(device, above):
    x = np.arange(-3.0, 3).reshape(2, 3)
    found = forward(open_ops(device), make_network(3, ["square_and_half", *above]), x)
    assert found.tolist() == (x * x + x / 2).tolist()


def test_sums_and_products_give_a_derivative():
    tnet.check_gradients(SquareAndHalf(), 5)
