"""Assembles the CUDA source to compile: the files of `kernels/`, and kernels generated from them.

A file has two kinds of entry. A `__global__` function is launched as it stands. A `__device__` function whose
first parameter is a `Share` is a job: a generated kernel runs a whole table of such calls in one launch.
"""

import re
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

from tnet.backends.cuda.array import BFLOAT16
from tnet.backends.functions import FUNCTIONS, in_float32

TYPE_NAMES: dict[np.dtype[Any], str] = {
    BFLOAT16: "bfloat16",
    np.dtype(np.float32): "float",
    np.dtype(np.float64): "double",
    np.dtype(np.int32): "int",
    np.dtype(np.int64): "Index",
}
_KERNEL = 'extern "C" __global__'


class Module(NamedTuple):
    """Names a file of `kernels/`, with its element types `A` and `B`, and any declarations that it needs."""

    file: str
    first: str
    second: str
    constants: str = ""


class KernelParameter(NamedTuple):
    """Describes a kernel's parameter, such as `Matrix<const float>`. A number has no `container`."""

    container: str
    const: str
    element: str

    def __str__(self) -> str:
        return f"{self.container}<{self.const}{self.element}>" if self.container else self.element


def run_length(*types: str) -> int:
    """Return how many neighbouring elements a thread moves at once: 16 bytes of the narrowest type."""
    return 8 if "bfloat16" in types else 4


@cache
def _text(name: str) -> str:
    return (files(__package__) / "kernels" / name).read_text("utf-8")


def _chosen(expressions: Iterable[str]) -> str:
    """Return a C expression that evaluates the expression with the index `function`."""
    choices = "".join(f"function == {index} ? {choice} : " for index, choice in enumerate(expressions))
    return re.sub(r"\b(exp|log|tanh)\(", r"\1f(", in_float32(choices, "{}f")) + "0.f"


def _preamble(*types: str) -> str:
    return f"constexpr int RUN = {run_length(*types)};\n{_text('common.cuh')}\n"


def _body(module: Module) -> str:
    """Return a module's file, after the declarations that it needs."""
    # Aliases stand in for templates because CuPy's disk cache skips modules that have name expressions.
    lines = [f"using A = {module.first};", f"using B = {module.second};"]
    if module.file == "activations":
        lines.append(f"#define VALUES {_chosen(function.value for function in FUNCTIONS.values())}")
        lines.append(f"#define SLOPES {_chosen(function.slope for function in FUNCTIONS.values())}")
    return "\n".join([*lines, module.constants, _text(f"{module.file}.cu")])


@cache
def parameters(module: Module, name: str) -> list[KernelParameter]:
    """Return the parameters of a kernel or job, without a job's `Share`."""
    found = re.search(rf"\bvoid {name}\((?:Share share,)?([^)]*)\)", _text(f"{module.file}.cu"))
    assert found, f"{module.file}.cu has no kernel {name}"
    aliases = {"A": module.first, "B": module.second}
    declared = re.findall(r"(?:(\w+)<(const )?)?(\w+)>? \w+(?:,|$)", found[1])
    return [KernelParameter(container, const, aliases.get(kind, kind)) for container, const, kind in declared]


def _table_kernel(module: Module, job: str) -> str:
    """Generate a kernel whose blocks each look up their job, and call it with the arguments in its row."""
    declared = parameters(module, job)
    fields = " ".join(f"{parameter} a{place};" for place, parameter in enumerate(declared))
    arguments = ", ".join(f"job.a{place}" for place in range(len(declared)))
    return f"""
{_KERNEL} void {job}_jobs(Matrix<const int> owners, Matrix<const Index> table) {{
  struct Job {{ Index first_block, blocks; {fields} }};
  const Job job = *reinterpret_cast<const Job*>(&table(owners[blockIdx.x], 0));
  {job}(Share{{blockIdx.x - job.first_block, job.blocks}}, {arguments});
}}
"""


@cache
def source(file: str, first: str, second: str, constants: str = "") -> str:
    """Return the code of one `Module`. Each of its jobs gets a kernel called `NAME_jobs`."""
    module = Module(file, first, second, constants)
    jobs = re.findall(r"inline void (\w+)\(Share share,", _text(f"{file}.cu"))
    return "".join([_preamble(first, second), _body(module), *(_table_kernel(module, job) for job in jobs)])


@cache
def fused_source(name: str, stages: tuple[tuple[Module, str], ...]) -> str:
    """Generate a kernel that calls several others in turn, and takes all their arguments.

    All give each block the same rows, so a barrier within the block is all that must come between two.
    """
    modules = list(dict.fromkeys(module for module, _ in stages))
    parts = [_preamble(*(kind for module in modules for kind in (module.first, module.second)))]
    for number, module in enumerate(modules):
        parts.append(
            f"namespace module{number} {{\n{_body(module).replace(_KERNEL, '__device__ inline')}}}\n"
        )
    declared, calls = [], []
    for number, (module, kernel) in enumerate(stages):
        arguments = {
            f"a{number}_{place}": parameter for place, parameter in enumerate(parameters(module, kernel))
        }
        declared += [f"{parameter} {argument}" for argument, parameter in arguments.items()]
        calls.append(f"  module{modules.index(module)}::{kernel}({', '.join(arguments)});\n")
    body = "  __syncthreads();\n".join(calls)
    return "".join([*parts, f"{_KERNEL} void {name}({', '.join(declared)}) {{\n{body}}}\n"])
