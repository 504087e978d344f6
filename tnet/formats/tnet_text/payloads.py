"""What follows each of TNet's own tags."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.components.base import Component
from tnet.components.columns import Copy, Transpose
from tnet.components.linear import DiscreteLinear, SharedLinear
from tnet.components.rbm import Rbm
from tnet.components.sequence.recurrent import Recurrent
from tnet.components.softmax import BlockSoftmax
from tnet.components.splice import Splice
from tnet.formats.tnet_text.tokens import Tokens

#: A layer's options, and the values of those of its parameters that the file has.
Payload = tuple[dict[str, Any], dict[str, NDArray[np.float32]]]


def read_payload(tokens: Tokens, tag: str, outputs: int, inputs: int) -> Payload:
    """Read what follows a tag and its sizes."""
    units = {"units": outputs}
    match tag:
        case "<biasedlinearity>" | "<sparselinearity>":
            values = {"weights": tokens.matrix(outputs, inputs), "bias": tokens.vector(outputs)}
            for name in ("mask", "accumulator") if tag == "<sparselinearity>" else ():
                if tokens.peek() == "m":
                    values[name] = tokens.matrix(outputs, inputs)
            return units, values
        case "<sharedlinearity>":
            count = tokens.count("the number of instances")
            if outputs % count or inputs % count:
                raise tokens.error(
                    f"{count} instances do not divide {outputs} and {inputs}; correct the count"
                )
            weights, bias = tokens.matrix(outputs // count, inputs // count), tokens.vector(outputs // count)
            return units | {"instances": count}, {"weights": weights, "bias": bias}
        case "<discretelinearity>":
            blocks = [tokens.matrix() for _ in range(tokens.count("the number of blocks"))]
            heights, widths = zip(*(block.shape for block in blocks), strict=True)
            values = {
                "weights": np.concatenate([block.ravel() for block in blocks]),
                "bias": tokens.vector(sum(heights)),
            }
            return {"inputs": widths, "outputs": heights}, values
        case "<blocklinearity>":
            matrix = tokens.matrix()
            if inputs % matrix.shape[1]:
                raise tokens.error(
                    f"{matrix.shape[1]} columns do not divide {inputs} inputs; correct the header"
                )
            count = inputs // matrix.shape[1]
            return {"blocks": count, "units": count * len(matrix)}, {"matrix": matrix}
        case "<rbm>" | "<rbmsparse>":
            options: dict[str, Any] = {side: tokens.word("bern or gauss") for side in ("visible", "hidden")}
            values = {
                "weights": tokens.matrix(outputs, inputs),
                "visible_bias": tokens.vector(inputs),
                "bias": tokens.vector(outputs),
            }
            if tag == "<rbmsparse>":
                options["sparsity_cost"] = tokens.word("the sparsity cost")
            return units | options, values
        case "<recurrent>":
            left, right = map(
                np.ascontiguousarray, np.hsplit(tokens.matrix(outputs, inputs + outputs), [inputs])
            )
            return units, {"input_weights": left, "recurrent_weights": right, "bias": tokens.vector(outputs)}
        case "<blocksoftmax>":
            return {"sizes": tokens.integers()}, {}
        case "<expand>":
            return {"offsets": tokens.integers()}, {}
        case "<copy>":
            return {"columns": [number - 1 for number in tokens.integers()]}, {}
        case "<transpose>":
            return {"frames": tokens.count("the number of frames")}, {}
        case "<bias>" | "<window>":
            return {}, {"shift" if tag == "<bias>" else "scale": tokens.vector(inputs)}
    return {}, {}


def items_of(layer: Component) -> list[Any]:
    """List a layer's words, vectors and matrices, in the order of the file."""
    stored = [parameter.value for parameter in layer.parameters.values()]
    match layer:
        case SharedLinear():
            return [layer.instances, *stored]
        case DiscreteLinear():
            return [len(layer.matrices()), *layer.matrices(), layer.bias.value]
        case Rbm():
            cost = [] if layer.sparsity_cost is None else [layer.sparsity_cost]
            return [f"{layer.visible} {layer.hidden}", *stored, *cost]
        case Recurrent():
            return [np.hstack(stored[:2]), stored[2]]
        case BlockSoftmax():
            return [np.array(layer.sizes)]
        case Splice():
            return [np.array(layer.times)]
        case Copy():
            return [layer.sources + 1]
        case Transpose():
            return [layer.frames]
    return stored
