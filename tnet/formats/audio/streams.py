"""16-bit samples that arrive through a pipe, raw or after a WAV header."""

import math
import os
import struct
import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from itertools import chain
from queue import Empty, Queue
from threading import Thread

import numpy as np

from tnet.base.errors import TnetError
from tnet.speech.audio import AudioHeader, Samples

_CHUNK_BYTES = 1 << 15
#: In seconds: how often a wait looks for a signal, and how long after one the pipe is still read.
_GLANCE, _GRACE = 0.1, 0.5
_PCM, _EXTENSIBLE = 1, 0xFFFE  # among WAV's codings
_LONGEST_HEADER = 1 << 20
_OTHER_FORMATS = (
    b"fLaC",
    b"OggS",
    b"ID3\x03",
    b"ID3\x04",
    b"FORM",
    b"NIST",
    b"RIFX",
    b".snd",
    b"caff",
    b"riff",
)
_CONVERT = "convert it, as in: ffmpeg -i FILE -f wav - | tnet-transcribe MODEL -"


def arriving(descriptor: int, signals: list[int]) -> Generator[bytes, None, None]:
    """Give bytes as they arrive, until the input ends or until soon after `signals` has got an entry.

    A thread reads them, since no wait for a pipe can be broken off on every system.
    """
    chunks, deadline = Queue[bytes | OSError](2), math.inf

    def read() -> None:
        try:
            while chunk := os.read(descriptor, _CHUNK_BYTES):
                chunks.put(chunk)
            chunks.put(b"")
        except OSError as error:
            chunks.put(error)

    Thread(target=read, name="tnet-input", daemon=True).start()
    while time.monotonic() < deadline:
        with suppress(Empty):
            if isinstance(chunk := chunks.get(timeout=_GLANCE), OSError):
                raise chunk
            if not chunk:
                return
            yield chunk
        if signals:
            deadline = min(deadline, time.monotonic() + _GRACE)


def _wav_header(start: bytes) -> tuple[AudioHeader, int] | None:
    """Give a WAV's header and where its samples begin, or None if more bytes are needed.

    The length of the samples is ignored, because a program that writes to a pipe cannot know it.
    """
    at, header = 12, None
    while len(start) >= at + 8:
        name, size = struct.unpack_from("<4sI", start, at)
        if name == b"data" and header:
            return header, at + 8
        if name == b"data" or at + size > _LONGEST_HEADER:
            raise TnetError(f"the WAV header is damaged; {_CONVERT}")
        if name == b"fmt " and 16 <= size <= len(start) - at - 8:
            coding, channels, rate, bits = struct.unpack_from("<HHI6xH", start, at + 8)
            if coding not in (_PCM, _EXTENSIBLE) or bits != 16 or not channels:
                raise TnetError(
                    "this WAV holds no 16-bit samples; record with -f S16_LE (arecord) or -b 16 (sox), "
                    f"or {_CONVERT}"
                )
            header = AudioHeader(rate, channels)
        at += 8 + size + size % 2
    return None


def open_stream(chunks: Iterator[bytes], rate: int | None) -> tuple[AudioHeader, Iterator[bytes]]:
    """Read a stream's header if it has one, and give the bytes of its samples."""
    start = b""
    while len(start) < 4 and (chunk := next(chunks, b"")):
        start += chunk
    if start.startswith(_OTHER_FORMATS):
        raise TnetError(f"this is neither WAV nor raw samples; {_CONVERT}")
    if not start.startswith((b"RIFF", b"RF64")):
        if rate is None:
            raise TnetError("there is no WAV header to tell the sample rate; give it, as in --rate 16000")
        return AudioHeader(rate, 1), chain([start], chunks)
    while not (found := _wav_header(start)):
        if not (chunk := next(chunks, b"")):
            raise TnetError("the input ends inside its WAV header; look for a message from its source")
        start += chunk
    header, first = found
    if rate not in (None, header.sample_rate):
        raise TnetError(f"its WAV header gives {header.sample_rate} Hz, not {rate}; leave out --rate")
    return header, chain([start[first:]], chunks)


class RawSamples:
    """Turns bytes, however they are cut, into samples of one `channel`, from 1, or of the mean of all."""

    def __init__(self, channels: int = 1, channel: int | None = None) -> None:
        if channel and channel > channels:
            raise TnetError(f"there is no channel {channel} among its {channels}; correct --channel")
        self._channels, self._taken = channels, slice(channel - 1, channel) if channel else slice(None)
        self._rest = b""

    def __call__(self, chunk: bytes) -> Samples:
        held = self._rest + chunk
        count = len(held) // (2 * self._channels) * self._channels
        self._rest, frames = held[2 * count :], np.frombuffer(held, "<i2", count).reshape(-1, self._channels)
        return np.asarray(frames[:, self._taken].mean(1, np.float32) / 2**15)
