"""Where a recording's samples come from. `formats/audio/` has the sources for files and commands."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import TnetError, located

Samples = NDArray[np.float32]
BLOCK_SAMPLES = 1 << 17
_MOST_CHANNELS = 64
_RATES = range(1000, 384_001)


class AudioHeader(NamedTuple):
    sample_rate: int
    channels: int
    duration: float | None = None


class AudioReader(ABC):
    """Open audio. Its blocks have the shape (samples, channels), and values between -1 and 1."""

    header: AudioHeader
    #: The number of samples, if `blocks` can start at any of them.
    seekable_length: int | None = None
    #: Whether only decoding shows that the samples are sound.
    may_hide_damage = True

    @abstractmethod
    def blocks(self, span: range | None = None) -> Iterator[Samples]:
        """Read all samples once, or any `span` of them if there is a `seekable_length`."""

    def check_end(self) -> None:  # noqa: B027 (most are checked as they are opened)
        """Refuse audio that is cut, if that is much quicker than decoding. No block is read after this."""

    def whole(self) -> Iterator[Samples]:
        """Read all samples, and note in the header how long they were."""
        count = 0
        for block in self.blocks():
            count += len(block)
            yield block
        self.header = self.header._replace(duration=count / self.header.sample_rate)


class AudioSource(ABC):
    """Something that can be opened as audio. `str` of it names it in messages."""

    path: Path | None = None  # the file that holds this audio and nothing else
    file: Path | None = None  # the file that is read, which may hold more
    is_live = False  # whether it can be read only once, as it arrives
    known_header: AudioHeader | None = None
    may_hide_damage = True  # as its reader said when it was last opened

    @abstractmethod
    def _open(self) -> AbstractContextManager[AudioReader]:
        """Open the audio, and name this source in any error that is raised while it is open."""

    @contextmanager
    def opened(self) -> Iterator[AudioReader]:
        with self._open() as reader:
            if reader.header.sample_rate not in _RATES:
                raise TnetError(
                    f"its header gives a sample rate of {reader.header.sample_rate} Hz, which no speech has; "
                    "use an intact copy"
                )
            self.known_header = self.known_header or reader.header
            self.may_hide_damage = reader.may_hide_damage
            yield reader
            if reader.header.duration is not None:
                self.known_header = reader.header

    def header(self) -> AudioHeader:
        if self.known_header:
            return self.known_header
        with self.opened() as reader:
            return reader.header

    def duration(self) -> float:
        if self.header().duration is None and not self.is_live:
            with self.opened() as reader:
                for _ in reader.whole():
                    pass
        duration = self.header().duration
        if duration is None:
            raise TnetError(f"{self}: this has not ended, so its length is not known")
        return duration


def as_samples(audio: Any) -> Samples:
    """Convert an array of any usual layout and type to the form of a reader's blocks."""
    try:
        array = np.asarray(audio)
    except (TypeError, ValueError) as error:
        raise TnetError(f"the samples are no array ({error}); give a NumPy array, or a file's name") from None
    # Libraries differ in whether the channels come first, but no sound has more of them than samples.
    array = array.T if array.ndim == 2 and 0 < len(array) < array.shape[1] else array
    is_int16 = array.dtype.str[1:] == "i2"
    if not (is_int16 or array.dtype.kind == "f") or not (
        array.ndim == 1 or (array.ndim == 2 and 0 < array.shape[1] <= _MOST_CHANNELS)
    ):
        raise TnetError(
            f"the samples are {array.dtype} of shape {array.shape}; give floating-point numbers between "
            "-1 and 1, or int16, of shape (samples) or (samples, channels)"
        )
    array = array[:, None] if array.ndim == 1 else array
    return np.ascontiguousarray(array / np.float32(2**15) if is_int16 else array, np.float32)


def checked_rate(rate: Any) -> int:
    if not (
        isinstance(rate, int | float | np.number) and _RATES.start <= rate < _RATES.stop and rate == int(rate)
    ):
        raise TnetError(f"sample_rate is {rate!r}; give a whole number of Hz, such as 16000")
    return int(rate)


class _ArrayReader(AudioReader):
    def __init__(self, samples: Samples, rate: int) -> None:
        self._samples, self.seekable_length = samples, len(samples)
        self.header = AudioHeader(rate, samples.shape[1], len(samples) / rate)

    def blocks(self, span: range | None = None) -> Iterator[Samples]:
        samples = self._samples if span is None else self._samples[span.start : span.stop]
        return (samples[first : first + BLOCK_SAMPLES] for first in range(0, len(samples), BLOCK_SAMPLES))


class _LiveReader(AudioReader):
    def __init__(self, arrays: Iterable[Any], rate: int) -> None:
        self._arrays, self.header = arrays, AudioHeader(rate, 1)

    def blocks(self, span: range | None = None) -> Iterator[Samples]:
        for block in filter(len, map(as_samples, self._arrays)):
            if block.shape[1] != 1:
                raise TnetError(f"a block has {block.shape[1]} channels; give live audio as one channel")
            yield block


class SampleSource(AudioSource):
    """Samples in memory: one array, or an iterator that gives arrays as they arrive, as a microphone does."""

    def __init__(self, samples: Any, sample_rate: Any) -> None:
        rate, self.is_live = checked_rate(sample_rate), isinstance(samples, Iterator)
        self._reader = _LiveReader(samples, rate) if self.is_live else _ArrayReader(as_samples(samples), rate)

    def __str__(self) -> str:
        return "the samples"

    @contextmanager
    def _open(self) -> Iterator[AudioReader]:
        with located(self):
            yield self._reader
