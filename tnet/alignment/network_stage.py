"""The second stage of training: a small network on the Gaussians' labels, as an ordinary training run."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from tnet.backends.ops import Ops
from tnet.components.network import Network
from tnet.engine.hmm.flat_start import Labels
from tnet.engine.hmm.observations import Norm
from tnet.engine.hmm.topology import FILLER, Topology
from tnet.formats.hdf5 import archive
from tnet.speech.frames import Matrix, grouped
from tnet.training import trainer
from tnet.training.recipe.settings import load_recipe

log = logging.getLogger(__name__)

_FRAMES_SEEN, _EPOCHS = 1_000_000, (2, 6)
_HIDDEN = [{"type": "linear", "units": 256}, "relu"]
_LAYERS = [{"type": "splice", "context": 2}, *_HIDDEN, *_HIDDEN, "linear", "softmax"]

Example = tuple[Matrix, Labels]


def _with_disturbed(examples: Sequence[Example], norm: Norm, seed: int) -> Iterator[Example]:
    random = np.random.default_rng(seed)
    for observations, labels in examples:
        yield observations, labels
        yield norm.disturbed(observations, random), labels


def _write(path: Path, examples: Iterable[Example], phones: Sequence[str]) -> str:
    states = (f"{phone}_{state + 1}" for phone in phones for state in range(Topology.states))
    items = (
        (str(at), {"features": observations, "labels": np.where(labels == FILLER, -1, labels)})
        for at, (observations, labels) in enumerate(examples)
    )
    archive.write(grouped(str(path), items, ["<pause>", "<filler>", *states]), path)
    return str(path)


def train_network(
    ops: Ops,
    learnt: Sequence[Example],
    held: Sequence[Example],
    phones: Sequence[str],
    norm: Norm,
    work: Path,
    seed: int,
) -> Network:
    """Train the network, also on a disturbed copy of each example, so that it suits other recordings."""
    log.info("network: on the Gaussians' labels")
    epochs = int(np.clip(_FRAMES_SEEN // (2 * sum(len(labels) for _, labels in learnt)), *_EPOCHS))
    recipe = {
        "data": {
            "train": _write(work / "train.h5", _with_disturbed(learnt, norm, seed), phones),
            "valid": _write(work / "valid.h5", held, phones),
        },
        "network": _LAYERS,
        "sgd": {"learning_rate": 0.3, "momentum": 0.9, "batch_size": 256},
        "schedule": {"type": "cosine", "epochs": epochs},
        "seed": seed,
        "export": [],
    }
    folder = work / "network"

    def lasting(record: logging.LogRecord) -> bool:
        """Drop the log lines that name the folder, which is removed at the end."""
        return record.levelno > logging.INFO or str(folder) not in record.getMessage()

    trainer.log.addFilter(lasting)
    try:
        return trainer.run_recipe(load_recipe(recipe), folder, ops, resume=folder.exists())
    finally:
        trainer.log.removeFilter(lasting)
