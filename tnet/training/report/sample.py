"""Runs a network on a little data, and keeps what the report shows of it."""

from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.backends.ops import Ops
from tnet.components.network import Network
from tnet.inference.batched import Forwarder
from tnet.inference.decoding.segments import block_ranges
from tnet.inference.scoring.breakdown import WORST, Mistake, mistakes
from tnet.speech.frames import FrameBatch
from tnet.training.data.dataset import Dataset

_MOST_OUTPUTS, _MOST_ACTIVATIONS, _MOST_PRODUCTS = 1 << 23, 1 << 25, 1 << 35
_SAMPLE_FRAMES, _POOLED_SAMPLE_FRAMES = 20_000, 50_000
_SHOWN_FRAMES, _SHOWN_WORDS, _SHOWN_COLUMNS, _SHOWN_CLASSES, _SHOWN_TASKS = 300, 20, 96, 30, 6

Ids = NDArray[np.int64]


@dataclass(frozen=True)
class TaskSample:
    """One softmax block. A class is a column of the whole output, and -1 is no label."""

    labels: Ids
    guesses: Ids


@dataclass(frozen=True)
class Excerpt:
    """The start of one utterance. Each array has a row for each frame."""

    name: str
    length: int  # of the utterance, as far as the sample holds it
    features: NDArray[Any]
    targets: NDArray[Any] | None  # if they are no classes
    task: TaskSample | None
    outputs: NDArray[np.float32]
    classes: Ids | None  # of each column of `outputs`, if they are classes


@dataclass(frozen=True)
class Sample:
    """Holds what a network made of a little data."""

    frames: int
    utterances: int
    tasks: dict[int, TaskSample]  # by the number of the block; only those with labels
    excerpt: Excerpt | None
    worst: list[Mistake] = field(default_factory=list)


def shown_data(network: Network, dataset: Dataset) -> FrameBatch:
    """Read the utterances that the report's sample is taken from."""
    return (
        dataset.scattered(_POOLED_SAMPLE_FRAMES) if network.timing.pools else dataset.sample(_SAMPLE_FRAMES)
    )


def sample_offsets(network: Network, data: FrameBatch) -> NDArray[np.int64]:
    """Return the offsets of as much of the start of `data` as takes little time and memory."""
    offsets = data.offsets.clip(max=_affordable_frames(network))
    # A part of a pooled utterance would get another answer.
    return data.offsets[data.offsets == offsets] if network.timing.pools else offsets


def take_sample(forwarder: Forwarder, data: FrameBatch) -> Sample:
    """Run a network on the start of `data`."""
    network = forwarder.network
    offsets = sample_offsets(network, data)
    frames, lengths = int(offsets[-1]), np.diff(offsets)
    if not frames:
        return Sample(0, 0, {}, None)
    columns = {name: column[:frames] for name, column in data.columns.items()}
    outputs = forwarder(columns["features"], np.unique(offsets))
    if network.timing.thins:
        kept = network.timing.kept(offsets)
        columns = {name: column[kept] for name, column in columns.items()}
        offsets = np.searchsorted(kept, offsets)
        lengths = np.diff(offsets)
    if network.layers[-1].kind == "log_softmax":
        np.exp(outputs, out=outputs)
    blocks = block_ranges(network)
    classifies = network.softmax or ("targets" not in columns and network.layers[-1].kind != "rbm")
    tasks: dict[int, TaskSample] = {}
    for number, (first, end) in enumerate(blocks if classifies else []):
        labels = _labels(columns, number, first, end)
        if (labels >= 0).any():
            tasks[number] = TaskSample(labels, first + outputs[:, first:end].argmax(axis=1))
        if len(tasks) == _SHOWN_TASKS:
            break

    count = int(np.count_nonzero(lengths))
    if network.timing.pools:
        names, worst = list(compress(data.names, lengths)), list[Mistake]()
        for number, block_sample in tasks.items() if network.softmax else ():
            first, end = blocks[number]
            worst += mistakes(network, names, block_sample.labels, outputs[:, first:end], first)
        return Sample(frames, count, tasks, None, sorted(worst)[:WORST])

    wanted = _SHOWN_WORDS if network.vocabulary else network.timing.strides(_SHOWN_FRAMES)
    chosen = int(np.where(lengths > 0, abs(lengths - wanted), np.inf).argmin())
    rows = slice(offsets[chosen], offsets[chosen] + min(wanted, lengths[chosen]))
    task, classes, shown = None, None, _thinned(outputs[rows])
    if tasks:
        number = max(tasks, key=lambda block: np.count_nonzero(tasks[block].labels[rows] >= 0))
        task = TaskSample(tasks[number].labels[rows], tasks[number].guesses[rows])
    elif network.units:
        guesses = outputs[rows].argmax(axis=1)
        task = TaskSample(np.full_like(guesses, -1), guesses)
    if task:
        classes = _by_first_appearance(task)
        shown = outputs[rows, classes]
    targets = _thinned(columns["targets"][rows]) if "targets" in columns and not tasks else None
    features = _thinned(columns["features"][rows])
    excerpt = Excerpt(data.names[chosen], int(lengths[chosen]), features, targets, task, shown, classes)
    return Sample(frames, count, tasks, excerpt)


def _affordable_frames(network: Network) -> int:
    """Return how many frames a network can run for a report."""
    products = sum(parameter.value.size for parameter in network.parameters() if parameter.in_products)
    frames = min(_MOST_OUTPUTS // network.output_width, _MOST_PRODUCTS // (products or 1))
    # The layers hold one batch at a time, so they are a limit only if that is too much.
    held = _MOST_ACTIVATIONS // sum(layer.output_width for layer in network.layers)
    return max(1, frames if held >= Ops.inference_rows else min(frames, held))


def _labels(columns: dict[str, NDArray[Any]], number: int, first: int, end: int) -> Ids:
    """Return each frame's class among the columns of one block. Of soft targets, it is the heaviest."""
    frames = len(columns["features"])
    if "target_ids" in columns:
        ids, mass = columns["target_ids"].astype(np.int64), columns["target_weights"]
    elif "labels" in columns:
        ids, mass = columns["labels"].astype(np.int64).reshape(frames, -1), np.ones(1)
        if columns["labels"].ndim == 2:
            ids = ids[:, number : number + 1] + first
    elif "targets" in columns:
        mass = columns["targets"][:, first:end]
        ids = np.broadcast_to(np.arange(first, end), mass.shape)
    else:
        return np.full(frames, -1)
    mass = np.where((first <= ids) & (ids < end), mass, 0)
    counts = (mass.max(axis=1) > 0) & (columns.get("weights", 1) > 0)
    return np.where(counts, ids[np.arange(frames), mass.argmax(axis=1)], -1)


def _by_first_appearance(task: TaskSample) -> Ids:
    """Return the commonest classes, in an order that makes right answers a staircase."""
    seen = np.concatenate([task.labels[task.labels >= 0], task.guesses])
    _, firsts, counts = np.unique(seen, return_index=True, return_counts=True)
    return seen[np.sort(firsts[np.argsort(-counts, kind="stable")[:_SHOWN_CLASSES]])]


def _thinned(values: NDArray[Any]) -> NDArray[Any]:
    """Return evenly spaced columns, as a copy that does not keep the whole array alive."""
    return values[:, :: -(-values.shape[1] // _SHOWN_COLUMNS)].copy()
