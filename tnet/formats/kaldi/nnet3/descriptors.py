"""nnet3's descriptors, which say what a node reads, and the layers that do that reading."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np

from tnet.base.errors import TnetError
from tnet.components.base import Component
from tnet.formats.kaldi.nnet1_import import LARGEST_MATRIX, assemble
from tnet.formats.kaldi.nnet3.components import scaled

#: A word, or a list of a function's name and its arguments.
Expression = str | list[Any]
_DEEPEST = 32
_WHOLE, _REAL = r"-?[0-9]{1,7}", r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?"


@dataclass(frozen=True)
class Summand:
    """Columns of a node from `first` on, at the frame `offset` away, times `scale`."""

    node: str
    first: int = 0
    offset: int = 0
    scale: float = 1.0


@dataclass(frozen=True)
class Part:
    """A sum of terms and a constant. What a node reads is a list of these, side by side."""

    width: int
    terms: tuple[Summand, ...]
    constant: float = 0.0


def terms_of(parts: list[Part]) -> list[Summand]:
    return [term for part in parts for term in part.terms]


def width_of(parts: list[Part]) -> int:
    return sum(part.width for part in parts)


def parse(text: str) -> Expression:
    """Parse a descriptor such as `Append(Offset(a, -1), a)` into nested lists."""
    stack: list[list[Any]] = [[]]
    for word in re.findall(r"[^,()]+\(?|[()]", re.sub(r"\s", "", text)):
        if word == ")" and len(stack) > 1:
            stack.pop()
        elif word.endswith("(") and len(stack) < _DEEPEST:
            stack[-1].append([word[:-1]])
            stack.append(stack[-1][-1])
        else:
            stack[-1].append(word)
    if [len(level) for level in stack] != [1]:
        raise TnetError(f"its input {text[:80]!r} is no descriptor; is the file damaged?")
    expression: Expression = stack[0][0]
    return expression


def words_of(expression: Expression) -> Iterator[str]:
    """Give the words of an expression that may name nodes."""
    if isinstance(expression, str):
        yield expression
    else:
        several = expression[0] in ("Append", "Sum", "Scale", "Failover", "Switch")
        for argument in expression[1:] if several else expression[1:2]:
            yield from words_of(argument)


def _changed(parts: list[Part], change: Callable[[Summand], Summand], scale: float = 1) -> list[Part]:
    return [Part(part.width, tuple(map(change, part.terms)), part.constant * scale) for part in parts]


def shifted(parts: list[Part], frames: int, timeless: set[str]) -> list[Part]:
    return _changed(
        parts, lambda term: term if term.node in timeless else replace(term, offset=term.offset + frames)
    )


def evaluate(expression: Expression, values: Mapping[str, list[Part]], timeless: set[str]) -> list[Part]:
    """Work out which columns and frames a descriptor reads. `timeless` nodes have one value an utterance."""

    def of(inner: Expression) -> list[Part]:
        return evaluate(inner, values, timeless)

    match expression:
        case str():
            if expression not in values:
                raise TnetError(f"it reads {expression[:80]!r}, which is no node; is the file damaged?")
            return values[expression]
        case ["Append", *inner] if inner:
            return [part for argument in inner for part in of(argument)]
        case ["Offset", inner, str(frames)] | ["Offset", inner, str(frames), "0"] if re.fullmatch(
            _WHOLE, frames
        ):
            return shifted(of(inner), int(frames), timeless)
        case ["Scale", str(factor), inner] if re.fullmatch(_REAL, factor):
            scale = float(factor)
            return _changed(of(inner), lambda term: replace(term, scale=term.scale * scale), scale)
        case ["Const", str(value), str(width)] if re.fullmatch(_REAL, value) and re.fullmatch(
            r"[1-9][0-9]{0,6}", width
        ):
            return [Part(int(width), (), float(value))]
        case ["Sum", left, right]:
            first, second = of(left), of(right)
            if [part.width for part in first] != [part.width for part in second]:
                raise TnetError(
                    f"it adds {width_of(first)} values to {width_of(second)}; make the widths meet"
                )
            pairs = zip(first, second, strict=True)
            return [Part(a.width, a.terms + b.terms, a.constant + b.constant) for a, b in pairs]
        case ["Round", inner, "1"]:
            return of(inner)
        case ["Round", inner, _] | ["ReplaceIndex", inner, "t", "0"]:
            parts = of(inner)
            if all(term.node in timeless for term in terms_of(parts)):
                return parts
            raise TnetError(f"tnet reads {expression[0]} only of an i-vector or of an utterance's statistics")
    raise TnetError(f"tnet does not read its input {expression[0][:40]!r} with these arguments")


def reading(parts: list[Part], row: Mapping[str, int], splice: str) -> list[Component]:
    """Make the layers that give `parts`, from a row that holds nodes of these widths in this order."""
    starts, width = dict(zip(row, accumulate(row.values(), initial=0), strict=False)), sum(row.values())
    terms, total = terms_of(parts), width_of(parts)
    sums = any(len(part.terms) != 1 for part in parts)
    offsets = list(dict.fromkeys(term.offset for term in terms)) or [0]
    layers = [] if offsets == [0] else [assemble(splice, width, offsets=offsets)]

    def columns(part: Part, term: Summand) -> Any:
        return offsets.index(term.offset) * width + starts[term.node] + term.first + np.arange(part.width)

    if not sums:
        chosen = np.concatenate([columns(part, part.terms[0]) for part in parts]).tolist()
        return layers + choosing(chosen, len(offsets) * width) + _scales(parts) + _constants(parts)
    chosen = np.unique([at for part in parts for term in part.terms for at in columns(part, term)] or [0])
    if len(chosen) * total > LARGEST_MATRIX:
        raise TnetError(f"its sums of {len(chosen)} values are too wide for tnet")
    matrix = np.zeros((total, len(chosen)), np.float32)
    for part, top in zip(parts, accumulate((part.width for part in parts), initial=0), strict=False):
        for term in part.terms:
            matrix[top + np.arange(part.width), np.searchsorted(chosen, columns(part, term))] += term.scale
    product = assemble("block_transform", len(chosen), [matrix], blocks=1, units=total)
    return [*layers, *choosing(chosen.tolist(), len(offsets) * width), product, *_constants(parts)]


def choosing(columns: list[int], width: int) -> list[Component]:
    """Make the layer that takes these columns, or none if those are the whole row."""
    same = len(columns) == width and columns == list(range(width))
    return [] if same else [assemble("copy", width, columns=columns)]


def _by_column(parts: list[Part], values: list[float]) -> Any:
    return np.repeat(values, [part.width for part in parts])


def _scales(parts: list[Part]) -> list[Component]:
    return scaled(width_of(parts), _by_column(parts, [part.terms[0].scale for part in parts]))


def _constants(parts: list[Part]) -> list[Component]:
    values = [part.constant for part in parts]
    return [assemble("shift", width_of(parts), [_by_column(parts, values)])] if any(values) else []
