"""Shares out memory: first to the network and its batches, then to frames, which may be streamed."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from pydantic import ByteSize

from tnet.backends.host import free_host_memory, size_text, used_host_memory
from tnet.backends.ops import Ops
from tnet.base.errors import TnetError
from tnet.components.base import Memory
from tnet.engine.batching import Batching
from tnet.training.assembly import Assembly
from tnet.training.data.dataset import Dataset
from tnet.training.data.loader import Loader, frame_bytes, stored_bytes
from tnet.training.data.shards import Shards, smallest_shard
from tnet.training.data.shares import held_rows
from tnet.training.learner import Learner
from tnet.training.loop.epoch import Epoch
from tnet.training.report.sample import sample_offsets, shown_data
from tnet.training.transcripts import MOST_ALIGNED_FRAMES

log = logging.getLogger(__name__)

_SHARE_HELD_WHOLE = 0.75
_LARGEST_DEFAULT = 4 << 30  # larger shards would mix the data no better
#: The batch shapes of later epochs are foreseen until so many utterances or epochs have been drawn.
_MOST_FORESEEN_UTTERANCES, _MOST_FORESEEN_EPOCHS = 200_000, 200
_ALIGNER_BYTES = 300  # for each frame that the quick aligner takes
_BATCH_KEYS = {
    Memory.NONE: "sgd.batch_size",
    Memory.PAST: "sgd.streams or sgd.steps",
    Memory.WHOLE: "sgd.streams, or cut the utterances",
}


def _validation_data(assembly: Assembly) -> Dataset | None:
    """Return the data that scores an epoch. Newbob needs some, and falls back on the training data."""
    return assembly.valid or (assembly.train if assembly.recipe.settings.schedule.type == "newbob" else None)


def _loaders(assembly: Assembly, ops: Ops, capacities: Sequence[int]) -> tuple[Loader, Loader | None]:
    """Make the loaders of training and validation, which hold `capacities` frames at a time."""
    network, dataset, validated = assembly.network, assembly.train, _validation_data(assembly)
    blocks = assembly.objective.blocks(network)
    shards = Shards(assembly.batching, dataset.offsets, capacities[0], bool(assembly.augmentation))
    train = Loader(ops, dataset, blocks, shards, assembly.augmentation, assembly.is_large)
    if not validated:
        return train, None
    offsets = train.shards.offsets if validated is dataset else validated.offsets
    batching = Batching.for_inference(network, offsets, ops, assembly.objective.transcribed)
    if validated is dataset:
        return train, train.for_scoring(batching)
    shards = Shards.for_scoring(batching, offsets, capacities[-1], ops.ranks.size)
    return train, Loader(ops, validated, blocks, shards, shared=assembly.is_large)


class Needs(NamedTuple):
    """The bytes that a run takes on its device."""

    weights: int  # with their optimiser
    batches: int
    frames: int


def device_needs(assembly: Assembly, ops: Ops, capacities: Sequence[int] | None = None) -> Needs:
    """Record the steps of all epochs on ops that only count.

    `capacities` are the frames in memory at a time. Without them, the tables of the order are not counted.
    """
    sizer, settings = ops.sizer(), assembly.recipe.settings
    loaders = _loaders(assembly, sizer, capacities or [dataset.frames for dataset in assembly.datasets])
    frames = sizer.allocated
    learner = Learner(assembly, sizer, *loaders)
    weights = sizer.allocated - frames
    epochs = min(
        settings.schedule.epochs,
        _MOST_FORESEEN_EPOCHS,
        _MOST_FORESEEN_UTTERANCES // len(assembly.train.places),
    )
    shapes_vary = assembly.batching.memory is Memory.WHOLE and (
        assembly.augmentation or not loaders[0].shards.whole
    )
    numbers = range(max(1, epochs) + 1 if shapes_vary else 1)
    passes = [(learner.training, Epoch(settings.seed, number, settings.sgd.shuffle)) for number in numbers]
    for loop, epoch in [*passes, *((loop, Epoch()) for loop in learner.loops[1:])]:
        for outline in loop.outlines(epoch):
            groups = (
                outline.groups if capacities else [replace(group, capacity=1) for group in outline.groups]
            )
            loop.steps.replayer.prepare(replace(outline, groups=groups))
    batches = learner.arena.allocated + sum(loop.steps.replayer.peak_bytes for loop in learner.loops)
    before = sizer.allocated
    offsets = np.unique(sample_offsets(assembly.network, shown_data(assembly.network, assembly.datasets[-1])))
    if offsets[-1]:
        learner.forwarder.prepare(offsets)
    return Needs(weights, batches + sizer.allocated - before, frames)


def peak_memory(assembly: Assembly, ops: Ops, learner: Learner) -> tuple[int, int]:
    """Return the most bytes that a run will take on its device, and this process on its host.

    What Python, the kernels and an epoch's recorded steps take is measured, on a new `learner`.
    """
    settings, loaders = assembly.recipe.settings, [loop.loader for loop in learner.loops]
    loaders = loaders if assembly.valid else loaders[:1]
    on_device = (
        sum(device_needs(assembly, ops, [loader.shards.capacity for loader in loaders])) + ops.overhead
    )
    for outline in learner.training.outlines(Epoch(settings.seed, 1, settings.sgd.shuffle)):
        learner.training.steps.replayer.prepare(outline)
    weights, fixed = (
        sum(parameter.value.nbytes for parameter in assembly.network.parameters()),
        used_host_memory(),
    )
    if ops.shares_host_memory:  # the other buffers are not yet touched, and so take no memory
        fixed -= weights + sum(loader.loaded_bytes for loader in loaders)
    copies = 2 if settings.schedule.average > 1 else 1  # for the mean, or the best network read back
    training = (
        on_device * ops.shares_host_memory + copies * weights + sum(loader.host_bytes for loader in loaders)
    )
    aligning = _ALIGNER_BYTES * min(assembly.train.frames, MOST_ALIGNED_FRAMES) if assembly.aligns() else 0
    return on_device, fixed + max(training, aligning)


def _room_for_frames(assembly: Assembly, ops: Ops) -> int:
    """Return the bytes that the device has left for frames, or refuse a network that does not fit."""
    weights, batches, _ = device_needs(assembly, ops)
    free = min(ops.ranks.allgather(ops.free_memory()))
    if ops.shares_host_memory:  # the weights themselves are in memory already
        free += sum(parameter.value.nbytes for parameter in assembly.network.parameters())
    if weights + batches > free:
        keys = (
            "sgd.batch_frames, or cut the utterances"
            if assembly.batching.budget
            else _BATCH_KEYS[assembly.network.memory]
        )
        with assembly.recipe.document.at("sgd" if batches > weights else "network"):
            raise TnetError(
                f"training needs {size_text(weights + batches)} ({size_text(weights)} for weights and "
                f"momentum, {size_text(batches)} for batches), but {ops.description} has "
                f"{size_text(free)} free; lower " + (keys if batches > weights else "the layers' units")
            )
    return free - weights - batches


def _free_on_host(ops: Ops) -> int:
    """Return the least memory that any rank may still take on its host."""
    return min(ops.ranks.allgather(free_host_memory() // ops.ranks.local_size))


def _default_budget(ops: Ops, room: int, whole: float) -> int | None:
    """Return the bytes for streamed frames, or None to hold them all.

    The figure is round, so that one machine always gives the same shards.
    """
    if whole <= _SHARE_HELD_WHOLE * room:
        return None
    room = min(room, _free_on_host(ops))
    return min(_LARGEST_DEFAULT, 1 << max(1, room // 2).bit_length() - 1)


def _costs(assembly: Assembly) -> list[tuple[int, int]]:
    """Return the bytes of a frame in each data set: when that is held whole, and when it is streamed."""
    blocks = assembly.objective.blocks(assembly.network)
    parts = zip(assembly.datasets, (assembly.augmentation, None), strict=False)
    return [
        frame_bytes(dataset, blocks, assembly.batching.by_utterance, changed) for dataset, changed in parts
    ]


def _capacities(assembly: Assembly, ranks: int, budget: int) -> list[int]:
    """Return how many frames of training and of validation are in memory at a time.

    Validation gets a quarter of the budget, or what training leaves.
    """
    batching, datasets, costs = assembly.batching, assembly.datasets, _costs(assembly)
    whole = [dataset.frames * cost[0] for dataset, cost in zip(datasets, costs, strict=True)]
    shapes = [(max(ranks, batching.shape[0]), batching.shape[1]), (ranks, 1)]
    # A shard cuts an utterance of over half its size, but one with a transcript must stay whole.
    uncut = [2 * int(np.diff(dataset.offsets).max()) if dataset.spelling else 0 for dataset in datasets]
    least = [
        min(whole_bytes, max(frames, smallest_shard(replace(batching, shape=shape))) * cost[1])
        for whole_bytes, shape, frames, cost in zip(whole, shapes, uncut, costs, strict=False)
    ]
    if budget < sum(least):
        key = "sgd.streams" if batching.memory else "sgd.batch_size"
        key = "sgd.batch_frames and cut the longest utterances" if batching.budget else key
        raise TnetError(
            f"the frames of one batch need {sum(least):,} bytes; raise data.memory, or lower {key}"
        )
    valid = (
        min(whole[1], max(budget // 4, budget - whole[0], least[1]), budget - least[0])
        if assembly.valid
        else 0
    )
    return [
        dataset.frames if share >= whole_bytes else share // cost[1]
        for dataset, share, whole_bytes, cost in zip(
            datasets, (budget - valid, valid), whole, costs, strict=False
        )
    ]


def _own_share(assembly: Assembly, ops: Ops) -> float:
    """Return about what share of one process's memory for frames each rank needs."""
    if ops.ranks.size == 1 or not assembly.is_large:
        return 1
    train, augmentation = assembly.train, assembly.augmentation
    shards = Shards(assembly.batching, train.offsets, train.frames, bool(augmentation))
    return max(1 / ops.ranks.size, held_rows(shards, augmentation, ops.ranks.size) / train.frames)


def make_loaders(assembly: Assembly, ops: Ops) -> tuple[tuple[Loader, Loader | None], ByteSize | None]:
    """Make the loaders of training and validation. Also return the `data.memory` that gives these."""
    data, datasets, room = assembly.recipe.settings.data, assembly.datasets, _room_for_frames(assembly, ops)
    whole = sum(dataset.frames * cost[0] for dataset, cost in zip(datasets, _costs(assembly), strict=True))
    share = _own_share(assembly, ops)
    budget = data.memory or _default_budget(ops, room, share * whole)
    with assembly.recipe.document.at("data", "memory"):
        if (needed := share * min(whole, budget or whole)) > room:
            raise TnetError(
                f"the frames would take {size_text(needed)}, but {ops.description} has "
                f"{size_text(room)} left beside the network; lower data.memory"
            )
        if budget is None or whole <= budget:
            return _loaders(assembly, ops, [dataset.frames for dataset in datasets]), data.memory
        capacities, blocks = (
            _capacities(assembly, ops.ranks.size, budget),
            assembly.objective.blocks(assembly.network),
        )
        pairs = zip(datasets, capacities, strict=True)
        staged = share * sum(
            frames * stored_bytes(dataset, blocks) for dataset, frames in pairs if frames < dataset.frames
        )
        if staged > (free := _free_on_host(ops)):  # for a GPU they are pinned, and cannot be swapped out
            raise TnetError(
                f"streaming would take {size_text(staged)} of the host's memory in each process, but only "
                f"{size_text(free)} is free; lower data.memory"
            )
    log.info("the frames would take %s, so they are streamed through %s", size_text(whole), size_text(budget))
    return _loaders(assembly, ops, capacities), ByteSize(budget)
