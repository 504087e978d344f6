"""The reference workloads as tnet recipes; torch_peer.py has the same networks in PyTorch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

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
WORKLOADS = {
    "mlp": Workload(598, _sigmoid(1024), 135, batch=960, cpu_steps=40),
    "dnn": Workload(440, _sigmoid(2048) * 6, 3370, batch=256, cpu_steps=4),
    "blocks": Workload(1173, _BLOCKS + _sigmoid(1024), 135, batch=512, cpu_steps=40),
}
