"""From a path through a recogniser's outputs to words with their times and scores."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tnet.inference.decoding.decoder import DecodedTiers, Decoder
from tnet.inference.decoding.vocabulary import Term
from tnet.speech.frames import Matrix
from tnet.speech.text import UNSPACED
from tnet.speech.tokenizer import Tokenizer, WordSpan
from tnet.speech.types import Interval
from tnet.speech.units import SPACE

Ids = NDArray[np.int64]
_UNSPACED_PAIR = re.compile(f"[{UNSPACED}]{{2}}")


class Ending(NamedTuple):
    """The end of a word."""

    term: Term | None = None  # none for words as the units spell them
    is_joined: bool = False  # to the next, in a script without spaces


class BestPath(Decoder):
    """Takes the likeliest unit of each frame, and gives the tier `words`.

    A word of a script without spaces may be a whole speech, so it also gets the times of its letters, in the
    tier `characters`.
    """

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer, self._is_spoken = tokenizer, tokenizer.is_spoken
        self.reset()

    def reset(self) -> None:
        self._frames, self._last_frame, self._last_unit = 0, -1, self._tokenizer.units.blank
        self._path: list[tuple[Ids, NDArray[Any]]] = []  # units and their scores, block by block
        self._endings: list[tuple[int, Ending]] = []  # each with the frame before which it comes

    @property
    def silence(self) -> int:
        return self._frames - 1 - self._last_frame

    def _pauses(self, best: Ids) -> list[int]:
        """Take the next frames' likeliest units, and give the frames at which a silence becomes a pause."""
        spoken, first = np.flatnonzero(self._is_spoken[best]), self._frames
        frames, units = np.append(self._last_frame, first + spoken), np.append(self._last_unit, best[spoken])
        self._frames, self._last_frame, self._last_unit = first + len(best), int(frames[-1]), int(units[-1])
        due = frames + self._tokenizer.pause_frames(self.shift)[units]
        pauses: list[int] = due[(due >= first) & (due < np.append(frames[1:], self._frames))].tolist()
        return pauses

    def feed(self, scores: Matrix) -> None:
        best = scores.argmax(1)
        self._endings += [(frame, Ending()) for frame in self._pauses(best)]
        self._path.append((best, scores[np.arange(len(best)), best]))

    def partial(self) -> DecodedTiers:
        return self._tiers(self._path, [*self._endings, (self._frames, Ending())])

    def _named(self, spans: list[WordSpan], term: Term) -> Iterator[WordSpan]:
        """Put a term's words on the words that the units spell."""
        for word, count in zip(term.text.split("\t"), [*term.parts, len(spans)], strict=True):
            own, spans = spans[:count], spans[count:]
            if own:  # unless the recording stops within a phrase
                yield WordSpan(self._tokenizer.written(word, own[0].word), own[0].first, own[-1].end)

    def _words(self, path: Ids, endings: Iterable[tuple[int, Ending]]) -> list[WordSpan]:
        words, start, is_joined = list[WordSpan](), 0, False
        for frame, ending in endings:
            spans = [
                WordSpan(word, start + first, start + end)
                for word, first, end in self._tokenizer.words(path[start:frame])
            ]
            if ending.term:
                spans = list(self._named(spans, ending.term))
            if is_joined:
                word, first, _ = words.pop()
                spans[0] = WordSpan(word + spans[0].word, first, spans[0].end)
            words += spans
            start, is_joined = frame, ending.is_joined
        return words

    def _characters(self, span: WordSpan, path: Ids) -> Iterator[Interval]:
        edges = span.first + np.flatnonzero(np.diff(path[span.first : span.end], prepend=-1, append=-1))
        for first, end in pairwise(edges.tolist()):
            if self._is_spoken[path[first]]:
                yield Interval(first, end, self._tokenizer.units.symbols[path[first]].removeprefix(SPACE))

    def _tiers(
        self, blocks: list[tuple[Ids, NDArray[Any]]], endings: list[tuple[int, Ending]]
    ) -> DecodedTiers:
        """Score each word by the product of the highest probabilities of its units and the blanks in it."""
        if not self._frames:
            return {"words": []}
        path, scores = map(np.concatenate, zip(*blocks, strict=True))
        spans, starts = self._words(path, endings), np.flatnonzero(np.diff(path, prepend=-1))
        peaks = np.zeros(len(path))
        peaks[starts] = np.maximum.reduceat(scores, starts)
        words = [
            Interval(first, end, word, float(np.exp(peaks[first:end].sum()))) for word, first, end in spans
        ]
        unspaced = [span for span in spans if _UNSPACED_PAIR.search(span.word)]
        if not unspaced or self._tokenizer.units.lexicon:
            return {"words": words}
        return {
            "words": words,
            "characters": [unit for span in unspaced for unit in self._characters(span, path)],
        }
