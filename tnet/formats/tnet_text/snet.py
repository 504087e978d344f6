"""Export to an SNet/STK transform."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import TnetError
from tnet.base.files import write_text
from tnet.components.base import Component
from tnet.components.columns import BlockTransform, Transpose
from tnet.components.linear import Linear, SharedLinear
from tnet.components.normalize import ShiftScale
from tnet.components.softmax import BlockSoftmax
from tnet.components.splice import Splice
from tnet.formats.decimals import spaced


def _numbers(tag: str, values: NDArray[np.float32]) -> str:
    return f"<{tag}> {' '.join(map(str, values.shape))}\n{spaced(values.ravel())}\n"


def _numbered(count_tag: str, tag: str, parts: Sequence[str]) -> str:
    return f"<{count_tag}> {len(parts)}\n" + "".join(
        f"<{tag}> {n}\n{part}" for n, part in enumerate(parts, 1)
    )


def _blocks(parts: Sequence[str]) -> list[str]:
    return [_numbered("NumBlocks", "Block", parts) + "\n"]


def layers_of(layer: Component) -> list[str]:
    """Give the text of the SNet layers that one layer becomes."""
    width = layer.input_width
    match layer:
        case SharedLinear():
            parts = [_numbers("XForm", layer.weights.value), _numbers("Bias", layer.bias.value)]
            return _blocks([_numbered("NumLayers", "Layer", parts)] * layer.instances)
        case Linear(kind="linear"):
            return [_numbers("Xform", layer.weights.value), _numbers("Bias", layer.bias.value)]
        case BlockTransform():
            return _blocks([_numbers("XForm", layer.matrix.value)] * layer.blocks)
        case BlockSoftmax():
            return _blocks([f"<Softmax> {size}\n" for size in layer.sizes])
        case ShiftScale():
            return [
                _numbers("Bias" if name == "shift" else "Window", parameter.value)
                for name, parameter in layer.parameters.items()
            ]
        case Transpose():
            return [f"<Transpose> {layer.frames} {width // layer.frames}\n"]
        case Splice():
            first, span = min(layer.times), max(layer.times) - min(layer.times) + 1
            ranges = " ".join(
                f"{(time - first) * width + 1}:{(time - first + 1) * width}" for time in layer.times
            )
            return [f"<Stacking> {span} {width}\n", f"<Copy> {layer.output_width} {span * width}\n{ranges}\n"]
        case Component(kind="sigmoid" | "softmax" | "log"):
            return [f"<{layer.kind.title()}> {width}\n"]
    raise TnetError(f"SNet has no {layer.kind} layer; leave it out, or keep the network in another format")


def write(layers: Sequence[str], path: Path) -> None:
    write_text(path, '~x "NNetsFwdComplete"\n' + _numbered("NumLayers", "Layer", layers))
