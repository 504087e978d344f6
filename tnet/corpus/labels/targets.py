"""Adding the columns of labels and weights to a stream of utterances."""

import logging
import shlex
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import TnetError, located
from tnet.corpus.labels.by_utterance import UtteranceLabels
from tnet.corpus.labels.sources import LabelSource, decoded, length_mismatch
from tnet.corpus.names import NameIndex
from tnet.formats import npz
from tnet.formats.annotations.columns import NoLabelsError, class_numbers
from tnet.formats.kaldi.labels import Posterior
from tnet.formats.kaldi.primitives import Reader
from tnet.formats.kaldi.tables import Table
from tnet.formats.lists import unknown_label
from tnet.speech.frames import Columns, no_frames
from tnet.speech.stream import Blocks, Pair, UtteranceStream
from tnet.speech.text import as_label, composed
from tnet.speech.types import Utterance

log = logging.getLogger(__name__)

_SHOWN, _LARGEST_ID = 20, 2**31 - 1


def refuse_all(source: object, problems: list[str], advice: str = "", shown: int | None = None) -> None:
    if problems:
        heading = f"{source}: the labels of {len(problems)} utterance(s) cannot be used"
        raise TnetError(
            "\n  ".join([heading, *problems[:shown], *["..."] * (len(problems[:shown]) < len(problems))])
            + advice
        )


class Labeller:
    """Numbers the classes of a source, and turns its labels into an archive's columns.

    Without `classes`, the names that are not `ignored` are numbered in sorted order.
    """

    def __init__(
        self, source: LabelSource, classes: list[str] | None = None, ignored: Sequence[str] = ()
    ) -> None:
        source.name_pauses(classes)
        self._source, gaps = source, source.gaps
        names = source.class_names() if classes is None or ignored else set()
        left_out = {*map(composed, ignored), *(name for name in names if as_label(name) in ignored)}
        if ignored and not names - left_out:
            raise TnetError(f"{source.name}: the labels have no names but those of --ignore; leave it out")
        self.classes = (sorted(names - left_out) or None) if classes is None else classes
        self._ids = class_numbers(self.classes or []) | dict.fromkeys(left_out, -1)
        if gaps and gaps not in self._ids:
            raise TnetError(f"--gaps: {unknown_label(gaps, self.classes or [])}")
        for name in self._ids if classes is None else ():
            if gaps and name != gaps and name.lower() == gaps.lower():
                log.warning("%r of --gaps and %r of the labels are two classes", gaps, name)

    def _refuse(
        self, problems: list[tuple[str, TnetError]], utterances: int, shown: int | None = None
    ) -> None:
        """Report all utterances whose labels cannot be used, and say what to do about them."""
        if not problems:
            return
        advice = ""
        if len(problems) < utterances and all(isinstance(error, NoLabelsError) for _, error in problems):
            advice = "\nTo go on without the utterances that have no labels, add --skip-unlabelled."
        else:
            with suppress(TnetError):  # a source that cannot be read has its own message
                if unknown := " ".join(sorted(self._source.class_names() - self._ids.keys())[:50]):
                    advice = (
                        f"\nTo leave their frames out, add --ignore {shlex.quote(unknown)}. To learn them, "
                        "list every class in one --label-map for all archives."
                    )
        refuse_all(self._source.name, [f"{name!r}: {error}" for name, error in problems], advice, shown)

    def check(self, utterances: Sequence[Utterance]) -> None:
        """Refuse the labels of whole utterances before any audio is read. Others need the frames."""
        problems, head = [], no_frames("", 1)
        for utterance in utterances if isinstance(self._source, UtteranceLabels) else ():
            try:
                self._source.frame_labels(utterance, 0, head, self._ids)
            except TnetError as error:
                problems.append((utterance.id, error))
        self._refuse(problems, len(utterances), _SHOWN)

    def _labelled(self, stream: UtteranceStream) -> Iterator[Pair]:
        problems, total = list[tuple[str, TnetError]](), 0
        layout: dict[str, tuple[int, ...]] = {}
        for utterance, blocks in stream:
            total, frames = total + 1, blocks.count()
            try:
                labels = self._source.frame_labels(utterance, frames, blocks.head, self._ids)
                columns = _as_columns(labels, frames, self._ids)
                shapes = {name: column.shape[1:] for name, column in columns.items()}
                if frames and (layout := layout or shapes) != shapes:
                    column = next(iter(columns.values()))
                    raise TnetError(
                        f"{column.dtype} of shape {column.shape} is unlike the labels before; make all alike"
                    )
            except TnetError as error:
                problems.append((utterance.id, error))
            if not problems:
                yield utterance, _with_columns(blocks, columns, kept=("features", "weights"))
        self._refuse(problems, total)
        self._source.report()

    def __call__(self, stream: UtteranceStream) -> UtteranceStream:
        """Replace the utterances' targets. Every mismatch is reported, in one error at the end."""
        return UtteranceStream(self._labelled(stream)).map(lambda batch: replace(batch, classes=self.classes))


def _with_columns(blocks: Blocks, added: Columns, kept: Container[str] | None = None) -> Blocks:
    """Add columns that have a row for each of an utterance's frames. Of its own, only those `kept` stay."""
    if blocks.in_memory and blocks.length:  # the usual case, and quicker
        own = {name: column for name, column in blocks.whole().items() if kept is None or name in kept}
        return Blocks(blocks.head, [own | added], blocks.length)
    merged = (
        {name: column for name, column in block.items() if kept is None or name in kept}
        | {
            name: column[first : first + len(block["features"])]
            for name, column in added.items()
            if len(column)
        }
        for first, block in blocks.numbered()
    )
    return Blocks(blocks.head, list(merged) if blocks.in_memory else merged, blocks.length)


def _as_column(labels: NDArray[Any], frames: int, classes: Mapping[str, int]) -> tuple[str, NDArray[Any]]:
    """Convert one utterance's labels, and name the dataset that they belong in."""
    if labels.ndim not in (1, 2) or labels.dtype.kind not in "iufUS":
        raise TnetError(f"the labels are {labels.dtype} of shape {labels.shape}; give one row for each frame")
    if len(labels) != frames:
        raise length_mismatch(frames, len(labels))
    if labels.dtype.kind == "f" and labels.ndim == 2:
        return "targets", labels.astype(np.float32)
    if labels.dtype.kind in "US":
        if labels.size and not classes:
            raise TnetError("these labels are names, but those before are numbers; make all alike")
        names = decoded(labels)
        numbers = {name: classes.get(composed(name)) for name in set(names.ravel().tolist())}
        for name in sorted(name for name, number in numbers.items() if number is None):
            raise TnetError(unknown_label(name, classes))
        labels = np.vectorize(numbers.get, [np.int32])(names)
    most = max(classes.values()) if classes else _LARGEST_ID
    bad = (labels < -1) | (labels > most)
    if labels.dtype.kind == "f":
        bad |= labels != np.round(labels)
    if np.count_nonzero(bad):
        raise TnetError(
            f"frame {np.argwhere(bad)[0][0]} has the label {labels[bad][0]}; "
            f"use whole numbers from 0 to {most}, "
            "or -1 to ignore a frame (dense targets have the shape (frames, outputs))"
        )
    return "labels", labels.astype(np.int32)


def _as_columns(
    labels: NDArray[Any] | Posterior, frames: int, classes: Mapping[str, int]
) -> dict[str, NDArray[Any]]:
    if not isinstance(labels, Posterior):
        return dict([_as_column(labels, frames, classes)])
    _check_weights(labels.weights)
    return {"target_ids": _as_column(labels.ids, frames, classes)[1], "target_weights": labels.weights}


def _check_weights(weights: NDArray[Any]) -> None:
    bad = ~((weights >= 0) & (weights <= np.finfo(np.float32).max))
    if bad.any():
        raise TnetError(f"frame {np.argwhere(bad)[0][0]} has the weight {weights[bad][0]}; make it 0 or more")


def with_weights(
    stream: UtteranceStream, source: Path | Table, utterances: Sequence[Utterance]
) -> UtteranceStream:
    """Add the frame weights of `--weights`."""

    def pairs() -> Iterator[Pair]:
        stored = source.by_key(Reader.vector) if isinstance(source, Table) else npz.Arrays(source)
        index = NameIndex(dict.fromkeys(stored), utterances, "weights", by_recording=False)
        for utterance, blocks in stream:
            with located(f"{source}, utterance {utterance.id!r}"):
                if not (match := index.find(utterance)):
                    raise TnetError("no weights under this name; add them, or remove the utterance")
                weights, frames = stored[match.entry], blocks.count()
                if weights.shape != (frames,) or weights.dtype.kind not in "fiub":
                    raise TnetError(
                        f"{frames} frames but {weights.dtype} weights of shape {weights.shape}; "
                        "give one number for each frame"
                    )
                _check_weights(weights)
            yield utterance, _with_columns(blocks, {"weights": weights.astype(np.float32)})

    return UtteranceStream(pairs())
