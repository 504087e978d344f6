"""The units of a recogniser from elsewhere."""

from collections.abc import Mapping

from tnet.speech.text import is_tag
from tnet.speech.units import BLANK, SPACE, Units


def units_of_vocabulary(vocabulary: Mapping[str, int], blank: int, outputs: int | None = None) -> Units:
    """For a model that spells in characters, such as wav2vec 2.0. Without a space, each unit is a word."""
    given = {number: "".join(symbol.split()) or "|" for symbol, number in vocabulary.items()}
    capitals = "".join(each for each in given.values() if not is_tag(each)).isupper()
    symbols = [given.get(number, "<unk>") for number in range(outputs or max(blank, *given) + 1)]
    symbols = [SPACE if each == "|" else each.lower() if capitals else each for each in symbols]
    if not any(each.startswith(SPACE) for each in symbols):
        symbols = [each if is_tag(each) else SPACE + each for each in symbols]
    symbols[blank] = BLANK
    return Units(type="characters", symbols=symbols, blank=blank, capitals=capitals)
