"""Giving utterances their labels."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.errors import TnetError
from tnet.formats import htk, npz
from tnet.formats.lists import unknown_label
from tnet.formats.mlf import Mlf, per_frame
from tnet.formats.utterances import Utterances

log = logging.getLogger(__name__)

# Times that run to the end of the audio outlast the frames by the length of an analysis window.
_OVERHANG = 3
#: From an utterance's name, frames and frame period to its labels.
Lookup = Callable[[str, int, int], NDArray[Any]]


def length_mismatch(frames: int, labels: int) -> TnetError:
    ratio = max(frames, labels) / max(1, min(frames, labels))
    if not labels:
        cause = "are the labels empty, or their times not in units of 100 ns?"
    elif abs(labels - frames) <= _OVERHANG:
        cause = "the ends were probably framed in another way, so trim the longer one"
    elif round(2 * ratio) > 2 and abs(ratio - round(2 * ratio) / 2) < 0.05 * ratio:
        cause = f"the frame periods probably differ, by a factor of {round(2 * ratio) / 2:g}"
    else:
        cause = "are they of another recording, a part of it, or another frame period?"
    return TnetError(f"{frames} frames but {labels} labels; {cause}")


def refuse_all(source: object, problems: list[str]) -> None:
    if problems:
        heading = f"{source}: the labels of {len(problems)} utterance(s) cannot be used"
        raise TnetError("\n  ".join([heading, *problems]))


def _open_labels(path: Path, classes: Mapping[str, int] | None) -> Lookup:
    if npz.is_npz(path):
        arrays = npz.Arrays(path)

        def stored(name: str, frames: int, period: int) -> NDArray[Any]:
            if (found := arrays.get(name)) is None:
                raise TnetError("no labels under this name; add them, or remove the utterance")
            return found

        return stored
    mlf = Mlf(path)
    if classes is None:
        raise TnetError(f"{path}: the labels are names; give their order with --label-map")

    def timed(name: str, frames: int, period: int) -> NDArray[Any]:
        labels, ends = mlf.find_utterance(name).segments(period, classes)
        covered = max(ends, default=0)
        if not frames <= covered <= frames + _OVERHANG:
            raise TnetError(f"{length_mismatch(frames, covered)} (counted at {period / 1e4:g} ms a frame)")
        if covered > frames:
            log.warning("%r: %d frames but %d labels; the last labels are dropped", name, frames, covered)
        return per_frame(labels, ends, frames)

    return timed


def _as_column(
    labels: NDArray[Any], frames: int, classes: Mapping[str, int] | None
) -> tuple[str, NDArray[Any]]:
    """One utterance's labels, and the dataset that they belong in."""
    if labels.ndim not in (1, 2) or labels.dtype.kind not in "iufUS":
        raise TnetError(f"the labels are {labels.dtype} of shape {labels.shape}; give one row for each frame")
    if len(labels) != frames:
        raise length_mismatch(frames, len(labels))
    if labels.dtype.kind == "f" and labels.ndim == 2:
        return "targets", labels.astype(np.float32)
    if labels.dtype.kind in "US":
        if classes is None:
            raise TnetError("the labels are names; give their order with --label-map")
        names = np.strings.decode(labels, "utf-8", "replace") if labels.dtype.kind == "S" else labels
        for name in sorted(set(names.ravel().tolist()) - classes.keys()):
            raise TnetError(unknown_label(name, classes))
        labels = np.vectorize(classes.get, [np.int32])(names)
    most = len(classes) - 1 if classes else np.iinfo(np.int32).max
    bad = ~((labels >= -1) & (labels <= most) & (labels == np.round(labels)))
    if bad.any():
        raise TnetError(
            f"frame {np.argwhere(bad)[0][0]} has the label {labels[bad][0]}; "
            f"use whole numbers from 0 to {most}, "
            "or -1 to ignore a frame (dense targets have the shape (frames, outputs))"
        )
    return "labels", labels.astype(np.int32)


def with_labels(
    groups: Iterable[Utterances], source: Path, classes: list[str] | None
) -> Iterator[Utterances]:
    """The utterances with their targets replaced. Every mismatch is reported, in one error at the end."""
    numbers = None if classes is None else {name: index for index, name in enumerate(classes)}
    lookup = _open_labels(source, numbers)
    problems: list[str] = []
    layout: tuple[str, tuple[int, ...]] | None = None
    for group in groups:
        arrays = []
        for name, features in group.each():
            try:
                found = lookup(name, len(features), htk.period_of(group.frame_shift))
                kind, array = _as_column(found, len(features), numbers)
                if len(array) and (layout := layout or (kind, array.shape[1:])) != (kind, array.shape[1:]):
                    raise TnetError(
                        f"{found.dtype} of shape {found.shape} is unlike the labels before; make all alike"
                    )
                arrays += [array] if len(array) else []
            except TnetError as error:
                problems.append(f"{name!r}: {error}")
        if not problems:
            columns = {
                name: column for name, column in group.columns.items() if name in ("features", "weights")
            }
            if layout and arrays:
                columns[layout[0]] = np.concatenate(arrays)
            yield replace(group, columns=columns, classes=classes)
    refuse_all(source, problems)
