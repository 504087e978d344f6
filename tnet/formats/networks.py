"""Choosing the reader or writer of a network. Each is imported when it is used, to spare a run's start."""

import codecs
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path

from tnet.base.errors import TnetError, located, suggest
from tnet.base.files import head
from tnet.components.network import Network
from tnet.formats.hdf5 import common as hdf5
from tnet.formats.hdf5 import network as hdf5_network
from tnet.formats.kaldi.nnet3 import folders as kaldi_folders
from tnet.formats.pretrained.files import files_of, is_checkpoint

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Format:
    suffix: str  # or nothing, for a format that must be asked for by name
    module: (
        str  # in this package, with the functions `write` and, unless it holds any network, `check_writable`
    )
    has_metadata: bool = False  # feature settings, class names and priors
    normalizations: tuple[str, ...] = ("none",)  # of the features, that those who run the file need not do
    flags: tuple[str, ...] = ()  # of tnet-convert, which both functions take by name
    is_folder: bool = False  # of files for a program that takes sound
    fixed: Mapping[str, bool] = field(default_factory=dict)  # further arguments of `write`

    def write(self, network: Network, path: Path, **switches: bool) -> None:
        import_module(f".{self.module}", __package__).write(network, path, **self.fixed, **switches)

    def check_writable(self, network: Network, **switches: bool) -> None:
        if check := getattr(import_module(f".{self.module}", __package__), "check_writable", None):
            check(network, **switches)


FORMATS = {
    "tnet": Format(".nnet", "tnet_text.network"),
    "hdf5": Format(".h5", "hdf5.network", True, ("none", "utterance", "speaker")),
    "onnx": Format(".onnx", "onnx.export", True, ("none", "utterance"), ("waveform", "int8")),
    "kaldi": Format(".kaldi", "kaldi.network", fixed={"binary": True}),
    "kaldi-text": Format("", "kaldi.network", fixed={"binary": False}),
    "sherpa-onnx": Format("", "onnx.sherpa", True, ("none", "utterance"), ("int8",), is_folder=True),
}


def network_file(path: Path) -> Path:
    """The file that a model's folder stands for."""
    return kaldi_folders.model_in(path) or path


def network_files(path: Path) -> list[Path]:
    """Those that hold the network."""
    return files_of(path) if is_checkpoint(path) else [network_file(path)]


def read_network(path: Path) -> Network:
    """The format is known from the content."""
    if is_checkpoint(path):
        from tnet.formats.pretrained import wav2vec2

        return wav2vec2.read(path)
    if model := kaldi_folders.model_in(path):
        return kaldi_folders.with_features(read_network(model), path)
    if path.is_dir() and not (path / "final.h5").exists():
        raise TnetError(
            f"{path}: this is a directory without a model; give a file, or a folder that holds am/final.mdl "
            "(Vosk) or config.json (Hugging Face)"
        )
    if len(path.parts) == 2 and not (path.suffix or path.parent.exists()):
        raise TnetError(f"{path}: No such file or directory; for a model on Hugging Face, write hf:{path}")
    return hdf5_network.read(path) if hdf5.is_hdf5(path) else _read_by_start(path)


def _read_by_start(path: Path) -> Network:
    from tnet.formats.kaldi import cmvn as kaldi_cmvn
    from tnet.formats.kaldi import network as kaldi_network
    from tnet.formats.onnx import export as onnx_export
    from tnet.formats.tnet_text import network as tnet_text

    start = head(path).removeprefix(codecs.BOM_UTF8).lstrip()
    if onnx_export.is_onnx(start):
        raise TnetError(
            f"{path}: this is an ONNX model, which tnet only writes; give the network it came from"
        )
    if kaldi_cmvn.is_matrix(start):
        return kaldi_cmvn.read(path)
    if start.startswith(b"version https://git-lfs"):
        raise TnetError(f"{path}: this is not a network but a Git LFS pointer; run 'git lfs pull'")
    if kaldi_network.is_kaldi(start):
        return kaldi_network.read(path)
    if start and not start.startswith(b"<"):
        raise TnetError(
            f"{path}: this is not a network; give an HDF5 or Kaldi network, or TNet text in ASCII or UTF-8"
        )
    return tnet_text.read(path)


def choose_format(path: Path, name: str | None, flags: Sequence[str] = ()) -> Format:
    if name is None:
        by_suffix = {each.suffix: key for key, each in FORMATS.items() if each.suffix}
        if (name := by_suffix.get(path.suffix.lower())) is None:
            suffixes = " or ".join(by_suffix)
            raise TnetError(f"{path}: the name does not tell the format; end it in {suffixes}, or use --to")
    if name not in FORMATS:
        raise TnetError(f"unknown network format '{name}'; {suggest(name, FORMATS)}")
    for flag in (flag for flag in flags if flag not in FORMATS[name].flags):
        able = " or ".join(key for key, each in FORMATS.items() if flag in each.flags)
        raise TnetError(f"{path}: --{flag} is for the format {able}; write that, or leave the flag out")
    return FORMATS[name]


def warn_of_losses(
    network: Network, place: object, chosen: Format, metadata: bool = True, waveform: bool = False
) -> None:
    """Without `metadata`, only of what changes the answers."""
    settings, processing = network.audio, network.htk_processing
    known = {
        f"feature settings ({settings})": settings,
        "class names": network.classes,
        "priors": network.priors,
        f"HTK processing ({processing})": None if processing == "none" else processing,
        f"units (the blank is output {network.units and network.units.blank})": network.units,
    }
    lost = [name for name, value in known.items() if value is not None]
    if lost and metadata and not chosen.has_metadata:
        log.warning(
            "%s: this format cannot hold the %s; keep the HDF5 network too", place, " or the ".join(lost)
        )
    if settings and settings.normalize not in chosen.normalizations:
        remedy = (
            "it normalises each recording by itself, which is less accurate on short ones"
            if waveform
            else f"give it features with zero mean and unit variance for each {settings.normalize}"
        )
        log.warning("%s: this format cannot normalise by %s, so %s", place, settings.normalize, remedy)


def write_network(
    network: Network,
    path: Path,
    name: str | None = None,
    beside_hdf5: bool = False,
    flags: Sequence[str] = (),
) -> None:
    chosen, switches = choose_format(path, name, flags), dict.fromkeys(flags, True)
    with located(path):
        chosen.check_writable(network, **switches)
        network.check_finite()
    chosen.write(network, path, **switches)
    warn_of_losses(network, path, chosen, not beside_hdf5, "waveform" in flags or chosen.is_folder)
