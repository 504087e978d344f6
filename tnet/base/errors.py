"""The exception that stands for a user's mistake."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class TnetError(Exception):
    """Bad input or settings. The message names the file, the place and the remedy."""


class FileInUseError(TnetError):
    """An output cannot take the place of a file, as on Windows while that is open."""


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put `place` in front of an error raised by code that does not know where its input came from."""
    try:
        yield
    except TnetError as error:
        raise TnetError(f"{place}: {error}") from None


def suggest(word: str, choices: Iterable[str]) -> str:
    """Word the remedy for a name that is not among `choices`."""
    choices = list(choices)
    nearest = difflib.get_close_matches(word, choices, n=1)
    return f"did you mean '{nearest[0]}'?" if nearest else f"use one of: {', '.join(choices)}"
