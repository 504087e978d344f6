"""Choosing a recogniser's units, and going from words to units and back.

Characters and phones have one more unit, for the space between two words. That keeps the inventory small,
where marking each word's first letter would double it.
"""

import base64
import io
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from tnet.base.errors import TnetError
from tnet.base.extras import import_extra
from tnet.base.options import AnyCase, options
from tnet.speech.lexicon import pronunciations, read_lexicon
from tnet.speech.text import composed, is_tag, letters, normalized, parts
from tnet.speech.units import BLANK, SPACE, Units

UnitType = Literal["characters", "bpe", "lexicon"]
_USUAL_PIECES = 128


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
    word: str
    first: int  # the frame of its first unit
    end: int  # the frame after its last unit


def spoken_words(transcript: str) -> list[str]:
    """Give the words as recognisers learn them: normalised, and without tags such as [noise]."""
    return [word for word in normalized(transcript.replace(SPACE, " ")).split() if not is_tag(word)]


def frames_needed(ids: NDArray[np.int32]) -> int:
    """Count the fewest frames that hold these units. Two equal units in a row need a blank between them."""
    return len(ids) + int(np.count_nonzero(ids[1:] == ids[:-1]))


def build_units(chosen: UnitOptions, transcripts: Iterable[str]) -> Units:
    """Choose the units for some transcripts, whose order makes no difference."""
    counts, upper, lower = Counter[str](), False, False
    for transcript in transcripts:
        counts.update(spoken_words(transcript))
        written = "".join(word for word in transcript.split() if not is_tag(word))
        upper, lower = upper or written != written.lower(), lower or written != written.upper()
    if not counts:
        raise TnetError("the transcripts have no words; pack the recordings with tnet-pack --text")
    model, lexicon = None, {}
    if chosen.path:
        ways = pronunciations(read_lexicon(chosen.path))
        lexicon = {word: ways[word] for word in sorted(ways, key=lambda word: -counts[word])}
        symbols = [SPACE, *sorted({phone for own in ways.values() for way in own for phone in way.split()})]
    elif chosen.type == "bpe":
        model = _learn_pieces(counts, chosen.size or _USUAL_PIECES)
        processor = _processor(model)
        symbols = [processor.id_to_piece(number) for number in range(1, len(processor))]
    else:
        symbols = [SPACE, *sorted({letter for word in counts for letter in letters(word, signs=True)})]
    capitals = upper and not lower
    return Units(
        type=chosen.type, symbols=[BLANK, *symbols], capitals=capitals, pieces=model, lexicon=lexicon
    )


def _sentencepiece() -> Any:
    return import_extra("sentencepiece", "a recogniser with BPE units", "'tnet[speech]'")


def _processor(model: str) -> Any:
    return _sentencepiece().SentencePieceProcessor(model_proto=base64.b64decode(model))


def _learn_pieces(counts: Counter[str], size: int) -> str:
    """Learn BPE. Piece 0, which sentencepiece keeps for what it cannot spell, lends its id to the blank."""
    if size < (least := len(set("".join(counts))) + 2):
        raise TnetError(f"units.size is {size}, but the characters alone take {least} units; raise it")
    model = io.BytesIO()
    _sentencepiece().SentencePieceTrainer.train(
        sentence_iterator=(word for word in sorted(counts) for _ in range(counts[word])),
        model_writer=model,
        model_type="bpe",
        vocab_size=size,
        hard_vocab_limit=False,
        character_coverage=1.0,
        normalization_rule_name="identity",
        max_sentence_length=1 << 20,
        bos_id=-1,
        eos_id=-1,
        num_threads=1,
        minloglevel=2,
    )
    return base64.b64encode(model.getvalue()).decode()


class Tokenizer:
    """Encodes words as the ids of units, and decodes a path of ids as words."""

    def __init__(self, units: Units) -> None:
        self.units = units
        self._ids = {symbol: number for number, symbol in enumerate(units.symbols) if number != units.blank}
        #: The unit between two words. Pieces carry their own space.
        self.space = None if units.pieces else self._ids.get(SPACE)
        #: Units that write nothing: the blank, and special tokens such as <unk>.
        self.silent = {units.blank} | {
            number for symbol, number in self._ids.items() if is_tag(symbol) and not units.lexicon
        }

    @cached_property
    def _pieces(self) -> Any:
        return _processor(self.units.pieces or "")

    @cached_property
    def _homophones(self) -> dict[str, str]:
        """The commonest word for each pronunciation."""
        return {way: word for word, ways in reversed(self.units.lexicon.items()) for way in ways}

    def ids(self, symbols: Iterable[str]) -> list[int] | None:
        found = [self._ids.get(symbol, -1) for symbol in symbols]
        return found if found and -1 not in found else None

    def _whole(self, word: str) -> list[list[int]]:
        if self.units.pieces:
            found = [self.ids(self._pieces.encode(word, out_type=str))]
        elif self.units.lexicon:
            found = [self.ids(way.split()) for way in self.units.lexicon.get(word, ())]
        else:
            found = [self.ids(letters(word, signs=True)) or self.ids(word)]
        return [ids for ids in found if ids]

    def spellings(self, word: str) -> list[list[int]]:
        """Give each way to say a normalised word, the likeliest first; none if the units cannot."""
        if found := self._whole(word):
            return found
        compound = [self._whole(part) for part in parts(word) if part]
        return [self.joined(ways[0] for ways in compound)] if compound and all(compound) else []

    def joined(self, words: Iterable[list[int]]) -> list[int]:
        between = [] if self.space is None else [self.space]
        return [number for word in words for number in (*between, *word)][len(between) :]

    def unknown(self, transcript: str) -> list[str]:
        """List the words that `by_word` and `encode` would refuse."""
        return [word for word in spoken_words(transcript) if not self.spellings(word)]

    def by_word(self, transcript: str) -> list[list[int]]:
        """Encode each word as units, without the `space` that `encode` puts between two words."""
        found = []
        for word in spoken_words(transcript):
            if not (ways := self.spellings(word)):
                raise TnetError(
                    f"the word {word!r:.60} is not in the lexicon; add it there"
                    if self.units.lexicon
                    else f"the word {word!r:.60} has a character that no training transcript has; correct it"
                )
            found.append(ways[0])
        return found

    def encode(self, transcript: str) -> NDArray[np.int32]:
        return np.array(self.joined(self.by_word(transcript)), np.int32)

    def written(self, word: str) -> str:
        return composed(word.upper() if self.units.capitals else word)

    def _word(self, symbols: list[str]) -> str:
        """Phones that are no word of the lexicon are written with _ between them."""
        if self.units.lexicon:
            return self.written(self._homophones.get(" ".join(symbols), "_".join(symbols)))
        return self.written("".join(symbols))

    def words(self, path: NDArray[np.integer[Any]]) -> list[WordSpan]:
        """Decode a path, which has a unit for each frame. The best path is each frame's argmax."""
        edges = np.flatnonzero(np.diff(path, prepend=-1, append=-1)).tolist()
        groups: list[list[tuple[str, int, int]]] = [[]]
        for first, end in pairwise(edges):
            if (number := int(path[first])) not in self.silent:
                symbol = self.units.symbols[number]
                if symbol.startswith(SPACE):
                    groups.append([])
                if symbol != SPACE:
                    groups[-1].append((symbol.removeprefix(SPACE), first, end))
        return [
            WordSpan(self._word([unit[0] for unit in own]), own[0][1], own[-1][2]) for own in groups if own
        ]

    def text(self, path: NDArray[np.integer[Any]]) -> str:
        return " ".join(span.word for span in self.words(path))
