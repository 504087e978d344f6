"""Changing the training frames anew in each epoch: their speed, their ends, their sound, and masks."""

import logging
import math
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field

from tnet.backends.ops import Ops
from tnet.backends.ops.augmentation import Amount, Changes, Place
from tnet.base.options import Fraction, NonNegative, fixed_options
from tnet.speech.features import AudioSettings, is_encoder
from tnet.speech.frames import FrameBatch, offsets_of

log = logging.getLogger(__name__)

_USUAL_SPEEDS, _USUAL_SHIFT = [0.9, 1.0, 1.1], 0.01
_MOST_OF_AN_UTTERANCE = 0.1  # that one time mask hides
_CROP_CHANCE, _PAD_CHANCE, _NOISE_CHANCE = 0.5, 0.3, 0.5
_LONGEST_PAD = 1.0  # seconds
_DECIBEL = np.log(10) / 10  # in log energy
#: The deviations of a smooth curve's cosines over the bands, of which the first is the level.
_TONE, _NOISE_TONE = np.array([2, 1, 0.7, 0.5, 0.5]), np.array([0, 1, 0.5, 0.3, 0.3])
_DEEPEST_SILENCE = 20 * _DECIBEL  # below the utterance's own quietest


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
    with their labels, and filterbanks that tnet computed also move up or down in frequency, unless
    the network learns dense targets by `mse`.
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


def _frequency_warp(settings: AudioSettings, speed: float) -> NDArray[np.float64]:
    """For each column, the place among the mel bands that its frequency has moved from at this speed."""
    ends = np.log1p(np.array([settings.low_freq, settings.highest_frequency]) / 700)
    centres = np.linspace(ends[0], ends[1], settings.num_mel_bins + 2)[1:-1]
    columns, first = np.arange(float(settings.width)), settings.width - settings.num_mel_bins
    if speed != 1:  # the energy, which comes first, stays
        columns[first:] = np.interp(np.log1p(np.expm1(centres) / speed), centres, columns[first:])
    return columns


def _cosines(settings: AudioSettings) -> NDArray[np.float64]:
    """The curves over the bands that a tone is made of. The energy follows only the first, the level."""
    bands = settings.num_mel_bins
    cosines = np.cos(np.pi * np.outer(np.arange(len(_TONE)), np.arange(bands) + 0.5) / bands)
    return np.hstack([np.eye(len(_TONE), settings.width - bands), cosines])


def _spans(whole: NDArray[Any], most: NDArray[Any], random: np.random.Generator) -> NDArray[np.int64]:
    """For each length in `whole`, the first and the end of a span of up to `most` within it."""
    sizes = (random.random(len(whole)) * (np.floor(most) + 1)).astype(np.int64)
    starts = (random.random(len(whole)) * (whole - sizes + 1)).astype(np.int64)
    return np.stack([starts, starts + sizes], axis=1)


def _at_ends(most: NDArray[Any], chance: float, random: np.random.Generator) -> NDArray[np.int64]:
    """A number of frames for each utterance's start, and one for its end."""
    shape = 2, len(most)
    drawn = most * random.random(shape) * (random.random(shape) < chance) if most.any() else np.zeros(shape)
    return np.asarray(drawn, np.int64)


@dataclass(frozen=True)
class Augmentation:
    """Draws the numbers from which `Ops.augment` changes utterances."""

    options: AugmentOptions  # without those that the features do not allow
    speeds: list[float]
    frame_shift: float
    warps: NDArray[np.float64]  # a row for each speed, and a last one that changes nothing
    cosines: NDArray[np.float64] | None  # if the features are plain filterbanks
    bands: bool  # whether neighbouring columns are alike

    @classmethod
    def of(cls, options: AugmentOptions, head: FrameBatch, regression: bool = False) -> "Augmentation | None":
        """Return the augmentation for features like those of `head`, or None if it would change nothing.

        `regression` says that the targets are values, such as spectra, which a warp would leave behind.
        """
        speeds, settings = options.speed or [1.0], head.audio
        warps, cosines = np.tile(np.arange(float(head.features.shape[1])), (len(speeds) + 1, 1)), None
        if settings and settings.kind == "fbank" and settings.width == head.features.shape[1]:
            if not regression:
                warps[:-1] = [_frequency_warp(settings, speed) for speed in speeds]
            elif options.speed:
                log.info("augment.speed changes only the tempo, since the targets cannot move in frequency")
            cosines = _cosines(settings) if settings.normalize == "none" else None
        if cosines is None and (options.pad or options.equalizer or options.dynamics or options.noise):
            log.info("augment leaves out pad, equalizer, dynamics and noise, which need plain filterbanks")
            options = replace(options, pad=0.0, equalizer=0.0, dynamics=None, noise=None)
        if vars(options) == vars(AugmentOptions()):
            return None
        return cls(
            options, speeds, head.frame_shift or _USUAL_SHIFT, warps, cosines, not is_encoder(head.audio)
        )

    @property
    def growth(self) -> float:
        """The most frames that one may become."""
        return (1 + 2 * self.options.pad) * self.options.tempo / min(1, *self.speeds)

    def buffers(self, ops: Ops, utterances: int, frames: int) -> Changes:
        """Room on a device for the changes of so many utterances, which become so many frames."""
        masks = self.options.spec_augment
        most_masks = utterances + math.ceil(masks.time_masks * frames * self.frame_shift) if masks else 1
        noise_tones, tones, hidden = (
            ops.zeros((utterances, self.warps.shape[1]), np.float32) for _ in range(3)
        )
        return Changes(
            ops.zeros((utterances, len(Place)), np.int64),
            ops.zeros((utterances, len(Amount)), np.float64),
            noise_tones,
            tones,
            hidden,
            ops.zeros((most_masks, 2), np.int64),
            ops.zeros(self.warps.shape, np.float32),
        )

    def draw_places(
        self, lengths: NDArray[np.int64], fewest: NDArray[np.int64] | int, random: np.random.Generator
    ) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """Draw `Changes.places` and each utterance's step. None becomes shorter than `fewest` frames."""
        options, count = self.options, len(lengths)
        warps = random.choice(len(self.speeds), count)
        steps = np.take(self.speeds, warps)
        steps = steps * (options.tempo ** random.uniform(-1, 1, count) if options.tempo > 1 else 1.0)
        cuts = _at_ends(options.crop * lengths, _CROP_CHANCE, random)
        kept = ((lengths - cuts.sum(axis=0)) / steps).astype(np.int64)
        short = kept < fewest
        warps[short], steps[short], cuts[:, short], kept[short] = len(self.speeds), 1, 0, lengths[short]
        pads = _at_ends(np.minimum(options.pad * kept, _LONGEST_PAD / self.frame_shift), _PAD_CHANCE, random)
        places = np.zeros((count, len(Place)), np.int64)
        places[:, Place.SOURCE] = offsets_of(lengths)[:-1] + cuts[0]
        places[:, Place.LENGTH] = kept + pads.sum(axis=0)
        places[:, Place.TARGET] = offsets_of(places[:, Place.LENGTH])[:-1]
        places[:, Place.BEFORE], places[:, Place.AFTER] = pads
        places[:, Place.WARP] = warps
        return places, steps

    def draw(
        self, lengths: NDArray[np.int64], fewest: NDArray[np.int64] | int, random: np.random.Generator
    ) -> Changes:
        """Draw all changes, on the host. Their places are those that `draw_places` gives."""
        options, count = self.options, len(lengths)
        places, steps = self.draw_places(lengths, fewest, random)
        places[:, Place.KEY] = random.integers(1 << 32, size=count)
        amounts = np.zeros((count, len(Amount)))
        amounts[:, Amount.STEP], amounts[:, Amount.NOISE] = steps, np.inf
        amounts[:, Amount.SILENCE] = random.uniform(0, _DEEPEST_SILENCE, count)
        if options.dynamics:
            low, high = sorted(options.dynamics)
            amounts[:, Amount.EXPANSION] = low * (high / low) ** random.random(count) - 1
        if options.noise:
            depths = _DECIBEL * random.uniform(min(options.noise), max(options.noise), count)
            amounts[:, Amount.NOISE] = np.where(random.random(count) < _NOISE_CHANCE, depths, np.inf)
        noise_tones = self._tones(_NOISE_TONE if options.noise else None, count, random)
        tones = self._tones(
            options.equalizer * _DECIBEL * _TONE if options.equalizer else None, count, random
        )
        masks = options.spec_augment or MaskOptions(frequency_masks=0, time_masks=0)
        hidden, frames = self._hidden_columns(masks, count, random), self._time_masks(masks, places, random)
        return Changes(places, amounts, noise_tones, tones, hidden, frames, self.warps)

    def _tones(
        self, deviations: NDArray[Any] | None, count: int, random: np.random.Generator
    ) -> NDArray[Any]:
        if deviations is None or self.cosines is None:
            return np.zeros((count, self.warps.shape[1]), np.float32)
        weights = deviations * random.standard_normal((count, len(deviations)))
        return np.asarray(np.einsum("ui,ij->uj", weights, self.cosines))

    def _hidden_columns(self, masks: MaskOptions, count: int, random: np.random.Generator) -> NDArray[Any]:
        width = self.warps.shape[1]
        hidden, columns = np.zeros((count, width), bool), np.arange(width)
        for _ in range(masks.frequency_masks):
            spans = _spans(np.full(count, width), np.array(masks.frequency_share * width), random)
            mask = (columns >= spans[:, :1]) & (columns < spans[:, 1:])
            hidden |= mask if self.bands else random.permuted(mask, axis=1)
        return hidden

    def _time_masks(
        self, masks: MaskOptions, places: NDArray[np.int64], random: np.random.Generator
    ) -> NDArray[np.int64]:
        """Draw the masks of all utterances, and note in `places` which belong to each."""
        lengths = places[:, Place.LENGTH]
        counts = (masks.time_masks * lengths * self.frame_shift + random.random(len(lengths))).astype(
            np.int64
        )
        ends = offsets_of(counts)
        places[:, Place.FIRST_MASK], places[:, Place.END_MASK] = ends[:-1], ends[1:]
        whole = lengths.repeat(counts)
        return _spans(
            whole, np.minimum(masks.time_seconds / self.frame_shift, _MOST_OF_AN_UTTERANCE * whole), random
        )
