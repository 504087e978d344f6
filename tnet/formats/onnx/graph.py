"""An ONNX graph under construction. Only this file needs the `onnx` package."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tnet.base.version import VERSION
from tnet.formats.onnx.quantization import quantized

#: A value's name, element type and shape.
Port = tuple[str, DTypeLike, Sequence[int | str]]
# Old enough for the runtimes that people have deployed.
_OPSET, _IR_VERSION = 17, 8
FLOAT, DOUBLE, _INT64 = 1, 11, 7  # among ONNX's element types
G = TypeVar("G", bound="Graph")


def ints(values: Any) -> NDArray[np.int64]:
    return np.array(values, np.int64)


def floats(values: Any) -> NDArray[np.float32]:
    return np.array(values, np.float32)


class Graph:
    """Collects nodes: calling it adds one, and gives the name of its output.

    Names start with `scope`. An array among a node's inputs is a constant.
    """

    def __init__(self, scope: str = "", int8: bool = False, takes_optional: bool = False) -> None:
        """With `int8`, the model is quantised when it is serialised."""
        import onnx

        self._onnx, self.scope = onnx, scope
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._inputs: list[Port] = []
        self._outputs: list[Port] = []
        self.int8, self._exact = int8, list[str]()
        self._takes_optional, self._optional = takes_optional, set[str]()

    def subgraph(self, scope: str, kind: type[G]) -> G:
        """Start a graph for the body of a node. It is quantised as this one is."""
        inner = kind(scope, self.int8)
        inner._exact = self._exact
        return inner

    def input(self, name: str, dtype: DTypeLike, *shape: int | str) -> str:
        """Declare an input of the model. A string in `shape` names a length that may vary."""
        self._inputs.append((name, dtype, shape))
        return name

    def optional_input(self, name: str, default: NDArray[Any]) -> str:
        """Declare an input that may be left out. A model with fixed inputs has only the default."""
        if not self._takes_optional:
            return self._value(default)
        name += "_" * len(self._optional)
        self._optional.add(name)
        self.input(name, default.dtype, *default.shape)
        branches = {}
        for key, operator, value in (("then", "OptionalGetElement", name), ("else", "Identity", default)):
            inner = Graph(f"{self.scope}/{key}")
            result = (inner(operator, value), default.dtype, default.shape)
            branches[f"{key}_branch"] = inner.finished([], [result])
        return self("If", self("OptionalHasElement", name), **branches)

    def output(self, x: str, name: str, dtype: DTypeLike, *shape: int | str) -> None:
        """Declare `x` as an output of the model."""
        self._nodes.append(self._onnx.helper.make_node("Identity", [x], [name]))
        self._outputs.append((name, dtype, shape))

    def _value(self, value: str | NDArray[Any]) -> str:
        if isinstance(value, str):
            return value
        name = f"{self.scope}/constant{len(self._constants)}"
        self._constants.append(self._onnx.numpy_helper.from_array(value, name))
        return name

    def several(self, count: int, operator: str, *inputs: str | NDArray[Any], **attributes: Any) -> list[str]:
        """Add a node with `count` outputs."""
        name = f"{self.scope}/{operator}{len(self._nodes)}"
        outputs, names = [f"{name}.{index}" for index in range(count)], list(map(self._value, inputs))
        self._nodes.append(self._onnx.helper.make_node(operator, names, outputs, name, **attributes))
        return outputs

    def __call__(self, operator: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        return self.several(1, operator, *inputs, **attributes)[0]

    def layer(self, add: Callable[["Graph", Any, str], str], layer: Any, x: str) -> str:
        """Add a layer by its function. A graph that streams does more."""
        return add(self, layer, x)

    def rows(self, x: str, *shape: int) -> str:
        """Reshape `x` to as many rows of this shape as it fills."""
        return self("Reshape", x, ints([-1, *shape]))

    def columns(self, x: str, first: int, end: int) -> str:
        return self("Slice", x, ints([first]), ints([end]), ints([-1]))

    def padded(self, x: str, least: int, rank: int) -> tuple[str, str]:
        """Add zeros to `x` if it has fewer than `least` rows. Give it, and whether it had enough."""
        lack = self("Max", self("Sub", ints([least]), self("Shape", x, end=1)), ints([0]))
        pads = self("Mul", lack, ints(np.arange(2 * rank) == rank))
        return self("Pad", x, pads), self("Equal", lack, ints([0]))

    def rows_if(self, condition: str, x: str) -> str:
        """Keep all rows of `x` if the condition holds, and otherwise none."""
        end = self("Mul", self("Shape", x, end=1), self("Cast", condition, to=_INT64))
        return self("Slice", x, ints([0]), end, ints([0]))

    def exact_product(self, x: str, matrix: NDArray[Any]) -> str:
        """Multiply in float32 even under `int8`, for a fixed transform whose input has a wide range."""
        y = self("MatMul", x, matrix)
        self._exact.append(self._nodes[-1].name)
        return y

    def split(self, x: str, widths: Sequence[int]) -> list[str]:
        return self.several(len(widths), "Split", x, ints(widths), axis=-1)

    def join(self, parts: Sequence[str]) -> str:
        return self("Concat", *parts, axis=-1)

    def finished(self, inputs: Sequence[Port], outputs: Sequence[Port]) -> Any:
        """Make ONNX's graph of the nodes so far."""
        helper = self._onnx.helper
        ports = (
            [
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
                for name, dtype, shape in side
            ]
            for side in (inputs, outputs)
        )
        graph = helper.make_graph(self._nodes, self.scope, *ports, self._constants)
        for port in graph.input:
            if port.name in self._optional:
                port.type.CopyFrom(helper.make_optional_type_proto(port.type))
        return graph

    def serialized(self, metadata: dict[str, str]) -> bytes:
        """Serialise the whole model, with the inputs and outputs that were declared."""
        helper, self.scope = self._onnx.helper, "network"
        model = helper.make_model(
            self.finished(self._inputs, self._outputs),
            opset_imports=[helper.make_opsetid("", _OPSET)],
            ir_version=_IR_VERSION,
            producer_name="tnet",
            producer_version=VERSION,
        )
        helper.set_model_props(model, metadata)
        content = bytes(model.SerializeToString())
        return quantized(content, self._exact) if self.int8 else content
