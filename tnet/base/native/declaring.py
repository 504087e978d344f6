"""Marks the functions that kernels may call. Numba is told of them only when it has something to compile."""

from collections.abc import Callable
from typing import Any, Literal, TypeVar

F = TypeVar("F", bound=Callable[..., Any])
Result = Literal["none", "boolean", "int64", "lanes"]

#: Those that Numba has yet to hear of: with their freedoms in arithmetic, or with a result and an emitter.
new_functions: list[tuple[Callable[..., Any], set[str]]] = []
new_instructions: list[tuple[Callable[..., Any], Result, Callable[..., Any]]] = []


def compiled(function: F) -> F:
    """Mark a function as one that kernels may call."""
    new_functions.append((function, {"contract"}))
    return function


def reduction(function: F) -> F:
    """Do as `compiled` does, but let the function add its terms in the order that vectorises."""
    new_functions.append((function, {"contract", "reassoc"}))
    return function


def instructions(result: Result = "none") -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator that lets kernels call `emit(builder, *values)`, which writes instructions."""

    def decorate(emit: Callable[..., Any]) -> Any:
        def in_kernels(*_: Any) -> None:
            raise TypeError(f"only a kernel can call {emit.__name__}")

        new_instructions.append((in_kernels, result, emit))
        return in_kernels

    return decorate
