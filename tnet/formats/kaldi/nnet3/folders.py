"""A model's folder as Vosk lays it out: the network, and the settings of its features."""

import logging
import re
from pathlib import Path

from tnet.base.errors import TnetError
from tnet.components.network import Network
from tnet.formats.kaldi.config import read_config
from tnet.speech.features import AudioSettings, from_options

log = logging.getLogger(__name__)

_MODELS = ("am/final.mdl", "final.mdl", "final.ext.raw", "final.raw")
_FEATURES = ("conf/mfcc.conf", "mfcc.conf", "conf/fbank.conf", "fbank.conf")
#: Files that make Vosk do more to the features.
_FURTHER = ("conf/pitch.conf", "pitch.conf", "am/global_cmvn.stats", "global_cmvn.stats")
_IGNORED = {"dither", "allow_downsample", "allow_upsample", "max_feature_vectors", "debug_mel"}
_IGNORED |= {"vtln_low", "vtln_high", "blackman_coeff"}  # without warping or that window
#: Options that tnet has only with these values.
_FIXED = {
    "cepstral_lifter": "22",
    "preemphasis_coefficient": "0.97",
    "energy_floor": "0",
    **dict.fromkeys(("remove_dc_offset", "round_to_power_of_two", "raw_energy"), "true"),
    **dict.fromkeys(("use_log_fbank", "use_power"), "true"),
    "htk_compat": "false",
}


def _first(folder: Path, names: tuple[str, ...]) -> Path | None:
    return next((folder / name for name in names if (folder / name).is_file()), None)


def model_in(folder: Path) -> Path | None:
    return _first(folder, _MODELS)


def _settings(path: Path) -> AudioSettings:
    """Read Kaldi's feature options, and refuse those that tnet cannot follow."""
    values = {"kind": path.stem}
    for key, value in read_config(path).items():
        values[key] = re.sub(r"(?<=\d)\.0*$", "", value.lower()) or "true"  # Kaldi's 16000.0 is tnet's 16000
    settings = from_options({key: value for key, value in values.items() if key not in {*_IGNORED, *_FIXED}})
    fixed = dict(_FIXED)
    if not settings.use_energy:
        del fixed["energy_floor"], fixed["raw_energy"]
        if settings.kind == "fbank":  # where HTK's order only moves the energy
            del fixed["htk_compat"]
    for key, value in fixed.items():
        if values.get(key, value) != value:
            raise TnetError(f"tnet computes features only with --{key.replace('_', '-')}={value}")
    return settings


def with_features(network: Network, folder: Path) -> Network:
    """Give a network the feature settings of its folder, or warn that it needs Kaldi's features."""
    path = _first(folder, _FEATURES)
    if not path:
        return network
    try:
        further = _first(folder, _FURTHER)
        if further:
            raise TnetError(f"tnet does not apply {further.name}")
        if network.timing.pools:
            raise TnetError("an x-vector extractor also needs a sliding mean taken off, and pauses left out")
        audio = _settings(path)
        width = audio.width
        if width != network.input_width:
            raise TnetError(f"these are {width} values a frame, but the network takes {network.input_width}")
        network.audio = audio
    except TnetError as error:
        log.warning("%s: %s. So this model takes features from Kaldi, and no audio", path, error)
    return network
