"""The reference workloads as tnet recipes; torch_peer.py and ctc_peer.py have them in PyTorch."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from tnet.backends.geometry import Windowing

SGD = {"learning_rate": 0.1, "momentum": 0.9, "weight_decay": 1e-6}
ADAMW = {"learning_rate": 1e-3, "weight_decay": 0.05, "clip_norm": 5}
STRIDE = 3  # of the recognisers
GPU_STEPS = 200
INFERENCE_BATCH = 1024  # of the peers
_PIECE_VALUES = 1 << 24


@dataclass(frozen=True)
class Workload:
    width: int
    hidden: list[Any]
    classes: int
    batch: int
    cpu_steps: int  # of an epoch, which then takes a second or two
    streams: int = 0  # of a recurrent network
    vocabulary: int = 0
    utterance: int = 512  # frames, in an archive of labelled frames

    def on(self, device: str) -> "Workload":
        return self

    def steps(self, device: str) -> int:
        return self.cpu_steps if device == "cpu" else GPU_STEPS

    def recipe(self, archive: Path, epochs: int) -> dict[str, Any]:
        sizes = (
            {"streams": self.streams, "steps": self.batch // self.streams}
            if self.streams
            else {"batch_size": self.batch}
        )
        return {
            "data": {"train": archive, "valid": 0},
            "network": [*self.hidden, {"type": "linear", "units": self.classes}, "softmax"],
            "sgd": SGD | sizes,
            "schedule": {"type": "constant", "epochs": epochs},
            "export": [],
        }

    def write_archive(self, path: Path, device: str) -> None:
        self.write_frames(path, self.batch * self.steps(device))

    def write_frames(self, path: Path, frames: int) -> None:
        random, piece = np.random.default_rng(0), _PIECE_VALUES // self.width
        with h5py.File(path, "w") as file:
            features = file.create_dataset(
                "features", (frames, self.width), "i8" if self.vocabulary else "f4"
            )
            for start in range(0, frames, piece):
                shape = (min(piece, frames - start), self.width)
                features[start : start + piece] = (
                    random.integers(self.vocabulary, size=shape)
                    if self.vocabulary
                    else random.standard_normal(shape, np.float32)
                )
            if self.streams:
                # Two utterances on each stream, so no row is padding, as none is for the peer.
                file["offsets"] = np.linspace(0, frames, 2 * self.streams + 1).astype(int)
            else:
                file["offsets"] = [*range(0, frames, self.utterance), frames]
            file["labels"] = random.integers(self.classes, size=frames)


@dataclass(frozen=True)
class Recognizer(Workload):
    """Trained with CTC and AdamW on whole utterances. `batch` is the most frames, with their padding."""

    utterance: int = INFERENCE_BATCH  # as the peers take it, since attention's cost grows with it
    block: str = ""
    units: int = 0
    blocks: int = 0

    def on(self, device: str) -> "Recognizer":
        return self if device == "cpu" else replace(self, units=256, blocks=12, batch=20_000)

    def steps(self, device: str) -> int:
        return self.cpu_steps if device == "cpu" else GPU_STEPS // 5

    def recipe(self, archive: Path, epochs: int) -> dict[str, Any]:
        def linear(units: int) -> dict[str, Any]:
            return {"type": "linear", "units": units}

        front = {
            "tdnnf": [linear(self.units), "relu", "batch_norm"],
            "conformer": [linear(2 * self.units), "relu", linear(self.units)],
        }[self.block]
        blocks = {"type": self.block, "blocks": self.blocks}
        return {
            "data": {"train": archive, "valid": 0},
            "objective": "ctc",
            "aligned_loss": 0,
            "network": [
                *({"type": "splice", "context": 2}, {"type": "subsample", "factor": STRIDE}, *front),
                *(blocks | ({"bottleneck": 96} if self.block == "tdnnf" else {}), "linear", "softmax"),
            ],
            "augment": {"spec_augment": True},
            "optimizer": "adamw",
            "sgd": ADAMW | {"batch_frames": self.batch},
            "schedule": {"type": "constant", "epochs": epochs},
            "export": [],
        }

    def utterances(self, device: str) -> list[tuple[NDArray[np.float32], NDArray[np.int64]]]:
        """Noise and letters, with the mean, spread and limits of AN4's lengths, and its letters a frame."""
        random = np.random.default_rng(0)
        lengths = random.gamma(4.9, 54, self.batch * self.steps(device) // 265).clip(68, 638).astype(int)
        return [
            (random.standard_normal((length, self.width), np.float32), random.integers(26, size=length // 14))
            for length in lengths
        ]

    def write_archive(self, path: Path, device: str) -> None:
        features, letters = zip(*self.utterances(device), strict=True)
        with h5py.File(path, "w") as file:
            file["features"], file["offsets"] = np.concatenate(features), np.cumsum([0, *map(len, features)])
            file["transcripts"] = np.array([bytes((ids + ord("a")).tolist()) for ids in letters])


def _sigmoid(units: int, kind: str = "linear", **options: int) -> list[Any]:
    return [{"type": kind, "units": units, **options}, "sigmoid"]


def _words(rows: int) -> Workload:
    hidden = [
        {"type": "embedding", "vocabulary": rows, "units": 200},
        {"type": "lstm", "cells": 200, "peepholes": False},
    ]
    return Workload(3, hidden, 1000, batch=35 * 64, cpu_steps=16, streams=64, vocabulary=rows)


_LSTMP = {"type": "lstm", "cells": 800, "projection": 512, "peepholes": False}
FEW_WORDS = _words(6_000)
SMALL = Workload(40, _sigmoid(64), 10, batch=1024, cpu_steps=1000)  # so that reading is much of the work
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
    "lstmp": Workload(40, [_LSTMP] * 2, 3370, batch=20 * 64, cpu_steps=2, streams=64),
    "words": _words(600_000),
}
RECOGNIZERS = {
    name: Recognizer(40, [], 28, batch=2000, cpu_steps=40, block=name, units=units, blocks=blocks)
    for name, units, blocks in (("tdnnf", 256, 8), ("conformer", 96, 4))
}
WORKLOADS |= RECOGNIZERS

# For single operators.
CALLS = {"cpu": 2, "cuda": 50}
PRODUCT_SIDE = {"cpu": 2048, "cuda": 4096}
ROWS = 256
POOLINGS = {
    "1D": Windowing((7, 36, 64), (1, 3, 1), (1, 3, 1)),
    "2D": Windowing((8, 36, 64), (2, 3, 1), (2, 3, 1)),
    "3D": Windowing((5, 10, 128), (2, 2, 2), (1, 2, 2)),
}
REDUCTIONS = [(1 << rows, 1 << 25 - rows) for rows in range(20, 4, -1)]
SQUARES = [(1 << side, 1 << side) for side in range(5, 14)]
