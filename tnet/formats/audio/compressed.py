"""Compressed audio, and the audio of video files, decoded by PyAV."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, Any

import numpy as np

from tnet.base.errors import TnetError
from tnet.formats.audio.containers import FilePart, cut_short
from tnet.formats.audio.structure import Structure, checked_structure
from tnet.speech import audio
from tnet.speech.audio import AudioHeader, AudioReader, Samples

log = logging.getLogger(__name__)

#: FFmpeg also knows playlists, which would open whatever files or addresses they name.
_CONTAINERS = "mp3,aac,ogg,mov,matroska,asf,avi,amr,flac,wav,flv,mpeg,mpegts"
#: In these, a jump in the times is the only sign of lost packets.
_UNCHECKED = ("asf", "flv", "mpeg", "mpegts")
_OPUS_RATES = (8000, 12_000, 16_000, 24_000, 48_000)
_DELAYS = 0.03, 600  # seconds; a shorter one is the codec's own, and a longer one a wrong time
_MISSING_SECONDS = 0.25  # a stated duration may include the codec's delay and padding


def _recorded_rate(codec: Any) -> int:
    """Opus always decodes to 48 kHz, but its header tells the rate of what was encoded."""
    header = codec.extradata or b""
    if not header.startswith(b"OpusHead"):
        return int(codec.sample_rate)
    rate = int.from_bytes(header[12:16], "little") or codec.sample_rate
    return next((usual for usual in _OPUS_RATES if usual >= rate), _OPUS_RATES[-1])


def _stated_duration(container: Any) -> float | None:
    """Give the length of the sound if the container states it. Otherwise FFmpeg's is an estimate."""
    stream, name = container.streams.audio[0], container.format.name.partition(",")[0]
    is_stated = name in ("ogg", "mov", "avi") or (name == "asf" and len(container.streams) == 1)
    return float(stream.duration * stream.time_base) if is_stated and stream.duration else None


def _delay(container: Any) -> float:
    """Give the seconds by which a video's sound starts late. Subtitles and ELAN count from the picture."""
    stream = container.streams.audio[0]
    if not container.streams.video or None in (stream.start_time, container.start_time):
        return 0
    delay = float(stream.start_time * stream.time_base - container.start_time / 1e6)
    return delay if _DELAYS[0] < delay < _DELAYS[1] else 0


def _frames(container: Any) -> Iterator[Any]:
    """Decode the first sound of a container, and refuse it if some is missing."""
    stream, stated = container.streams.audio[0], _stated_duration(container)
    is_unchecked, seconds, due = container.format.name in _UNCHECKED, 0.0, None
    for packet in container.demux() if is_unchecked else container.demux(stream):
        if packet.is_corrupt:
            raise cut_short()
        for frame in packet.decode() if packet.stream is stream else ():
            length = frame.samples / frame.sample_rate
            seconds += length
            if is_unchecked and frame.time is not None:
                if due and frame.time > due + _MISSING_SECONDS:
                    raise TnetError(f"the sound has a hole at {due:.1f} s; use an intact copy, or remove it")
                due = frame.time + length
            yield frame
    if stated and seconds < stated - _MISSING_SECONDS:
        raise cut_short()


def _ready_blocks(graph: Any) -> Iterator[Samples]:
    with suppress(BlockingIOError, EOFError):  # the filters need more, or have given all
        while block := graph.pull():
            yield np.asarray(block.to_ndarray()).reshape(block.samples, -1)


class _CompressedReader(AudioReader):
    def __init__(self, av: Any, file: IO[bytes], structure: Structure, stack: ExitStack) -> None:
        self._av, self._file, self._parts, self._first = av, file, structure.parts, None
        self._format, self._delay = "mp3" if structure.mpeg_header else None, 0.0
        if structure.mpeg_header:
            self.header = structure.mpeg_header
            return
        self._first = first = stack.enter_context(self._opened(self._parts[0]))
        stream, duration = first.streams.audio[0], _stated_duration(first) if len(self._parts) == 1 else None
        self._delay, codec = _delay(first), stream.codec_context
        self.header = AudioHeader(_recorded_rate(codec), codec.channels, duration and duration + self._delay)

    @contextmanager
    def _opened(self, part: range) -> Iterator[Any]:
        file, options = FilePart(self._file, part.start, len(part)), {"format_whitelist": _CONTAINERS}
        with self._av.open(file, "r", self._format, container_options=options) as found:
            codec = found.streams.audio[0].codec_context if found.streams.audio else None
            if not codec or not codec.sample_rate:
                raise TnetError("this file has no sound that can be read; use an intact copy, or remove it")
            yield found

    def _decoded(self) -> Iterator[Any]:
        if self._first:
            yield from _frames(self._first)
        for part in self._parts[1:] if self._first else self._parts:
            with self._opened(part) as container:
                # An MP3's frames have all been counted already.
                yield from container.decode(audio=0) if self._format else _frames(container)

    def _converter(self, frame: Any) -> Any:
        """Build the filters that give large blocks of floats, since Python is slow for each small frame."""
        graph, (rate, channels, _) = self._av.filter.Graph(), self.header
        graph.threads = 1
        layout = "" if frame.layout.nb_channels == channels else f":channel_layouts={channels}c"
        graph.link_nodes(
            graph.add_abuffer(sample_rate=frame.sample_rate, format=frame.format, layout=frame.layout),
            graph.add("aresample", f"{rate}:filter_size=64:cutoff=1"),
            graph.add("aformat", f"sample_fmts=flt{layout}"),
            graph.add("asetnsamples", f"n={audio.BLOCK_SAMPLES}:p=0"),
            graph.add("abuffersink"),
        ).configure()
        return graph

    def blocks(self, span: range | None = None) -> Iterator[Samples]:
        if self._first and (tracks := len(self._first.streams.audio)) > 1:
            log.warning(
                "%s: only the first of %d sound tracks is read", getattr(self._file, "name", ""), tracks
            )
        graph, waiting, silent = None, 0, round(self._delay * self.header.sample_rate)
        for first in range(0, silent, audio.BLOCK_SAMPLES):
            yield np.zeros((min(audio.BLOCK_SAMPLES, silent - first), self.header.channels), np.float32)
        for frame in self._decoded():
            graph = graph or self._converter(frame)
            try:
                graph.push(frame)
            except ValueError:  # files that were joined may change their rate or channels midway
                graph.push(None)
                yield from _ready_blocks(graph)
                (graph := self._converter(frame)).push(frame)
            waiting += frame.samples
            if waiting >= audio.BLOCK_SAMPLES:
                waiting = 0
                yield from _ready_blocks(graph)
        if graph:
            graph.push(None)
            yield from _ready_blocks(graph)


@contextmanager
def open_compressed(file: IO[bytes]) -> Iterator[AudioReader]:
    import av

    try:
        with ExitStack() as stack:
            yield _CompressedReader(av, file, checked_structure(file), stack)
    except av.FFmpegError as error:
        raise TnetError(f"cannot be read as sound ({error.strerror}); use an intact copy") from None
