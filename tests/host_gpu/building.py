"""Kernel sources built by g++. Processes share the results, which are named after all that went into them."""

import ctypes
import hashlib
import re
import subprocess
from functools import cache
from pathlib import Path

from filelock import FileLock

_FOLDER = Path(__file__).with_name("__pycache__")
_HEADER = Path(__file__).with_name("cuda.h").read_text()
_COMPILER = (
    "g++ -std=c++17 -O1 -fPIC -fvisibility=hidden -U_FORTIFY_SOURCE -fno-strict-aliasing "
    "-fsanitize=signed-integer-overflow,shift,integer-divide-by-zero,alignment,bounds,float-cast-overflow "
    "-fsanitize-undefined-trap-on-error"
)


def _made(code, suffix, *arguments):
    _FOLDER.mkdir(exist_ok=True)
    source = _FOLDER / f"{hashlib.sha1(f'{_COMPILER}{arguments}{code}'.encode()).hexdigest()}.cpp"
    result = Path(f"{source}{suffix}")
    with FileLock(f"{source}.lock"):
        if not result.exists():
            source.write_text(code)
            draft = result.with_suffix(".draft")
            subprocess.run([*_COMPILER.split(), *arguments, source, "-o", draft], check=True)
            draft.replace(result)
    return result


def _spoilt(declaration):
    arrays = re.findall(r"(\w+)\[", declaration[0])
    return declaration[0] + "".join(f" SPOIL({name});" for name in arrays)


@cache
def built(code):
    exports = "".join(f"EXPORT({name})\n" for name in re.findall(r"__global__ void (\w+)", code))
    code = re.sub(r"__shared__ [^;]*;", _spoilt, code)
    header = _made(_HEADER, ".gch", "-x", "c++-header").with_suffix("")
    return ctypes.CDLL(_made(code + exports, ".so", "-shared", "-include", header))
