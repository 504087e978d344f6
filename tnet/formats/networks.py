"""Choosing the reader or writer of a network. Each is imported when it is used, to spare a run's start."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path

from tnet.base.errors import TnetError, located, suggest
from tnet.base.files import head
from tnet.base.kinds import network_syntax, starts_as_network
from tnet.components.network import Network
from tnet.formats.hdf5 import common as hdf5
from tnet.formats.hdf5 import network as hdf5_network
from tnet.formats.kaldi.nnet3 import folders as kaldi_folders
from tnet.formats.pretrained.files import files_of, is_checkpoint

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Format:
    """Describes a format that networks are written in."""

    suffix: str  # or nothing, for a format that must be asked for by name
    module: str  # in this package; it has `write` and, unless it holds any network, `check_writable`
    has_metadata: bool = False  # feature settings, class names and priors
    normalizations: tuple[str, ...] = ("none",)  # of the features, that those who run the file need not do
    flags: tuple[str, ...] = ()  # of tnet-convert, which both functions take by name
    is_folder: bool = False  # of files for a program that takes sound
    fixed: Mapping[str, bool] = field(default_factory=dict)  # further arguments of `write`

    def write(self, network: Network, path: Path, **switches: bool) -> None:
        import_module(f".{self.module}", __package__).write(network, path, **self.fixed, **switches)

    def check_writable(self, network: Network, **switches: bool) -> None:
        check = getattr(import_module(f".{self.module}", __package__), "check_writable", None)
        if check:
            check(network, **switches)


FORMATS = {
    "tnet": Format(".nnet", "tnet_text.network"),
    "hdf5": Format(".h5", "hdf5.network", True, ("none", "utterance", "speaker")),
    "onnx": Format(".onnx", "onnx.export", True, ("none", "utterance"), ("waveform", "int8")),
    "kaldi": Format(".kaldi", "kaldi.network", fixed={"binary": True}),
    "kaldi-text": Format("", "kaldi.network", fixed={"binary": False}),
    "sherpa-onnx": Format("", "onnx.sherpa", True, ("none", "utterance"), ("int8",), is_folder=True),
}
#: The module that reads each syntax, and what to say of the others.
_READERS = {"kaldi matrix": "kaldi.cmvn", "kaldi": "kaldi.network", "tnet": "tnet_text.network"}
_UNREADABLE = {
    "onnx": "an ONNX model, which tnet only writes; give the network it came from",
    "git lfs pointer": "not a network but a Git LFS pointer; run 'git lfs pull'",
    None: "not a network; give an HDF5 or Kaldi network, or TNet text in ASCII or UTF-8",
}


def network_file(path: Path) -> Path:
    """Give the file that a model's folder stands for, or else `path` itself."""
    return kaldi_folders.model_in(path) or path


def network_files(path: Path) -> list[Path]:
    """List the files that hold a network."""
    return files_of(path) if is_checkpoint(path) else [network_file(path)]


def read_network(path: Path) -> Network:
    """Read a network in any format, which is known from the content."""
    if is_checkpoint(path):
        from tnet.formats.pretrained import encoders

        return encoders.read(path)
    model = kaldi_folders.model_in(path)
    if model:
        return kaldi_folders.with_features(read_network(model), path)
    if path.is_dir() and not (path / "final.h5").exists():
        raise TnetError(
            f"{path}: this is a directory without a model; give a file, or a folder that holds am/final.mdl "
            "(Vosk) or config.json (Hugging Face)"
        )
    if len(path.parts) == 2 and not (path.suffix or path.parent.exists()):
        raise TnetError(
            f"{path}: No such file or directory; for a model on Hugging Face, write hf:{path.as_posix()}"
        )
    return hdf5_network.read(path) if hdf5.is_hdf5(path) else _read_by_start(path)


def _read_by_start(path: Path) -> Network:
    syntax = network_syntax(head(path))
    if syntax not in _READERS:
        raise TnetError(f"{path}: this is {_UNREADABLE[syntax]}")
    network: Network = import_module(f".{_READERS[syntax]}", __package__).read(path)
    return network


def cut_network(
    network: Network, source: object, layer: str | None, subsample: int, first: str | None = None
) -> Network:
    """Take the layers from `first` to `layer`, and make them give the first of every few outputs."""
    with located(source):
        network = network.between(first, layer)
    with located(f"--subsample {subsample}"):
        return network.subsampled(subsample)


def is_network(path: Path) -> bool:
    """Tell whether a file was meant as a network. If it is a faulty one, `read_network` says why."""
    return hdf5.holds_network(path) if hdf5.is_hdf5(path) else starts_as_network(path)


def choose_format(path: Path, name: str | None, flags: Sequence[str] = ()) -> Format:
    """Give the format of that `name`, or else of the path's suffix, and check that it takes the flags."""
    if name is None:
        by_suffix = {form.suffix: key for key, form in FORMATS.items() if form.suffix}
        name = by_suffix.get(path.suffix.lower())
        if name is None:
            suffixes = " or ".join(by_suffix)
            raise TnetError(f"{path}: the name does not tell the format; end it in {suffixes}, or use --to")
    if name not in FORMATS:
        raise TnetError(f"unknown network format '{name}'; {suggest(name, FORMATS)}")
    for flag in flags:
        if flag in FORMATS[name].flags:
            continue
        able = " or ".join(key for key, form in FORMATS.items() if flag in form.flags)
        raise TnetError(f"{path}: --{flag} is for the format {able}; write that, or leave the flag out")
    return FORMATS[name]


def warn_of_losses(
    network: Network, place: object, chosen: Format, metadata: bool = True, waveform: bool = False
) -> None:
    """Warn of what the format cannot hold; without `metadata`, only of what changes the answers."""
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
    """Write a network in the format `name`, by default as the suffix says.

    With `beside_hdf5`, an HDF5 copy keeps the metadata, so its loss needs no warning.
    """
    chosen, switches = choose_format(path, name, flags), dict.fromkeys(flags, True)
    with located(path):
        chosen.check_writable(network, **switches)
        network.check_finite()
    chosen.write(network, path, **switches)
    warn_of_losses(network, path, chosen, not beside_hdf5, "waveform" in flags or chosen.is_folder)
