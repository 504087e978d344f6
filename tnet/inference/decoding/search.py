"""From a recogniser's log probabilities to words: by the best path, or by Kaldi's beam search."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tnet.base.spill import Spill
from tnet.inference.decoding.graph import Term, build_graph, import_kaldi, terms_of
from tnet.inference.decoding.vocabulary import BOOSTED_LETTERS, SearchOptions, Vocabulary
from tnet.speech.tokenizer import Tokenizer, WordSpan
from tnet.speech.units import Units

#: A row for each frame and a column for each unit.
Scores = NDArray[np.float32]
_FLOOR = -50.0  # so that a path always exists, whatever the vocabulary lacks
_MOST_ACTIVE, _FEWEST_ACTIVE = 5000, 200


class Heard(NamedTuple):
    word: str
    first: int  # in output frames
    end: int
    confidence: float


#: From the pieces of one utterance's scores to its words.
Search = Callable[[Iterable[Scores]], list[Heard]]


def _with_confidences(spans: list[WordSpan], path: NDArray[np.int64], scores: Scores) -> list[Heard]:
    """The product, over a word's units and the blanks between them, of each one's highest probability."""
    starts = np.flatnonzero(np.diff(path, prepend=-1))
    peaks = np.zeros(len(path))
    peaks[starts] = np.maximum.reduceat(scores, starts)
    return [Heard(*each, float(np.exp(peaks[each.first : each.end].sum()))) for each in spans]


class BestPath:
    def __init__(self, units: Units) -> None:
        self._tokenizer = Tokenizer(units)

    def __call__(self, pieces: Iterable[Scores]) -> list[Heard]:
        best = [(each.argmax(1), each.max(1)) for each in pieces if len(each)]
        if not best:
            return []
        path, scores = map(np.concatenate, zip(*best, strict=True))
        return _with_confidences(self._tokenizer.words(path), path, scores)


class BeamSearch:
    def __init__(self, units: Units, chosen: SearchOptions) -> None:
        self._kaldi, self._fst = import_kaldi("kaldi_decoder"), import_kaldi("kaldifst")
        vocabulary = Vocabulary(units, chosen)
        self._tokenizer, self._terms = vocabulary.tokenizer, list(vocabulary.terms.values())
        self._graph = build_graph(self._tokenizer, vocabulary.model, vocabulary.terms, chosen.lm_weight)
        vocabulary.model.clear()
        self._spellings = vocabulary.spellings
        # A boost is given at a word's first unit, and must not push the other words out of the beam.
        beam = chosen.beam + (chosen.boost_weight * BOOSTED_LETTERS if chosen.boost else 0)
        self._options = self._kaldi.FasterDecoderOptions(beam, _MOST_ACTIVE, _FEWEST_ACTIVE)
        # One more frame ends the last word.
        self._closing = np.full((1, len(units.symbols)), _FLOOR, np.float32)
        self._closing[0, units.blank if self._tokenizer.space is None else self._tokenizer.space] = 0

    def __call__(self, pieces: Iterable[Scores]) -> list[Heard]:
        """The search runs on through the pieces, which wait on disk for the confidences."""
        decoder, kept, frames = self._kaldi.FasterDecoder(self._graph, self._options), Spill[int, Scores](), 0
        decoder.init_decoding()
        for piece in map(self._tokenizer.with_one_blank, filter(len, pieces)):
            decoder.advance_decoding(self._kaldi.DecodableCtc(np.maximum(piece, _FLOOR), frames))
            kept[frames] = piece
            frames += len(piece)
        if not frames:
            return []
        decoder.advance_decoding(self._kaldi.DecodableCtc(self._closing, frames))
        _, inputs, outputs, _ = self._fst.get_linear_symbol_sequence(decoder.get_best_path()[1])
        path = np.array(inputs[:frames]) - 1
        scores = [piece[np.arange(len(piece)), path[at : at + len(piece)]] for at, piece in kept.items()]
        spans = list(self._named(self._tokenizer.words(path), terms_of(outputs, self._terms)))
        return _with_confidences(spans, path, np.concatenate(scores))

    def _named(self, spans: list[WordSpan], terms: list[Term]) -> Iterator[WordSpan]:
        """Puts the words on the spans. A compound or a respelled word may take several."""
        tokenizer, at = self._tokenizer, 0
        for word in (word for term in terms for word in term.words or [""]):
            if at == len(spans):  # the recording stops within this word
                return
            count = 1
            for spelling in self._spellings(word) if word else ():
                form = tokenizer.text(
                    np.array([(each, tokenizer.units.blank) for each in spelling]).ravel()
                ).split()
                if form == [each.word for each in spans[at : at + len(form)]]:
                    count = max(count, len(form))
            yield WordSpan(
                tokenizer.written(word, spans[at].word) or spans[at].word,
                spans[at].first,
                spans[at + count - 1].end,
            )
            at += count


def choose_search(units: Units, chosen: SearchOptions) -> Search:
    """Phones always take a search, since the best path's are often no word."""
    if chosen.lm or chosen.lexicon or chosen.boost or units.lexicon:
        return BeamSearch(units, chosen)
    return BestPath(units)
