"""Encoded audio in a file, in Kaldi's wave archive, in a command's output or in memory."""

import io
import os
import re
import subprocess
import tempfile
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from tnet.base.errors import TnetError, located
from tnet.base.files import reading
from tnet.base.kinds import PLAIN_AUDIO, FileKind, starts_as
from tnet.formats.audio import containers
from tnet.formats.audio.compressed import open_compressed
from tnet.formats.audio.pcm import open_pcm
from tnet.formats.audio.structure import after_tags
from tnet.speech.audio import AudioReader, AudioSource, SampleSource

_MPEG_IN_WAV = re.compile(rb"RIFF.{4}WAVEfmt .{4}[PU]\0", re.DOTALL)
#: The suffixes of audio files, by preference: the usual, other lossless, other audio, and video.
SUFFIX_RANKS = {
    suffix: rank
    for rank, suffixes in enumerate(
        [
            ".wav .flac .sph",
            ".aif .aiff .aifc .au .caf .w64 .rf64 .bwf",
            ".mp3 .mp2 .ogg .oga .opus .spx .m4a .m4b .aac .wma .amr .mka .weba",
            ".webm .mp4 .m4v .mkv .mov .avi .3gp .ogv .wmv .flv .mpg .mpeg .mts",
        ]
    )
    for suffix in suffixes.split()
}


def has_audio_suffix(name: str) -> bool:
    return name[name.rfind(".") :].lower() in SUFFIX_RANKS


def is_video(path: Path) -> bool:
    return SUFFIX_RANKS.get(path.suffix.lower()) == SUFFIX_RANKS[".mp4"]


class _Encoded(AudioSource):
    @abstractmethod
    def _bytes(self) -> AbstractContextManager[IO[bytes]]: ...

    @contextmanager
    def _open(self) -> Iterator[AudioReader]:
        with self._bytes() as file, located(self):
            start = containers.bytes_at(file, 0, 1024)
            if not start:
                raise TnetError("this is empty; use an intact copy, or remove the recording")
            if start.startswith(b"ID3") and containers.bytes_at(file, after_tags(file, 0), 4) == b"fLaC":
                start = b"fLaC\0"  # libsndfile steps over the tag
            is_plain = starts_as(PLAIN_AUDIO, start) and not _MPEG_IN_WAV.match(start)
            with open_pcm(file, start) if is_plain else open_compressed(file) as reader:
                yield reader


class AudioFile(_Encoded):
    """A file, or with `offset` the WAV that starts at that byte of a wave archive."""

    file: Path

    def __init__(self, file: Path, offset: int = 0) -> None:
        self.file, self.path, self._offset = file, None if offset else file, offset

    def __str__(self) -> str:
        return f"{self.file}:{self._offset}" if self._offset else str(self.file)

    def under(self, folder: Path, suffix: str = "") -> "AudioFile":
        return AudioFile(folder / (f"{self.file}{suffix}" if suffix else self.file), self._offset)

    def is_audio(self) -> bool:
        """Tell by the suffix or the first bytes, without decoding."""
        if has_audio_suffix(self.file.name):
            return True
        if not os.path.isfile(self.file):  # noqa: PTH113 (any text may be tried)
            return False
        with reading(self.file), self.file.open("rb") as file:
            return starts_as(FileKind.RECORDING, containers.bytes_at(file, self._offset, 16))

    @contextmanager
    def _bytes(self) -> Iterator[IO[bytes]]:
        with ExitStack() as stack:
            with reading(self.file):
                file: IO[bytes] = stack.enter_context(self.file.open("rb", buffering=0))
            with located(self):
                if not file.seekable():
                    raise TnetError("this is a pipe, which cannot be read twice; give a regular file")
                file = containers.archive_entry(file, self._offset) if self._offset else file
            yield file


class AudioCommand(_Encoded):
    """What a shell command writes. It is run each time that the audio is opened."""

    def __init__(self, command: str) -> None:
        self._command = command

    def __str__(self) -> str:
        return self._command

    @contextmanager
    def _bytes(self) -> Iterator[IO[bytes]]:
        with tempfile.TemporaryFile(buffering=0) as output:
            status = subprocess.run(str(self), shell=True, stdin=subprocess.DEVNULL, stdout=output).returncode
            if status:
                raise TnetError(
                    f"the command {str(self)!r} failed with status {status}; see its messages above"
                )
            yield output


class AudioBytes(_Encoded):
    """The content of an audio file, in memory."""

    def __init__(self, content: bytes) -> None:
        self._content = content

    def __str__(self) -> str:
        return "the audio"

    def _bytes(self) -> AbstractContextManager[IO[bytes]]:
        return io.BytesIO(self._content)


def as_source(audio: Any, sample_rate: Any = None) -> AudioSource:
    """Take a path, bytes, an open file, an array of samples, or an iterator of such arrays."""
    source: AudioSource
    if isinstance(audio, str | os.PathLike):
        source = AudioFile(Path(audio))
    elif isinstance(audio, io.TextIOBase):
        raise TnetError("the file is open as text; open it with 'rb'")
    elif isinstance(audio, bytes | bytearray) or hasattr(audio, "read"):
        source = AudioBytes(bytes(audio.read() if hasattr(audio, "read") else audio))
    elif sample_rate is None:
        raise TnetError(
            "an array of samples does not tell its rate; give sample_rate, as in sample_rate=16000"
        )
    else:
        return SampleSource(audio, sample_rate)
    if sample_rate is not None and sample_rate != (rate := source.header().sample_rate):
        raise TnetError(f"{source}: its rate is {rate} Hz, not {sample_rate}; leave out sample_rate")
    return source
