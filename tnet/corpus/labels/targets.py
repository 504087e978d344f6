"""Giving utterances their labels and weights."""

import logging
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import TnetError, located
from tnet.corpus.labels import framing
from tnet.corpus.labels.timed import TimedLabels
from tnet.corpus.recordings import Recording
from tnet.formats import npz
from tnet.formats.annotations.columns import class_numbers
from tnet.formats.annotations.mlf import Mlf, per_frame
from tnet.formats.htk import feature_file as htk
from tnet.formats.kaldi.labels import Posterior, read_labels
from tnet.formats.kaldi.primitives import Reader
from tnet.formats.kaldi.tables import Table
from tnet.formats.labels.segments import NoLabelsError, as_label
from tnet.formats.lists import composed, unknown_label
from tnet.speech import features as audio_settings
from tnet.speech.frames import FrameBatch

log = logging.getLogger(__name__)

# Times that run to the end of the audio outlast the frames by the length of an analysis window.
_OVERHANG = 3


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


def refuse_all(source: object, problems: list[str], advice: str = "", shown: int | None = None) -> None:
    if problems:
        heading = f"{source}: the labels of {len(problems)} utterance(s) cannot be used"
        raise TnetError(
            "\n  ".join([heading, *problems[:shown], *["..."] * (len(problems[:shown]) < len(problems))])
            + advice
        )


class Labels:
    """A `--labels` source. Without `classes`, names that are not `ignored` are numbered in sorted order.

    `tier` and `gaps` are for labels with times, as are the `recordings` that the features are computed from.
    """

    def __init__(
        self,
        source: Path | Table | dict[str, NDArray[Any]],
        classes: list[str] | None,
        tier: str | None = None,
        gaps: str | None = None,
        recordings: Sequence[Recording] = (),
        ignored: Sequence[str] = (),
    ) -> None:
        self.source: object
        self.source, self._gaps = "labels" if isinstance(source, dict) else source, gaps and as_label(gaps)
        ignored = [composed(each) for each in ignored]
        self._stored: Mapping[str, NDArray[Any] | Posterior] = {}
        self.timed: TimedLabels | None = None
        if isinstance(source, dict):
            self._stored = source
        elif isinstance(source, Path) and (source.is_dir() or not npz.is_npz(source)):
            self.timed = TimedLabels(source, tier, recordings)
        elif tier or gaps:
            raise TnetError(f"{source}: these labels have no times; leave out --tier and --gaps")
        else:
            self._stored = read_labels(source) if isinstance(source, Table) else npz.Arrays(source)
        # Joined text tables keep their byte-order marks.
        self._keys = {composed(key).lstrip("\ufeff"): key for key in self._stored}
        self.classes = (sorted(self._names() - set(ignored)) or None) if classes is None else classes
        if ignored and not self._names() - set(ignored):
            raise TnetError(f"{source}: the labels have no names but those of --ignore; leave it out")
        self.numbers = class_numbers(self.classes or [])
        self.numbers |= dict.fromkeys(ignored, -1)
        self._counts = Counter[str]()
        if self._gaps and self._gaps not in self.numbers:
            raise TnetError(f"--gaps: {unknown_label(self._gaps, self.classes or [])}")
        for name in self.numbers if classes is None and self._gaps else ():
            if name != self._gaps and name.lower() == str(self._gaps).lower():
                log.warning("%r of --gaps and %r of the labels are two classes", self._gaps, name)

    def _names(self) -> set[str]:
        names = self.timed.labels() | ({self._gaps} if self._gaps else set()) if self.timed else set()
        for each in self._stored.values():
            if isinstance(each, Posterior) or (each.size and each.dtype.kind not in "US"):
                break
            names.update(map(composed, _decoded(each).ravel().tolist()))
        return names

    def advice(self, unlabelled: int, problems: int, utterances: int) -> str:
        """What to do about utterances that have no labels, or about names that are no class."""
        if 0 < unlabelled == problems < utterances:
            return "\nTo go on without the utterances that have no labels, add --skip-unlabelled."
        with suppress(TnetError):  # a source that cannot be read has its own message
            if unknown := " ".join(sorted(self._names() - self.numbers.keys())[:50]):
                return (
                    f"\nTo leave their frames out, add --ignore {shlex.quote(unknown)}. To learn them, list "
                    "every class in one --label-map for all archives."
                )
        return ""

    def report_gaps(self) -> None:
        counts = self._counts
        share = f"{counts['gaps']} of {counts['frames']} frames lie between the labels"
        if self._gaps:
            log.info("%s, and are %r", share, self._gaps)
        elif counts["gaps"]:
            log.warning("%s and are ignored; --gaps NAME gives them a class", share)
        if counts["overlaps"]:
            log.warning("%d frames are ignored, since speakers' labels overlap there", counts["overlaps"])
        if 2 * counts["early"] > counts["utterances"]:
            log.warning(
                "warning: in %d of %d utterances the labels end long before the sound. Are their times in "
                "another unit? Whole numbers count samples, or 100 ns in HTK's files; others are seconds",
                counts["early"],
                counts["utterances"],
            )

    def has(self, name: str) -> bool:
        """Labels that are wrong count too, so that they are refused and not skipped."""
        if not self.timed:
            return composed(name) in self._keys
        try:
            return any(each.label for each in self.timed.find(name).segments) or bool(self._gaps)
        except TnetError as error:
            return not isinstance(error, NoLabelsError)

    def find(self, name: str, frames: int, group: FrameBatch) -> NDArray[Any] | Posterior:
        if not self.timed:
            if not self.has(name):
                raise NoLabelsError("no labels under this name; add them, or remove the utterance")
            found = self._stored.get(name)
            return self._stored[self._keys[composed(name)]] if found is None else found
        period, numbers = htk.period_of(group.frame_shift), self.numbers
        if self.timed.mlf and not (group.audio or self._gaps):
            return _counted_frames(self.timed.mlf, name, frames, period, numbers)
        shift = group.frame_shift or period / htk.TICKS_A_SECOND
        lead = audio_settings.from_json(group.audio).lead if group.audio else 0
        place, segments, cut = self.timed.find(name)
        if self.timed.may_hold_durations and not cut:
            framing.check_not_durations(place, segments, (frames + 2 * lead) * shift, shift)
        labels = framing.per_frame(place, segments, frames, shift, lead, numbers, bool(self._gaps) or cut)
        gaps, overlaps = labels == framing.GAP, labels == framing.OVERLAP
        early = framing.end_early(max((each.end for each in segments), default=0), frames * shift)
        self._counts.update(
            utterances=1, early=early, frames=frames, gaps=int(gaps.sum()), overlaps=int(overlaps.sum())
        )
        labels[gaps], labels[overlaps] = numbers[self._gaps] if self._gaps else -1, -1
        return labels


def _counted_frames(
    mlf: Mlf, name: str, frames: int, period: int, classes: Mapping[str, int]
) -> NDArray[Any]:
    """An MLF for HTK's or Kaldi's features was aligned to those very frames, so it must fit them."""
    labels, ends = mlf.find_utterance(name).segments(period, classes)
    covered = max(ends, default=0)
    if not frames <= covered <= frames + _OVERHANG:
        raise TnetError(f"{length_mismatch(frames, covered)} (counted at {period / 1e4:g} ms a frame)")
    if covered > frames:
        log.warning("%r: %d frames but %d labels; the last labels are dropped", name, frames, covered)
    return per_frame(labels, ends, frames)


def _decoded(names: NDArray[Any]) -> NDArray[Any]:
    return np.strings.decode(names, "utf-8", "replace") if names.dtype.kind == "S" else names


def _as_column(labels: NDArray[Any], frames: int, classes: Mapping[str, int]) -> tuple[str, NDArray[Any]]:
    """One utterance's labels, and the dataset that they belong in."""
    if labels.ndim not in (1, 2) or labels.dtype.kind not in "iufUS":
        raise TnetError(f"the labels are {labels.dtype} of shape {labels.shape}; give one row for each frame")
    if len(labels) != frames:
        raise length_mismatch(frames, len(labels))
    if labels.dtype.kind == "f" and labels.ndim == 2:
        return "targets", labels.astype(np.float32)
    if labels.dtype.kind in "US":
        if labels.size and not classes:
            raise TnetError("these labels are names, but those before are numbers; make all alike")
        names = _decoded(labels)
        numbers = {name: classes.get(composed(name)) for name in set(names.ravel().tolist())}
        for name in sorted(name for name, number in numbers.items() if number is None):
            raise TnetError(unknown_label(name, classes))
        labels = np.vectorize(numbers.get, [np.int32])(names)
    most = max(classes.values()) if classes else np.iinfo(np.int32).max
    bad = ~((labels >= -1) & (labels <= most) & (labels == np.round(labels)))
    if bad.any():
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


def with_labels(groups: Iterable[FrameBatch], labels: Labels) -> Iterator[FrameBatch]:
    """The utterances with their targets replaced. Every mismatch is reported, in one error at the end."""
    problems: list[str] = []
    layout: dict[str, tuple[int, ...]] = {}
    unlabelled = total = 0
    for group in groups:
        if not group.skipped:  # the later pieces of an utterance take their share of the same labels
            parts, total = [], total + len(group.names)
            for name, features in group.each():
                try:
                    length = len(features) + group.remaining
                    part = _as_columns(labels.find(name, length, group), length, labels.numbers)
                    shapes = {kind: array.shape[1:] for kind, array in part.items()}
                    if length and (layout := layout or shapes) != shapes:
                        array = next(iter(part.values()))
                        raise TnetError(
                            f"{array.dtype} of shape {array.shape} is unlike the labels before; "
                            "make all alike"
                        )
                    parts += [part] if length else []
                except TnetError as error:
                    problems.append(f"{name!r}: {error}")
                    unlabelled += isinstance(error, NoLabelsError)
            targets = {kind: np.concatenate([part[kind] for part in parts]) for kind in layout if parts}
        if not problems:
            columns = {name: each for name, each in group.columns.items() if name in ("features", "weights")}
            columns |= {kind: each[group.skipped :][: len(group.features)] for kind, each in targets.items()}
            yield replace(group, columns=columns, classes=labels.classes)
    refuse_all(labels.source, problems, labels.advice(unlabelled, len(problems), total) if problems else "")
    labels.report_gaps()


def _weights_of(stored: Mapping[str, NDArray[Any]], name: str, frames: int) -> NDArray[np.float32]:
    if (found := stored.get(name)) is None:
        raise TnetError("no weights under this name; add them, or remove the utterance")
    if found.shape != (frames,) or found.dtype.kind not in "fiub":
        raise TnetError(
            f"{frames} frames but {found.dtype} weights of shape {found.shape}; "
            "give one number for each frame"
        )
    _check_weights(found)
    return found.astype(np.float32)


def with_weights(groups: Iterable[FrameBatch], source: Path | Table) -> Iterator[FrameBatch]:
    stored = source.by_key(Reader.vector) if isinstance(source, Table) else npz.Arrays(source)
    for group in groups:
        if not group.skipped:
            parts = []
            for name, features in group.each():
                with located(f"{source}, utterance {name!r}"):
                    parts.append(_weights_of(stored, name, len(features) + group.remaining))
            weights = np.concatenate(parts)
        yield replace(
            group, columns=group.columns | {"weights": weights[group.skipped :][: len(group.features)]}
        )
