"""Where a classifier goes wrong: accuracy by class, confusions, and the phone error rate."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein

from tnet.backends.ops import Ops
from tnet.components.network import Network
from tnet.formats.hdf5.archive import Archive, read_stream
from tnet.inference.decoding.segments import Smoother, block_ranges, class_name
from tnet.inference.decoding.selection import Selection
from tnet.inference.forward import ForwardPass
from tnet.inference.results import assumed_shift
from tnet.inference.scoring.detection import Detection
from tnet.speech.frames import FrameBatch

Classes = NDArray[np.int64]
_CONFUSIONS, WORST = 10, 10
_LONGEST_COMPARISON = 2000  # in phones; the work grows with its square


@dataclass(frozen=True)
class ClassScore:
    name: str
    frames: int
    accuracy: float


@dataclass(frozen=True)
class Confusion:
    label: str
    answer: str
    frames: int


@dataclass(frozen=True, order=True)
class Mistake:
    """An utterance that a pooling network got wrong."""

    label_probability: float
    name: str
    label: str
    answer: str
    probability: float


@dataclass(frozen=True)
class Breakdown:
    """The errors by class. What a pooling network gives for an utterance counts as one frame."""

    classes: list[ClassScore]  # those that occur, from the commonest down
    confusions: list[Confusion]
    phones: int  # 0 where the labels are no sequence of phones
    phone_errors: int
    detection: Detection | None = None  # for two classes, or where some are chosen
    worst: list[Mistake] = field(default_factory=list)


def _changes(classes: Classes) -> Classes:
    return np.flatnonzero(np.diff(classes, prepend=-2))


def phone_errors(labels: Classes, answers: Classes) -> tuple[int, int]:
    """Count an utterance's phones and errors. A run of one class is a phone, and -1 is left out."""
    answers = np.where(labels < 0, -1, answers)
    cuts = _changes(labels)[_LONGEST_COMPARISON::_LONGEST_COMPARISON]
    phones = errors = 0
    for pair in zip(np.split(labels, cuts), np.split(answers, cuts), strict=True):
        wanted, found = (runs[runs >= 0] for runs in (side[_changes(side)] for side in pair))
        phones, errors = phones + len(wanted), errors + Levenshtein.distance(wanted.tolist(), found.tolist())
    return phones, errors


def _labels(group: FrameBatch, kind: str, blocks: list[tuple[int, int]]) -> Classes:
    """Give the output that each frame should have, in a column for each task; -1 if it is ignored."""
    column = group.columns[kind]
    if kind == "labels":
        firsts = [first for first, _ in blocks] if column.ndim == 2 else [0]
        labels = column.astype(np.int64).reshape(len(column), len(firsts))
        labels = np.where(labels < 0, -1, labels + firsts)
    else:
        ids = column.astype(np.int64) if kind == "target_ids" else None
        mass = column if ids is None else group.columns["target_weights"] * (ids >= 0)
        if ids is not None and ids.shape[1] > 1:  # repeated ids add up
            mass = np.stack([(mass * (ids == own[:, None])).sum(1) for own in ids.T], axis=1)
        labels = mass.argmax(axis=1)[:, None]
        labels = labels if ids is None else np.take_along_axis(ids, labels, 1)
        labels = np.where(mass.any(axis=1, keepdims=True), labels, -1)
    return (
        np.where(group.columns["weights"][:, None] > 0, labels, -1) if "weights" in group.columns else labels
    )


def mistakes(
    network: Network, names: Sequence[str], labels: Classes, probabilities: NDArray[Any], first: int = 0
) -> Iterator[Mistake]:
    """List the wrong ones among utterances of one row. The probabilities start at the output `first`."""
    for name, label, row in zip(names, labels.tolist(), probabilities, strict=True):
        if 0 <= label - first < len(row) and label != (answer := first + int(row.argmax())):
            classes = class_name(network, label), class_name(network, answer)
            yield Mistake(float(row[label - first]), name, *classes, float(row.max()))


class _Tally:
    """Counts the pairs of label and answer that occur. A table of all pairs could not be held."""

    def __init__(self, network: Network) -> None:
        self._network, self._frames = network, Counter[tuple[int, int]]()
        self._weights: dict[tuple[int, int], float] = defaultdict(float)

    def add(self, labels: Classes, answers: Classes, weights: NDArray[Any] | None) -> None:
        counted, width = labels >= 0, self._network.output_width
        codes, which, counts = np.unique(
            (labels * width + answers)[counted], return_inverse=True, return_counts=True
        )
        sums = counts if weights is None else np.bincount(which, weights[counted])
        for code, count, weight in zip(codes.tolist(), counts.tolist(), sums.tolist(), strict=True):
            self._frames[divmod(code, width)] += count
            self._weights[divmod(code, width)] += weight

    def classes(self) -> Iterator[ClassScore]:
        frames, weights = Counter[int](), defaultdict[int, float](float)
        for pair, count in sorted(self._frames.items()):
            frames[pair[0]] += count
            weights[pair[0]] += self._weights[pair]
        for label, count in frames.most_common():
            accuracy = self._weights.get((label, label), 0) / weights[label]
            yield ClassScore(class_name(self._network, label), count, accuracy)

    def confusions(self) -> Iterator[Confusion]:
        wrong = sorted((-count, pair) for pair, count in self._frames.items() if pair[0] != pair[1])
        for count, (label, answer) in wrong[:_CONFUSIONS]:
            yield Confusion(class_name(self._network, label), class_name(self._network, answer), -count)


def break_down(
    ops: Ops, network: Network, path: Path, penalty: float, selection: Selection | None = None
) -> Breakdown | None:
    """Break down the errors on an archive that fits the network. Dense targets of a regression have none."""
    with Archive(path) as archive:
        kinds = [kind for kind in ("target_ids", "labels", "targets") if kind in archive.datasets]
        shift = archive.frame_shift
        if not network.softmax and "targets" in kinds:
            return None
        if not network.classes and len(archive.classes or []) == network.output_width:
            network = Network(network.layers, archive.classes, audio=network.audio)
    blocks, tally, phones, errors = block_ranges(network), _Tally(network), 0, 0
    # Within one block, logits rank classes and paths as their softmax does, and cost less.
    logits = bool(network.softmax) and len(blocks) == 1 and len(network.layers) > 1
    outputs = ForwardPass(ops, network, bool(network.softmax) and not logits, not logits)(read_stream(path))
    # A language model's labels are a word a frame, and without a softmax there is nothing to smooth.
    pools, worst = network.timing.pools, list[Mistake]()
    smoother = Smoother(network, penalty) if network.softmax and not (network.vocabulary or pools) else None
    selection, detection = selection or Selection(), None
    if smoother and len(blocks) == 1 and (network.output_width == 2 or selection.keep):
        detection = Detection(
            network, selection, shift * network.timing.stride if shift else assumed_shift(network, path)
        )

    def tallied(batch: FrameBatch) -> FrameBatch:
        labels = _labels(batch, kinds[0], blocks)
        scored = blocks if labels.shape[1] > 1 else [(0, network.output_width)]
        for own, (first, end) in zip(labels.T, scored, strict=True):
            scores = batch.features[:, first:end]
            tally.add(own, first + scores.argmax(axis=1), batch.columns.get("weights"))
            if pools and network.softmax:
                names = [name for name, rows in batch.each() if len(rows)]
                shares = np.exp(scores - np.logaddexp.reduce(scores, axis=1, keepdims=True))
                worst[:] = heapq.nsmallest(WORST, [*worst, *mistakes(network, names, own, shares, first)])
        return replace(batch, columns={"features": batch.features, "labels": labels})

    scores = outputs.map(lambda batch: tallied(batch) if len(batch.features) else batch)
    for _, frames in scores:
        parts = []
        for block in frames.columns if frames.length else ():
            parts.append(block["labels"])
            if smoother:
                smoother.feed(block["features"])
        if not (smoother and parts):
            continue
        own = np.concatenate(parts)
        for viterbi, (first, end) in zip(smoother.passes, blocks, strict=True):
            segments = viterbi.segments()
            label, start, stop = segments.T
            inside = np.where((own >= first) & (own < end), own - first, -1).max(axis=1)
            counts = phone_errors(inside, np.repeat(label, stop - start))
            phones, errors = phones + counts[0], errors + counts[1]
            if detection:
                detection.add(inside, segments)
        smoother.reset()
    return Breakdown(list(tally.classes()), list(tally.confusions()), phones, errors, detection, worst)
