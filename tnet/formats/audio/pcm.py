"""PCM and FLAC, decoded by soundfile."""

import io
import math
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import IO, Any

import numpy as np

from tnet.base.errors import TnetError
from tnet.formats.audio import containers
from tnet.speech import audio
from tnet.speech.audio import AudioHeader, AudioReader, Samples


@cache
def _sequential(sound_file: type) -> Any:
    """Subclass `SoundFile` so that it does not seek after a read, which fails in a FLAC of unknown length."""
    return type("SequentialSound", (sound_file,), {"seekable": lambda _: False})


class _PcmReader(AudioReader):
    def __init__(self, sound: Any) -> None:
        self._sound, is_known = sound, sound.frames < containers.UNKNOWN_LENGTH
        self._is_16_bit = (subtype := sound.subtype) == "PCM_16"
        self._promised = sound.frames if is_known else 0
        duration = sound.frames / sound.samplerate if is_known else None
        self.header = AudioHeader(sound.samplerate, sound.channels, duration)
        if is_known and re.match("PCM|FLOAT|DOUBLE|[UA]LAW", subtype):
            self.seekable_length = sound.frames
            self.may_hide_damage = sound.format == "FLAC" or subtype in ("FLOAT", "DOUBLE")

    def check_end(self) -> None:
        if self._sound.format == "FLAC" and self._promised:
            try:
                self._sound.seek(self._promised - 1)
            except RuntimeError:
                raise containers.cut_short() from None

    def _read(self, count: int) -> Samples:
        # libsndfile converts a few thousand samples at a time, with a system call for each piece.
        block: Samples = self._sound.read(count, "int16" if self._is_16_bit else "float32", True)
        return np.multiply(block, 2.0**-15, dtype=np.float32) if self._is_16_bit else block

    def blocks(self, span: range | None = None) -> Iterator[Samples]:
        at, end = (
            (0, self._promised or math.inf) if span is None else (self._sound.seek(span.start), span.stop)
        )
        # Reading on past the last sample would take a tag after a FLAC for damage.
        while at < end and len(block := self._read(int(min(audio.BLOCK_SAMPLES, end - at)))):
            at += len(block)
            yield block
        promised = self._promised if span is None else end
        if at < promised:
            raise TnetError(f"the sound ends after {at} of its {promised} samples; use an intact copy")


@contextmanager
def open_pcm(file: IO[bytes], start: bytes) -> Iterator[AudioReader]:
    """Open a file whose first bytes are `start`."""
    import soundfile

    if b"embedded-shorten" in start:
        raise TnetError("this SPHERE file is compressed; convert it with sph2pipe -f wav")
    file = containers.checked_pcm(file, start)
    file.seek(0)
    # Through a descriptor, libsndfile reads without Python's lock.
    handle = file.fileno() if isinstance(file, io.FileIO) else file
    try:
        with _sequential(soundfile.SoundFile)(handle, closefd=False) as sound:
            promised = re.search(rb"sample_count -i (\d+)", start) if sound.format == "NIST" else None
            if promised and int(promised[1]) > sound.frames:
                raise containers.cut_short()
            yield _PcmReader(sound)
    except soundfile.LibsndfileError as error:
        raise TnetError(
            f"cannot be read as sound ({error.error_string.rstrip('.')}); give an intact WAV or FLAC file"
        ) from None


@contextmanager
def seekable(reader: AudioReader) -> Iterator[AudioReader]:
    """Give the reader itself, or where it cannot start at any sample, a copy that was decoded once."""
    if reader.seekable_length is not None:
        yield reader
        return
    import soundfile

    layout = reader.header.sample_rate, reader.header.channels, "FLOAT"
    with tempfile.TemporaryFile() as file:
        try:
            file.writelines(block.tobytes() for block in reader.whole())
            file.seek(0)
        except OSError as error:
            raise TnetError(
                f"{tempfile.gettempdir()}: cannot write ({error.strerror}); set TMPDIR to a folder with room"
            ) from None
        sound_file = _sequential(soundfile.SoundFile)
        with sound_file(file.fileno(), "r", *layout, format="RAW", closefd=False) as copy:
            yield _PcmReader(copy)
