"""Converting a network from one file to another, or sentences to a language model."""

from pathlib import Path

from tnet.base.errors import TnetError
from tnet.base.files import File, as_path, check_distinct, check_writable
from tnet.base.kinds import FileKind, starts_as_network
from tnet.components.network import Network
from tnet.formats.hdf5.common import holds_network
from tnet.formats.networks import choose_format, cut_network, network_files, read_network, write_network
from tnet.formats.pretrained.encoders import reopen_encoder
from tnet.speech.features import EncoderSettings

ARPA = "arpa"


def _marks(network: Network) -> list[tuple[int, int]]:
    return [(layer.output_width, Network([layer]).checksum()) for layer in network.layers]


def _check_not_cut_from(network: Network, target: Path) -> None:
    """Refuse a `target` that has these very layers and more, since the arguments were then swapped."""
    if target.is_file() and holds_network(target):
        whole, part = _marks(read_network(target)), _marks(network)
        runs = (whole[start : start + len(part)] for start in range(len(whole)))
        if len(whole) > len(part) and part in runs:
            raise TnetError(
                f"{target}: the output would replace this network with some of its own layers; "
                "give SOURCE before TARGET, or remove it"
            )


def _estimate(source: Path, target: Path, has_flags: bool) -> None:
    from tnet.inference.decoding.language_model import write_language_model

    if has_flags or holds_network(source) or starts_as_network(source):
        raise TnetError(
            f"{target}: a language model is made from sentences; give those, and no network or flag for one"
        )
    check_writable(target)
    write_language_model(source, target)


def convert(
    source: File,
    target: File,
    *,
    to: str | None = None,
    from_: str | None = None,
    layer: str | None = None,
    subsample: int = 1,
    encoder: str | None = None,
    waveform: bool = False,
    int8: bool = False,
) -> None:
    """Convert a network, or estimate a language model, as `tnet-convert` does.

    Args:
        source: The network, in any format; or for the format `arpa`, sentences.
        target: The file to write, or for sherpa-onnx the folder.
        to: The format. By default the target's suffix tells.
        from_: The layer at which the network is to start, as with `--from`.
        layer: The layer or Kaldi node at which the network is to end.
        subsample: To give only the first of so many outputs.
        encoder: Where the pretrained encoder that the features come from now lies.
        waveform: For ONNX, whether the model is to take samples.
        int8: For ONNX, whether to store the weights in 8 bits.

    Example:
        >>> tnet.convert("run/final.h5", "model.onnx", waveform=True)
    """
    source, target = as_path(source), as_path(target)
    flags = [flag for flag, given in {"waveform": waveform, "int8": int8}.items() if given]
    check_distinct(target, network_files(source))
    if to == ARPA or (to is None and target.suffix.lower() == f".{ARPA}"):
        _estimate(source, target, has_flags=bool(flags or from_ or layer or encoder or subsample != 1))
        return
    if not choose_format(target, to, flags).is_folder:
        check_writable(target, FileKind.NETWORK)  # before the wait for a large source
    whole = read_network(source)
    _check_not_cut_from(whole, target)
    network = cut_network(whole, source, layer, subsample, from_)
    if encoder:
        if not isinstance(network.audio, EncoderSettings):
            raise TnetError(f"{source}: its features come from no encoder; leave out --encoder")
        network.audio = reopen_encoder(network.audio, encoder).settings
    write_network(network, target, to, flags=flags)
