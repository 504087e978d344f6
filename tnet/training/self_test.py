"""Tests a device by training and running small networks on it, and comparing with known results."""

import json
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
from tnet.components.base import create
from tnet.components.network import Network
from tnet.components.pretrained import ChannelNorm, PositionalConv, Positions, StridedConv
from tnet.engine.graphs import ctc_graph
from tnet.engine.hmm.search import Search
from tnet.formats.hdf5 import archive
from tnet.inference.forward import forward_batches
from tnet.speech.features import AudioSettings
from tnet.speech.frames import FrameBatch, offsets_of
from tnet.training.recipe.settings import load_recipe
from tnet.training.trainer import run_recipe

#: How far a figure may be from the known one. The figures are near 1 in size.
TOLERANCES = {"fp32": 1e-3, "tf32": 1e-2, "bf16": 5e-2}
_FIGURES = 6
_PRETRAINED = {layer.kind: layer for layer in (StridedConv, ChannelNorm, PositionalConv, Positions)}
_SETTINGS = (
    "data.valid=0",
    "export=[]",
    "schedule={type: constant, epochs: 1}",
    "sgd={learning_rate: 0.5, momentum: 0.5, weight_decay: 0.01}",
)


@dataclass(frozen=True)
class _Size:
    """The shape of a family's random data."""

    lengths: tuple[int, ...]
    width: int
    classes: int
    words: int
    words_a_frame: int
    transcripts: tuple[str, ...]


_LETTERS = "".join(chr(0x4E00 + index) for index in range(136))  # an alphabet wider than a warp's share
_SIZES = {
    "small": _Size((23, 9, 30, 17, 12, 21), 12, 5, 20, 2, ("ab ca", "b", "abba cab", "cc a", "", "bac")),
    # A warp takes up to 128 values of a row, or 256 in bf16, and the states of up to 15 letters.
    "large": _Size((150, 137), 144, 264, 528, 8, (_LETTERS[:70], _LETTERS[70:])),
}


@dataclass(frozen=True)
class Family:
    """An entry of self_test.yaml, which explains the fields."""

    network: list[Any]
    data: str = "frames"
    size: str = "small"
    settings: list[str] = field(default_factory=list)
    slice_bytes: int | None = None
    pretrained: bool = False
    align: list[int] = field(default_factory=list)
    known: list[float] = field(default_factory=list)


def families() -> dict[str, Family]:
    """Read the networks of self_test.yaml, by name."""
    entries = yaml.safe_load((files(__package__) / "self_test.yaml").read_text("utf-8"))
    return {name: Family(**entry) for name, entry in entries.items()}


def _utterances(kind: str, size: _Size) -> FrameBatch:
    """Make a family's random data."""
    random, frames = np.random.RandomState(0), sum(size.lengths)  # whose numbers no release of NumPy changes
    labels = random.randint(size.classes, size=frames)
    noise, means = random.randn(frames, size.width), random.randn(size.classes, size.width)
    features = (noise + means[labels]).astype(np.float32)
    utterance_labels = np.repeat([0, 1, 2, 3, 4, 1][: len(size.lengths)], size.lengths)
    multiples = random.randint(size.words // size.classes, size=(frames, size.words_a_frame))
    columns: dict[str, dict[str, NDArray[Any]]] = {
        "frames": {"features": features, "labels": labels},
        "targets": {"features": features, "targets": np.tanh(np.tile(features, 2)[:, : size.classes])},
        "utterances": {"features": features, "labels": utterance_labels},
        "filterbanks": {"features": features, "labels": utterance_labels},
        "transcripts": {"features": features},
        "ids": {"features": labels[:, None] * multiples, "labels": labels},
    }
    texts, names = list(size.transcripts) if kind == "transcripts" else None, list(map(str, size.lengths))
    audio = AudioSettings(num_mel_bins=size.width) if kind == "filterbanks" else None
    return FrameBatch(
        "self-test", columns[kind], offsets_of(size.lengths), names, transcripts=texts, audio=audio
    )


def _trained(family: Family, data: FrameBatch, ops: Ops) -> tuple[Network, float]:
    """Train the family's network for an epoch, without the trainer's log. Return it with its loss."""
    log = logging.getLogger("tnet.training")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "data.h5")
            archive.write([data], path)
            recipe = {"data": {"train": str(path)}, "network": family.network}
            run = Path(folder, "run")
            network = run_recipe(load_recipe(recipe, [*_SETTINGS, *family.settings]), run, ops)
            return network, json.loads((run / "metrics.jsonl").read_bytes().splitlines()[-1])["train_loss"]
    finally:
        log.setLevel(level)


def _pretrained(entries: list[dict[str, Any]], width: int) -> Network:
    """Make a network with random weights, which may have the layers that only pretrained encoders have."""
    random, layers = np.random.RandomState(2), []
    for entry in entries:
        kind, options = entry["type"], {key: value for key, value in entry.items() if key != "type"}
        layer = (_PRETRAINED[kind](**options) if kind in _PRETRAINED else create(kind, options)).connect(
            width
        )
        for parameter in layer.parameters.values():
            shape = parameter.value.shape
            parameter.value[...] = random.randn(*shape) / (shape[-1] ** 0.5 if len(shape) > 1 else 1)
        if isinstance(layer, StridedConv):  # which derives some weights from others
            layer.fill(layer.weights.value.reshape(layer.filters, layer.size, layer.channels).mT.copy())
        layers.append(layer)
        width = layer.output_width
    return Network(layers)


def _path_scores(ops: Ops, utterances: list[NDArray[np.float32]], labels: list[int]) -> NDArray[np.float64]:
    """Return each utterance's mean score on its best path, half as reported and half as recomputed.

    The path itself would not do for a figure, since rounding may tip it.
    """
    graph, scores = ctc_graph(labels, blank=0), np.zeros(len(utterances))
    for path in Search(ops).best_paths(utterances, [graph] * len(utterances), lambda given: given):
        along = utterances[path.utterance][np.arange(len(path.values)), graph.units[path.values]]
        scores[path.utterance] = (path.log_likelihood / len(along) + along.mean()) / 2
    return scores


def figures(family: Family, ops: Ops) -> NDArray[np.float64]:
    """Return random projections of the network's outputs, which a wrong op in either pass will move."""
    size, usual_slice = _SIZES[family.size], ops.slice_bytes
    data = _utterances(family.data, size)
    ops.slice_bytes = family.slice_bytes or usual_slice
    try:
        if family.pretrained:
            network, loss = _pretrained(family.network, size.width), np.nan
        else:
            network, loss = _trained(family, data, ops)
        groups = forward_batches(ops, network, [data], logarithm=bool(network.softmax))
        utterances = [rows for group in groups for _, rows in group.each()]
    finally:
        ops.slice_bytes = usual_slice
    if family.align:
        return _path_scores(ops, utterances, family.align)
    if family.pretrained:  # the patches of an utterance's last row pass its end
        utterances = [rows[:-1] for rows in utterances]
    outputs = np.concatenate(utterances).ravel()
    directions = np.random.RandomState(1).randn(_FIGURES, len(outputs)) / len(outputs) ** 0.5
    if family.size == "small":
        return np.asarray(directions @ outputs)
    # So many outputs stay near their mean, and would hardly move a figure. Some sums reach only the loss.
    return np.append(directions @ (outputs - outputs.mean()) / outputs.std(), np.log(loss))


def _results(family: Family, devices: Mapping[str, Ops]) -> Iterator[tuple[bool, str]]:
    """Yield whether a family is right at each precision, with the details."""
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
    """Tell whether a family is right at all of a device's precisions, and give the details."""
    right, details = zip(*_results(family, devices), strict=True)
    return all(right), "; ".join(details)
