"""Frames and targets in the form that the ops read."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from tnet.backends.arguments import Targets
from tnet.backends.ops import Ops
from tnet.base.errors import TnetError
from tnet.corpus.labelled import target_kind
from tnet.engine.plan import Frames
from tnet.speech.frames import FrameBatch


def reach_of(offsets: NDArray[np.int64]) -> NDArray[np.int32]:
    """For each frame, how many frames of its utterance lie before and after it."""
    lengths = np.diff(offsets)
    before = np.arange(offsets[-1]) - np.repeat(offsets[:-1], lengths)
    reach = np.stack([before, np.repeat(lengths - 1, lengths) - before], axis=1)
    return reach.clip(max=np.iinfo(np.int32).max).astype(np.int32)


def as_targets(data: FrameBatch, blocks: Sequence[int]) -> Targets:
    """Labels that count within their task become columns of the whole output."""
    kind, columns = target_kind(data), data.columns
    values, weights = (
        None if column is None else column.astype(np.float32, copy=False)
        for column in (columns.get("targets", columns.get("target_weights")), columns.get("weights"))
    )
    ids, tasks = None, kind == "labels" and columns[kind].ndim == 2
    if kind != "targets":
        ids = columns[kind].astype(np.int32)
        ids = ids if ids.ndim == 2 else ids[:, None]
        if tasks:
            ids += np.where(ids >= 0, list(accumulate(blocks[:-1], initial=0)), 0).astype(np.int32)
    return Targets(ids, values, weights, accuracy_by_block=tasks)


def counted(targets: Targets, frames: int) -> NDArray[np.bool_]:
    """Which frames are not ignored."""
    labelled = np.ones(frames, bool) if targets.ids is None else (targets.ids >= 0).any(axis=1)
    return labelled if targets.weights is None else labelled & (targets.weights > 0)


def check_some_count(some: object, source: str) -> None:
    if not some:
        raise TnetError(f"{source}: every frame is ignored (label -1 or weight 0); label some")


def host_targets(data: FrameBatch, blocks: Sequence[int]) -> Targets:
    targets = as_targets(data, blocks)
    check_some_count(counted(targets, len(data.features)).any(), data.source)
    return targets


def class_counts(targets: Targets, classes: int) -> NDArray[np.float64]:
    """The weighted targets of each class, added up."""
    mass = (
        np.ones(targets.ids.shape) if targets.values is None and targets.ids is not None else targets.values
    )
    assert mass is not None
    mass = mass if targets.weights is None else mass * targets.weights[:, None]
    if targets.ids is None:
        return np.asarray(mass.sum(axis=0, dtype=np.float64))
    return np.bincount(targets.ids[targets.ids >= 0], mass[targets.ids >= 0], classes).astype(np.float64)


def on_device(ops: Ops, targets: Targets) -> Targets:
    hosts = (targets.ids, targets.values, targets.weights)
    ids, values, weights = (None if host is None else ops.constant(host) for host in hosts)
    return replace(targets, ids=ids, values=values, weights=weights)


def place(ops: Ops, data: FrameBatch, targets: Targets | None) -> Frames:
    """The whole corpus on the device, unspliced."""
    features = ops.constant(data.features.astype(ops.master_dtype, copy=False))
    reach = ops.constant(reach_of(data.offsets))
    return Frames(features, reach, targets and on_device(ops, targets), data.offsets)
