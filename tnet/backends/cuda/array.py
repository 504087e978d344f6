"""Defines views of device memory that know where their zero padding is.

Tensor cores want widths that are multiples of 8, so buffers are padded with zeros that kernels never touch,
and products run over the padding too. A CuPy view cannot tell padding from a neighbouring column; this can.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any, cast

import numpy as np

from tnet.backends.regions import Region

ALIGNMENT = 8
#: NumPy has no bfloat16, and nothing else is stored as uint16.
BFLOAT16 = np.dtype(np.uint16)


def padded(length: int) -> int:
    return -(-length // ALIGNMENT) * ALIGNMENT


def _row_major(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))


@dataclass(frozen=True, eq=False)
class DeviceArray:
    """This is a view of GPU memory, with the part of NumPy's interface that layers use."""

    memory: Any  # the CuPy array that owns the bytes
    offset: int  # like the strides, in elements
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    room: tuple[int, ...]  # how far each axis reaches with its padding

    @classmethod
    def over(cls, memory: Any, shape: tuple[int, ...] | None = None) -> "DeviceArray":
        """Return a view of a contiguous CuPy array, or of a corner of one whose other elements are zero."""
        return cls(memory, 0, shape or memory.shape, _row_major(memory.shape), memory.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return cast(np.dtype[Any], self.memory.dtype)

    @property
    def address(self) -> int:
        return int(self.memory.data.ptr) + self.offset * self.dtype.itemsize

    @cached_property
    def region(self) -> Region:
        size = self.dtype.itemsize
        return Region.at(self.address, self.shape, [size * stride for stride in self.strides], size)

    @property
    def is_contiguous(self) -> bool:
        return self.strides == _row_major(self.shape)

    @property
    def mT(self) -> "DeviceArray":
        return self.swapaxes(-1, -2)

    def swapaxes(self, first: int, second: int) -> "DeviceArray":
        order = list(range(len(self.shape)))
        order[first], order[second] = order[second], order[first]
        shape, strides, room = (
            tuple(axes[i] for i in order) for axes in (self.shape, self.strides, self.room)
        )
        return replace(self, shape=shape, strides=strides, room=room)

    def __getitem__(self, key: int | slice | tuple[slice, ...]) -> "DeviceArray":
        """Return a view, which keeps the padding only of axes that it covers to their end."""
        if isinstance(key, int):
            offset = self.offset + range(self.shape[0])[key] * self.strides[0]
            return DeviceArray(self.memory, offset, self.shape[1:], self.strides[1:], self.room[1:])
        offset, shape, room = self.offset, list(self.shape), list(self.room)
        for axis, part in enumerate(key if isinstance(key, tuple) else (key,)):
            start, stop, step = part.indices(shape[axis])
            if step != 1:
                raise ValueError("device arrays take only slices of step 1")
            offset += start * self.strides[axis]
            room[axis] = (room[axis] if stop == shape[axis] else stop) - start
            shape[axis] = stop - start
        return replace(self, offset=offset, shape=tuple(shape), room=tuple(room))

    def reshape(self, shape: tuple[int, ...], copy: bool = False) -> "DeviceArray":
        """Return a view of a contiguous array, or of a matrix with one axis split; otherwise raise
        ValueError.
        """
        if shape == self.shape:
            return self
        kept = len(self.shape) - 1
        if not copy and prod(shape) == prod(self.shape):
            if self.is_contiguous:
                return replace(self, shape=shape, strides=_row_major(shape), room=shape)
            if len(shape) > kept and shape[:kept] == self.shape[:kept] and self.strides[-1] == 1:
                return replace(
                    self, shape=shape, strides=self.strides[:kept] + _row_major(shape[kept:]), room=shape
                )
            if kept == 1 and len(shape) > 1 and shape[-1] == self.shape[-1]:
                strides = tuple(self.strides[0] * step for step in _row_major(shape[:-1]))
                return replace(self, shape=shape, strides=(*strides, self.strides[1]), room=shape)
        raise ValueError(f"no view of shape {shape} exists on this array of shape {self.shape}")

    def storage(self) -> "DeviceArray":
        """View a whole buffer, or one whole matrix of a stack, as one vector with its padding."""
        if self.strides != _row_major(self.room):
            raise ValueError("this op needs a whole buffer")
        size = (prod(self.room),)
        return DeviceArray(self.memory, self.offset, size, (1,), size)

    def as_matrix(self) -> list[int]:
        """Return the fields of the kernels' `Matrix`. A vector is one row."""
        if len(self.shape) > 2 or self.strides[-1] != 1:
            raise ValueError("this op needs a vector or a matrix that is not transposed")
        return [self.address, *(1, *self.shape)[-2:], self.strides[0]]

    def as_stack(self) -> list[int]:
        """Return the fields of the kernels' `Stack`."""
        if len(self.shape) > 3:
            raise ValueError("device arrays have at most three axes")
        return [self.address, *(1, 1, *self.shape)[-3:], *(0, 0, *self.strides)[-3:]]
