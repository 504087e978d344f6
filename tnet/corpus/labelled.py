"""Labelled frames: checking them against each other and a network, and joining them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import TnetError, located
from tnet.components.network import Network
from tnet.engine.objectives.base import Objective
from tnet.engine.objectives.cross_entropy import CrossEntropy
from tnet.speech.features import check_same
from tnet.speech.frames import FrameBatch, check_classes, offsets_of


def check_values(part: FrameBatch) -> None:
    part.check_finite()
    for name in ("weights", "target_weights"):
        if name in part.columns:
            part.refuse(part.columns[name] < 0, name, f"'{name}' holds {{}}; make it 0 or more")
    if (kind := target_kind(part)) in ("labels", "target_ids"):
        part.refuse(
            part.columns[kind] < -1, kind, "the label is {}; count classes from 0, and use -1 to ignore"
        )


def target_kind(part: FrameBatch) -> str:
    return next((name for name in CrossEntropy.targets if name in part.columns), "features")


def _layout(part: FrameBatch) -> str:
    kind = target_kind(part)
    shape = part.columns[kind].shape[1:]
    width = f" of width {shape[0]}" if shape and kind != "target_ids" else ""
    return f"{part.features.shape[1]} features a frame and '{kind}'{width}"


def check_alike(parts: Sequence[FrameBatch]) -> list[str] | None:
    """Refuse archives that cannot be meant for one network, and return their class names."""
    for part in parts:
        if _layout(part) != _layout(parts[0]):
            raise TnetError(
                f"{part.source} has {_layout(part)}, but {parts[0].source} has {_layout(parts[0])}; "
                "make all archives the same way"
            )
    from_audio = [part for part in parts if part.audio]
    for part in from_audio:
        with located(part.source):
            check_same(part.audio, from_audio[0].audio, from_audio[0].source)
    named = [part for part in parts if part.classes is not None]
    for part in named:
        check_classes(part, named[0].classes, named[0].source)
    return named[0].classes if named else None


def check_htk_processing(part: FrameBatch, wanted: str | None, owner: str) -> None:
    """Refuse HTK features that were normalised in another way than those of `owner`, where both are known."""
    if part.htk_processing and wanted and part.htk_processing != wanted:
        raise TnetError(
            f"{part.source}: the HTK processing of these features is '{part.htk_processing}', but that of "
            f"{owner} is '{wanted}'; give the --htk-config that the training data was packed with"
        )


def check_targets(part: FrameBatch, blocks: Sequence[int], probabilities: bool) -> None:
    """`blocks` are the widths of the network's softmax blocks, or its one output width."""
    kind, outputs = target_kind(part), sum(blocks)
    column = part.columns[kind]
    if kind == "targets":
        if column.shape[1] != outputs:
            raise TnetError(
                f"{part.source}: 'targets' has {column.shape[1]} columns but the network has {outputs} "
                "outputs; "
                "make them equal"
            )
        if probabilities:
            part.refuse(
                column < 0, kind, "the target {} is no probability; use 'objective: mse' for such targets"
            )
    elif kind == "labels" and column.ndim == 2:
        if column.shape[1] != len(blocks):
            raise TnetError(
                f"{part.source}: 'labels' has {column.shape[1]} tasks but the output has {len(blocks)} "
                "block(s); "
                "use cross-entropy and end the network in a block_softmax with one size for each task"
            )
        complaint = (
            f"the label {{}} is outside its task's outputs (sizes {list(blocks)}); correct it or 'sizes'"
        )
        part.refuse(column >= np.array(blocks), kind, complaint)
    else:
        remedy = "correct it, or give the last layer more units"
        complaint = f"the label {{}} is outside the {outputs} outputs (0 to {outputs - 1}); {remedy}"
        part.refuse(column >= outputs, kind, complaint)


def _column(part: FrameBatch, name: str, widest: int) -> NDArray[Any]:
    if name == "weights":
        return part.columns.get(name, np.ones(len(part.features), np.float32))
    if name in ("target_ids", "target_weights"):
        column = part.columns[name].astype(np.int64 if name == "target_ids" else np.float32)
        return np.pad(
            column, ((0, 0), (0, widest - column.shape[1])), constant_values=-(name == "target_ids")
        )
    return part.columns[name]


def conformed(part: FrameBatch, joined: FrameBatch) -> FrameBatch:
    """`part` with the columns that it has in `joined`."""
    widest = joined.columns["target_ids"].shape[1] if "target_ids" in joined.columns else 0
    return replace(part, columns={name: _column(part, name, widest) for name in joined.columns})


def join(parts: Sequence[FrameBatch]) -> FrameBatch:
    if len(parts) == 1:
        return parts[0]
    names = {name for part in parts for name in part.columns}
    widest = max(part.columns["target_ids"].shape[1] for part in parts) if "target_ids" in names else 0
    transcribed = all(part.transcripts for part in parts)
    speakers, recordings = (
        [name for part in parts for name in getattr(part, kind) or [""] * len(part.names)]
        for kind in ("speakers", "recordings")
    )
    return FrameBatch(
        ", ".join(part.source for part in parts),
        {name: np.concatenate([_column(part, name, widest) for part in parts]) for name in names},
        offsets_of(np.concatenate([np.diff(part.offsets) for part in parts])),
        [name for part in parts for name in part.names],
        speakers if any(speakers) else None,
        recordings=recordings if any(recordings) else None,
        transcripts=[text for part in parts for text in part.transcripts or []] if transcribed else None,
    )


def bad_ids(features: Any, vocabulary: int) -> tuple[Any, str]:
    """Which features an embedding cannot look up, and the complaint about one."""
    bad = (features < -1) | (features >= vocabulary) | (features % 1 != 0)
    remedy = "correct it, or raise 'vocabulary'"
    return bad, f"the id {{}} is outside the vocabulary (0 to {vocabulary - 1}, or -1 for none); {remedy}"


def check_features(part: FrameBatch, network: Network) -> None:
    check_htk_processing(part, network.htk_processing, "the network")
    with located(part.source):
        network.check_input(part.features.shape[1])
    if network.vocabulary:
        bad, complaint = bad_ids(part.features, network.vocabulary)
        part.refuse(bad, "features", complaint)


def check_head(head: FrameBatch, network: Network, objective: Objective, owner: str) -> None:
    """What can be known without reading a frame."""
    check_features(head, network)
    if objective.targets:
        check_classes(head, network.classes, owner)
        check_targets(head, objective.blocks(network), objective.probabilities)


def check_one_target_each(part: FrameBatch) -> None:
    """A pooling network learns from each utterance's first frame, so the others must not say more."""
    kind, firsts = target_kind(part), np.repeat(part.offsets[:-1], np.diff(part.offsets))
    part.refuse(
        part.columns[kind] != part.columns[kind][firsts],
        kind,
        "the target changes to {}, but the network gives one answer for the whole utterance; "
        "pack with --utterance-labels, or use a network without statistics_pool",
    )
