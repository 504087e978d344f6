"""From a recogniser's log probabilities to words: by the best path, or by Kaldi's beam search."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.base.spill import Spill
from tnet.inference.decoding.decoder import DecodedTiers, Decoder
from tnet.inference.decoding.graph import Term, build_graph, import_kaldi, terms_of
from tnet.inference.decoding.vocabulary import BOOSTED_LETTERS, SearchOptions, Vocabulary
from tnet.speech.frames import Matrix
from tnet.speech.text import UNSPACED
from tnet.speech.tokenizer import Tokenizer, WordSpan
from tnet.speech.types import Interval
from tnet.speech.units import SPACE, Units

Ids = NDArray[np.int64]
_FLOOR = -50.0  # so that a path always exists, whatever the vocabulary lacks
_MOST_ACTIVE, _FEWEST_ACTIVE = 5000, 200
_UNSPACED = re.compile(f"[{UNSPACED}]{{2}}")


class _CtcDecoder(Decoder):
    """Gives the tier `words`. A word of a script without spaces may be a whole speech, so it also gets the
    times of its letters, in the tier `characters`.
    """

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._is_spoken = np.array([symbol != SPACE for symbol in tokenizer.units.symbols])
        self._is_spoken[list(tokenizer.silent)] = False
        self._silence = 0

    @property
    def silence(self) -> int:
        return self._silence

    def _best_units(self, scores: Matrix) -> Ids:
        """Give each frame's likeliest unit, and count the silence at the end."""
        best: Ids = scores.argmax(1)
        spoken = np.flatnonzero(self._is_spoken[best])
        self._silence = len(best) - 1 - int(spoken[-1]) if len(spoken) else self._silence + len(best)
        return best

    def _characters(self, span: WordSpan, path: Ids) -> Iterator[Interval]:
        edges = span.first + np.flatnonzero(np.diff(path[span.first : span.end], prepend=-1, append=-1))
        for first, end in pairwise(edges.tolist()):
            if self._is_spoken[path[first]]:
                yield Interval(first, end, self._tokenizer.units.symbols[path[first]].removeprefix(SPACE))

    def _tiers(self, spans: list[WordSpan], path: Ids, scores: NDArray[Any]) -> DecodedTiers:
        """Score each word by the product of the highest probabilities of its units and the blanks in it."""
        starts = np.flatnonzero(np.diff(path, prepend=-1))
        peaks = np.zeros(len(path))
        peaks[starts] = np.maximum.reduceat(scores, starts)
        words = [
            Interval(first, end, word, float(np.exp(peaks[first:end].sum()))) for word, first, end in spans
        ]
        unspaced = [span for span in spans if _UNSPACED.search(span.word)]
        if not unspaced or self._tokenizer.units.lexicon:
            return {"words": words}
        return {
            "words": words,
            "characters": [unit for span in unspaced for unit in self._characters(span, path)],
        }


class BestPath(_CtcDecoder):
    """Takes the likeliest unit of each frame."""

    def __init__(self, units: Units) -> None:
        super().__init__(Tokenizer(units))
        self.reset()

    def reset(self) -> None:
        self._silence, self._best = 0, list[tuple[Ids, NDArray[Any]]]()

    def feed(self, scores: Matrix) -> None:
        if len(scores):
            best = self._best_units(scores)
            self._best.append((best, scores[np.arange(len(best)), best]))

    def partial(self) -> DecodedTiers:
        if not self._best:
            return {"words": []}
        path, scores = map(np.concatenate, zip(*self._best, strict=True))
        return self._tiers(self._tokenizer.words(path), path, scores)


class BeamSearch(_CtcDecoder):
    """Searches the graph of a language model, a lexicon and boosted phrases."""

    def __init__(self, units: Units, chosen: SearchOptions) -> None:
        self._kaldi, self._fst = import_kaldi("kaldi_decoder"), import_kaldi("kaldifst")
        vocabulary = Vocabulary(units, chosen)
        super().__init__(vocabulary.tokenizer)
        self._terms, self._spellings = list(vocabulary.terms.values()), vocabulary.spellings
        self._graph = build_graph(self._tokenizer, vocabulary.model, vocabulary.terms, chosen.lm_weight)
        vocabulary.model.clear()
        self._by_character = vocabulary.by_character
        # A boost is given at a word's first unit, and must not push the other words out of the beam.
        beam = chosen.beam + (chosen.boost_weight * BOOSTED_LETTERS if chosen.boost else 0)
        self._options = self._kaldi.FasterDecoderOptions(beam, _MOST_ACTIVE, _FEWEST_ACTIVE)
        # One more frame ends the last word.
        self._closing = np.full((1, len(units.symbols)), _FLOOR, np.float32)
        self._closing[0, units.blank if self._tokenizer.space is None else self._tokenizer.space] = 0
        self.reset()

    def reset(self) -> None:
        self._silence = self._frames = 0

    def feed(self, scores: Matrix) -> None:
        if not len(scores):
            return
        if not self._frames:
            self._search = self._kaldi.FasterDecoder(self._graph, self._options)
            self._search.init_decoding()
            self._kept = Spill[int, Matrix]()  # the words' scores need them, once the path is known
        self._best_units(scores)
        scores = self._tokenizer.with_one_blank(scores)
        self._search.advance_decoding(self._kaldi.DecodableCtc(np.maximum(scores, _FLOOR), self._frames))
        self._kept[self._frames] = scores
        self._frames += len(scores)

    def _result(self, is_final: bool) -> DecodedTiers:
        if not self._frames:
            return {"words": []}
        if is_final:
            self._search.advance_decoding(self._kaldi.DecodableCtc(self._closing, self._frames))
        _, inputs, outputs, _ = self._fst.get_linear_symbol_sequence(self._search.get_best_path(is_final)[1])
        path = np.array(inputs[: self._frames]) - 1
        scores = [
            block[np.arange(len(block)), path[at : at + len(block)]] for at, block in self._kept.items()
        ]
        spans = self._tokenizer.words(path)
        if not self._by_character:
            spans = list(self._named(spans, terms_of(outputs, self._terms)))
        return self._tiers(spans, path, np.concatenate(scores))

    def partial(self) -> DecodedTiers:
        return self._result(is_final=False)

    def finish(self) -> DecodedTiers:
        tiers = self._result(is_final=True)
        self.reset()
        return tiers

    def _named(self, spans: list[WordSpan], terms: list[Term]) -> Iterator[WordSpan]:
        """Put the words on the spans. A compound or a respelled word may take several."""
        tokenizer, at = self._tokenizer, 0
        for word in (word for term in terms for word in term.words or [""]):
            if at == len(spans):  # the recording stops within this word
                return
            count = 1
            for spelling in self._spellings(word) if word else ():
                path = np.array([(unit, tokenizer.units.blank) for unit in spelling]).ravel()
                form = [span.word for span in tokenizer.words(path)]
                if form == [span.word for span in spans[at : at + len(form)]]:
                    count = max(count, len(form))
            written = tokenizer.written(word, spans[at].word) or spans[at].word
            yield WordSpan(written, spans[at].first, spans[at + count - 1].end)
            at += count


def choose_search(units: Units, chosen: SearchOptions) -> Decoder:
    """Make the decoder that the options ask for. Phones always take a search, or they would form no words."""
    if chosen.lm or chosen.lexicon or chosen.boost or units.lexicon:
        return BeamSearch(units, chosen)
    return BestPath(units)
