"""The tokenizer: chooses a recogniser's units, encodes text as their ids, and decodes ids as text.

Characters and phones have one more unit, for the space between two words. That keeps the inventory small,
where marking each word's first letter would double it.
"""

import base64
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from itertools import chain, pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from tnet.base.errors import TnetError
from tnet.base.options import AnyCase, options
from tnet.speech.lexicon import look_up, pronunciations, read_lexicon
from tnet.speech.text import (
    TSHEG,
    UNSPACED,
    Orthography,
    characters,
    composed,
    is_tag,
    letters,
    normalized,
    without_edge_signs,
    without_tags,
)
from tnet.speech.units import BLANK, SPACE, Units

#: So many seconds without a unit end a word. A piece or a syllable takes longer to say than a letter does.
PAUSE_SECONDS, LONG_PAUSE_SECONDS = 0.7, 1.0
UnitType = Literal["characters", "bpe", "lexicon"]
_USUAL_PIECES = 128
_SIGMA, _FINAL_SIGMA = "\u03c3", "\u03c2"
_JAMO_A = "\u1161"  # the commonest Korean vowel, as a letter and not a syllable
_USUAL_ORTHOGRAPHY = Orthography()


@options
class UnitOptions:
    """What a recogniser's outputs stand for. A type may stand alone, as in `units: characters`."""

    type: Annotated[UnitType, AnyCase] = "characters"
    """`bpe` is pieces of words, and `lexicon` is the phones of a pronunciation lexicon."""
    size: Annotated[int, Field(ge=3, le=1 << 16)] | None = None
    """For `bpe`: the most units, the blank included; 128 by default."""
    path: Path | None = None
    """For `lexicon`: a file with a word and its phones on each line."""

    def __post_init__(self) -> None:
        if self.size and self.type != "bpe":
            raise ValueError("size needs type: bpe")
        if bool(self.path) != (self.type == "lexicon"):
            raise ValueError("type: lexicon and path go together, as in {type: lexicon, path: words.dict}")


class WordSpan(NamedTuple):
    """A decoded word with its frames."""

    word: str
    first: int  # the frame of its first unit
    end: int  # the frame after its last unit


def spoken_words(transcript: str, orthography: Orthography | None = None) -> list[str]:
    """Give the words as recognisers learn them: normalised, and without tags such as [noise]."""
    found = normalized(transcript.replace(SPACE, " "), orthography or _USUAL_ORTHOGRAPHY).split()
    return [word for word in found if word[0].isalpha() or not is_tag(word)]


def scored_words(
    reference: str, hypothesis: str, orthography: Orthography | None = None
) -> tuple[list[str], list[str]]:
    """Give the words of two texts as error rates compare them. Tibetan is compared by syllable.

    Without the recogniser's `orthography`, that of the two texts is taken.
    """
    orthography = orthography or Orthography.of([reference, hypothesis])
    if TSHEG in orthography.signs:
        orthography = replace(orthography, signs=orthography.signs.replace(TSHEG, ""))
    return spoken_words(reference, orthography), spoken_words(hypothesis, orthography)


def frames_needed(ids: NDArray[np.int32]) -> int:
    """Count the fewest frames that hold these units. Two equal units in a row need a blank between them."""
    return len(ids) + int(np.count_nonzero(ids[1:] == ids[:-1]))


def _orthography(transcripts: list[str], spelt: bool) -> Orthography:
    found = Orthography.of(transcripts)
    has_tsheg = spelt and any(TSHEG in transcript for transcript in transcripts)
    return replace(found, signs=found.signs + TSHEG) if has_tsheg else found


def _word_counts(transcripts: list[str], orthography: Orthography) -> Counter[str]:
    counts = Counter(word for transcript in transcripts for word in spoken_words(transcript, orthography))
    if not counts:
        raise TnetError("the transcripts have no words; pack the recordings with tnet-pack --text")
    return counts


def build_units(chosen: UnitOptions, transcripts: Iterable[str]) -> Units:
    """Choose the units for some transcripts, whose order makes no difference."""
    transcripts = list(transcripts)
    orthography = _orthography(transcripts, spelt=not chosen.path)
    counts, model, lexicon = _word_counts(transcripts, orthography), None, {}
    if chosen.path:
        ways = pronunciations(read_lexicon(chosen.path))
        lexicon = {word: ways[word] for word in sorted(ways, key=lambda word: -counts[word])}
        symbols = [SPACE, *sorted({phone for way in chain(*ways.values()) for phone in way.split()})]
    elif chosen.type == "bpe":
        model = _learn_pieces(counts, chosen.size or _USUAL_PIECES)
        processor = _processor(model)
        symbols = [processor.id_to_piece(number) for number in range(1, len(processor))]
    else:
        symbols = [SPACE, *sorted({character for word in counts for character in characters(word)})]
    return Units(
        type=chosen.type,
        symbols=[BLANK, *symbols],
        capitals=_all_in_capitals(transcripts),
        pieces=model,
        lexicon=lexicon,
        orthography=orthography,
    )


def extend_units(units: Units, chosen: UnitOptions, transcripts: list[str]) -> Units:
    """Add to a recogniser's units what further transcripts need. Those that it has keep their numbers.

    Phones and their words come from the lexicon that is `chosen`, whose pronunciations go first.
    """
    own, found = Tokenizer(units).orthography, _orthography(transcripts, spelt=not units.lexicon)
    signs = "".join(dict.fromkeys(own.signs + found.signs))
    if (both := Orthography(own.dotless_i or found.dotless_i, signs)) != own:
        units = replace(units, orthography=both)
    if units.lexicon:
        given = build_units(chosen, transcripts) if chosen.path else units
        lexicon = {
            word: list(dict.fromkeys([*given.lexicon.get(word, ()), *units.lexicon.get(word, ())]))
            for word in units.lexicon | given.lexicon
        }
        return replace(units, symbols=list(dict.fromkeys(units.symbols + given.symbols)), lexicon=lexicon)
    tokenizer = Tokenizer(units)
    new = sorted(set(chain.from_iterable(map(tokenizer.missing, _word_counts(transcripts, both)))))
    return replace(
        units, symbols=units.symbols + new, pieces=units.pieces and _with_pieces(units.pieces, new)
    )


def _all_in_capitals(transcripts: list[str]) -> bool:
    found = False
    for text in map(without_tags, transcripts):
        if text != text.upper():
            return False
        found = found or text != text.lower()
    return found


def _processor(model: str) -> Any:
    from sentencepiece import SentencePieceProcessor

    return SentencePieceProcessor(model_proto=base64.b64decode(model))


def _learn_pieces(counts: Counter[str], size: int) -> str:
    """Learn BPE. Piece 0, which sentencepiece keeps for what it cannot spell, lends its id to the blank."""
    from sentencepiece import SentencePieceTrainer

    alphabet = "".join(sorted(set("".join(counts))))
    least = len(alphabet) + 2
    if size < least:
        raise TnetError(f"units.size is {size}, but the characters alone take {least} units; raise it")
    model = io.BytesIO()
    SentencePieceTrainer.train(
        sentence_iterator=(f"{word}\t{counts[word]}" for word in sorted(counts)),
        input_format="tsv",
        model_writer=model,
        model_type="bpe",
        vocab_size=size,
        hard_vocab_limit=False,
        character_coverage=1.0,
        required_chars=alphabet,  # coverage is counted in float32, which loses a rare letter in a large text
        normalization_rule_name="identity",
        max_sentence_length=1 << 20,
        bos_id=-1,
        eos_id=-1,
        num_threads=1,
        minloglevel=2,
    )
    return base64.b64encode(model.getvalue()).decode()


def _with_pieces(model: str, signs: list[str]) -> str:
    """Add single characters to a BPE model. In its protocol buffer, a further field 1 is a further piece."""

    def field(content: bytes) -> bytes:
        return bytes([0x0A, len(content)]) + content

    pieces = b"".join(field(field(sign.encode())) for sign in signs)
    return base64.b64encode(base64.b64decode(model) + pieces).decode()


class Tokenizer:
    """Encodes words as the ids of units, and decodes a path of ids as words."""

    def __init__(self, units: Units) -> None:
        self.units = units
        self.orthography = units.orthography or Orthography.of_alphabet(
            () if units.lexicon else units.symbols
        )
        self._ids = {symbol: number for number, symbol in enumerate(units.symbols) if number != units.blank}
        #: The unit between two words. Pieces carry their own space.
        self.space = None if units.pieces else self._ids.get(SPACE)
        #: Units that write nothing: the blank, and special tokens such as <unk>.
        self.silent = {units.blank}
        if not units.lexicon:
            self.silent |= {number for number, symbol in enumerate(units.symbols) if is_tag(symbol)}
        if units.type == "characters" and self.space is None:  # each unit is a word, and so holds a space
            self._ids |= {symbol.removeprefix(SPACE): number for symbol, number in self._ids.items()}
        if not (units.lexicon or units.orthography):
            # A checkpoint may have a character only in a form that normalised text lacks: a curly
            # apostrophe, a capital, or the one sigma that capitals have.
            for symbol, number in list(self._ids.items()):
                self._ids.setdefault(normalized(f"a{symbol}a")[1:-1], number)
            if units.capitals and _SIGMA in self._ids:
                self._ids.setdefault(_FINAL_SIGMA, self._ids[_SIGMA])

    @cached_property
    def _pieces(self) -> Any:
        return _processor(self.units.pieces or "")

    @cached_property
    def _homophones(self) -> dict[str, str]:
        """The commonest word for each pronunciation."""
        return {way: word for word, ways in reversed(self.units.lexicon.items()) for way in ways}

    @cached_property
    def is_spoken(self) -> NDArray[np.bool_]:
        """For each unit, whether it writes more than a space."""
        return np.array(
            [symbol != SPACE and unit not in self.silent for unit, symbol in enumerate(self.units.symbols)]
        )

    @cached_property
    def begins_word(self) -> NDArray[np.bool_]:
        """For each unit, whether it starts with a space."""
        return np.array([symbol.startswith(SPACE) for symbol in self.units.symbols])

    @cached_property
    def _pause_seconds(self) -> NDArray[np.float64]:
        is_long = [
            bool(self.units.pieces or re.match(f"[{UNSPACED}]", symbol)) for symbol in self.units.symbols
        ]
        return np.where(is_long, LONG_PAUSE_SECONDS, PAUSE_SECONDS)

    def pause_frames(self, shift: float) -> NDArray[np.int64]:
        """For each unit, give how many outputs after it a silence ends the word."""
        return np.asarray(np.maximum(np.rint(self._pause_seconds / shift), 1), np.int64)

    def split(self, transcript: str) -> list[str]:
        """Split a text into normalised words, by the recogniser's orthography."""
        return spoken_words(transcript, self.orthography)

    def ids(self, symbols: Iterable[str]) -> list[int] | None:
        """Look up units by their symbols. Give None if any is missing."""
        found = [self._ids.get(symbol, -1) for symbol in symbols]
        return found if found and -1 not in found else None

    def _encode_exactly(self, word: str) -> list[list[int]]:
        if self.units.pieces:
            found = [self.ids(self._pieces.encode(word, out_type=str))]
        elif self.units.lexicon:
            found = [self.ids(way.split()) for way in self.units.lexicon.get(word, ())]
        else:  # some models have Korean jamo, or accents, as units of their own
            found = [
                self.ids(characters(word))
                or self.ids(letters(word, signs=True))
                or self.ids(word)
                or self.ids(unicodedata.normalize("NFD", word))
            ]
        return [ids for ids in found if ids]

    def missing(self, word: str) -> list[str]:
        """List the units that must be added to spell a normalised word as it stands."""
        if self._encode_exactly(word):
            return []
        if self.units.pieces:
            return [sign for sign in word if sign not in self._ids]
        in_jamo = _JAMO_A in self._ids
        parts = letters(word, signs=True) if in_jamo else characters(word)
        return [SPACE * (self.space is None) + part for part in parts if not self._encode_exactly(part)]

    def spellings(self, word: str) -> list[list[int]]:
        """Give each way to encode a normalised word, the likeliest first; none if the units cannot."""
        if found := self._encode_exactly(word):
            bare = word if self.units.orthography or self.units.lexicon else without_edge_signs(word)
            # A model whose orthography is not known may have learnt the word without its edge signs.
            return found if bare == word else found + self._encode_exactly(bare)
        parts = [self._encode_exactly(part) for part in look_up(word, self._encode_exactly)]
        if len(parts) > 1:
            return [self.joined(ways[0] for ways in parts)]
        return parts[0] if parts else []

    def joined(self, words: Iterable[list[int]]) -> list[int]:
        """Join encoded words, with the `space` between them."""
        between = [] if self.space is None else [self.space]
        return [number for word in words for number in (*between, *word)][len(between) :]

    def unknown(self, transcript: str) -> list[str]:
        """List the words that `by_word` and `encode` would refuse."""
        return [word for word in self.split(transcript) if not self.spellings(word)]

    def by_word(self, transcript: str) -> list[list[int]]:
        """Encode each word as units, without the `space` that `encode` puts between two words."""
        found = []
        for word in self.split(transcript):
            ways = self.spellings(word)
            if not ways:
                raise TnetError(
                    f"the word {word!r:.60} is not in the lexicon; add it there"
                    if self.units.lexicon
                    else f"the word {word!r:.60} has a character that no training transcript has; correct it"
                )
            found.append(ways[0])
        return found

    def encode(self, transcript: str) -> NDArray[np.int32]:
        """Encode a transcript as the ids of its units."""
        return np.array(self.joined(self.by_word(transcript)), np.int32)

    def cased(self, text: str) -> str:
        """Put text in the case that the recogniser writes."""
        return self.orthography.upper(text) if self.units.capitals else composed(text)

    def written(self, word: str, decoded: str | None = None) -> str:
        """Give a word of the vocabulary as the recogniser writes it.

        A model whose orthography is not known writes edge signs only if they were `decoded` from its path.
        """
        if not self.units.orthography and decoded not in (None, self.cased(word)):
            word = without_edge_signs(word)
        return self.cased(word)

    def with_one_blank(self, scores: NDArray[np.float32]) -> NDArray[np.float32]:
        """Give the blank, in each frame, the best score of all the units that write nothing.

        A checkpoint from fairseq has <s> as its true blank, although its tokenizer names <pad>.
        """
        if len(self.silent) > 1:
            scores = scores.copy()
            scores[:, self.units.blank] = scores[:, sorted(self.silent)].max(axis=1)
        return scores

    def _word(self, symbols: list[str]) -> str:
        """Join units into a word. Phones that are no word of the lexicon get _ between them."""
        if self.units.lexicon:
            return self.cased(self._homophones.get(" ".join(symbols), "_".join(symbols)))
        return self.cased("".join(symbols))

    def words(self, path: NDArray[np.integer[Any]]) -> list[WordSpan]:
        """Decode a path, which has a unit for each frame. The best path is each frame's argmax."""
        edges = np.flatnonzero(np.diff(path, prepend=-1, append=-1)).tolist()
        groups: list[list[WordSpan]] = [[]]
        for first, end in pairwise(edges):
            number = int(path[first])
            if number not in self.silent:
                symbol = self.units.symbols[number]
                if symbol.startswith(SPACE):
                    groups.append([])
                if symbol != SPACE:
                    groups[-1].append(WordSpan(symbol.removeprefix(SPACE), first, end))
        return [
            WordSpan(self._word([unit.word for unit in group]), group[0].first, group[-1].end)
            for group in groups
            if group
        ]

    def text(self, path: NDArray[np.integer[Any]]) -> str:
        """Decode a path as one line of text."""
        return " ".join(span.word for span in self.words(path))
