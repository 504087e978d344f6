"""The keys of a recipe's `augment` section."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from tnet.base.options import Fraction, NonNegative, fixed_options

_USUAL_SPEEDS = [0.9, 1.0, 1.1]


@fixed_options
class MaskOptions:
    """Stretches of columns and of frames are replaced by the utterance's mean. The size of each is drawn
    evenly up to its limit.
    """

    frequency_masks: Annotated[int, Field(ge=0, le=100)] = 2
    """How many stretches of columns are hidden in each utterance. A pretrained encoder's features have no
    frequency bands, so there each mask hides scattered columns.
    """
    frequency_share: Fraction = 0.18
    """The largest share of the columns that one of them hides."""
    time_masks: Annotated[float, Field(ge=0, le=100)] = 0.75
    """How many stretches of frames are hidden in each second."""
    time_seconds: NonNegative = 0.2
    """The longest of them. None hides more than a tenth of its utterance."""


def _switch(usual: Any, kind: Any) -> BeforeValidator:
    """For an option that may also be `true` or `false`."""
    return BeforeValidator(
        lambda value: (usual if value else None) if isinstance(value, bool) else value,
        json_schema_input_type=bool | kind | None,
    )


Speeds = Annotated[list[Annotated[float, Field(ge=0.5, le=2)]], Field(min_length=1)]
Decibels = Annotated[float, Field(ge=0, le=100)]
_RANGE = Field(min_length=2, max_length=2)


@fixed_options
class AugmentOptions:
    """Changes to the training frames, drawn anew in each epoch. Validation takes the frames as they are."""

    spec_augment: Annotated[MaskOptions | None, _switch({}, MaskOptions)] = None
    """`true`, or the keys below."""
    speed: Annotated[Speeds | None, _switch(_USUAL_SPEEDS, Speeds)] = None
    """Speeds, of which each utterance gets one; `true` is `[0.9, 1.0, 1.1]`. Frames are dropped or repeated
    with their labels, and filterbanks that tnet computed also move up or down in frequency, unless
    the network learns dense targets by `mse`.
    """
    tempo: Annotated[float, Field(ge=1, le=2)] = 1.0
    """Each utterance is also made faster or slower by up to this factor, with no change in frequency."""
    crop: Annotated[float, Field(ge=0, le=0.4)] = 0.0
    """For a network that pools: half of the utterances' ends are cut off, by up to this share of the length.
    """
    pad: Annotated[float, Field(ge=0, le=1)] = 0.0
    """For a network that pools: three in ten of the utterances' ends get silence, of up to this share of the
    length and at most a second. Like the next three keys, it acts only on filterbanks that tnet computed and
    did not normalise.
    """
    equalizer: Decibels = 0.0
    """Gives each utterance another microphone: its bands are raised or lowered along a smooth random curve.
    This is the deviation of the curve's tilt in decibels, and half that of its level.
    """
    dynamics: Annotated[list[Annotated[float, Field(ge=0.1, le=10)]], _RANGE] | None = None
    """Makes an utterance's quiet frames louder or quieter. How far each lies below the loudest is multiplied
    by a factor from this range, such as `[0.75, 2.25]`.
    """
    noise: Annotated[list[Decibels], _RANGE] | None = None
    """Half of the utterances get a room's noise, such as hiss, rumble or hum. It lies below their loudest
    frame by a number of decibels from this range, such as `[10, 40]`.
    """
    noise_from: Path | None = None
    """A folder of your own recordings of noise, without speech. They give half of all the noise."""
    silence: Annotated[float, Field(ge=0, le=30)] = 0.0
    """For `ctc`: four in ten utterances get up to so many seconds of digital silence or of noise at each end.
    Like the next key, it acts on an encoder's features too.
    """
    noise_alone: Fraction = 0.0
    """For `ctc`: so many clips of noise for each utterance are added, with no words."""
    join: Annotated[float, Field(ge=0, le=1)] = 0.0
    """For `ctc`: this share of the utterances are joined in pairs, if a pair is no longer than 15 s."""
    fade: Annotated[float, Field(ge=0, le=1)] = 0.0
    """For classes that the changes would hide, such as speakers. If the training accuracy is below a half
    after 15% of the run, ever more utterances keep their own sound, and after this share of the run all do:
    no change of frequency, tone or dynamics, no noise and no masks. 0 keeps the changes to the end.
    """
