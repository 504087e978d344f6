"""Drawing how the training frames change in each epoch: their speed, their ends, their sound, and masks."""

import logging
import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tnet.backends.ops import Ops
from tnet.backends.ops.augmentation import NOISE_PERIOD, Amount, Changes, Place
from tnet.base.errors import TnetError
from tnet.speech.features import AudioSettings, FeatureSettings, is_encoder
from tnet.speech.frames import USUAL_SHIFT, FrameBatch, offsets_of
from tnet.training.data.augment_options import AugmentOptions, MaskOptions
from tnet.training.data.noise import DECIBEL, FLUTTER, ZEROS, NoiseBank, noise_bank

log = logging.getLogger(__name__)

_MOST_OF_AN_UTTERANCE = 0.1  # that one time mask hides
_CROP_CHANCE, _PAD_CHANCE, _NOISE_CHANCE, _SILENCE_CHANCE = 0.5, 0.3, 0.5, 0.4
#: What `silence` and `noise_alone` are made of: zeros, the utterance's own floor, and otherwise noise.
_ZEROS_SHARE, _FLOOR_SHARE = 0.25, 0.25
_LONGEST_PAD, _LONGEST_PAIR, _NOISE_ALONE = 1.0, 15.0, (1.0, 5.0)  # seconds
_LEEWAY = 1.5  # how many times its mean length the added silence may have in one shard
#: The deviations of a smooth curve's cosines over the bands, of which the first is the level.
_TONE = np.array([2, 1, 0.7, 0.5, 0.5])
_DEEPEST_SILENCE = 20 * DECIBEL  # below the utterance's own quietest

Indices = NDArray[np.int64]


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


def _bank_for(options: AugmentOptions, settings: FeatureSettings | None) -> NoiseBank | None:
    """Make the noise that the options need, if it can be made for such features."""
    if not (
        settings
        and settings.normalize == "none"
        and (options.pad or options.noise or options.silence or options.noise_alone)
    ):
        return None
    if isinstance(settings, AudioSettings):
        return noise_bank(settings, options.noise_from) if settings.kind == "fbank" else None
    if not (options.silence or options.noise_alone):
        return None
    try:
        return noise_bank(settings, options.noise_from)
    except TnetError as error:
        if options.noise_from:
            raise
        # An archive is often trained on where its encoder is not at hand.
        log.warning(
            "the recogniser will not learn silence and noise, for which it needs its encoder: %s", error
        )
        return None


class Layout(NamedTuple):
    """The pieces that a shard becomes, in their order. Neighbours may belong to one utterance."""

    places: Indices  # as in `Changes`
    steps: NDArray[np.float64]
    origins: Indices  # each piece's utterance in the shard; -1 for noise alone

    @property
    def starts(self) -> Indices:
        """The first piece of each utterance."""
        return np.flatnonzero(self.places[:, Place.EARLIER] == 0)

    @property
    def lengths(self) -> Indices:
        """The frames of each utterance."""
        first = self.places[self.starts]
        return np.asarray(first[:, Place.LENGTH] + first[:, Place.LATER])

    def sources(self, lengths: Indices) -> Indices:
        """Return how many plain frames each utterance is made from, given the plain ones' `lengths`."""
        return np.add.reduceat(np.where(self.origins < 0, 0, lengths[self.origins]), self.starts)


def narrowed(
    layout: Layout, changes: Changes, lengths: Indices, chosen: Indices
) -> tuple[Indices, Layout, Changes]:
    """Keep the `chosen` utterances of a layout, as if only the plain ones that they need were in memory.

    The plain ones have these `lengths`, and the first result says which of them are needed.
    """
    kept = np.isin(np.cumsum(layout.places[:, Place.EARLIER] == 0) - 1, chosen)
    places, origins = changes.places[kept], layout.origins[kept]
    spoken, needed = origins >= 0, np.sort(origins[origins >= 0])
    moved = np.where(spoken, np.searchsorted(needed, origins), -1)
    places[:, Place.SOURCE] += spoken * (offsets_of(lengths[needed])[moved] - offsets_of(lengths)[origins])
    places[:, Place.TARGET] = offsets_of(places[:, Place.LENGTH])[:-1]
    counts = places[:, Place.END_MASK] - places[:, Place.FIRST_MASK]
    ends = offsets_of(counts)
    masks = changes.masks[np.arange(ends[-1]) + np.repeat(places[:, Place.FIRST_MASK] - ends[:-1], counts)]
    places[:, Place.FIRST_MASK], places[:, Place.END_MASK] = ends[:-1], ends[1:]
    own = changes.amounts[kept], changes.tones[kept], changes.hidden[kept]
    return needed, Layout(places, layout.steps[kept], moved), Changes(places, *own, masks, changes.warps)


@dataclass(frozen=True)
class Augmentation:
    """Draws the numbers from which `Ops.augment` changes utterances."""

    options: AugmentOptions  # without those that the features do not allow
    speeds: list[float]
    frame_shift: float
    warps: NDArray[np.float64]  # a row for each speed, and a last one that changes nothing
    cosines: NDArray[np.float64] | None  # if the features are plain filterbanks
    bands: bool  # whether neighbouring columns are alike
    bank: NoiseBank | None
    mean_frames: float  # of an utterance

    @classmethod
    def of(
        cls,
        options: AugmentOptions,
        head: FrameBatch,
        regression: bool = False,
        mean_frames: float = math.inf,
    ) -> "Augmentation | None":
        """Return the augmentation for features like those of `head`, or None if it would change nothing.

        `regression` says that the targets are values, such as spectra, which a warp would leave behind.
        """
        speeds, width = options.speed or [1.0], head.features.shape[1]
        settings = head.audio if head.audio and head.audio.width == width else None
        warps, cosines = np.tile(np.arange(float(width)), (len(speeds) + 1, 1)), None
        if isinstance(settings, AudioSettings) and settings.kind == "fbank":
            if not regression:
                warps[:-1] = [_frequency_warp(settings, speed) for speed in speeds]
            elif options.speed:
                log.info("augment.speed changes only the tempo, since the targets cannot move in frequency")
            cosines = _cosines(settings) if settings.normalize == "none" else None
        bank = _bank_for(options, settings)
        impossible = ["pad", "equalizer", "dynamics", "noise"] if cosines is None else []
        impossible += [] if bank else ["silence", "noise_alone", "noise_from"]
        if left_out := [key for key in impossible if getattr(options, key)]:
            log.info("augment leaves out what these features do not allow: %s", ", ".join(left_out))
            options = replace(options, **{key: getattr(AugmentOptions, key) for key in left_out})
        if vars(options) == vars(AugmentOptions()):
            return None
        shift, bands = head.frame_shift or USUAL_SHIFT, not is_encoder(head.audio)
        return cls(options, speeds, shift, warps, cosines, bands, bank, mean_frames)

    @property
    def _most_silence(self) -> float:
        """The most frames of silence and of noise alone that are added for each plain one."""
        seconds = _SILENCE_CHANCE * self.options.silence + self.options.noise_alone * sum(_NOISE_ALONE) / 2
        return _LEEWAY * seconds / self.frame_shift / self.mean_frames

    @property
    def growth(self) -> float:
        """The most frames that one may become."""
        return (1 + 2 * self.options.pad) * self.options.tempo / min(1, *self.speeds) + self._most_silence

    @property
    def shrinkage(self) -> float:
        """The most frames that may become one, but for rounding."""
        return self.options.tempo * max(1, *self.speeds) / (1 - 2 * self.options.crop)

    def longest(self, frames: int) -> float:
        """Return the most frames of any utterance in an epoch, if the longest plain one has so many."""
        options = self.options
        alone = max(_LONGEST_PAIR * bool(options.join), _NOISE_ALONE[1] * bool(options.noise_alone))
        return max(frames * self.growth + 2 * options.silence / self.frame_shift, alone / self.frame_shift)

    @property
    def regroups(self) -> bool:
        """Whether an epoch has other transcripts than the data set."""
        return bool(self.options.join or self.options.noise_alone)

    def most_pieces(self, utterances: int) -> int:
        return utterances + round(self.options.noise_alone * utterances)

    def buffers(self, ops: Ops, pieces: int, frames: int) -> Changes:
        """Make room on a device for the changes of so many pieces, which have so many frames."""
        masks = self.options.spec_augment
        most_masks = pieces + math.ceil(masks.time_masks * frames * self.frame_shift) if masks else 1
        return Changes(
            places=ops.zeros((pieces, len(Place)), np.int64),
            amounts=ops.zeros((pieces, len(Amount)), np.float64),
            tones=ops.zeros((pieces, self.warps.shape[1]), np.float32),
            hidden=ops.zeros((pieces, self.warps.shape[1]), np.float32),
            masks=ops.zeros((most_masks, 2), np.int64),
            warps=ops.zeros(self.warps.shape, np.float32),
        )

    def draw_layout(self, lengths: Indices, fewest: Indices | int, random: np.random.Generator) -> Layout:
        """Draw the pieces for utterances that lie end to end. None becomes shorter than `fewest` frames."""
        options, count = self.options, len(lengths)
        warps = random.choice(len(self.speeds), count)
        steps = np.take(self.speeds, warps)
        steps = steps * (options.tempo ** random.uniform(-1, 1, count) if options.tempo > 1 else 1.0)
        cuts = _at_ends(options.crop * lengths, _CROP_CHANCE, random)
        kept = ((lengths - cuts.sum(axis=0)) / steps).astype(np.int64)
        short = kept < fewest
        warps[short], steps[short], cuts[:, short], kept[short] = len(self.speeds), 1, 0, lengths[short]
        pads = _at_ends(np.minimum(options.pad * kept, _LONGEST_PAD / self.frame_shift), _PAD_CHANCE, random)
        places = np.zeros((self.most_pieces(count), len(Place)), np.int64)
        places[:count, Place.SOURCE] = offsets_of(lengths)[:-1] + cuts[0]
        places[:count, Place.LENGTH], places[:count, Place.WARP] = kept, warps
        places[:count, [Place.BEFORE, Place.AFTER]] = pads.T
        if options.silence or options.noise_alone:
            places[:, [Place.BEFORE, Place.AFTER]] = self._draw_silence(lengths, random)
        places[:, Place.LENGTH] += places[:, Place.BEFORE] + places[:, Place.AFTER]
        order = self._join(places, count, random) if options.join else np.arange(len(places))
        order = order[places[order, Place.LENGTH] > 0]
        places = places[order]
        places[:, Place.TARGET] = offsets_of(places[:, Place.LENGTH])[:-1]
        return Layout(places, steps[order.clip(max=count - 1)], np.where(order < count, order, -1))

    def _draw_silence(self, lengths: Indices, random: np.random.Generator) -> Indices:
        """Draw the frames before and after each utterance, and then those of each piece of noise alone."""
        count = len(lengths)
        seconds = np.zeros((self.most_pieces(count), 2))
        seconds[:count] = (
            self.options.silence * random.random((count, 2)) * (random.random((count, 1)) < _SILENCE_CHANCE)
        )
        seconds[count:, 0] = random.uniform(*_NOISE_ALONE, len(seconds) - count)
        frames, most = seconds / self.frame_shift, self._most_silence * lengths.sum()
        return np.asarray(frames * min(1, most / max(1, frames.sum())), np.int64)

    def _join(self, places: Indices, count: int, random: np.random.Generator) -> Indices:
        """Pair some of the first `count` pieces, and order all so that partners are neighbours."""
        order, lengths = (
            np.append(random.permutation(count), np.arange(count, len(places))),
            places[:, Place.LENGTH],
        )
        first, second = order[: 2 * int(self.options.join * count / 2)].reshape(-1, 2).T
        fits = (lengths[first] + lengths[second]) * self.frame_shift <= _LONGEST_PAIR
        first, second = first[fits], second[fits]
        places[first, Place.LATER], places[second, Place.EARLIER] = lengths[second], lengths[first]
        return order

    def draw_changes(self, layout: Layout, random: np.random.Generator, done: float = 0.0) -> Changes:
        """Draw the rest of what changes in each piece, on the host. `done` is the share of the run."""
        options, places, count = self.options, layout.places.copy(), len(layout.places)
        amounts, spoken = np.zeros((count, len(Amount))), layout.origins >= 0
        amounts[:, Amount.STEP], amounts[:, Amount.NOISE_DEPTH] = layout.steps, np.inf
        if self.bank:
            self._draw_padding(self.bank, places, amounts, spoken, random)
        if options.dynamics:
            low, high = sorted(options.dynamics)
            amounts[:, Amount.EXPANSION] = low * (high / low) ** random.random(count) - 1
        if options.noise and self.bank:
            noisy = spoken & (random.random(count) < _NOISE_CHANCE)
            amounts[noisy, Amount.NOISE_DEPTH] = DECIBEL * random.uniform(
                min(options.noise), max(options.noise), noisy.sum()
            )
            places[:, Place.NOISE] = self.bank.draw_rows(count, random)
        tones = np.zeros((count, self.warps.shape[1]), np.float32)
        if options.equalizer and self.cosines is not None:
            weights = options.equalizer * DECIBEL * _TONE * random.standard_normal((count, len(_TONE)))
            tones = np.einsum("ui,ij->uj", weights, self.cosines)
        masks = options.spec_augment or MaskOptions(frequency_masks=0, time_masks=0)
        hidden, frames = self._hidden_columns(masks, count, random), self._time_masks(masks, places, random)
        if options.fade:
            plain = random.random(count) < done / options.fade
            places[plain, Place.WARP] = len(self.speeds)
            places[plain, Place.END_MASK] = places[plain, Place.FIRST_MASK]
            amounts[plain, Amount.EXPANSION], amounts[plain, Amount.NOISE_DEPTH] = 0, np.inf
            tones[plain], hidden[plain] = 0, False
        return Changes(places, amounts, tones, hidden, frames, self.warps)

    def _draw_padding(
        self,
        bank: NoiseBank,
        places: Indices,
        amounts: NDArray[np.float64],
        spoken: NDArray[np.bool_],
        random: np.random.Generator,
    ) -> None:
        """Choose what each piece is padded with. That of `pad` is always the utterance's own floor."""
        count = len(places)
        kinds = np.ones(count) if self.options.pad else random.random(count)
        floor = (kinds >= 1 - _FLOOR_SHARE) & spoken & (self.cosines is not None)
        kind, within = [kinds < _ZEROS_SHARE, floor], random.integers(NOISE_PERIOD, size=count)
        rows = [ZEROS * NOISE_PERIOD + within, FLUTTER * NOISE_PERIOD + within]
        places[:, Place.PADDING], places[:, Place.ON_FLOOR] = (
            np.select(kind, rows, bank.draw_rows(count, random)),
            floor,
        )
        levels = [np.zeros(count), -random.uniform(0, _DEEPEST_SILENCE, count)]
        amounts[:, Amount.PADDING_LEVEL] = np.select(kind, levels, random.uniform(*bank.levels, count))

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
        lengths = places[:, Place.LENGTH] - places[:, Place.BEFORE] - places[:, Place.AFTER]
        counts = (masks.time_masks * lengths * self.frame_shift + random.random(len(lengths))).astype(
            np.int64
        )
        ends = offsets_of(counts)
        places[:, Place.FIRST_MASK], places[:, Place.END_MASK] = ends[:-1], ends[1:]
        whole = lengths.repeat(counts)
        return _spans(
            whole, np.minimum(masks.time_seconds / self.frame_shift, _MOST_OF_AN_UTTERANCE * whole), random
        )
