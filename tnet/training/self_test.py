"""Proving a device: small networks are trained and run on it, and the results compared with known ones."""

import logging
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from numpy.typing import NDArray

from tnet.backends.ops import Ops
from tnet.engine.graphs import ctc_graph
from tnet.engine.hmm.search import Search
from tnet.formats.hdf5 import archive
from tnet.formats.utterances import Utterances, offsets_of
from tnet.inference.batched import forward_groups
from tnet.training.recipe.settings import load_recipe
from tnet.training.trainer import run_recipe

#: How far a figure may be from the known one. The figures are near 1 in size.
TOLERANCES = {"fp32": 1e-3, "tf32": 1e-2, "bf16": 5e-2}
_LENGTHS, _WIDTH, _CLASSES, _WORDS, _FIGURES = (23, 9, 30, 17, 12, 21), 12, 5, 20, 6
_TRANSCRIPTS = ("ab ca", "b", "abba cab", "cc a", "", "bac")
_SETTINGS = (
    "data.valid=0",
    "export=[]",
    "schedule={type: constant, epochs: 1}",
    "sgd={learning_rate: 0.5, momentum: 0.5, weight_decay: 0.01}",
)


@dataclass(frozen=True)
class Family:
    """An entry of self_test.yaml, which explains the fields."""

    network: list[Any]
    data: str = "frames"
    settings: list[str] = field(default_factory=list)
    align: list[int] = field(default_factory=list)
    known: list[float] = field(default_factory=list)


def families() -> dict[str, Family]:
    entries = yaml.safe_load((files(__package__) / "self_test.yaml").read_text("utf-8"))
    return {name: Family(**entry) for name, entry in entries.items()}


def _utterances(kind: str) -> Utterances:
    random, frames = np.random.RandomState(0), sum(_LENGTHS)  # whose numbers no release of NumPy changes
    labels = random.randint(_CLASSES, size=frames)
    features = (random.randn(frames, _WIDTH) + random.randn(_CLASSES, _WIDTH)[labels]).astype(np.float32)
    columns: dict[str, dict[str, NDArray[Any]]] = {
        "frames": {"features": features, "labels": labels},
        "targets": {"features": features, "targets": np.tanh(features[:, :_CLASSES])},
        "utterances": {"features": features, "labels": np.repeat([0, 1, 2, 3, 4, 1], _LENGTHS)},
        "transcripts": {"features": features},
        "ids": {
            "features": labels[:, None] * random.randint(_WORDS // _CLASSES, size=(frames, 2)),
            "labels": labels,
        },
    }
    said = list(_TRANSCRIPTS) if kind == "transcripts" else None
    return Utterances(
        "self-test", columns[kind], offsets_of(_LENGTHS), list(map(str, _LENGTHS)), transcripts=said
    )


def _path_scores(ops: Ops, utterances: list[NDArray[np.float32]], labels: list[int]) -> NDArray[np.float64]:
    """A frame's mean score on the best path, half as reported and half as found along that path.

    The path itself would not do for a figure, since rounding may tip it.
    """
    graph, scores = ctc_graph(labels, blank=0), np.zeros(len(utterances))
    for each in Search(ops).best_paths(utterances, [graph] * len(utterances), lambda given: given):
        along = utterances[each.utterance][np.arange(len(each.values)), graph.units[each.values]]
        scores[each.utterance] = (each.log_likelihood / len(along) + along.mean()) / 2
    return scores


def figures(family: Family, ops: Ops) -> NDArray[np.float64]:
    """Random projections of the trained network's outputs, which a wrong op in either pass will move."""
    data, log = _utterances(family.data), logging.getLogger("tnet.training")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        with tempfile.TemporaryDirectory() as folder:
            archive.write([data], path := Path(folder, "data.h5"))
            recipe = {"data": {"train": str(path)}, "network": family.network}
            network = run_recipe(
                load_recipe(recipe, [*_SETTINGS, *family.settings]), Path(folder, "run"), ops
            )
    finally:
        log.setLevel(level)
    groups = forward_groups(ops, network, [data], logarithm=bool(network.softmax))
    if family.align:
        return _path_scores(ops, [rows for group in groups for _, rows in group.each()], family.align)
    outputs = np.concatenate([group.features for group in groups]).ravel()
    return np.asarray(np.random.RandomState(1).randn(_FIGURES, len(outputs)) @ outputs / len(outputs) ** 0.5)


def _verdicts(family: Family, devices: Mapping[str, Ops]) -> Iterator[tuple[bool, str]]:
    for precision, ops in devices.items():
        try:
            found = figures(family, ops)
        except Exception as error:  # whatever a driver or a compiler raises; the other families still tell
            yield False, f"{precision} failed ({type(error).__name__}: {' '.join(str(error).split()):.300})"
            continue
        distance = np.abs(found - family.known).max() if family.known else np.inf
        right = bool(distance <= TOLERANCES[precision])
        shown = "" if right else f", with {found.round(5).tolist()}"
        yield right, f"{precision} off by {distance:.0e}{shown}"


def check(family: Family, devices: Mapping[str, Ops]) -> tuple[bool, str]:
    """Whether a family is right at each of a device's precisions, and the details."""
    right, details = zip(*_verdicts(family, devices), strict=True)
    return all(right), "; ".join(details)
