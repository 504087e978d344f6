"""What HTK does to features as it reads them: padding, another kind, derivatives, mean and variance."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field

from tnet.base.errors import TnetError
from tnet.base.options import options
from tnet.base.text import read_text
from tnet.formats.htk.config import Integer, Switch, names_of, read_config, resolve
from tnet.formats.htk.feature_file import HtkFile, Kind
from tnet.formats.htk.scp import ScpEntry, mask_pattern

_Extension = Annotated[Integer, Field(ge=0, le=10_000)]
_Window = Annotated[Integer, Field(ge=1, le=1000)]
_Windows = Annotated[tuple[_Window, ...], BeforeValidator(lambda text: text.split("_")), Field(max_length=9)]
Matrix = NDArray[np.float32]


@options
class HtkOptions:
    """The settings of an HTK config file that say how features are read."""

    natural_read_order: Switch = False
    start_frm_ext: _Extension = 0
    end_frm_ext: _Extension = 0
    target_kind: Annotated[Kind, BeforeValidator(Kind.parse)] = Kind()
    delta_window: _Window = 2
    acc_window: _Window = 2
    third_window: _Window = 2
    deriv_windows: _Windows = ()
    cmean_dir: str = ""
    cmean_mask: str = ""
    var_scale_dir: str = ""
    var_scale_mask: str = ""
    var_scale_fn: str = ""

    @property
    def padding(self) -> tuple[int, int]:
        return self.start_frm_ext, self.end_frm_ext

    def windows(self, kind: Kind) -> tuple[int, ...]:
        """Give the window of each order of derivatives that features of this kind are to have."""
        usual = self.delta_window, self.acc_window, self.third_window
        return self.deriv_windows or usual[: _Layout.of(kind.qualifiers).order]

    def describe(self, stored: Kind) -> str:
        """Name what changes the values of a file of this kind, but does not show in their width."""
        kind = stored if self.target_kind == Kind() else self.target_kind
        computed = self.windows(kind)[_Layout.of(stored.qualifiers).order :]
        steps = {
            "_Z": "Z" in kind.qualifiers and not self.cmean_mask,
            "CMEANMASK": self.cmean_mask,
            "VARSCALEMASK": self.var_scale_mask,
            "VARSCALEFN": self.var_scale_fn,
            f"derivative windows {'_'.join(map(str, computed))}": set(computed) - {2},
        }
        return ", ".join(name for name, applied in steps.items() if applied) or "none"

    def statistics_files(self, entry: ScpEntry) -> dict[str, Path]:
        """Give the files that normalise an utterance, under the tags that they hold."""
        files = {
            "MEAN": _speaker_file("CMEAN", self.cmean_dir, self.cmean_mask, entry.logical),
            "VARIANCE": _speaker_file("VARSCALE", self.var_scale_dir, self.var_scale_mask, entry.logical),
            "VARSCALE": self.var_scale_fn,
        }
        return {tag: Path(name) for tag, name in files.items() if name}


def read_options(path: Path | None, tool: str) -> HtkOptions:
    """Read a config file's bare lines, and those for `tool` or for HPARM, which is HTK's own prefix."""
    return resolve(HtkOptions, read_config(path, (tool, "HPARM"), names_of(HtkOptions)) if path else {})


def _speaker_file(option: str, folder: str, mask: str, logical: str) -> str:
    if not mask:
        if folder:
            raise TnetError(f"{option}DIR is set but {option}MASK is not; set both or neither")
        return ""
    match = mask_pattern(mask if mask.startswith("*") else f"*/{mask.lstrip('/')}").fullmatch(f"/{logical}")
    if not match or not match.groups():
        raise TnetError(
            f"{option}MASK {mask!r} finds no speaker in {logical!r}; "
            "match the whole name, with a % for each of the speaker's characters"
        )
    return f"{folder or '.'}/{''.join(match.groups())}"


def span_of(entry: ScpEntry, file: HtkFile) -> range:
    """Give the frames of a file that an entry asks for."""
    frames = file.header.frames
    if entry.span and entry.span.stop > frames:
        raise TnetError(
            f"the range ends at frame {entry.span[-1]} but {file.path} has {frames} frames; "
            "count from 0, with the last frame included"
        )
    return entry.span or range(frames)


@dataclass(frozen=True)
class _Layout:
    """Describes a row: the statics, then each order of derivatives. _N leaves the static energies out."""

    energies: list[str]
    suppressed: int
    order: int

    @classmethod
    def of(cls, qualifiers: Collection[str]) -> "_Layout":
        energies = [letter for letter in "0E" if letter in qualifiers]
        order = max((order for order, letter in enumerate("DAT", 1) if letter in qualifiers), default=0)
        return cls(energies, len(energies) if "N" in qualifiers else 0, order)


def _derivative(values: Matrix, window: int) -> Matrix:
    padded, frames = np.pad(values, ((window, window), (0, 0)), "edge"), len(values)
    steps = range(1, window + 1)
    slopes = sum(k * (padded[window + k :][:frames] - padded[window - k :][:frames]) for k in steps)
    return np.asarray(slopes / (2 * sum(k * k for k in steps)), np.float32)


class Processor:
    """Reads entries as the options say, and keeps the speakers' statistics that it has read."""

    def __init__(self, settings: HtkOptions) -> None:
        self._options = settings
        self._vector = cache(_read_statistics)

    def read(self, entry: ScpEntry, file: HtkFile) -> Matrix:
        """Read an entry's frames, with their padding."""
        (left, right), span, header = self._options.padding, span_of(entry, file), file.header
        first, end = max(0, span.start - left), min(header.frames, span.stop + right)
        # An empty file goes through as one frame, so that it comes out as wide as the others.
        values = file.read(first, end) if span else np.zeros((1, header.width), np.float32)
        finite = np.isfinite(values)
        if not finite.all():
            frame, column = np.argwhere(~finite)[0]
            raise TnetError(
                f"{file.path}, frame {first + frame}: the value {values[frame, column]} is not finite; "
                "correct or remove the utterance"
            )
        if left or right:
            values = values[
                np.arange(span.start - left - first, span.stop + right - first).clip(0, len(values) - 1)
            ]
        with np.errstate(all="ignore"):  # an overflow is refused with the group
            values, kind, statics = self._convert(values, file)
            for tag, path in self._options.statistics_files(entry).items():
                if tag == "MEAN":
                    values[:, :statics] -= self._vector(tag, path, kind, statics)
                else:
                    power = -0.5 if tag == "VARIANCE" else 0.5
                    values *= self._vector(tag, path, kind, values.shape[1]) ** power
        return values[: left + len(span) + right]

    def _convert(self, values: Matrix, file: HtkFile) -> tuple[Matrix, Kind, int]:
        """Give the values in the target kind, that kind, and the number of its statics."""
        settings, source = self._options, file.header.kind
        target = source if settings.target_kind == Kind() else settings.target_kind
        had, wanted = _Layout.of(source.qualifiers), _Layout.of(target.qualifiers)
        windows = settings.windows(target)
        statics, rest = divmod(values.shape[1] + had.suppressed, had.order + 1)
        if target is source and not (settings.deriv_windows or settings.cmean_mask):
            return values, source, statics - had.suppressed
        if rest or statics < len(had.energies):
            raise TnetError(f"{file.path}: {values.shape[1]} values cannot be {source}; correct the header")
        if (
            len({source.base, target.base} - {"ANON"}) > 1
            or not set(wanted.energies) <= set(had.energies)
            or (had.suppressed and wanted.energies and not (wanted.suppressed and had.order))
        ):
            raise TnetError(
                f"{file.path} is {source}, which cannot become {target}; "
                "TARGETKIND must keep the base kind, and cannot add an energy (_E, _0)"
            )
        coefficients = statics - len(had.energies)
        kept = [
            *range(coefficients),
            *(coefficients + had.energies.index(letter) for letter in wanted.energies),
        ]
        values = np.insert(values, [coefficients] * had.suppressed, 0, axis=1) if had.suppressed else values
        blocks = [block[:, kept] for block in np.split(values, had.order + 1, axis=1)][: len(windows) + 1]
        if "Z" in target.qualifiers - source.qualifiers and not settings.cmean_mask:
            blocks[0] -= blocks[0].mean(axis=0, dtype=np.float64)
        for window in windows[len(blocks) - 1 :]:
            blocks.append(_derivative(blocks[-1], window))
        blocks[0] = blocks[0][:, : len(kept) - wanted.suppressed]
        if not blocks[0].shape[1] and not windows:
            raise TnetError(f"{file.path} is {source}, and {target} keeps none of it; change TARGETKIND")
        qualifiers = target.qualifiers - set("DAT") | set("DAT"[: len(windows)])
        base = source.base if target.base == "ANON" else target.base
        return np.hstack(blocks), Kind(base, qualifiers), blocks[0].shape[1]


def _read_statistics(tag: str, path: Path, kind: Kind, width: int) -> Matrix:
    unchecked = set("CKDATZ" if tag == "MEAN" else "CK")
    kind = replace(kind, qualifiers=kind.qualifiers - unchecked)
    form = f"{'' if tag == 'VARSCALE' else f'<CEPSNORM> <{kind}> '}<{tag}> {width}"
    text = read_text(path)
    # HTK's HCompV may write a speaker's mean and variance into one file.
    start = re.search(r"<CEPSNORM>\s*<(\w+)>", text, re.I)
    vector = re.search(rf"<{tag}>\s*(\d+)([^<]*)", text, re.I)
    try:
        if not vector:
            raise ValueError(f"there is no <{tag}>")
        stated = Kind.parse(start[1]) if start and tag != "VARSCALE" else kind
        if len({stated.base, kind.base} - {"ANON"}) > 1 or stated.qualifiers - unchecked != kind.qualifiers:
            raise ValueError(f"it is for {stated}")
        values = np.array(vector[2].split(), np.float32)
        if not int(vector[1]) == len(values) == width:
            raise ValueError(f"it promises {vector[1]} values and has {len(values)}")
        bad = ~np.isfinite(values) | ((values <= 0) & (tag != "MEAN"))
        if bad.any():
            raise ValueError(f"value {bad.argmax() + 1} is {values[bad][0]}")
    except ValueError as error:
        numbers = "finite" if tag == "MEAN" else "positive"
        raise TnetError(
            f"{path}: {error!s:.200}; these features need '{form}' and as many {numbers} numbers"
        ) from None
    return values
