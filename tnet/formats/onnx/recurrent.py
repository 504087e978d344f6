"""Recurrent layers in ONNX, as a Scan over time."""

from typing import Any

import numpy as np

from tnet.components.base import Parameter
from tnet.components.sequence.lstm import Lstm
from tnet.components.sequence.recurrent import Recurrent
from tnet.formats.onnx.graph import Graph, Port


def _ports(*widths: tuple[str, int]) -> list[Port]:
    return [(name, np.float32, [width]) for name, width in widths]


def _lstm_step(scope: str, layer: Lstm, parameters: dict[str, Parameter]) -> Any:
    """Make the graph of one time step. ONNX's own LSTM has neither a projection nor a clip on the cell."""
    step, weights = Graph(scope), {name: parameter.value for name, parameter in parameters.items()}
    cells, output, given = (f"{scope}/{name}" for name in ("cells", "output", "gates"))
    summed = step("Add", given, step("MatMul", output, weights["recurrent_weights"].T))
    g, *gates = step.split(summed, [layer.cells] * 4)

    def gate(index: int, state: str) -> str:
        if not layer.peepholes:
            return step("Sigmoid", gates[index])
        peeped = step("Mul", state, weights["peepholes"].reshape(3, -1)[index])
        return step("Sigmoid", step("Add", gates[index], peeped))

    c = step("Add", step("Mul", step("Tanh", g), gate(0, cells)), step("Mul", cells, gate(1, cells)))
    if layer.cell_clip:
        c = step("Clip", c, *(np.array(sign * layer.cell_clip, np.float32) for sign in (-1, 1)))
    r = step("Mul", gate(2, c), step("Tanh", c))
    if layer.projection:
        r = step("MatMul", r, weights["projection"].T)

    return step.finished(
        _ports((cells, layer.cells), (output, layer.width), (given, 4 * layer.cells)),
        _ports((c, layer.cells), (r, layer.width), (step("Identity", r), layer.width)),
    )


def lstm(graph: Graph, layer: Lstm, x: str) -> str:
    outputs, start = [], [np.zeros(width, np.float32) for width in (layer.cells, layer.width)]
    for reverse, parameters in enumerate(layer.directions):
        gates = graph("Gemm", x, parameters["input_weights"].value, parameters["bias"].value, transB=1)
        order = {"scan_input_directions": [reverse], "scan_output_directions": [reverse]}
        body = _lstm_step(gates, layer, parameters)
        outputs.append(graph.several(3, "Scan", *start, gates, body=body, num_scan_inputs=1, **order)[2])
    return graph.join(outputs)


def recurrent(graph: Graph, layer: Recurrent, x: str) -> str:
    sums = graph("Gemm", x, layer.input_weights.value, layer.bias.value, transB=1)
    step, previous, given = Graph(sums), f"{sums}/output", f"{sums}/sum"
    y = step(
        layer.function.title(), step("Add", given, step("MatMul", previous, layer.recurrent_weights.value.T))
    )
    inputs = _ports((previous, layer.units), (given, layer.units))
    body = step.finished(inputs, _ports((y, layer.units), (step("Identity", y), layer.units)))
    return graph.several(2, "Scan", np.zeros(layer.units, np.float32), sums, body=body, num_scan_inputs=1)[1]
