"""Holds data out for validation: whole speakers, else whole recordings, else utterances."""

import logging
import zlib
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import TnetError
from tnet.speech.frames import FrameBatch
from tnet.training.data.dataset import Dataset
from tnet.training.data.groups import ClassPairs, GroupChoice, Indices
from tnet.training.data.trained import NOTHING, Trained
from tnet.training.wording import plural

log = logging.getLogger(__name__)

#: More classes than this in frame labels are states or words. Some are always rare, and choosing utterances
#: by them would bias validation.
_MOST_FRAME_CLASSES = 256
_NAMED_SHARE = 0.5  # of the utterances, which must lie in whole groups for a split to be called by them


def _pieces(dataset: Dataset, column: str) -> Iterator[tuple[int, FrameBatch]]:
    """Yield one column of a data set of whole archives in pieces, each with its first frame."""
    first = 0
    for source in dataset.sources:
        for piece in source.pieces(column):
            yield first, piece
            first += len(piece.columns[column])


def utterance_classes(dataset: Dataset, classes: int) -> ClassPairs:
    """Read which of so many classes occur in each utterance. Each task has classes of its own."""
    found = []
    for first, piece in _pieces(dataset, "labels"):
        labels = piece.columns["labels"].astype(np.int64).reshape(int(piece.offsets[-1]), -1)
        frames, tasks = np.nonzero(labels >= 0)
        own = labels[frames, tasks].clip(max=classes - 1) * labels.shape[1] + tasks
        found.append(ClassPairs.of(dataset.owners(first + frames), own))
    return ClassPairs.of(*map(np.concatenate, zip(*found, strict=True)))


def _originals(dataset: Dataset, classes: int) -> list[int]:
    """Return for each utterance the first one that has the same features, as a copied file has."""
    checksums = [0] * len(dataset.places)
    for first, piece in _pieces(dataset, "features"):
        bounds = np.unique(piece.offsets)
        for owner, (start, end) in zip(dataset.owners(first + bounds[:-1]), pairwise(bounds), strict=True):
            checksums[owner] = zlib.crc32(piece.features[start:end].data, checksums[owner])
    if len(set(checksums)) <= classes:  # such features tell no recordings apart
        return list(range(len(checksums)))
    firsts: dict[int, int] = {}
    return [firsts.setdefault(checksum, index) for index, checksum in enumerate(checksums)]


def _group_names(dataset: Dataset, originals: list[int] | range) -> dict[str, list[str]]:
    """Return each utterance's group, for each kind of group that the archives name, the largest first.

    Utterances of one name, in any archive, count as one recording. An unknown speaker is taken to be another
    speaker of the same recording, or else one who is in no other recording.
    """
    names, lengths = dataset.listed("names"), np.diff(dataset.offsets)
    speakers, recordings = (dataset.listed(kind, gaps=True) for kind in ("speakers", "recordings"))
    own = [recordings[index] or names[index] for index in originals]
    groups = {
        "whole recordings": own,
        "utterances": [f"{names[index]} {lengths[index]}" for index in originals],
    }
    if not any(speakers):
        return groups
    speaker_of = {recording: speaker for recording, speaker in zip(own, speakers, strict=True) if speaker}
    filled = [speakers[index] or speaker_of.get(own[index], f"recording {own[index]}") for index in originals]
    return {"whole speakers": filled, **groups}


def _refined(levels: list[list[str]], pairs: ClassPairs) -> tuple[list[str], NDArray[np.bool_]]:
    """Return the first level's groups, except that a class which lies in one group is split by a later level.

    Also tell for each utterance whether its class was split.
    """
    names, refined = list(levels[0]), np.zeros(len(levels[0]), bool)
    order = np.argsort(pairs.classes, kind="stable")
    for members in np.split(pairs.owners[order], np.flatnonzero(np.diff(pairs.classes[order])) + 1):
        level = next((level for level in levels if len({level[index] for index in members}) > 1), levels[0])
        if level is not levels[0]:
            refined[members] = True
            for index in members:
                names[index] = f"part {level[index]}"
    return names, refined


def _hold_out_ends(dataset: Dataset, fraction: float) -> tuple[Dataset, Dataset]:
    """Split each utterance in two, and hold out the ends."""
    lengths = np.diff(dataset.offsets)
    ends = np.round(fraction * lengths).astype(np.int64)
    ends[lengths.argmax()] = max(1, ends.max())
    cuts = (dataset.offsets[1:] - np.minimum(ends, lengths - 1))[(ends > 0) & (lengths > 1)]
    dataset = dataset.cut(np.union1d(dataset.offsets, cuts))
    held = np.isin(dataset.offsets[:-1], cuts)
    log.info("validation takes the end of each utterance, since whole ones cannot give its share")
    return dataset.select(~held), dataset.select(held)


def _describe(dataset: Dataset, kind: str, held: NDArray[np.bool_], sizes: Indices) -> str:
    """Say what validation takes, and why it is not whole speakers."""
    share = sizes[held].sum() / sizes.sum()
    taken = f"validation takes {held.sum()} of the {len(held)} utterances, {share:.0%} of the data"
    speakers = np.array(dataset.listed("speakers", gaps=True), object)
    known = set(speakers) - {""}
    if kind == "whole speakers":
        unknown = int((speakers == "").sum())
        whole = f"{len(known - set(speakers[~held]))} of {len(known)} speakers"
        gaps = f"; {plural(unknown, 'utterance')} without a speaker go by their recordings" if unknown else ""
        return f"{taken}, as whole speakers: {whole}{gaps}"
    larger = ["speakers"] if len(known) > 1 else []
    if kind == "utterances":
        larger.append("recordings")
    elif not any(dataset.listed("recordings", gaps=True)):
        kind = "utterances"
    if not larger:
        return f"{taken}, as {kind}"
    return (
        f"{taken}, as {kind}, since whole {' or '.join(larger)} cannot give that share with every class; "
        "expect lower figures on new ones"
    )


def hold_out(
    dataset: Dataset,
    fraction: float,
    classes: int = 0,
    pooled: bool = False,
    transcribed: bool = False,
    earlier: Trained = NOTHING,
    by_lot: bool = True,
) -> tuple[Dataset, Dataset]:
    """Split whole archives into training data and about `fraction` of validation data.

    `classes` is the width of the network's output. If that is `pooled`, the share is of the utterances and
    not of the frames. Such utterances, and `transcribed` ones, are never cut. What the network has learnt
    from `earlier` is held out only if nothing else gives the share. `by_lot` is as in `GroupChoice`.
    """
    count, lengths = len(dataset.places), np.diff(dataset.offsets)
    sizes = np.ones_like(lengths) if pooled else lengths
    pairs = ClassPairs(np.arange(count), np.zeros(count, np.int64))
    if classes and "labels" in dataset.head.columns and (pooled or classes <= _MOST_FRAME_CLASSES):
        labelled = utterance_classes(dataset, classes)
        pairs = labelled if len(labelled.owners) else pairs
    one_class_each = bool(np.diff(pairs.owners).all())
    # Classes are often balanced by copying files.
    originals = _originals(dataset, len(set(pairs.classes))) if pooled else range(count)
    levels = _group_names(dataset, originals)
    for spared in dict.fromkeys([earlier, NOTHING]):
        for depth, (kind, names) in enumerate(levels.items()):
            refined = np.zeros(count, bool)
            if one_class_each:
                names, refined = _refined(list(levels.values())[depth:], pairs)
            if refined.mean() > 1 - _NAMED_SHARE:
                continue
            barred = spared.covers(dataset, by_speaker=kind == "whole speakers")
            choice = GroupChoice(names, sizes, pairs, fraction, barred, by_lot)
            if kind == "utterances" or (choice.fits and not (one_class_each and len(choice.missing_classes))):
                break
        if choice.fits:
            break
    if not choice.fits and not (pooled or transcribed) and lengths.max() > 1:
        return _hold_out_ends(dataset, fraction)
    if not (choice.held.any() or choice.hold_smallest()):
        raise TnetError(f"{dataset.name}: there is no utterance to spare for validation; set data.valid to 0")
    log.info(_describe(dataset, kind, choice.held, sizes))
    if known := earlier.covers(dataset, by_speaker=False)[choice.held].sum():
        log.warning(
            "the network has already been trained on %d of them, by their names, so their figures will be "
            "too good; give data.valid an archive of other speakers",
            known,
        )
    if refined.any():
        log.info("classes that have only one speaker or recording are split within it")
    absent = len(set(pairs.classes) - set(pairs.classes[choice.held[pairs.owners]]))
    if absent:
        log.info("%d of the classes are too rare to be in it; a larger data.valid takes more", absent)
    return dataset.select(~choice.held), dataset.select(choice.held)
