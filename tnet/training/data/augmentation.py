"""Changing the training frames anew in each epoch: their speed, their ends, their sound, and masks."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field

from tnet.base.options import Fraction, NonNegative, fixed_options
from tnet.speech.features import AudioSettings, is_encoder
from tnet.speech.frames import FrameBatch, offsets_of
from tnet.training.data.conditions import Conditions

log = logging.getLogger(__name__)

_USUAL_SPEEDS, _USUAL_SHIFT = [0.9, 1.0, 1.1], 0.01
_MOST_OF_AN_UTTERANCE = 0.1  # that one time mask hides
_CROP_CHANCE, _PAD_CHANCE, _NOISE_CHANCE = 0.5, 0.3, 0.5
_LONGEST_PAD = 1.0  # seconds


@fixed_options
class MaskOptions:
    """Stretches of columns and of frames are replaced by the utterance's mean. The size of each is drawn
    evenly up to its limit.
    """

    frequency_masks: Annotated[int, Field(ge=0, le=100)] = 2
    """How many stretches of columns are hidden in each utterance. A pretrained encoder's features have no
    frequency bands, so there each mask hides scattered columns.
    """
    frequency_share: Fraction = 0.18
    """The largest share of the columns that one of them hides."""
    time_masks: Annotated[float, Field(ge=0, le=100)] = 0.75
    """How many stretches of frames are hidden in each second."""
    time_seconds: NonNegative = 0.2
    """The longest of them. None hides more than a tenth of its utterance."""


def _switch(usual: Any, kind: Any) -> BeforeValidator:
    """For an option that may also be `true` or `false`."""
    return BeforeValidator(
        lambda value: (usual if value else None) if isinstance(value, bool) else value,
        json_schema_input_type=bool | kind | None,
    )


Speeds = Annotated[list[Annotated[float, Field(ge=0.5, le=2)]], Field(min_length=1)]
Decibels = Annotated[float, Field(ge=0, le=100)]
_RANGE = Field(min_length=2, max_length=2)


@fixed_options
class AugmentOptions:
    """Changes to the training frames, drawn anew in each epoch. Validation takes the frames as they are."""

    spec_augment: Annotated[MaskOptions | None, _switch({}, MaskOptions)] = None
    """`true`, or the keys below."""
    speed: Annotated[Speeds | None, _switch(_USUAL_SPEEDS, Speeds)] = None
    """Speeds, of which each utterance gets one; `true` is `[0.9, 1.0, 1.1]`. Frames are dropped or repeated
    with their labels, and filterbanks that tnet computed also move up or down in frequency.
    """
    tempo: Annotated[float, Field(ge=1, le=2)] = 1.0
    """Each utterance is also made faster or slower by up to this factor, with no change in frequency."""
    crop: Annotated[float, Field(ge=0, le=0.4)] = 0.0
    """For a network that pools: half of the utterances' ends are cut off, by up to this share of the length.
    """
    pad: Annotated[float, Field(ge=0, le=1)] = 0.0
    """For a network that pools: three in ten of the utterances' ends get silence, of up to this share of the
    length and at most a second. Like the next three keys, it acts only on filterbanks that tnet computed and
    did not normalise.
    """
    equalizer: Decibels = 0.0
    """Gives each utterance another microphone: its bands are raised or lowered along a smooth random curve.
    This is the deviation of the curve's tilt in decibels, and half that of its level.
    """
    dynamics: Annotated[list[Annotated[float, Field(ge=0.1, le=10)]], _RANGE] | None = None
    """Makes an utterance's quiet frames louder or quieter. How far each lies below the loudest is multiplied
    by a factor from this range, such as `[0.75, 2.25]`.
    """
    noise: Annotated[list[Decibels], _RANGE] | None = None
    """Half of the utterances get a steady noise. It lies below their loudest frame by a number of decibels
    from this range, such as `[10, 40]`.
    """


def _frequency_warp(settings: AudioSettings, speed: float) -> NDArray[np.float32]:
    """The matrix that gives each mel band the energy that its frequency has at this speed."""
    ends = np.log1p(np.array([settings.low_freq, settings.highest_frequency]) / 700)
    centres = np.linspace(ends[0], ends[1], settings.num_mel_bins + 2)[1:-1]
    sources, first = np.log1p(np.expm1(centres) / speed), settings.width - settings.num_mel_bins
    matrix = np.eye(settings.width, dtype=np.float32)  # the energy, which comes first, stays
    matrix[first:, first:] = [np.interp(sources, centres, band) for band in matrix[first:, first:]]
    return matrix


def _at_ends(most: NDArray[Any], chance: float, random: np.random.Generator) -> NDArray[np.int64]:
    """A number of frames for each utterance's start, and one for its end."""
    shape = 2, len(most)
    drawn = most * random.random(shape) * (random.random(shape) < chance) if most.any() else np.zeros(shape)
    return np.asarray(drawn, np.int64)


@dataclass(frozen=True)
class Augmentation:
    options: AugmentOptions  # without those that the features do not allow
    speeds: list[float]
    frame_shift: float
    warps: Mapping[float, NDArray[np.float32]]
    conditions: Conditions | None
    bands: bool  # whether neighbouring columns are alike

    @classmethod
    def of(cls, options: AugmentOptions, head: FrameBatch) -> "Augmentation | None":
        speeds, settings = options.speed or [1.0], head.audio
        warps, conditions, bands = {}, None, not is_encoder(head.audio)
        if settings and settings.kind == "fbank" and settings.width == head.features.shape[1]:
            warps = {speed: _frequency_warp(settings, speed) for speed in speeds if speed != 1}
            conditions = Conditions(settings) if settings.normalize == "none" else None
        if not conditions and (options.pad or options.equalizer or options.dynamics or options.noise):
            log.info("augment leaves out pad, equalizer, dynamics and noise, which need plain filterbanks")
            options = replace(options, pad=0.0, equalizer=0.0, dynamics=None, noise=None)
        if vars(options) == vars(AugmentOptions()):
            return None
        return cls(options, speeds, head.frame_shift or _USUAL_SHIFT, warps, conditions, bands)

    @property
    def growth(self) -> float:
        """The most frames that one may become."""
        return (1 + 2 * self.options.pad) * self.options.tempo / min(1, *self.speeds)

    def apply(
        self,
        columns: Mapping[str, NDArray[Any]],
        first: int,
        lengths: NDArray[np.int64],
        fewest: NDArray[np.int64] | int,
        random: np.random.Generator,
    ) -> NDArray[np.int64]:
        """Move the utterances that begin at row `first` to row 0, changed, and give their new lengths.

        The rows before `first` are their room to grow. None becomes shorter than `fewest`.
        """
        options, count = self.options, len(lengths)
        speeds = random.choice(self.speeds, count)
        steps = speeds * (options.tempo ** random.uniform(-1, 1, count) if options.tempo > 1 else 1)
        cuts = _at_ends(options.crop * lengths, _CROP_CHANCE, random)
        kept = ((lengths - cuts.sum(axis=0)) / steps).astype(np.int64)
        short = kept < fewest
        speeds[short], steps[short], cuts[:, short], kept[short] = 1, 1, 0, lengths[short]
        pads = _at_ends(np.minimum(options.pad * kept, _LONGEST_PAD / self.frame_shift), _PAD_CHANCE, random)
        new: NDArray[np.int64] = kept + pads.sum(axis=0)
        sources, starts = first + offsets_of(lengths)[:-1] + cuts[0], offsets_of(new)
        for index, (before, after) in enumerate(pads.T.tolist()):
            times = (np.arange(kept[index]) + 0.5) * steps[index]
            taken = sources[index] + times.astype(np.int64)
            taken = np.concatenate([taken[:1].repeat(before), taken, taken[-1:].repeat(after)])
            own = slice(starts[index], starts[index + 1])
            for column in columns.values():
                column[own] = column[taken]
            if new[index]:
                self._change(columns["features"][own], speeds[index], before, after, random)
        return new

    def _change(
        self,
        features: NDArray[np.float32],
        speed: float,
        before: int,
        after: int,
        random: np.random.Generator,
    ) -> None:
        """`before` and `after` count the frames that pad the utterance."""
        options = self.options
        if speed in self.warps:
            features[:] = np.einsum("ij,jk->ik", features, self.warps[speed])
        if self.conditions:
            if options.dynamics:
                low, high = sorted(options.dynamics)
                factor = low * (high / low) ** random.random()
                self.conditions.expand(features, factor)
            if before or after:
                self.conditions.silence(features, before, after, random)
            if options.noise and random.random() < _NOISE_CHANCE:
                self.conditions.add_noise(
                    features, random.uniform(min(options.noise), max(options.noise)), random
                )
            if options.equalizer:
                self.conditions.equalize(features, options.equalizer, random)
        if options.spec_augment:
            self._mask(features, options.spec_augment, random)

    def _mask(self, features: NDArray[np.float32], masks: MaskOptions, random: np.random.Generator) -> None:
        mean, (length, width) = features.mean(axis=0), features.shape

        def stretch(whole: int, most: float) -> slice:
            size = int(random.random() * (math.floor(most) + 1))
            start = int(random.random() * (whole - size + 1))
            return slice(start, start + size)

        for _ in range(masks.frequency_masks):
            hidden = (np.arange if self.bands else random.permutation)(width)[
                stretch(width, masks.frequency_share * width)
            ]
            features[:, hidden] = mean[hidden]
        longest = min(masks.time_seconds / self.frame_shift, _MOST_OF_AN_UTTERANCE * length)
        for _ in range(int(masks.time_masks * length * self.frame_shift + random.random())):
            features[stretch(length, longest)] = mean
