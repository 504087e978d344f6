"""HTK files as other tools write them, and the ways in which people save text."""

import struct
from pathlib import Path

import numpy as np

MFCC, USER = 6, 9
E, N, D, A, C, Z, K, C0 = (0o100 << bit for bit in range(8))

SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "tabs": lambda text: text.replace(" ", "\t"),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n"),
    "indented": lambda text: text.replace("\n", " \n  "),
    "no last newline": str.rstrip,
}


def write_htk(path, values, kind=USER, period=100_000, order=">"):
    values = np.asarray(values, float)
    rows, row_bytes, body = len(values), 4 * values.shape[1], values.astype(f"{order}f4").tobytes()
    if kind & C:
        low, high = values.min(axis=0), values.max(axis=0)
        scale, shift = 2 * 32767 / (high - low), (high + low) * 32767 / (high - low)
        body = np.array([scale, shift], f"{order}f4").tobytes()
        body += np.round(values * scale - shift).astype(f"{order}i2").tobytes()
        rows, row_bytes = rows + 4, row_bytes // 2
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    header = struct.pack(f"{order}iihH", rows, period, row_bytes, kind)
    Path(path).write_bytes(header + body + b"\x12\x34" * bool(kind & K))


def read_htk(path):
    """The period and the values of a big-endian USER file."""
    rows, period, row_bytes, kind = struct.unpack(">iihH", Path(path).read_bytes()[:12])
    assert kind == USER
    return period, np.fromfile(path, ">f4", offset=12).reshape(rows, row_bytes // 4)


def mlf_text(labels, pattern="*/{}.lab", period=100_000):
    lines = ["#!MLF!#"]
    for name, sequence in labels.items():
        segments = [f"{t * period} {(t + 1) * period} {label}" for t, label in enumerate(sequence)]
        lines += [f'"{pattern.format(name)}"', *segments, "."]
    return "\n".join(lines) + "\n"


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
