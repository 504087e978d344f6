"""ONNX Runtime on the reference networks."""

from pathlib import Path

import numpy as np
import onnxruntime

from benchmarks.timing import seconds_per_call

_PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}


def supports(device: str) -> bool:
    return _PROVIDERS[device] in onnxruntime.get_available_providers()


def inference_speed(path: Path, device: str, batches: int) -> float:
    options = {"use_tf32": "0"} if device == "cuda" else {}  # the others infer in fp32 too
    session = onnxruntime.InferenceSession(path, providers=[(_PROVIDERS[device], options)])
    x = np.random.default_rng(0).standard_normal(session.get_inputs()[0].shape, np.float32)
    return len(x) / seconds_per_call(lambda: session.run(None, {"x": x}), lambda: None, batches)
