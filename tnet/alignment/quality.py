"""Whether an alignment can be trusted, and if not, what is wrong with its transcript."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tnet.alignment.acoustic_model import Calibration
from tnet.alignment.placing import Placement

LEAST_SCORE = 0.5
LEAST_CONTRAST = 0.2  # of a model that can tell right transcripts from wrong ones
_MOST_UNKNOWN = 0.6  # the share of the words that may be without a pronunciation
# A fit is 1 less the cost. The least that is ok is this share of the usual one, but no less than the next.
_LEAST_SHARE, _LEAST_FIT = 0.6, 0.25
_GOOD_SHARE = 0.75  # words that fit so well are right, whatever else is said
#: A span is wrong once it has gathered this many frames' cost beyond what is allowed for each. The worst
#: of many spans is worse than the worst of a few, so as many come on top for each tenfold of the length.
_WRONG_FRAMES, _SHORT_FRAMES = 30.0, 1000
_EXTRA_COST = 1.5
#: Phones that last longer than this many frames, on average and with one to spare, are sung or have swallowed
#: other speech. Only a model with the second contrast tells which.
_DRAWN_OUT, _KEEN_CONTRAST = 27, 0.7
_HURRIED = 0.6  # of a phone's usual length
#: Words that were never said are squeezed into few frames. So a phone weighs as if it had at least this share
#: of the usual length.
_LEAST_LENGTH = 0.7


class Status(StrEnum):
    OK = "ok"
    MISMATCH = "text does not match the speech"
    PARTIAL = "text covers only part of the speech"
    EXCESS = "too much text for the speech"
    UNCHECKED = "no word is in the lexicon"
    UNSURE = "cannot tell whether the text is right"
    SILENT = "the recording is silent"
    EMPTY = "empty transcript"
    MISSING = "no transcript"
    NOT_SAID = "not said"


class Quality(NamedTuple):
    score: float
    status: Status
    frame: int = 0  # the middle of the span that fits worst


def worst_span(excess: NDArray[np.float64]) -> tuple[float, slice]:
    """Find the run of frames with the greatest sum."""
    sums = np.r_[0, excess.cumsum(dtype=np.float64)]
    end = int((sums - np.minimum.accumulate(sums)).argmax())
    start = end - int(sums[end::-1].argmin())
    return float(sums[end] - sums[start]), slice(start, end)


def _phone_lengths(placement: Placement) -> NDArray[np.float64]:
    """Give, for each frame, the length of its phone. It is infinite between words."""
    lengths = np.where(placement.places[:, 1] >= 0, np.diff(placement.bounds), np.inf)
    return lengths[np.searchsorted(placement.bounds, np.arange(len(placement.cost)) + 0.5) - 1]


def _unknown_words(placement: Placement) -> NDArray[np.bool_]:
    """Tell for each word whether most of its phones fit any speech."""
    in_word = placement.places[:, 1] >= 0
    middles = ((placement.bounds[:-1] + placement.bounds[1:]) / 2).astype(int)[in_word]
    words = placement.places[in_word, 0]
    return np.asarray(2 * np.bincount(words, np.isnan(placement.cost[middles])) > np.bincount(words))


def _is_hurried(placements: Sequence[Placement], usual: Calibration) -> bool:
    lengths = np.concatenate(
        [np.diff(placement.bounds)[placement.places[:, 1] >= 0] for placement in placements]
    )
    return bool(min(np.quantile(lengths, 0.75), lengths.mean() / _HURRIED) < usual.frames_a_phone)


def validate(placements: Sequence[Placement], usual: Calibration, unplaced: int) -> Quality:
    """Score an utterance by its placements, in order. `unplaced` counts the words in none of them."""
    cost = np.concatenate([placement.cost for placement in placements])
    extra, known = np.concatenate([placement.extra for placement in placements]), np.isfinite(cost)
    if not (known & ~extra).any():
        return Quality(0, Status.MISMATCH if unplaced else Status.UNCHECKED)
    lengths = np.concatenate(list(map(_phone_lengths, placements)))
    weights = np.maximum(1, _LEAST_LENGTH * usual.frames_a_phone / lengths)
    least = max(_LEAST_FIT, _LEAST_SHARE * usual.contrast)
    excess = weights * (np.where(extra, _EXTRA_COST, cost) - (1 - least))
    gathered, span = worst_span(np.nan_to_num(excess))
    allowed = _WRONG_FRAMES * (1 + np.log10(max(1, known.sum() / _SHORT_FRAMES)))
    score = min(
        np.interp(1 - np.average(cost[known], weights=weights[known]), [0, least, 1], [0, LEAST_SCORE, 1]),
        allowed / (allowed + gathered),
        LEAST_SCORE / (1 + unplaced) if unplaced else 1,
    )
    is_unknown = np.concatenate([_unknown_words(own) for own in placements]).mean() > _MOST_UNKNOWN
    heard = lengths[known & np.isfinite(lengths)]
    is_drawn_out = usual.contrast < _KEEN_CONTRAST and len(heard) > _DRAWN_OUT * (1 + (1 / heard).sum())
    if usual.contrast < LEAST_CONTRAST or (score >= LEAST_SCORE and (is_unknown or is_drawn_out)):
        score, status = 0.9 * LEAST_SCORE * score, Status.UNSURE
    elif score >= LEAST_SCORE:
        status = Status.OK
    elif 4 * extra[span].sum() > len(extra[span]):
        words_fit = 1 - cost[known & ~extra].mean() >= max(least, _GOOD_SHARE * usual.contrast)
        status = Status.PARTIAL if words_fit and not unplaced else Status.MISMATCH
    else:
        status = Status.EXCESS if unplaced or _is_hurried(placements, usual) else Status.MISMATCH
    return Quality(float(score), status, (span.start + span.stop) // 2)
