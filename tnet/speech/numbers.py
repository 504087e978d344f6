"""Numbers in digits, and the ways in which a language says them, by the rules of Unicode's CLDR."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import islice, pairwise, product
from typing import Any

from tnet.base.errors import TnetError
from tnet.speech.text import normalized

_ENDING = "(?:st|nd|rd|th|er|re|e|de|ste|\u00e8me|\u00ba|\u00aa)"  # of an ordinal
# A single digit beside letters may be a tone or a glottal stop.
_NUMBER = re.compile(rf"[\W_]*\d(?:[\W\d_]*|{_ENDING}|[\W\d_]*\d\D*)")
_PART = re.compile(rf"(\d+(?:[.,]\d+)*)({_ENDING}$)?|[^\d.,:_'-]+")
_THOUSANDS = re.compile(r"\d{1,3}(?:[.,]\d{3})+")
_ROMAN, _ROMAN_VALUES = re.compile("(xl|l?x{0,3})(ix|iv|v?i{0,3})"), {"i": 1, "v": 5, "x": 10, "l": 50}
_MOST_DIGITS, _MOST_FORMS, _MOST_READINGS = 12, 4, 16

#: The words of one way to say a number.
Reading = tuple[str, ...]


def is_number(spelling: str) -> bool:
    """Tell whether a word is a number in digits, such as `1984`, `3.5%`, `10:30` or `21st`."""
    return bool(_NUMBER.fullmatch(spelling))


def from_roman(spelling: str) -> str | None:
    """Give the digits of a Roman numeral below 90, as chapters and kings have them."""
    if not (spelling and _ROMAN.fullmatch(spelling)):
        return None
    values = [_ROMAN_VALUES[letter] for letter in spelling]
    return str(sum(-value if value < following else value for value, following in pairwise([*values, 0])))


@cache
def _rules(language: str) -> Any:
    from unicode_rbnf import RbnfEngine

    known = {code.lower(): code for code in RbnfEngine.get_supported_languages()}
    code = language.lower().replace("-", "_")
    known["nb"] = known["no"]
    if not (found := known.get(code) or known.get(code.partition("_")[0])):
        raise TnetError(
            f"the numbers of the language {language!r:.20} are not known; leave out --language, "
            f"or give one of {' '.join(sorted(known))}"
        )
    return RbnfEngine.for_language(found)


def check_language(language: object) -> None:
    _rules(str(language))


def _forms(digits: str, language: str, kinds: str) -> list[str]:
    """Spell a whole number by the rules that have one of some `kinds` in their names."""
    from unicode_rbnf.engine import NoRuleForNumberError, RulesetNotFoundError

    rules, found = _rules(language), []
    public = [name for name, own in rules.rulesets.items() if not own.is_private]
    for name in sorted(public, key=len) if len(digits) <= _MOST_DIGITS else ():
        if re.match(f"spellout-({kinds})", name):
            with suppress(NoRuleForNumberError, RulesetNotFoundError):
                found.append("".join(rules.iter_format_number(int(digits), ruleset_name=name)))
    return list(dict.fromkeys(form for form in found if not re.search(r"\d", form)))[:_MOST_FORMS]


def _ways(number: str, is_ordinal: bool, language: str) -> Iterator[str]:
    """Give the ways to say digits, which may have separators among them. The likeliest is first."""
    digits = re.sub("[.,]", "", number)
    singly = " ".join(_forms(digit, language, "numbering|cardinal")[0] for digit in digits)
    if number == digits or _THOUSANDS.fullmatch(number):
        if is_ordinal:
            yield from _forms(digits, language, "ordinal")
        if int(digits[0]) or len(digits) < 3:
            yield from _forms(digits, language, "numbering(?!-year)|cardinal")
            yield from _forms(digits, language, "numbering-year") if len(number) == 4 else ()
        if len(digits) < 3:  # as in dates, and in the names of kings
            yield from _forms(digits, language, "ordinal")[:1]
    if number != digits:
        *wholes, last = re.split("[.,]", number)
        before = " ".join(next(_ways(whole, False, language)) for whole in wholes)
        with suppress(Exception):  # some languages have no rule for fractions, and each fails in its own way
            yield _rules(language).format_number(f"{int(''.join(wholes))}.{last}").text
        yield f"{before} {next(_ways(last, False, language))}"
    yield singly


def readings(spelling: str, language: str) -> list[Reading]:
    """List the ways to say a number. Signs such as `%` stay as words, and one before it is said after it."""
    matches = list(_PART.finditer(spelling))
    matches = matches if matches[0][1] else [*matches[1:], matches[0]]
    parts = [
        dict.fromkeys(_ways(part[1], bool(part[2]), language)) if part[1] else [part[0]] for part in matches
    ]
    ways = [*islice(product(*parts), _MOST_READINGS), [list(part)[-1] for part in parts]]
    spelt = (" ".join(way).replace("\u00ad", "") for way in ways)
    return list(dict.fromkeys(tuple(normalized(way.replace("-", " ")).split()) for way in spelt))
