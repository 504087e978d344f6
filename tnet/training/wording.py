"""Small pieces of the sentences in logs and reports."""

import re
from collections.abc import Sequence


def plural(count: int, noun: str) -> str:
    """Return a count with its noun, as in "1 epoch" and "1,200 frames"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def epoch_text(epoch: float) -> str:
    """Write an epoch's number, or with its fraction a place within one."""
    return str(epoch) if isinstance(epoch, int) else f"{epoch:.3f}"


def first_few(items: Sequence[str], most: int = 5) -> str:
    """List the first items, and say how many more there are."""
    listed = ", ".join(items[:most])
    return f"{listed} and {len(items) - most:,} more" if len(items) > most else listed


def without_folders(message: str) -> str:
    """Shorten the whole paths in a message to their last parts. A folder's name may have spaces in it."""
    root = r"~?/|[A-Za-z]:(?=[/\\])|\\\\"
    return re.sub(rf"""(?<![^\s'"(=\[])(?:{root})(?:(?:(?![:;,] )[^/\\\n])*[/\\])+""", "", message)
