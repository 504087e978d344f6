"""Compressed audio, and the audio of video files, decoded by PyAV."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from typing import IO, Any

import numpy as np

from tnet.base.errors import TnetError
from tnet.base.extras import import_audio_extra
from tnet.formats.audio import containers
from tnet.speech import audio
from tnet.speech.audio import AudioHeader, AudioReader, Samples

#: FFmpeg also knows playlists, which would open whatever files or addresses they name.
_CONTAINERS = "mp3,aac,ogg,mov,matroska,asf,avi,amr,flac,wav"
_OPUS_RATES = (8000, 12_000, 16_000, 24_000, 48_000)
_MISSING_SECONDS = 0.25  # a stated duration may include the codec's delay and padding


def _recorded_rate(codec: Any) -> int:
    """Opus always decodes to 48 kHz, but its header tells the rate of what was encoded."""
    header = codec.extradata or b""
    if not header.startswith(b"OpusHead"):
        return int(codec.sample_rate)
    rate = int.from_bytes(header[12:16], "little") or codec.sample_rate
    return next((usual for usual in _OPUS_RATES if usual >= rate), _OPUS_RATES[-1])


class _CompressedReader(AudioReader):
    def __init__(self, av: Any, container: Any, is_counted: bool) -> None:
        """`is_counted` says that the container states its duration. Otherwise FFmpeg's is an estimate."""
        if not container.streams.audio or not container.streams.audio[0].sample_rate:
            raise TnetError("this file has no sound that can be read; use an intact copy, or remove it")
        self._av, self._container, self._stream = av, container, container.streams.audio[0]
        stream, duration = self._stream, None
        if is_counted and stream.duration:
            duration = float(stream.duration * stream.time_base)
        elif is_counted and container.duration and len(container.streams) == 1:
            duration = (container.duration - (container.start_time or 0)) / av.time_base
        self.header = AudioHeader(_recorded_rate(stream.codec_context), stream.channels, duration)

    def _converter(self, frame: Any) -> Any:
        """Build the filters that give large blocks of floats, since Python is slow for each small frame."""
        graph = self._av.filter.Graph()
        graph.link_nodes(
            graph.add_abuffer(sample_rate=frame.sample_rate, format=frame.format, layout=frame.layout),
            graph.add("aresample", f"{self.header.sample_rate}:filter_size=64:cutoff=1"),
            graph.add("aformat", "sample_fmts=flt"),
            graph.add("asetnsamples", f"n={audio.BLOCK_SAMPLES}:p=0"),
            graph.add("abuffersink"),
        ).configure()
        return graph

    def _converted(self) -> Iterator[Any]:
        graph, waiting = None, 0
        for frame in chain(self._container.decode(self._stream), [None]):
            graph = graph or (frame and self._converter(frame))
            if graph is None:
                return
            graph.push(frame)
            waiting += audio.BLOCK_SAMPLES if frame is None else frame.samples
            if waiting >= audio.BLOCK_SAMPLES:
                waiting = 0
                with suppress(BlockingIOError, EOFError):  # the filters need more, or have given all
                    while True:
                        yield graph.pull()

    def blocks(self, span: range | None = None) -> Iterator[Samples]:
        count, (rate, _, duration) = 0, self.header
        for frame in self._converted():
            count += frame.samples
            yield np.asarray(frame.to_ndarray()).reshape(frame.samples, -1)
        if duration and count / rate < duration - _MISSING_SECONDS:
            raise containers.cut_short()


@contextmanager
def open_compressed(file: IO[bytes], start: bytes) -> Iterator[AudioReader]:
    """Open a file whose first bytes are `start`."""
    av = import_audio_extra("av")
    if start.startswith(b"OggS"):
        containers.check_ogg(file)
    has_length_tag = containers.check_mp3(file, start)
    file.seek(0)
    try:
        options = {"format_whitelist": _CONTAINERS}
        with av.open(file, "r", container_options=options, metadata_errors="ignore") as container:
            is_counted = has_length_tag or container.format.name.startswith(("ogg", "mov", "matroska"))
            yield _CompressedReader(av, container, is_counted)
    except av.FFmpegError as error:
        raise TnetError(f"cannot be read as sound ({error.strerror}); use an intact copy") from None
