"""How features are computed from sound: the `audio` attribute of archives and networks."""

import json
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

from pydantic import Field

from tnet.base.errors import TnetError
from tnet.base.options import AnyCase, NonNegative, OptionError, Width, as_plain, options, validate

Milliseconds = Annotated[float, Field(gt=0, le=1000)]
Count = Annotated[int, Field(ge=1, le=1024)]
_IN_MILLISECONDS = ("frame_length", "frame_shift")
Normalization = Literal["none", "utterance", "speaker"]


class _Framing:
    """What all kinds of features have."""

    if TYPE_CHECKING:
        sample_frequency: int

        @property
        def shift_samples(self) -> int: ...

        @property
        def window_samples(self) -> int: ...

    @property
    def frame_shift(self) -> float:
        """The seconds from one frame to the next. It is whole samples: 10 ms at 22,050 Hz is 9.977 ms."""
        return self.shift_samples / self.sample_frequency

    @property
    def lead(self) -> float:
        """In frames: how far the middle of the first window lies after the middle of the first shift."""
        return (self.window_samples / self.shift_samples - 1) / 2

    def as_dict(self) -> dict[str, Any]:
        """Give the options under the names that users type and files store."""
        return {key.removesuffix("_ms"): value for key, value in as_plain(self).items()}

    def as_json(self) -> str:
        return json.dumps(self.as_dict())

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(self.as_json())


@options
class AudioSettings(_Framing):
    """Filterbank energies or MFCCs. The options and their defaults are Kaldi's."""

    kind: Annotated[Literal["fbank", "mfcc"], AnyCase] = "fbank"
    sample_frequency: Annotated[int, Field(ge=1000, le=384_000)] = 16_000
    frame_length_ms: Milliseconds = 25.0
    frame_shift_ms: Milliseconds = 10.0
    snip_edges: bool = True
    window_type: Annotated[Literal["povey", "hamming", "hanning", "rectangular"], AnyCase] = "povey"
    num_mel_bins: Annotated[Count, Field(ge=3)] = 23
    low_freq: NonNegative = 20.0
    high_freq: float = 0.0
    num_ceps: Count | None = None
    use_energy: bool | None = None
    normalize: Normalization = "none"

    def __post_init__(self) -> None:
        if self.kind == "mfcc":
            self.num_ceps = self.num_ceps or 13
        if self.use_energy is None:
            self.use_energy = self.kind == "mfcc"
        if self.num_ceps and (self.kind == "fbank" or self.num_ceps > self.num_mel_bins):
            raise ValueError("num_ceps needs mfcc, and at least as many num_mel_bins")
        if not self.low_freq < self.highest_frequency <= self.sample_frequency / 2:
            raise ValueError(f"low_freq and high_freq must rise within 0 to {self.sample_frequency / 2:g} Hz")
        if not 1 <= self.shift_samples <= self.window_samples or self.window_samples < 2 * self.num_mel_bins:
            raise ValueError(
                "frame_length (in ms) must be at least frame_shift, and hold two samples for each mel bin"
            )

    @property
    def highest_frequency(self) -> float:
        return self.high_freq if self.high_freq > 0 else self.sample_frequency / 2 + self.high_freq

    @property
    def shift_samples(self) -> int:
        return int(self.sample_frequency * self.frame_shift_ms / 1000 + 1e-6)

    @property
    def window_samples(self) -> int:
        return int(self.sample_frequency * self.frame_length_ms / 1000 + 1e-6)

    @property
    def lead(self) -> float:
        return super().lead if self.snip_edges else 0.0

    @property
    def width(self) -> int:
        return self.num_ceps or self.num_mel_bins + bool(self.use_energy)

    def __str__(self) -> str:
        """As `--features` takes it."""
        usual = AudioSettings(kind=self.kind).as_dict() | {"sample_frequency": None}
        changed = (f"{key}={value}" for key, value in self.as_dict().items() if value != usual[key])
        return ",".join([self.kind, *changed]).lower().replace("_", "-")


@options
class EncoderChoice:
    """A hidden state of a pretrained encoder, as a user asks for it."""

    kind: Literal["encoder"] = "encoder"
    model: Annotated[str, Field(min_length=1)]
    layer: Annotated[int, Field(ge=0)] | None = None
    normalize: Normalization = "none"


@options
class EncoderSettings(EncoderChoice, _Framing):
    """The choice, with what the checkpoint said when the features were computed."""

    layer: Annotated[int, Field(ge=0)]
    sample_frequency: Width
    shift_samples: Width
    window_samples: Width
    width: Width
    checksum: str  # of the weights up to that layer

    def __str__(self) -> str:
        normalized = f",normalize={self.normalize}" * (self.normalize != "none")
        return f"encoder,model={self.model},layer={self.layer}{normalized}"


FeatureSettings = AudioSettings | EncoderSettings
T = TypeVar("T")


def _validated(cls: type[T], values: object) -> T:
    try:
        return validate(cls, values)
    except OptionError as error:
        key = str(error.key[0]).removesuffix("_ms") if error.key else ""
        raise TnetError(f"{key}: {error}" if key else str(error)) from None


def from_options(values: object) -> AudioSettings:
    """Validate options that have the names of `as_dict`."""
    if isinstance(values, dict):
        values = {f"{key}_ms" if key in _IN_MILLISECONDS else key: value for key, value in values.items()}
    return _validated(AudioSettings, values)


def from_flag(text: str, defaults: dict[str, Any]) -> AudioSettings | EncoderChoice:
    """Parse the text of `--features`, such as `mfcc,num-ceps=20`."""
    values = {}
    for part in filter(None, map(str.strip, text.split(","))):
        key, value = part.split("=", 1) if "=" in part else ("", part)
        key = key.lower().strip(" -").replace("-", "_") or "kind"
        values[key] = value.strip() if key == "model" else value.strip().lower()
    is_encoder = values.get("kind") == "encoder"
    try:
        if is_encoder:  # whose rate is its own
            return _validated(EncoderChoice, {"normalize": defaults.get("normalize", "none")} | values)
        return from_options(defaults | values)
    except TnetError as error:
        example = "fbank,num-mel-bins=40 or " * (not is_encoder) + "encoder,model=hf:OWNER/NAME,layer=5"
        raise TnetError(f"--features {text}: {error} (write it as in {example})") from None


def from_json(text: str) -> FeatureSettings:
    """Parse the attribute `audio` of a stored file."""
    try:
        match values := json.loads(text):
            case {"kind": "encoder"}:
                return _validated(EncoderSettings, values)
        return from_options(values)
    except (TnetError, ValueError, RecursionError) as error:
        raise TnetError(
            f"the feature settings (the attribute 'audio') cannot be used: {error}. "
            "If a later tnet wrote the file, upgrade; otherwise make the file again"
        ) from None


def is_encoder(settings: FeatureSettings | None) -> bool:
    return isinstance(settings, EncoderSettings)


def _identity(settings: FeatureSettings) -> object:
    """An encoder is known by its weights, wherever they lie."""
    if isinstance(settings, EncoderSettings):
        return settings.checksum, settings.layer, settings.normalize
    return str(settings)


def check_same(found: FeatureSettings | None, wanted: FeatureSettings | None, owner: str) -> None:
    """Refuse features that were computed in another way than those of `owner`, where both ways are known."""
    if found and wanted and found != wanted and _identity(found) != _identity(wanted):
        theirs = "come from other weights of that encoder" if str(found) == str(wanted) else f"are {wanted}"
        raise TnetError(
            f"the features are {found}, but those of {owner} {theirs}; "
            "pack the recordings again with tnet-pack --like"
        )
