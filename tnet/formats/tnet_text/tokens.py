"""The words, vectors and matrices of TNet's text format."""

import codecs
import re
from pathlib import Path
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import TnetError
from tnet.base.options import MAX_WIDTH
from tnet.formats import decimals

_WORD = re.compile(rb"\S+")
_WINDOW = 1 << 18


class Tokens:
    """Reads a file word by word. Any white space separates words; lines matter only for messages."""

    def __init__(self, path: Path) -> None:
        self.path, self._text = path, path.read_bytes()
        self._position = len(codecs.BOM_UTF8) if self._text.startswith(codecs.BOM_UTF8) else 0
        self.mark = 0  # where the word that was read last begins

    def error(self, message: str, position: int | None = None) -> TnetError:
        line = self._text.count(b"\n", 0, self.mark if position is None else position) + 1
        return TnetError(f"{self.path}, line {line}: {message}")

    def _cut_short(self, where: str) -> TnetError:
        message = f"the file ends {where}; it was cut short, so use an intact copy"
        return self.error(message, len(self._text.rstrip()))

    def peek(self) -> str:
        """Give the next word in lower case, or nothing at the end of the file."""
        word = _WORD.search(self._text, self._position)
        return word[0][:40].decode("ascii", "backslashreplace").lower() if word else ""

    def word(self, wanted: str) -> str:
        text, word = self.peek(), _WORD.search(self._text, self._position)
        if not word:
            raise self._cut_short(f"where {wanted} should be")
        self.mark, self._position = word.span()
        return text

    def unexpected(self, wanted: str, found: str) -> TnetError:
        return self.error(f"expected {wanted} but found {found!r}; check the sizes given before this place")

    def count(self, wanted: str) -> int:
        word = self.word(wanted)
        if not re.fullmatch(r"\+?[0-9]+", word) or not 1 <= int(word) <= MAX_WIDTH:
            raise self.unexpected(f"{wanted} (from 1 to {MAX_WIDTH})", word)
        return int(word)

    def _array(self, letter: str, kind: str, wanted: tuple[int | None, ...]) -> NDArray[np.float32]:
        word = self.word(f"a {kind}")
        if word != letter:
            raise self.unexpected(f"a {kind} ('{letter}')", word)
        shape = tuple(self.count(f"the size of a {kind}") for _ in wanted)
        name = f"{' x '.join(map(str, shape))} {kind}" if len(shape) == 2 else f"{kind} of {shape[0]}"
        if None not in wanted and shape != wanted:
            hint = "; a matrix has a row for each output" if shape == wanted[::-1] else ""
            raise self.error(
                f"found a {name} where the layer's header calls for {' x '.join(map(str, wanted))}{hint}; "
                "correct the header or the size"
            )
        return self._numbers(int(np.prod(shape)), f"a {name}").reshape(shape)

    def vector(self, length: int | None = None) -> NDArray[np.float32]:
        return self._array("v", "vector", (length,))

    def matrix(self, rows: int | None = None, columns: int | None = None) -> NDArray[np.float32]:
        return self._array("m", "matrix", (rows, columns))

    def integers(self) -> list[int]:
        values = self.vector()
        if (values != np.round(values)).any():
            raise self.error("this vector should hold whole numbers; correct it")
        return [int(value) for value in values]

    def _numbers(self, count: int, name: str) -> NDArray[np.float32]:
        # A number takes two bytes at least, so a false count never leads to a large allocation.
        values = np.empty(min(count, len(self._text) // 2 + 1), np.float32)
        filled = 0
        while filled < count:
            start, missing = self._position, count - filled
            # The window is stretched to the end of a word.
            last = _WORD.search(self._text, start + min(_WINDOW, 16 * missing))
            window = self._text[start : last.end() if last else None]
            words = window.split(None, missing)
            if not words:
                raise self._cut_short(f"inside {name}, after {filled} of its {count} numbers")
            self._position += len(window) - (len(words.pop()) if len(words) > missing else 0)
            try:
                values[filled : filled + len(words)] = decimals.parse(words)
            except decimals.BadNumber as bad:
                index, found = bad.index, bad.found
                place = start + len(window) - len(window.split(None, index)[-1])
                raise self.error(
                    f"{name} needs {count} finite numbers, but number {filled + index + 1} is {found!r}; "
                    "correct it, or use an intact copy",
                    place,
                ) from None
            filled += len(words)
        return values


def write_item(file: TextIO, item: object) -> None:
    """Write a vector, a matrix, or anything else as words."""
    if not isinstance(item, np.ndarray):
        file.write(f"{item}\n")
    elif item.ndim == 2:
        file.write(f"m {item.shape[0]} {item.shape[1]}\n")
        file.writelines(decimals.spaced(row) + "\n" for row in item)
    else:
        file.write(f"v {len(item)}  {decimals.spaced(item)}\n")
