"""The signatures of files. Readers choose by them, and an output replaces only its own kind."""

import codecs
import re
import struct
from enum import StrEnum
from pathlib import Path

import h5py


class FileKind(StrEnum):
    NETWORK = "network"
    CHECKPOINT = "checkpoint"
    PROTOTYPE = "Kaldi prototype"
    ACOUSTIC_MODEL = "Kaldi acoustic model"
    ARCHIVE = "archive"
    FOREIGN = "HDF5 file of another program"
    NPZ = "npz or zip file"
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
ONNX = rb"\x08[\x01-\x1f][\x12\x1a\x22(2:B]"  # the IR version, and then another field
#: The first that matches counts.
_STARTS = {
    FileKind.ANSWERS: rb"name[,\t]label[,\t]probability\r?\n",
    FileKind.RECORDING: PLAIN_AUDIO + b"|" + COMPRESSED_AUDIO,
    FileKind.NPZ: rb"PK(\x03\x04|\x05\x06)",
    FileKind.PROTOTYPE: rb"\s*(<NnetProto>|<\w+>\s+<(In|Out)putDim>)",
    FileKind.ACOUSTIC_MODEL: rb"(\0B|\s*)<(TransitionModel|DIMENSION|DiagGMM|FullGMM)>",
    # Kaldi's, TNet's and ONNX
    FileKind.NETWORK: rb"\0B<|\s*(<Nnet3?>|<\w+>[ \t]+\d+[ \t]+\d+\s)|" + ONNX,
    # The key is missing where a list names a file for each matrix.
    FileKind.TABLE: rb"([^\s\0]+ )?(\0B|\s*\[\s+(\]|[-+\d]))",
    FileKind.INDEX: rb"\S+ [^\n\0]+:\d+\r?\n",
    FileKind.RECORDINGS: rb"[^\n\0]+(\.(?i:wav|flac|sph|mp3|ogg|opus)|\s\|) *\r?\n",
    FileKind.MLF: rb"#!MLF!#",
    FileKind.AUDACITY: rb"\d+\.\d{6}\t\d+\.\d{6}\t",
}


def starts_as(signature: FileKind | bytes, start: bytes) -> bool:
    """Whether a file that begins with `start` has a kind's signature, or one of the patterns above."""
    pattern = _STARTS[signature] if isinstance(signature, FileKind) else signature
    return bool(re.match(pattern, start.removeprefix(codecs.BOM_UTF8), re.DOTALL))


_HDF5_DAMAGE = (OSError, LookupError, ValueError, RuntimeError, OverflowError)


def hdf5_parts(path: Path) -> set[str] | None:
    """List the names of an HDF5 file's top members and attributes, or give None if it cannot be opened.

    No value is read, since reading a damaged string can take for ever.
    """
    try:
        with path.open("rb") as raw, h5py.File(raw, "r") as file:
            return {*file, *file.attrs}
    except _HDF5_DAMAGE:
        return None


def has_tnet_mark(path: Path) -> bool:
    """Tell whether this is HDF5 from tnet, which gives the attribute `format` an opaque type."""
    if not h5py.is_hdf5(path):
        return False
    try:
        with path.open("rb") as raw, h5py.File(raw, "r") as file:
            return bool(file.attrs.get_id("format").get_type().get_class() == h5py.h5t.OPAQUE)
    except _HDF5_DAMAGE:
        return False


def _hdf5_kind(path: Path) -> FileKind:
    parts = hdf5_parts(path)
    if parts is None:
        return FileKind.OTHER
    if {"layers", "format"} <= parts:
        return FileKind.CHECKPOINT if "training" in parts else FileKind.NETWORK
    return FileKind.ARCHIVE if "features" in parts else FileKind.FOREIGN


def kind_of(path: Path) -> FileKind:
    if h5py.is_hdf5(path):
        return _hdf5_kind(path)
    with path.open("rb") as file:
        start = file.read(4096)
    for frames, _, size in (struct.unpack_from(order + "iih", start.ljust(10)) for order in "<>"):
        if size > 0 and path.stat().st_size - frames * size in (12, 14):  # with a checksum or without
            return FileKind.HTK
    for kind in _STARTS:
        if starts_as(kind, start):
            return kind
    wide = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return FileKind.TEXT if wide or b"\0" not in start else FileKind.OTHER
