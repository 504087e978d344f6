"""The signature of each format, by which readers choose and an output knows what it would replace."""

import codecs
import re
import struct
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

import h5py


class FileKind(StrEnum):
    """What a file holds, in the words that messages use."""

    NETWORK = "network"
    CHECKPOINT = "checkpoint"
    PROTOTYPE = "Kaldi prototype"
    ACOUSTIC_MODEL = "Kaldi acoustic model"
    ARCHIVE = "archive"
    FOREIGN = "HDF5 file of another program"
    NPZ = "npz or zip file"
    NETCDF = "NetCDF file"
    TABLE = "Kaldi table"
    INDEX = "list of a Kaldi table"
    HTK = "HTK feature file"
    RECORDING = "recording"
    RECORDINGS = "list of recordings"
    MLF = "master label file"
    AUDACITY = "file of Audacity labels"
    ANSWERS = "table of answers"
    TEXT = "text file"
    OTHER = "file of another kind"


#: Containers of PCM and FLAC, and then those of compressed sound and of video.
PLAIN_AUDIO = rb"(RIF[FX]|RF64|FORM)....(WAVE|AIF)|fLaC[\0\x80]|NIST_1A|riff\x2e\x91|\.snd\0|caff\0"
COMPRESSED_AUDIO = (
    rb"OggS\0|ID3[\x02-\x04]|\xff[\xe2\xe3\xf1\xf2\xf3\xf9\xfa\xfb\xfd]|\0...ftyp|\x1a\x45\xdf\xa3"
    rb"|\x30\x26\xb2\x75|RIFF....AVI |#!AMR"
)
_ONNX = rb"\x08[\x01-\x1f][\x12\x1a\x22(2:B]"  # the IR version, and then another field
KALDI_PROTOTYPE = rb"<NnetProto>|<\w+>\s+<(In|Out)putDim>"
KALDI_GMM_TOKENS = ("<DIMENSION>", "<DiagGMM>", "<FullGMM>")
_KALDI_ACOUSTIC = "|".join(["<TransitionModel>", *KALDI_GMM_TOKENS]).encode()
#: What may be given as a network, right or wrong. The first that matches counts. Old nnet1 text has some of
#: TNet's tags, but TNet has no brackets.
_NETWORK_SYNTAXES = {
    "onnx": _ONNX,
    "kaldi matrix": rb"\0B[FD]M |\[",
    "git lfs pointer": rb"version https://git-lfs",
    "kaldi": rb"\0B<|(?=<).*(\[|Component>|<Nnet|<InputDim>|%s)" % _KALDI_ACOUSTIC,
    "tnet": rb"<|\Z",
}
#: Text may start as a network does, with a word such as `<s>` or `[noise]`.
_WORD_IN_BRACKETS = rb"\s*(?i:</?s>|<unk>|\[(?!\s+[-\d]))"
#: The first that matches counts.
_STARTS = {
    FileKind.ANSWERS: rb"name[,\t]label[,\t]probability\r?\n",
    FileKind.RECORDING: PLAIN_AUDIO + b"|" + COMPRESSED_AUDIO,
    FileKind.NPZ: rb"PK(\x03\x04|\x05\x06)",
    FileKind.NETCDF: rb"CDF[\x01\x02]",
    FileKind.PROTOTYPE: rb"\s*(%s)" % KALDI_PROTOTYPE,
    FileKind.ACOUSTIC_MODEL: rb"(\0B|\s*)(%s)" % _KALDI_ACOUSTIC,
    # Only what is surely a network: Kaldi's, TNet's or ONNX
    FileKind.NETWORK: rb"\0B<|\s*(<Nnet3?>|<\w+>[ \t]+\d+[ \t]+\d+\s)|" + _ONNX,
    # The key is missing where a list names a file for each matrix.
    FileKind.TABLE: rb"([^\s\0]+ )?(\0B|\s*\[\s+(\]|[-+\d]))",
    FileKind.INDEX: rb"\S+ [^\n\0]+:\d+\r?\n",
    FileKind.RECORDINGS: rb"[^\n\0]+(\.(?i:wav|flac|sph|mp3|ogg|opus)|\s\|) *\r?\n",
    FileKind.MLF: rb"#!MLF!#",
    FileKind.AUDACITY: rb"\d+\.\d{6}\t\d+\.\d{6}\t",
}


def starts_as(signature: FileKind | bytes, start: bytes) -> bool:
    """Tell whether a file that begins with `start` has a kind's signature, or matches a pattern."""
    pattern = _STARTS[signature] if isinstance(signature, FileKind) else signature
    return bool(re.match(pattern, start.removeprefix(codecs.BOM_UTF8), re.DOTALL))


def network_syntax(start: bytes) -> str | None:
    """Tell from its start which reader a file that was given as a network needs, if any."""
    start = start.removeprefix(codecs.BOM_UTF8).lstrip()
    return next((name for name, pattern in _NETWORK_SYNTAXES.items() if starts_as(pattern, start)), None)


def starts_as_network(path: Path) -> bool:
    """Tell a network outside HDF5, even a damaged one or one that tnet does not read, from data."""
    start = _start(path).removeprefix(codecs.BOM_UTF16_LE)
    return bool(network_syntax(start)) and not (starts_as(_WORD_IN_BRACKETS, start) or is_htk(path))


def _start(path: Path, size: int = 512) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


class HtkHeader(NamedTuple):
    """The fields that start an HTK file, read in one byte order."""

    order: str
    rows: int
    period: int
    row_bytes: int
    code: int  # the base kind in the low six bits, and the qualifiers above them
    lacking: int  # how many bytes the file is shorter than the header says


HTK_HEADER = "iihH"
HTK_HEADER_BYTES = 12
_HTK_BASE_KINDS, _HTK_COMPRESSED, _HTK_CHECKSUM = 13, 0o2000, 0o10000


def htk_headers(path: Path, orders: str = "><") -> list[HtkHeader]:
    """Read an HTK header in each byte order that makes sense of it. The one that fits best comes first."""
    start, found = _start(path, HTK_HEADER_BYTES), []
    if len(start) < HTK_HEADER_BYTES:
        return []
    for order in orders:
        rows, period, row_bytes, code = struct.unpack(order + HTK_HEADER, start)
        # The two float32 vectors of a compressed file count as four rows.
        least_rows, item = (4, 2) if code & _HTK_COMPRESSED else (0, 4)
        sized = rows >= least_rows and row_bytes > 0 and row_bytes % item == 0
        if sized and period >= 0 and code % 64 < _HTK_BASE_KINDS:
            lacking = HTK_HEADER_BYTES + rows * row_bytes - path.stat().st_size
            if lacking == -2 and code & _HTK_CHECKSUM:
                lacking = 0
            found.append(HtkHeader(order, rows, period, row_bytes, code, lacking))
    return sorted(found, key=lambda header: abs(header.lacking))


def is_htk(path: Path) -> bool:
    return any(not header.lacking for header in htk_headers(path))


HDF5_DAMAGE = (OSError, LookupError, ValueError, TypeError, RuntimeError, OverflowError)  # as h5py reports it


def hdf5_parts(path: Path) -> set[str] | None:
    """List the names of an HDF5 file's top members and attributes, or give None if it cannot be opened.

    No value is read, since reading a damaged string can take for ever.
    """
    try:
        with path.open("rb") as raw, h5py.File(raw, "r") as file:
            return {*file, *file.attrs}
    except HDF5_DAMAGE:
        return None


def has_tnet_mark(path: Path) -> bool:
    """Tell whether this is HDF5 from tnet, which gives the attribute `format` an opaque type."""
    if not h5py.is_hdf5(path):
        return False
    try:
        with path.open("rb") as raw, h5py.File(raw, "r") as file:
            return bool(file.attrs.get_id("format").get_type().get_class() == h5py.h5t.OPAQUE)
    except HDF5_DAMAGE:
        return False


def hdf5_kind(path: Path) -> FileKind:
    parts = hdf5_parts(path)
    if parts is None:
        return FileKind.OTHER
    if {"layers", "format"} <= parts:
        return FileKind.CHECKPOINT if "training" in parts else FileKind.NETWORK
    return FileKind.ARCHIVE if "features" in parts else FileKind.FOREIGN


def kind_of(path: Path) -> FileKind:
    """Tell what a regular file holds, from its content alone."""
    if h5py.is_hdf5(path):
        return hdf5_kind(path)
    if is_htk(path):
        return FileKind.HTK
    start = _start(path, 4096)
    for kind in _STARTS:
        if starts_as(kind, start):
            return kind
    wide = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return FileKind.TEXT if wide or b"\0" not in start else FileKind.OTHER
