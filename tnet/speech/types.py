"""The records that every part of tnet passes around. Every time is in seconds from the recording's start."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from tnet.base.errors import TnetError
from tnet.speech.audio import AudioSource

if TYPE_CHECKING:
    from tnet.speech.stream import UtteranceStream


class Origin(NamedTuple):
    """Where something was read, for messages and for writing it back."""

    file: Path | str
    line: int = 0
    tier: str | None = None  # for an annotation; the outputs that have tiers then keep all of its file's

    def __str__(self) -> str:
        if self.tier and not self.line:
            return f"{self.file}, tier {self.tier!r}"
        return f"{self.file}, line {self.line}" if self.line else str(self.file)


class Interval(NamedTuple):
    """A label with its times: a word, a phone, a class or a keyword. A marked pause has an empty label."""

    start: float
    end: float
    label: str
    score: float | None = None  # from 0 to 1
    line: int = 0  # in the file that it was read from

    def shifted(self, seconds: float) -> "Interval":
        return Interval(self.start + seconds, self.end + seconds, self.label, self.score, self.line)


@dataclass(frozen=True, slots=True)
class Recording:
    """One piece of audio. Its header is read when it is first needed."""

    id: str
    source: AudioSource
    origin: Origin | None = None
    #: What a CTM calls it, if Kaldi's reco2file_and_channel says so: a file, and a channel of that file.
    #: The source may hold that channel alone.
    file_id: str | None = None
    file_channel: int | None = None
    listed_duration: float | None = None  # what a manifest says of a file that is taken whole

    @property
    def sample_rate(self) -> int:
        return self.source.header().sample_rate

    @property
    def channels(self) -> int:
        return self.source.header().channels

    @property
    def duration(self) -> float:
        """The length in seconds. Where the header does not tell it, the audio is decoded once."""
        return self.source.duration()


@dataclass(frozen=True, slots=True)
class Utterance:
    """A recording or a segment of one, with what is known about it. Bare features have no recording."""

    id: str
    recording: Recording | None = None
    start: float = 0.0
    end: float | None = None  # None is the recording's end
    channel: int | None = None  # from 1. None is the mean of all, and 0 that mean even of different speech
    speaker: str | None = None
    text: str | None = None
    label: str | None = None  # one class for the whole utterance
    tiers: Mapping[str, Sequence[Interval]] = field(default_factory=dict, hash=False)
    score: float | None = None
    status: str | None = None
    origin: Origin | None = None
    stored_recording_id: str | None = None  # what an archive says of bare features
    model_labelled: bool = False  # a model wrote its text, so that is no reference
    lines: Sequence[str] = ()  # its text as it was typed, if that was a file of several lines

    @property
    def recording_id(self) -> str | None:
        """The name of what it was cut from. The channels of one call share it."""
        return self.recording.file_id or self.recording.id if self.recording else self.stored_recording_id

    def with_text(self, text: str | None) -> "Utterance":
        """Give it a text that no model wrote. `dataclasses.replace` would take three times as long."""
        values: tuple[Any, ...] = (*_BEFORE_TEXT(self), text, *_AFTER_TEXT(self))
        return Utterance(*values)

    @property
    def annotation_file(self) -> Path | None:
        """The ELAN file, TextGrid or subtitles that it is an annotation of."""
        return Path(self.origin.file) if self.origin and self.origin.tier is not None else None

    @property
    def is_segment(self) -> bool:
        return bool(self.start) or self.end is not None

    @property
    def audio(self) -> Recording:
        """Its recording, for code that cannot do without one."""
        if self.recording is None:
            raise TnetError(f"the utterance {self.id!r} has no audio; give recordings, and not features")
        return self.recording

    @property
    def path(self) -> Path | None:
        """The file that holds its recording and nothing else, if there is one."""
        return self.recording.source.path if self.recording else None

    @property
    def duration(self) -> float:
        """The length in seconds. A segment is cut off at its recording's end."""
        if self.recording is None and self.end is not None:
            return self.end - self.start
        whole = self.audio.duration
        return (whole if self.end is None else min(self.end, whole)) - self.start

    @property
    def source_channel(self) -> int | None:
        """The channel to take from the recording's source. None is the mean of all."""
        recording = self.recording
        if self.channel or not (recording and recording.file_channel):
            return self.channel
        return recording.file_channel if recording.channels > 1 else None


_FIELDS = Utterance.__match_args__
_BEFORE_TEXT = attrgetter(*_FIELDS[: _FIELDS.index("text")])
_AFTER_TEXT = attrgetter(*_FIELDS[_FIELDS.index("text") + 1 : _FIELDS.index("model_labelled")])


@dataclass(frozen=True)
class StoredFeatures:
    """Frames that are read from a file or from memory, and not computed from audio."""

    read: Callable[[], "UtteranceStream"]
    padding: tuple[int, int] = (0, 0)  # frames that HTK's options add at the ends of each utterance
    little_endian: bool = False  # HTK's NATURALREADORDER
    is_hdf5: bool = False


@dataclass(frozen=True)
class Corpus:
    """The utterances that one input names. Iterate over it to get them."""

    name: str  # the input as it was given, for messages
    utterances: Sequence[Utterance] = field(repr=False)
    files: tuple[Path, ...] = field(default=(), repr=False)  # all that are read; no output may replace one
    path: Path | None = None  # the file or folder that was named
    features: StoredFeatures | None = None  # None for audio

    def __iter__(self) -> Iterator[Utterance]:
        return iter(self.utterances)

    def __len__(self) -> int:
        return len(self.utterances)

    @property
    def is_audio(self) -> bool:
        return self.features is None

    @property
    def padding(self) -> tuple[int, int]:
        return self.features.padding if self.features else (0, 0)

    @property
    def audio_utterances(self) -> Sequence[Utterance]:
        """Those that are known without reading a frame. Stored features may come from a pipe."""
        return self.utterances if self.is_audio else ()
