"""Text normalisation: the one way in which transcripts, lexicons and language models become words."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

DOTLESS_I, TSHEG = "\u0131", "\u0f0b"
_DOTTED_CAPITAL_I, _GERESH, _LOW_QUOTE = "\u0130", "\u05f3", "\u201a"
_APOSTROPHES = "'\u2018\u2019\u201b\u2032`\u00b4\u055a\uff07"
_LENGTH_MARKS, _CLICKS = ":\u00b7", "!|\u2021"
_JOINERS = "\u200c\u200d\u180e"  # invisible, but spelling in Persian, Indian scripts and Mongolian
_INNER_SIGNS = "-._\u05be\u05f4" + _LENGTH_MARKS
_SILENT_SIGNS = "'\"" + _GERESH + _INNER_SIGNS + _JOINERS + TSHEG
_SPOKEN_SIGNS = "%&@#\u00a7"
_VOWELS = frozenset("aeiouy\u00e6\u00f8\u0254\u0259\u025b\u0268\u0289\u028c")
# The scripts that put no spaces between words, as ranges for a regular expression.
_UNSPACED_LETTERS = "\u0e00-\u109f\u1780-\u17ff"  # Thai, Lao, Tibetan, Burmese and Khmer
_UNSPACED_SYLLABLES = "\u3005-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"  # Japanese and Chinese
UNSPACED = _UNSPACED_LETTERS + _UNSPACED_SYLLABLES
_SAME_SIGN = str.maketrans(
    {
        **dict.fromkeys(_APOSTROPHES, "'"),
        **dict.fromkeys("\u2010\u2011", "-"),
        "\u0f0c": TSHEG,
        _DOTTED_CAPITAL_I: "i",  # `lower` would give it a second dot
        # The Arabic tatweel only stretches a word, and Armenian puts its ! and ? inside one.
        **dict.fromkeys("\u0640\u055b\u055c\u055e"),
        **{
            chr(code): unicodedata.normalize("NFKC", chr(code))
            for code in (0x13F, 0x140, *range(0xFB00, 0xFB07), *range(0xFF10, 0xFF1A), *range(0xFF21, 0xFF5B))
        },  # Catalan's l with a dot, ligatures, and letters and digits of full width
    }
)
# Combining classes of marks that only modify a letter: nuktas, voicing marks, viramas, and Thai and Lao
# tones. So do accents, from class 200 up. The other marks are vowels.
_MODIFYING, _VIRAMA = (1, 7, 8, 9, 107, 122), 9

_TAG = re.compile(r"<[^<>\s](?:[^<>]*[^<>\s])?>|\[[^\[\]]+\]|\{[^{}]+\}|\+\+[^+\s]+\+\+|(?<!\w)(?i:!sil)\b")
_TOKEN = re.compile(rf"(?:{_TAG.pattern}|\S)+")
_OPENING_QUOTE = re.compile(rf"[{_APOSTROPHES}{_LOW_QUOTE}](?<!\w.)")
_DOUBTFUL_SIGN = re.compile(rf'[{_LENGTH_MARKS}{_CLICKS}{_JOINERS}{TSHEG}\u0f0c"]')
_GERSHAYIM = re.compile('[\u0591-\u05ea]"[\u05d0-\u05ea]')  # as it is typed in Hebrew abbreviations
# These two match the classes of `_Classes`, and not the text itself.
_WORD = re.compile(r"Tt*|(?<!a)a*+[wd](?:(?:[aiz]*+j?[aiz]*+|(?<=d)c(?=d))[wd])*+a*")
_QUOTE = re.compile(r"(?P<opening>o|(?<![wda])(?<![wd]j)a++(?=p*[wdT]))|(?<=[^sa])a++(?![wd])")


class Word(NamedTuple):
    written: str  # as the user has it, punctuation included
    spelling: str  # normalised, for comparing and looking up


class _Classes(dict[int, str]):
    """A table for `str.translate` that gives each character's class as one letter.

    w: letter. d: digit. a: apostrophe. z: joiner. j: sign that may stand inside a word. c: comma.
    o: opening quotation mark. p: other punctuation. i: invisible. s: space. A tag is T and then t.
    """

    def __missing__(self, code: int) -> str:
        category, sign = unicodedata.category(chr(code)), chr(code).translate(_SAME_SIGN)
        special = {"a": "'" + _GERESH, "z": _JOINERS, "j": _INNER_SIGNS, "c": ",", "o": _LOW_QUOTE, "s": " "}
        if listed := [name for name, signs in special.items() if sign and sign in signs]:
            found = listed[0]
        elif not sign or category in ("Cc", "Cf", "Cs"):
            found = "i"
        elif (category[0] == "P" and sign not in _SPOKEN_SIGNS) or sign in "|<>~^*":
            found = "p"
        else:
            found = "d" if category == "Nd" else "w"
        return self.setdefault(code, found)


_CLASSES = _Classes()


def _letter_before(text: str, at: int) -> str:
    """Give the character before a position, without its accents."""
    nearby = unicodedata.normalize("NFD", text[max(0, at - 4) : at])
    return next((sign for sign in reversed(nearby) if not unicodedata.combining(sign)), "")


def _edge_apostrophes(text: str) -> Iterator[tuple[range | None, range | None]]:
    """Pair the apostrophes before words with those after words. One without a partner comes with None."""
    opened: list[range] = []
    for match in _QUOTE.finditer(text.translate(_CLASSES)):
        if match["opening"]:
            opened.append(range(*match.span()))
        else:
            yield opened.pop() if opened else None, range(*match.span())
    yield from ((opening, None) for opening in opened)


@dataclass(frozen=True)
class Orthography:
    """How a language uses the characters that mean different things in different languages."""

    dotless_i: bool = False  # I is the capital of the dotless i, as in Turkish
    signs: str = ""  # punctuation elsewhere, but letters here: length marks, clicks, paired ', the tsheg

    @staticmethod
    def of(texts: Iterable[str]) -> "Orthography":
        """Infer the orthography from a body of text. A few foreign names in it change nothing."""
        seen, length, dotted, dotless = Counter[str](), 0, 0, 0
        for text in texts:
            length += text.count(" ") + 1
            dotted += text.count("i") + text.count("I")
            if not text.isascii():
                dotless += text.count(DOTLESS_I) + composed(text).count(_DOTTED_CAPITAL_I)
            for match in _DOUBTFUL_SIGN.finditer(text):
                sign, at = match[0], match.start()
                before, after = _letter_before(text, at), text[at + 1 : at + 2]
                if sign in _LENGTH_MARKS and before in _VOWELS:
                    seen[sign] += after.isalpha() or after in (".", ",", "?")
                elif sign in _LENGTH_MARKS and before.isalpha() and not after.strip():
                    seen[sign] -= 1  # after a consonant it is punctuation
                elif sign in _CLICKS and after.isalpha() and not before.isalnum():
                    seen[sign] += not _TAG.match(text, at)
            if any(sign in text for sign in "'\u2018\u2019"):
                for opening, closing in _edge_apostrophes(text):
                    seen["paired" if opening and closing else "opening" if opening else "closing"] += 1
        unpaired = min(seen["opening"], seen["closing"])
        seen["'"] = unpaired if 2 * unpaired > seen["paired"] else 0
        signs = [sign for sign in "'" + _LENGTH_MARKS + _CLICKS if 200 * seen[sign] > length]
        return Orthography(10 * dotless > dotted, "".join(signs))

    @staticmethod
    def of_alphabet(symbols: Iterable[str]) -> "Orthography":
        """Infer the orthography from a model's units, where the text that it learnt from is not known."""
        alphabet = set("".join(symbol for symbol in symbols if not is_tag(symbol)))
        foreign = {sign for sign in alphabet if sign.isalpha() and not sign.isascii()}
        # Large corpora of other languages get a dotless i from names, but many other letters too.
        turkic = {DOTLESS_I, "\u015f"} <= foreign and len(foreign) <= 12 and "\u00df" not in foreign
        punctuated = alphabet & set(",?0")  # then a colon is from a sentence or a time
        signs = TSHEG if punctuated else ":" + _CLICKS + TSHEG
        return Orthography(turkic, "".join(sign for sign in signs if sign in alphabet))

    def lower(self, text: str) -> str:
        text = composed(text).replace("I", DOTLESS_I) if self.dotless_i else text
        return text.replace(_DOTTED_CAPITAL_I, "i").lower()

    def upper(self, text: str) -> str:
        return composed((text.replace("i", _DOTTED_CAPITAL_I) if self.dotless_i else text).upper())


#: The signs that are letters in a lexicon's words, among which there is no punctuation.
LEXICON_SIGNS = "'" + _LENGTH_MARKS + _CLICKS
_USUAL = Orthography()


def composed(text: str) -> str:
    """Join each accent to its letter. Files may store it apart, as macOS does."""
    return unicodedata.normalize("NFC", text)


def one_word(text: str) -> str:
    """Replace white space by `_`, for the files that are split at it, such as label maps and CTMs."""
    return "_".join(text.split())


def as_label(text: str) -> str:
    """Give the form in which names and labels are compared."""
    return composed(one_word(text))


def is_tag(word: str) -> bool:
    """Tell whether this is a note on a sound that is no word, such as <unk> or [background noise]."""
    return bool(_TAG.fullmatch(word))


def without_tags(text: str) -> str:
    """Replace each tag by a space."""
    return _TAG.sub(" ", text)


def _classify(token: str, signs: str) -> str:
    """Give the class of each character of a token, as its neighbours and the language's `signs` decide it."""
    classes = list(token.translate(_CLASSES))
    for match in _DOUBTFUL_SIGN.finditer(token):
        sign, at = match[0].translate(_SAME_SIGN), match.start()
        if sign == '"':
            classes[at] = "j" if at and _GERSHAYIM.match(token, at - 1) else "p"
        elif sign in _JOINERS:
            if at and unicodedata.combining(token[at - 1]) == _VIRAMA:  # as at the end of a Malayalam word
                classes[at] = "w"
            elif token[at - 1 : at] == sign:  # typed twice
                classes[at] = "i"
        elif sign in signs and (
            (sign in _LENGTH_MARKS and _letter_before(token, at).lower() in _VOWELS)
            or (sign in _CLICKS and token[at : at + 3].lstrip(_CLICKS)[:1].isalpha())
            or (sign == TSHEG and at and classes[at - 1] in "wd")
        ):
            classes[at] = "w"
    for tag in _TAG.finditer(token):
        classes[tag.start() : tag.end()] = "T".ljust(len(tag[0]), "t")
    return "".join(classes)


@lru_cache(1 << 16)
def _split(token: str, unquoted: str, dotless_i: bool, signs: str) -> tuple[Word, ...]:
    """Split a token, which has no white space outside tags, at its punctuation."""
    classes = _classify(unquoted, signs)
    spans = [match.span() for match in _WORD.finditer(classes)]
    cuts = [0, *(start for start, _ in spans[1:]), len(token)]
    found = []
    for (start, end), cut in zip(spans, pairwise(cuts), strict=False):
        visible = composed("".join(token[at] for at in range(start, end) if classes[at] != "i"))
        if classes[start] == "T":
            spelling = one_word(visible).lower()
        else:
            if dotless_i or DOTLESS_I in visible:
                visible = visible.replace("I", DOTLESS_I)
            spelling = visible.translate(_SAME_SIGN).lower()
        found.append(Word(token[slice(*cut)], composed(spelling)))
    return tuple(found)


def _unquoted(tokens: list[str], signs: str) -> list[str]:
    """Replace the apostrophes that enclose a quotation by double quotation marks."""
    text = list(joined := " ".join(tokens))
    for opening, closing in _edge_apostrophes(joined):
        if opening and closing and ("'" not in signs or text[closing.start - 1] in ".,;!?"):
            for first, last in zip(opening, reversed(closing), strict=False):
                text[first] = text[last] = "\u201d"
    starts = accumulate((len(token) + 1 for token in tokens), initial=0)
    return ["".join(text[start : end - 1]) for start, end in pairwise(starts)]


def words(text: str, orthography: Orthography = _USUAL) -> list[Word]:
    """Split text into words, at white space and at punctuation.

    Signs inside a word stay, as in `don't`, `well-known` and `3.14`. So does an apostrophe at a word's edge,
    as in `ak'` and `'ala`, unless it is one of a pair around a quotation. A tag is one word.
    """
    text, dotless_i, signs = text.replace("\u200b", " "), orthography.dotless_i, orthography.signs
    tokens = _TOKEN.findall(text) if "[" in text or "<" in text or "{" in text else text.split()
    unquoted = _unquoted(tokens, signs) if _OPENING_QUOTE.search(text) else tokens
    pairs = zip(tokens, unquoted, strict=True)
    return [word for token, plain in pairs for word in _split(token, plain, dotless_i, signs)]


def normalized(text: str, orthography: Orthography = _USUAL) -> str:
    """Put text in lower case and composed form, without punctuation and with one space between words."""
    if text.isascii() and not orthography.dotless_i:
        plain = text.replace(", ", " ").replace(". ", " ").rstrip(".,")
        if plain.replace(" ", "").isalnum():  # the common case, which needs no look at each word
            return " ".join(plain.lower().split())
    return " ".join([word.spelling for word in words(text, orthography)])


def without_edge_signs(spelling: str) -> str:
    """Strip apostrophes, length marks and the like from both ends of a word."""
    return spelling.strip(_SILENT_SIGNS + _CLICKS) or spelling


def characters(spelling: str) -> list[str]:
    """Split a word into characters, keeping each accent or other modifying mark with its letter."""
    found: list[str] = []
    for sign in spelling:
        order = unicodedata.combining(sign)
        if found and (order >= 200 or order in _MODIFYING):
            found[-1] += sign
        else:
            found.append(sign)
    return found


def is_unspaced(spellings: list[str]) -> bool:
    """Tell whether most of a text is in runs of a script without spaces that are too long to be words."""
    run = re.compile(f"[{_UNSPACED_SYLLABLES}]{{5}}|[{_UNSPACED_LETTERS}]{{14}}")
    return 2 * sum(map(len, filter(run.search, spellings))) > sum(map(len, spellings))


def split_unspaced(spelling: str) -> list[str]:
    """Split a run of a script without spaces into characters, or Tibetan into syllables."""
    pieces = re.findall(f"([\u0f40-\u0fbc]+{TSHEG}?|[^{UNSPACED}]+)|([{UNSPACED}]+)", spelling)
    return [piece for whole, run in pieces for piece in ([whole] if whole else characters(run))]


def join_words(spellings: Iterable[str]) -> str:
    """Join words by spaces, but not within a script that has none. Tibetan syllables keep theirs."""
    return re.sub(f" (?<=[{UNSPACED}] )(?=[{UNSPACED}])(?![\u0f00-\u0fff])", "", " ".join(spellings))


def letters(spelling: str, signs: bool = False) -> list[str]:
    """Split a word into what stands for about one sound: an accented letter, a vowel sign or a Korean jamo.

    `signs` keeps apostrophes, hyphens and the like.
    """
    decomposed = unicodedata.normalize("NFD", spelling)
    kept = decomposed if signs else "".join(sign for sign in decomposed if sign not in _SILENT_SIGNS)
    return [composed(letter) for letter in characters(kept)]
