"""Cuts what a recogniser heard into utterances to train on, and decides which of them to trust."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from tnet.speech.types import Interval, Utterance

Tiers = Mapping[str, Sequence[Interval]]

# In seconds.
_SHORTEST, _LONGEST = 3.0, 15.0  # of a stretch, where there is a choice
_BREAK = 1.5  # a pause that always ends a stretch, so that noise is judged apart from the speech near it
_MARGIN = 0.4  # of sound beside the words, which begin before their first unit and end after their last
#: Whatever the recogniser, a confidence below the first is doubted, and one above the second is trusted.
_NEVER, _ALWAYS = 0.5, 0.9
_MISTAKE_COST = 1.5  # of keeping a share of the nonsense, against losing that share of the sound
_DEVIATIONS = 2.5  # standard ones, by which the sound must do better than the nonsense


def confidence(words: Sequence[Interval]) -> float:
    """Give the geometric mean of the words' probabilities, for each letter. Without words it is 0."""
    letters = sum(len(word.label.strip()) for word in words)
    total = sum(math.log(max(word.score or 0, 1e-300)) for word in words)
    return math.exp(total / letters) if letters else 0.0


def _pieces(tiers: Tiers) -> Iterator[Interval]:
    """Give what may be cut apart: words with their spaces, or the characters of a long unspaced word."""
    characters = tiers.get("characters", ())
    starts = [character.start for character in characters]
    for word in tiers["words"]:
        own = characters[bisect_left(starts, word.start) : bisect_left(starts, word.end)]
        parts = own if own and word.end - word.start > _SHORTEST else [word]
        score = (word.score or 0) ** (1 / len(parts))
        for place, part in enumerate(parts, 1):
            yield Interval(part.start, part.end, part.label + " " * (place == len(parts)), score)


def _runs(pieces: list[Interval]) -> Iterator[range]:
    """Divide pieces into runs. Each ends at a break, or else at the longest pause within its reach."""
    pauses = [after.start - before.end for before, after in pairwise(pieces)]
    first, pauses = 0, [*pauses, math.inf]
    while first < len(pieces):
        last, start = first, pieces[first].start
        while pauses[last] < _BREAK and pieces[last + 1].end - start <= _LONGEST - 2 * _MARGIN:
            last += 1
        ends = (place for place in range(first, last + 1) if pieces[place].end - start >= _SHORTEST)
        last = max(ends, key=pauses.__getitem__, default=last)
        yield range(first, last + 1)
        first = last + 1


def stretches(utterance: Utterance, tiers: Tiers) -> Iterator[Utterance]:
    """Give the stretches of an utterance in which words were heard, with their text and `confidence`.

    A short utterance stays whole. The stretches of a long one are named by their times in its recording.
    """
    pieces, end = list(_pieces(tiers)), utterance.start + utterance.duration
    is_short = utterance.duration <= _LONGEST
    for run in [range(len(pieces))] if is_short and pieces else _runs(pieces):
        own = pieces[run.start : run.stop]
        text = "".join(piece.label for piece in own).strip()
        found = replace(utterance, text=text, score=confidence(own), model_labelled=True)
        if is_short:
            yield found
            continue
        before = (pieces[run.start - 1].end + own[0].start) / 2 if run.start else utterance.start
        after = (own[-1].end + pieces[run.stop].start) / 2 if run.stop < len(pieces) else end
        first, last = max(before, own[0].start - _MARGIN), min(after, own[-1].end + _MARGIN)
        if last - first <= 2 * _LONGEST:  # a longer word is a fault
            name = f"{utterance.id}-{round(100 * first):07}-{round(100 * last):07}"
            yield replace(found, id=name, start=first, end=last)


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
