"""The reference workloads as tnet recipes; torch_peer.py has the same networks in PyTorch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from tnet.backends.windows import Windows

SGD = {"learning_rate": 0.1, "momentum": 0.9, "weight_decay": 1e-6}
GPU_STEPS = 200


@dataclass(frozen=True)
class Workload:
    width: int
    hidden: list[Any]
    classes: int
    batch: int
    cpu_steps: int  # of an epoch, which then takes a second or two

    def steps(self, device: str) -> int:
        return self.cpu_steps if device == "cpu" else GPU_STEPS

    def recipe(self, archive: Path, epochs: int) -> dict[str, Any]:
        return {
            "data": {"train": archive, "valid": 0},
            "network": [*self.hidden, {"type": "linear", "units": self.classes}, "softmax"],
            "sgd": SGD | {"batch_size": self.batch},
            "schedule": {"type": "constant", "epochs": epochs},
            "export": [],
        }

    def write_archive(self, path: Path, device: str) -> None:
        random, frames = np.random.default_rng(0), self.batch * self.steps(device)
        with h5py.File(path, "w") as file:
            file["features"] = random.standard_normal((frames, self.width), np.float32)
            file["labels"] = random.integers(self.classes, size=frames)


def _sigmoid(units: int, kind: str = "linear", **options: int) -> list[Any]:
    return [{"type": kind, "units": units, **options}, "sigmoid"]


_BLOCKS = [layer for units in (128, 40) for layer in _sigmoid(23 * units, "discrete_linear", blocks=23)]
_CNN = [
    {"type": "reshape", "shape": [11, 40, 3]},
    *({"type": "conv", "filters": 64, "size": [5, 5]}, "relu", {"type": "max_pool", "size": [1, 3, 1]}),
    *({"type": "conv", "filters": 128, "size": [3, 3]}, "relu"),
    {"type": "max_pool", "size": [2, 2, 2], "step": [1, 2, 2]},
    *({"type": "linear", "units": 1024}, "relu"),
]
WORKLOADS = {
    "mlp": Workload(598, _sigmoid(1024), 135, batch=960, cpu_steps=40),
    "dnn": Workload(440, _sigmoid(2048) * 6, 3370, batch=256, cpu_steps=4),
    "blocks": Workload(1173, _BLOCKS + _sigmoid(1024), 135, batch=512, cpu_steps=40),
    "cnn": Workload(1320, _CNN, 2000, batch=256, cpu_steps=10),
}

# For single operators.
CALLS = {"cpu": 2, "cuda": 50}
ROWS = 256
POOLINGS = {
    "1D": Windows((7, 36, 64), (1, 3, 1), (1, 3, 1)),
    "2D": Windows((8, 36, 64), (2, 3, 1), (2, 3, 1)),
    "3D": Windows((5, 10, 128), (2, 2, 2), (1, 2, 2)),
}
REDUCTIONS = [(1 << rows, 1 << 25 - rows) for rows in range(20, 4, -1)]
SQUARES = [(1 << side, 1 << side) for side in range(5, 14)]
