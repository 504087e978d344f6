"""Converting a network from one file to another."""

from collections.abc import Sequence
from pathlib import Path

from tnet.base.errors import TnetError
from tnet.base.files import check_distinct, check_writable
from tnet.base.kinds import FileKind
from tnet.components.network import Network
from tnet.formats.hdf5.common import holds_network
from tnet.formats.networks import choose_format, network_files, read_network, read_outputs, write_network
from tnet.formats.pretrained.wav2vec2 import reopen_encoder
from tnet.speech.features import EncoderSettings


def _check_not_cut_from(network: Network, target: Path) -> None:
    """Refuse a `target` that has these very layers and more, since the arguments were then swapped."""
    if target.is_file() and holds_network(target):
        whole, count = read_network(target), len(network.layers)
        if len(whole.layers) > count and Network(whole.layers[:count]).checksum() == network.checksum():
            raise TnetError(
                f"{target}: the output would replace this network with its own first layers; "
                "give SOURCE before TARGET, or remove it"
            )


def convert(
    source: Path,
    target: Path,
    *,
    to: str | None = None,
    layer: str | None = None,
    subsample: int = 1,
    encoder: str | None = None,
    flags: Sequence[str] = (),
) -> None:
    """Write the network of `source` to `target`. The other arguments are the flags of tnet-convert."""
    check_distinct(target, network_files(source))
    if not choose_format(target, to, flags).is_folder:
        check_writable(target, FileKind.NETWORK)  # before the wait for a large source
    network = read_outputs(source, layer, subsample)
    if encoder:
        if not isinstance(network.audio, EncoderSettings):
            raise TnetError(f"{source}: its features come from no encoder; leave out --encoder")
        network.audio = reopen_encoder(network.audio, encoder).settings
    if not layer:
        _check_not_cut_from(network, target)
    write_network(network, target, to, flags=flags)
