"""Describes calls of kernels, with their arguments checked and packed."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from tnet.backends.cuda.array import DeviceArray
from tnet.backends.cuda.grids import Geometry
from tnet.backends.cuda.scheduling.work import Work
from tnet.backends.cuda.sources import TYPE_NAMES, KernelParameter, Module, parameters, source


@dataclass(frozen=True)
class Stack:
    """Marks an argument that a kernel takes with three axes and any strides."""

    array: DeviceArray


Argument = DeviceArray | Stack | int | float | None


def words(argument: Argument) -> list[int]:
    """Return an argument as a kernel receives it, in words of 64 bits."""
    if isinstance(argument, int):
        return [argument]
    if isinstance(argument, float):
        return list(struct.unpack("q", struct.pack("d", argument)))
    if isinstance(argument, Stack):
        return argument.array.as_stack()
    return [0] * 4 if argument is None else argument.as_matrix()


@cache
def _record_of(length: int) -> np.dtype[Any]:
    return np.dtype(",".join(["i8"] * length))


def packed(argument: Argument) -> Any:
    """Return an argument as CuPy takes it."""
    if isinstance(argument, int | float):
        return np.int64(argument) if isinstance(argument, int) else np.float64(argument)
    # CuPy passes a NumPy array of one structured element by value.
    fields = words(argument)
    return np.array([tuple(fields)], _record_of(len(fields)))


def _fits(argument: Argument, parameter: KernelParameter) -> bool:
    """Tell whether an argument has the type that the kernel declares."""
    if isinstance(argument, int | float):
        return str(parameter) == ("Index" if isinstance(argument, int) else "double")
    if isinstance(argument, Stack):
        return parameter.container == "Stack" and TYPE_NAMES[argument.array.dtype] == parameter.element
    is_matrix = parameter.container in ("Matrix", "ByRow")
    return is_matrix and (argument is None or TYPE_NAMES[argument.dtype] == parameter.element)


class KernelCall(Work):
    """Describes the launch of the kernel `name` in some CUDA source."""

    def __init__(self, code: str, name: str, geometry: Geometry, arguments: Sequence[Argument]) -> None:
        super().__init__([], [])
        self.code, self.name, self.geometry, self.arguments = code, name, geometry, arguments

    def stand_for(self, parts: Sequence[Work]) -> None:
        """Take on what these pieces touch, when this launch does their work."""
        self.reads += [array for part in parts for array in part.reads]
        self.writes += [array for part in parts for array in part.writes]
        self.background = parts[0].background


class Launch(KernelCall):
    """Describes a call of `"file.kernel"`, compiled for the element types of two arrays.

    Whole numbers go as `Index`, others as `double`, and None as an absent `Matrix`. A GPU takes any bytes for
    an argument, so their types are checked here. An array counts as written unless the kernel declares its
    elements `const`. One that the kernel reaches through a table must be added to `reads` or `writes`.
    """

    def __init__(
        self,
        kernel: str,
        types: tuple[DeviceArray, DeviceArray],
        geometry: Geometry,
        *arguments: Argument,
        constants: str = "",
    ) -> None:
        file, name = kernel.split(".")
        self.module = Module(file, TYPE_NAMES[types[0].dtype], TYPE_NAMES[types[1].dtype], constants)
        super().__init__(source(*self.module), name, geometry, arguments)
        self.arrays: list[tuple[DeviceArray, KernelParameter]] = []
        for place, pair in enumerate(zip(arguments, parameters(self.module, name), strict=True)):
            argument, parameter = pair
            if not _fits(argument, parameter):
                raise TypeError(f"argument {place} of {kernel} is no {parameter}")
            array = argument.array if isinstance(argument, Stack) else argument
            if isinstance(array, DeviceArray):
                self.arrays.append((array, parameter))
                (self.reads if parameter.const else self.writes).append(array)
