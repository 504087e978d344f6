"""Feature settings: how features are computed. Archives and networks store them as the attribute `audio`."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

from pydantic import Field

from tnet.base.errors import TnetError
from tnet.base.options import AnyCase, NonNegative, OptionError, Width, as_plain, options, validate

Milliseconds = Annotated[float, Field(gt=0, le=1000)]
Count = Annotated[int, Field(ge=1, le=1024)]
_IN_MILLISECONDS = ("frame_length", "frame_shift")
Normalization = Literal["none", "utterance", "speaker"]
#: What the name of a model on the Hugging Face Hub starts with.
HUB = "hf:"
_USER = "$USER"  # stands for the user's name in a stored path


class _Framing:
    """The frame timing and the stored form that all kinds of features share."""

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
        return max(0.0, (self.window_samples / self.shift_samples - 1) / 2)

    def as_dict(self) -> dict[str, Any]:
        """Give the options under the names that users type and files store."""
        return {key.removesuffix("_ms"): value for key, value in as_plain(self).items()}

    def as_json(self, file: Path | None = None) -> str:
        """Give the settings as they are stored in `file`, or in one that leaves this machine."""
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
    def transform_size(self) -> int:
        return 1 << (self.window_samples - 1).bit_length()

    @property
    def lead(self) -> float:
        return super().lead if self.snip_edges else 0.0

    @property
    def width(self) -> int:
        return self.num_ceps or self.num_mel_bins + bool(self.use_energy)

    def __str__(self) -> str:
        """Write the settings as `--features` takes them."""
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
    """A chosen encoder, with what its checkpoint said when the features were computed.

    `model` is a name on the Hub with its commit, or a folder's full path. That path is never stored.
    """

    layer: Annotated[int, Field(ge=0)]
    sample_frequency: Width
    shift_samples: Width
    window_samples: Width
    width: Width
    checksum: str  # of the weights up to that layer

    def __str__(self) -> str:
        """Write the settings in the form of `--features`, with only the name of the encoder's folder."""
        normalized = "" if self.normalize == "none" else f",normalize={self.normalize}"
        return f"encoder,model={_stored_model(self.model, None)},layer={self.layer}{normalized}"

    def as_json(self, file: Path | None = None) -> str:
        return json.dumps(self.as_dict() | {"model": _stored_model(self.model, file)})


def _stored_model(model: str, file: Path | None) -> str:
    """Shorten an encoder's path to what `_found_model` needs: the part below a folder that `file` is in too.

    Neither the home folder nor the user's name is kept.
    """
    if model.startswith(HUB):
        return model
    folder, home = Path(model), Path.home().resolve()
    if not file:
        return folder.name
    starts = [start for start in folder.parents if start == home or file.resolve().is_relative_to(start)]
    below = folder.relative_to(starts[0]) if starts else folder
    return Path(*(_USER if part == home.name else part for part in below.parts)).as_posix()


def _found_model(stored: str, file: Path) -> str:
    """Look for an encoder from each folder above `file`, from the home folder and from the working one."""
    if stored.startswith(HUB):
        return stored
    below = stored.replace(_USER, Path.home().resolve().name)
    places = (start / below for start in (*file.resolve().parents, Path.home(), Path.cwd()))
    # Unlike `Path.is_file`, this takes a folder that may not be read for one without the file.
    found = (place for place in places if os.access(place / "config.json", os.F_OK))
    return str(next(found, stored))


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
        example = "encoder,model=hf:OWNER/NAME,layer=5"
        example = example if is_encoder else f"fbank,num-mel-bins=40 or {example}"
        raise TnetError(f"--features {text}: {error} (write it as in {example})") from None


def from_json(text: str, file: Path | None = None) -> FeatureSettings:
    """Parse the attribute `audio` of a stored `file`, near which an encoder's folder is looked for."""
    try:
        values = json.loads(text)
        if not (isinstance(values, dict) and values.get("kind") == "encoder"):
            return from_options(values)
        settings = _validated(EncoderSettings, values)
        settings.model = _found_model(settings.model, file) if file else settings.model
        return settings
    except (TnetError, ValueError, RecursionError) as error:
        raise TnetError(
            f"the feature settings (the attribute 'audio') cannot be used: {error}. "
            "If a later tnet wrote the file, upgrade; otherwise make the file again"
        ) from None


def is_encoder(settings: FeatureSettings | None) -> bool:
    """Tell whether features come from a pretrained encoder."""
    return isinstance(settings, EncoderSettings)


def _identity(settings: FeatureSettings) -> object:
    """Give what decides the features. An encoder is known by its weights, wherever they lie."""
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
