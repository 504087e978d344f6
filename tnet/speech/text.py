"""Case, punctuation and Unicode's spellings of a letter, for transcripts, lexicons and scoring alike."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

_SAME_SIGN = str.maketrans(
    {
        **dict.fromkeys("\u2018\u2019`\u00b4\uff07", "'"),
        **dict.fromkeys("\u2010\u2011", "-"),
        "\u0130": "i",  # Turkish capital I with a dot, which `lower` would give a second dot
        "\u0640": None,  # the Arabic tatweel only stretches a word
        **{
            chr(code): unicodedata.normalize("NFKC", chr(code))
            for code in (*range(0xFB00, 0xFB07), *range(0xFF10, 0xFF1A), *range(0xFF21, 0xFF5B))
        },  # ligatures, and letters and digits of full width
    }
)
_JOINERS = "\u200c\u200d"  # invisible, but part of the spelling in Persian and in Indian scripts
_WITHIN_WORDS = "'-._:\u00b7\u05be\u05f3\u05f4" + _JOINERS
_SPOKEN_SIGNS = "%&@#\u00a7"
_TAG = re.compile(r"<[^<>]+>|\[[^\[\]]+\]|\{[^{}]+\}|\+\+[^+]+\+\+|!sil", re.IGNORECASE)
# Combining classes of marks that only modify a letter: nuktas, voicing marks, viramas, and Thai and Lao
# tones. So do accents, from class 200 up. The other marks are vowels.
_MODIFYING = (1, 7, 8, 9, 107, 122)


class Word(NamedTuple):
    written: str  # as the user has it, punctuation included
    spelling: str  # by which it is compared


def composed(text: str) -> str:
    """Join each accent to its letter. Files may store it apart, as macOS does."""
    return unicodedata.normalize("NFC", text)


def one_word(text: str) -> str:
    """Replace white space by `_`, for the files that are split at it, such as label maps and CTMs."""
    return "_".join(text.split())


def as_label(text: str) -> str:
    return composed(one_word(text))


def is_tag(word: str) -> bool:
    """Whether this names a sound that is no word, as <unk> and [noise] do."""
    return bool(_TAG.fullmatch(word))


def _kind(sign: str) -> str:
    """w: part of a word. j: part of one if it stands inside. c: a comma. i: invisible. p: punctuation."""
    category, sign = unicodedata.category(sign), sign.translate(_SAME_SIGN)
    if not sign or (category[0] == "C" and category not in ("Co", "Cn") and sign not in _JOINERS):
        return "i"
    if sign in _WITHIN_WORDS:
        return "j"
    if category == "Nd" or sign == ",":
        return "c" if sign == "," else "d"
    return "p" if (category[0] == "P" and sign not in _SPOKEN_SIGNS) or sign in "|<>~^*" else "w"


@lru_cache(1 << 16)
def _split(token: str) -> tuple[Word, ...]:
    if is_tag(bare := token.rstrip(".,;:!?")):
        return (Word(token, unicodedata.normalize("NFC", bare.lower())),)
    kinds = "".join(map(_kind, token))
    spans = [match.span() for match in re.finditer(r"[wd](?:i*(?:j|(?<=d)c(?=d))?i*[wd])*", kinds)]
    cuts = [0, *(start for start, _ in spans[1:]), len(token)]
    found = []
    for index, (start, end) in enumerate(spans):
        visible = "".join(token[at] for at in range(start, end) if kinds[at] != "i")
        plain = unicodedata.normalize("NFC", visible).translate(_SAME_SIGN).lower()
        found.append(Word(token[cuts[index] : cuts[index + 1]], unicodedata.normalize("NFC", plain)))
    return tuple(found)


def words(text: str) -> list[Word]:
    """Split at white space, and at punctuation other than that inside `don't`, `well-known` or `3.14`."""
    return [word for token in text.replace("\u200b", " ").split() for word in _split(token)]


def normalized(text: str) -> str:
    """Put text in lower case and composed form, without punctuation and with one space between words."""
    return " ".join(word.spelling for word in words(text))


def parts(spelling: str) -> list[str]:
    """Split a compound into its parts, which a lexicon may have although it lacks the whole."""
    return re.split("[-._:\u05be\u200c]", spelling)


def letters(spelling: str, signs: bool = False) -> list[str]:
    """What stands for one sound, roughly: a letter with its accents, a vowel sign, or a Korean jamo.

    `signs` keeps apostrophes, hyphens and the like.
    """
    found: list[str] = []
    for sign in unicodedata.normalize("NFD", spelling):
        order = unicodedata.combining(sign)
        if found and (order >= 200 or order in _MODIFYING):
            found[-1] += sign
        elif signs or sign not in _WITHIN_WORDS:
            found.append(sign)
    return [unicodedata.normalize("NFC", letter) for letter in found]
