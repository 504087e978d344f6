"""Giving a network audio."""

from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext

from tnet.backends.ops import Ops
from tnet.base.errors import TnetError, located
from tnet.base.prefetch import prefetch
from tnet.components.network import Network
from tnet.formats.features import Features
from tnet.formats.pretrained.files import files_of
from tnet.inference.encoder import extractor_for
from tnet.speech import features as audio_settings
from tnet.speech.frames import FrameBatch


def listen(ops: Ops, features: Features, network: Network, place: object, arguments: Namespace) -> None:
    """`place` is the file that should have the feature settings."""
    with located(place):
        settings = audio_settings.from_json(network.audio) if network.audio else None
        if features.recordings and not settings:
            raise TnetError(
                "this network does not say how its features are computed from sound. Use the final.h5 of a "
                "run on packed audio; or, if you know the settings, make an archive with "
                f"'tnet-pack {arguments.input} features.h5 --features ...' and give that"
            )
    if settings and features.recordings:
        with located(place):
            extractor = extractor_for(ops, settings)
        features.files += files_of(extractor.settings.model) if extractor else []
        features.listen(settings, arguments.speakers, True, extractor)
    elif arguments.speakers:
        raise TnetError(f"{arguments.input}: this is not audio; leave out --speakers")


def read_ahead(
    groups: Iterable[FrameBatch], features: Features
) -> AbstractContextManager[Iterator[FrameBatch]]:
    """An encoder shares the network's device, and so its thread."""
    # A reading thread that was left inside h5py would block the exit for ever.
    return nullcontext(iter(groups)) if features.encode else prefetch(groups, wait=features.is_hdf5)
