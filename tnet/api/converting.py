"""Converting a network from one file to another."""

from collections.abc import Sequence
from pathlib import Path

from tnet.base.errors import TnetError
from tnet.base.files import check_distinct, check_writable
from tnet.base.kinds import FileKind
from tnet.formats.networks import choose_format, network_files, read_outputs, write_network
from tnet.formats.pretrained.wav2vec2 import reopen_encoder
from tnet.speech.features import EncoderSettings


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
    write_network(network, target, to, flags=flags)
