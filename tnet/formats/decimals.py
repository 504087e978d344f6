"""Many numbers to and from text, quickly."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from pydantic import Field, TypeAdapter, ValidationError

# Halfway between the largest float32 and the next power of two, where rounding overflows.
_LIMIT = 2.0**128 - 2.0**103
# pydantic's parser is twice as fast as NumPy's and Python's, and says which number is bad.
_FLOATS = TypeAdapter(Annotated[list[Annotated[float, Field(gt=-_LIMIT, lt=_LIMIT)]], Field(fail_fast=True)])
_INTEGERS = TypeAdapter(Annotated[list[Annotated[int, Field(ge=-(2**31), lt=2**31)]], Field(fail_fast=True)])


class BadNumber(Exception):
    def __init__(self, index: int, word: bytes) -> None:
        self.index, self.found = index, word[:40].decode("ascii", "backslashreplace")


def parse(words: list[bytes], dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """Parse words as numbers, which must be finite as float32, or fit an int32 if `dtype` is an integer."""
    parser = _INTEGERS if np.dtype(dtype).kind == "i" else _FLOATS
    try:
        return np.fromiter(parser.validate_python(words), dtype, len(words))
    except ValidationError as error:
        index = int(error.errors()[0]["loc"][0])
        raise BadNumber(index, words[index]) from None


def spaced(values: NDArray[Any], digits: int = 9) -> str:
    """Write numbers with spaces between them. Nine digits tell any two float32 values apart."""
    return (f"%.{digits}g " * len(values))[:-1] % tuple(values.tolist())
