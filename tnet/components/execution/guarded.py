"""Wraps the buffers of a component from outside tnet, so that they refuse anything but ops.

A component runs once, while its step is recorded. On the CPU a buffer is a NumPy array, so `y[:] = 2 * x`
would work on that one occasion, on zeros, and the network would go on to train without the layer.
"""

from dataclasses import replace
from typing import Any, NoReturn, cast

from tnet.backends.arguments import Array
from tnet.backends.ops import Ops
from tnet.base.errors import TnetError
from tnet.components.base import Buffers, Component, Step

_OPERATORS = "add sub mul matmul truediv floordiv mod pow and or xor"
_OTHERS = "neg pos abs invert lt le gt ge eq ne bool int float iter setitem array array_ufunc array_function"
_REFUSED = [
    *(prefix + name for name in _OPERATORS.split() for prefix in ("", "r", "i")),
    *_OTHERS.split(),
]


def _refuse(*arguments: object, **named: object) -> NoReturn:
    raise TnetError(
        "a component cannot read or compute with a buffer in Python, because it runs only once, while its "
        "step is recorded; use the calls of step.ops, which docs/python.md lists"
    )


class GuardedBuffer:
    """Offers a buffer's shape and views, and raises an error on any attempt to reach its values."""

    def __init__(self, buffer: Array) -> None:
        self._buffer, self.shape, self.dtype = buffer, buffer.shape, buffer.dtype

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getitem__(self, key: Any) -> "GuardedBuffer":
        if not all(isinstance(part, slice | int) for part in (key if isinstance(key, tuple) else [key])):
            _refuse()
        return GuardedBuffer(self._buffer[key])

    @property
    def mT(self) -> "GuardedBuffer":
        return self.swapaxes(-1, -2)

    T = mT

    def swapaxes(self, first: int, second: int) -> "GuardedBuffer":
        return GuardedBuffer(self._buffer.swapaxes(first, second))

    def reshape(self, *shape: Any, copy: bool = False) -> "GuardedBuffer":
        return GuardedBuffer(self._buffer.reshape(*shape, copy=False))

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        _refuse()


for _name in _REFUSED:
    setattr(GuardedBuffer, f"__{_name}__", _refuse)


def guarded(buffer: Array | None) -> Array:
    return None if buffer is None else GuardedBuffer(buffer)


def _bare(value: Any) -> Any:
    return value._buffer if isinstance(value, GuardedBuffer) else value


class _GuardedOps:
    """Passes calls on to `Ops`, unwrapping the buffers that go in and wrapping those that come out."""

    def __init__(self, ops: Ops) -> None:
        self._ops = ops

    def __getattr__(self, name: str) -> Any:
        op = getattr(self._ops, name)

        def call(*arguments: Any, **named: Any) -> Any:
            result = op(*map(_bare, arguments), **{key: _bare(value) for key, value in named.items()})
            return guarded(result) if name in ("zeros", "constant", "reshaped") else result

        return call if callable(op) and not name.endswith("dtype") else op


def is_plugin(layer: Component) -> bool:
    """Tell whether a layer's class is defined outside tnet."""
    return not type(layer).__module__.startswith("tnet.")


def guarded_step(step: Step, layer: Component) -> Step:
    """Return `step` with guarded ops, and with guarded buffers for this layer's parameters only."""
    unguarded = {parameter: step[parameter] for parameter in layer.parameters.values()}
    buffers = {
        parameter: Buffers(guarded(plain.value), guarded(plain.operand), guarded(plain.gradient), plain.keep)
        for parameter, plain in unguarded.items()
    }
    return replace(step, ops=cast(Ops, _GuardedOps(step.ops)), buffers=buffers)
