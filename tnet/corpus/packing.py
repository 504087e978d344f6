"""Giving utterances their labels and weights."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.errors import TnetError, located
from tnet.formats import htk, npz
from tnet.formats.kaldi_io import Reader
from tnet.formats.kaldi_labels import Posterior, read_labels
from tnet.formats.kaldi_tables import Table
from tnet.formats.lists import unknown_label
from tnet.formats.mlf import Mlf, per_frame
from tnet.formats.utterances import Utterances

log = logging.getLogger(__name__)

# Times that run to the end of the audio outlast the frames by the length of an analysis window.
_OVERHANG = 3
#: From an utterance's name, frames and frame period to its labels.
Lookup = Callable[[str, int, int], NDArray[Any] | Posterior]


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


def _open_labels(path: Path | Table, classes: Mapping[str, int] | None) -> Lookup:
    if isinstance(path, Table) or npz.is_npz(path):
        arrays = read_labels(path) if isinstance(path, Table) else npz.Arrays(path)

        def stored(name: str, frames: int, period: int) -> NDArray[Any] | Posterior:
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


def _as_columns(
    labels: NDArray[Any] | Posterior, frames: int, classes: Mapping[str, int] | None
) -> dict[str, NDArray[Any]]:
    if not isinstance(labels, Posterior):
        return dict([_as_column(labels, frames, classes)])
    _check_weights(labels.weights)
    return {"target_ids": _as_column(labels.ids, frames, classes)[1], "target_weights": labels.weights}


def _check_weights(weights: NDArray[Any]) -> None:
    bad = ~((weights >= 0) & (weights <= np.finfo(np.float32).max))
    if bad.any():
        raise TnetError(f"frame {np.argwhere(bad)[0][0]} has the weight {weights[bad][0]}; make it 0 or more")


def with_labels(
    groups: Iterable[Utterances], source: Path | Table, classes: list[str] | None
) -> Iterator[Utterances]:
    """The utterances with their targets replaced. Every mismatch is reported, in one error at the end."""
    numbers = None if classes is None else {name: index for index, name in enumerate(classes)}
    lookup = _open_labels(source, numbers)
    problems: list[str] = []
    layout: dict[str, tuple[int, ...]] = {}
    for group in groups:
        parts = []
        for name, features in group.each():
            try:
                found = lookup(name, len(features), htk.period_of(group.frame_shift))
                part = _as_columns(found, len(features), numbers)
                shapes = {kind: array.shape[1:] for kind, array in part.items()}
                if len(found) and (layout := layout or shapes) != shapes:
                    array = next(iter(part.values()))
                    raise TnetError(
                        f"{array.dtype} of shape {array.shape} is unlike the labels before; make all alike"
                    )
                parts += [part] if len(found) else []
            except TnetError as error:
                problems.append(f"{name!r}: {error}")
        if not problems:
            columns = {
                name: column for name, column in group.columns.items() if name in ("features", "weights")
            }
            if parts:
                columns |= {kind: np.concatenate([part[kind] for part in parts]) for kind in layout}
            yield replace(group, columns=columns, classes=classes)
    refuse_all(source, problems)


def with_weights(groups: Iterable[Utterances], source: Path | Table) -> Iterator[Utterances]:
    stored = source.by_key(Reader.vector) if isinstance(source, Table) else npz.Arrays(source)
    for group in groups:
        parts = []
        for name, features in group.each():
            with located(f"{source}, utterance {name!r}"):
                if (found := stored.get(name)) is None:
                    raise TnetError("no weights under this name; add them, or remove the utterance")
                if found.shape != (len(features),) or found.dtype.kind not in "fiub":
                    raise TnetError(
                        f"{len(features)} frames but {found.dtype} weights of shape {found.shape}; "
                        "give one number for each frame"
                    )
                _check_weights(found)
            parts.append(found.astype(np.float32))
        yield replace(group, columns=group.columns | {"weights": np.concatenate(parts)})
