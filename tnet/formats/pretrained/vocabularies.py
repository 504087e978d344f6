"""The units of a pretrained recogniser, read from its tokenizer's files as `transformers` reads them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tnet.base.errors import TnetError
from tnet.formats.pretrained.files import ADDED_TOKENS, SPECIAL_TOKENS, TOKENIZER, VOCABULARY, read_json
from tnet.speech.text import Orthography, is_tag
from tnet.speech.units import BLANK, SPACE, Units

_UNKNOWN = "<unk>"


def units_of_vocabulary(
    vocabulary: Mapping[str, int],
    blank: int,
    outputs: int | None = None,
    space: str = "|",
    lower_case: bool = False,
) -> Units:
    """Make the units of a model that spells in characters. If it has no `space`, each unit is a word."""
    given = {
        number: SPACE if token == space else "".join(token.split()) or SPACE
        for token, number in vocabulary.items()
    }
    symbols = [given.get(number, _UNKNOWN) for number in range(outputs or max(blank, *given) + 1)]
    symbols[blank] = BLANK
    capitals = "".join(symbol for symbol in symbols if not is_tag(symbol)).isupper()
    if capitals or lower_case:
        # Capitals are Turkish if they have a dotted I too. `transformers` lowers without that knowledge.
        dotless = map(Orthography(dotless_i=True).lower, symbols)
        orthography = Orthography.of_alphabet(dotless if "\u0130" in symbols else ())
        symbols = [orthography.lower(symbol) for symbol in symbols]
    if not any(symbol.startswith(SPACE) for symbol in symbols):
        symbols = [symbol if is_tag(symbol) else SPACE + symbol for symbol in symbols]
    return Units(type="characters", symbols=symbols, blank=blank, capitals=capitals and not lower_case)


def _content(token: object) -> str:
    """Give the text of a token, which is stored alone or with its options."""
    return str(token.get("content") if isinstance(token, dict) else token)


def _read_if_there(path: Path) -> dict[str, Any]:
    return read_json(path) if path.exists() else {}


def read_units(folder: Path, outputs: int, blank: int) -> Units:
    """Read a checkpoint's units. Its tokenizer's pad token counts before `blank`, the configuration's."""
    config, vocabulary = _read_if_there(folder / TOKENIZER), read_json(folder / VOCABULARY)
    if isinstance(of_language := vocabulary.get(str(config.get("target_lang"))), dict):
        vocabulary = of_language
    if isinstance(decoder := config.get("added_tokens_decoder"), dict):
        added = {_content(token): int(number) for number, token in decoder.items() if number.isdecimal()}
    else:  # older versions kept these in files of their own
        added = _read_if_there(folder / ADDED_TOKENS)
        config |= _read_if_there(folder / SPECIAL_TOKENS)
    numbers = [*vocabulary.values(), *added.values()]
    if vocabulary and all(isinstance(number, int) and number >= 0 for number in numbers):
        taken = set(vocabulary.values())
        vocabulary = {token: number for token, number in added.items() if number not in taken} | vocabulary
        blank = vocabulary.get(_content(config.get("pad_token") or "<pad>"), blank)
        space = _content(config.get("word_delimiter_token") or "|")
        for key in ("unk_token", "bos_token", "eos_token"):  # these write nothing, whatever they are called
            token = _content(config.get(key))
            if token in vocabulary and token != space and not is_tag(token):
                vocabulary[f"<{key}>"] = vocabulary.pop(token)
        if blank < outputs:
            return units_of_vocabulary(vocabulary, blank, outputs, space, bool(config.get("do_lower_case")))
    raise TnetError(f"{VOCABULARY} does not number the outputs; use the one that came with the weights")
