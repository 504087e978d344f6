"""The features of one sound that a program hands over: a file, or samples in memory."""

import tempfile
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from tnet.base.errors import TnetError
from tnet.corpus.extractor import Encode, features_of
from tnet.corpus.recordings import Recording
from tnet.formats.audio.held import Matrix
from tnet.formats.audio.sound import Samples, import_audio_extra
from tnet.speech.features import FeatureSettings

_MOST_CHANNELS = 64


def _as_samples(audio: Any) -> Samples:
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
    return np.asarray(array / 2**15 if is_int16 else array, np.float32)


def features(
    audio: Any, rate: float | None, settings: FeatureSettings, encode: Encode | None = None
) -> Matrix:
    """Samples are taken to have the settings' rate, unless `rate` gives another."""
    if isinstance(audio, str | PathLike):
        (found,) = features_of([recording := Recording(Path(audio).stem, Path(audio))], settings, encode)
        if rate not in (None, recording.rate):
            raise TnetError(f"{audio}: its rate is {recording.rate} Hz, not {rate}; leave out sample_rate")
        return found
    rate = settings.sample_frequency if rate is None else rate
    if not (1000 <= rate <= 384_000 and rate == int(rate)):
        raise TnetError(f"sample_rate is {rate}; give a whole number of Hz, such as 16000")
    # By way of a file, so that samples are checked, mixed and resampled exactly as a recording is.
    with tempfile.NamedTemporaryFile(prefix="samples-", suffix=".w64") as file:
        import_audio_extra("soundfile").write(file.name, _as_samples(audio), int(rate), "FLOAT")
        try:
            return features(file.name, None, settings, encode)
        except TnetError as error:
            raise TnetError(str(error).replace(file.name, "the samples")) from None
