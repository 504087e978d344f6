"""Weights in 8 bits, by ONNX Runtime's dynamic quantiser."""

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path


def quantized(model: bytes, exact: Sequence[str]) -> bytes:
    """Quantise a serialised model's weights.

    The nodes named in `exact` stay in float32, and so do convolutions, which 8 bits would slow down.
    """
    from onnxruntime import quantization

    # The quantiser logs to the root logger, and would set that up for the whole program if it had no handler.
    logging.root.addHandler(silence := logging.NullHandler())
    try:
        with tempfile.TemporaryDirectory() as folder:
            source, target = Path(folder, "float32.onnx"), Path(folder, "int8.onnx")
            source.write_bytes(model)
            quantization.quantize_dynamic(
                source,
                target,
                op_types_to_quantize=["MatMul", "Gather"],
                per_channel=True,
                reduce_range=True,  # x86 processors without VNNI saturate on weights that use all 8 bits
                weight_type=quantization.QuantType.QInt8,
                nodes_to_exclude=list(exact),
                extra_options={"EnableSubgraph": True},
            )
            return target.read_bytes()
    finally:
        logging.root.removeHandler(silence)
