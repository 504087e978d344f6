"""Giving a network a command's INPUT."""

from argparse import Namespace
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from tnet.backends.ops import Ops
from tnet.base.errors import TnetError, located
from tnet.components.network import Network
from tnet.corpus.extractor import feature_stream
from tnet.corpus.reading import open_corpus
from tnet.inference.encoder import open_extractor
from tnet.speech.stream import UtteranceStream
from tnet.speech.types import Corpus


def open_input(arguments: Namespace, tool: str = "TNET") -> Corpus:
    flags = {
        name: getattr(arguments, name) for name in ("channel", "speakers", "htk_config", "allow_commands")
    }
    return open_corpus(arguments.input, tool=tool, **flags)


class NetworkInput:
    """A corpus as the features that a network takes. `place` is the file that should have their settings."""

    def __init__(self, ops: Ops, corpus: Corpus, network: Network, place: object) -> None:
        self.corpus, self._extractor = corpus, None
        if corpus.is_audio:
            with located(place):
                if not network.audio:
                    raise TnetError(
                        "this network does not say how its features are computed from sound. Use the "
                        "final.h5 of a run on packed audio; or, if you know the settings, make an archive "
                        f"with 'tnet-pack {corpus.name} features.h5 --features ...' and give that"
                    )
                self._extractor = open_extractor(ops, network.audio)
        self.files: list[Path] = [*corpus.files, *(self._extractor.files if self._extractor else ())]

    def read(self) -> AbstractContextManager[UtteranceStream]:
        """Read ahead in a thread, unless an encoder shares the network's device."""
        stream, stored = feature_stream(self.corpus, self._extractor), self.corpus.features
        if self._extractor and self._extractor.encode:
            return nullcontext(stream)
        # A reading thread that was left inside h5py would block the exit for ever.
        return stream.prefetched(wait=bool(stored and stored.is_hdf5))
