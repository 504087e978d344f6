"""Giving utterances their labels."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.errors import TnetError, suggest
from tnet.formats.utterances import Utterances

_LISTED = 50


def _as_column(
    labels: NDArray[Any], frames: int, classes: Mapping[str, int] | None
) -> tuple[str, NDArray[Any]]:
    """One utterance's labels, and the dataset that they belong in."""
    if labels.ndim not in (1, 2) or labels.dtype.kind not in "iufUS":
        raise TnetError(f"the labels are {labels.dtype} of shape {labels.shape}; give one row for each frame")
    if len(labels) != frames:
        hint = (
            "trim the longer one" if abs(len(labels) - frames) < 5 else "do both have the same frame period?"
        )
        raise TnetError(f"{frames} frames but {len(labels)} labels; {hint}")
    if labels.dtype.kind == "f" and labels.ndim == 2:
        return "targets", labels.astype(np.float32)
    if labels.dtype.kind in "US":
        if classes is None:
            raise TnetError("the labels are names; give their order with --label-map")
        names = np.strings.decode(labels, "utf-8", "replace") if labels.dtype.kind == "S" else labels
        for name in sorted(set(names.ravel().tolist()) - classes.keys()):
            raise TnetError(
                f"the label {name!r} is not in the label map; {suggest(name, list(classes)[:_LISTED])}"
            )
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
    groups: Iterable[Utterances], labels: Mapping[str, NDArray[Any]], source: str, classes: list[str] | None
) -> Iterator[Utterances]:
    """The utterances with their targets replaced. Every mismatch is reported, in one error at the end."""
    numbers = None if classes is None else {name: index for index, name in enumerate(classes)}
    problems: list[str] = []
    layout: tuple[str, tuple[int, ...]] | None = None
    for group in groups:
        arrays = []
        for name, features in group.each():
            try:
                if (found := labels.get(name)) is None:
                    raise TnetError("no labels under this name; add them, or remove the utterance")
                kind, array = _as_column(found, len(features), numbers)
                if len(array) and (layout := layout or (kind, array.shape[1:])) != (kind, array.shape[1:]):
                    raise TnetError(
                        f"{found.dtype} of shape {found.shape} is unlike the labels before; make all alike"
                    )
                arrays += [array] if len(array) else []
            except TnetError as error:
                problems.append(f"  {name!r}: {error}")
        if not problems:
            columns = {
                name: column for name, column in group.columns.items() if name in ("features", "weights")
            }
            if layout and arrays:
                columns[layout[0]] = np.concatenate(arrays)
            yield replace(group, columns=columns, classes=classes)
    if problems:
        raise TnetError(
            f"{source}: the labels of {len(problems)} utterance(s) cannot be used\n" + "\n".join(problems)
        )
