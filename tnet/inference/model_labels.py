"""Cuts what a recogniser heard into utterances to train on, and decides which of them to trust."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from tnet.speech import pauses
from tnet.speech.types import Interval, Utterance

# In seconds.
_BREAK = 1.5  # a pause that always ends a stretch, so that noise is judged apart from the speech near it
_MARGIN = 0.4  # of sound beside the words
#: Whatever the recogniser, a confidence below the first is doubted, and one above the second is trusted.
_NEVER, _ALWAYS = 0.5, 0.9
_MISTAKE_COST = 1.5  # of keeping a share of the nonsense, against losing that share of the sound
_DEVIATIONS = 2.5  # standard ones, by which the sound must do better than the nonsense


def confidence(words: Sequence[Interval]) -> float:
    """Give the geometric mean of the words' probabilities, for each letter. Without words it is 0."""
    letters = sum(len(word.label.strip()) for word in words)
    total = sum(math.log(max(word.score or 0, 1e-300)) for word in words)
    return math.exp(total / letters) if letters else 0.0


def stretches(utterance: Utterance, tiers: pauses.Tiers) -> Iterator[Utterance]:
    """Give the stretches of an utterance in which words were heard, with their text and `confidence`.

    A short utterance stays whole. The stretches of a long one are named by their times in its recording.
    """
    if utterance.duration <= pauses.LONGEST:
        if own := list(pauses.pieces_of(tiers)):
            yield replace(utterance, text=pauses.text_of(own), score=confidence(own), model_labelled=True)
        return
    end = utterance.start + utterance.duration
    for (first, last, text, *_), own in pauses.stretches(tiers, utterance.start, end, _BREAK, _MARGIN):
        if last - first <= 2 * pauses.LONGEST:  # a longer word is a fault
            name = f"{utterance.id}-{round(100 * first):07}-{round(100 * last):07}"
            yield replace(
                utterance,
                id=name,
                start=first,
                end=last,
                text=text,
                score=confidence(own),
                model_labelled=True,
            )


def least_confidence(heard: Sequence[float], nonsense: Sequence[float]) -> float:
    """Choose the threshold of trust, from the confidences on some sound and on the same played backwards.

    No fixed one would do: a good recogniser is surer of its nonsense than a weak one is of its best answers.
    """
    candidates, decoys = np.sort(heard), np.sort([value for value in nonsense if value])
    if not (len(decoys) and candidates[-1] >= _NEVER):
        return _ALWAYS
    thresholds = candidates[candidates >= _NEVER]
    kept, mistaken = (1 - np.searchsorted(own, thresholds) / len(own) for own in (candidates, decoys))
    best = (kept - _MISTAKE_COST * mistaken).argmax()
    # Noise, and a language that is not known, do as well backwards. Then any lead is chance.
    share = np.average([kept[best], mistaken[best]], weights=[len(candidates), len(decoys)])
    chance = _DEVIATIONS * math.sqrt(share * (1 - share) * (1 / len(candidates) + 1 / len(decoys)))
    return min(float(thresholds[best]), _ALWAYS) if kept[best] - mistaken[best] > chance else _ALWAYS
