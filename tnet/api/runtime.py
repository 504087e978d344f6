"""What one process holds for a model: its devices, its plans, its feature extractor and its search."""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from tnet.backends import open_device
from tnet.backends.ops import Ops
from tnet.base.errors import TnetError, located
from tnet.base.files import file_state
from tnet.base.memory import reuse_freed_memory
from tnet.components.network import Network
from tnet.corpus.extractor import FeatureExtractor, feature_stream
from tnet.formats.networks import network_files
from tnet.inference.decoding.search import choose_search
from tnet.inference.decoding.vocabulary import SearchOptions
from tnet.inference.encoder import open_extractor, precision_for
from tnet.inference.forward import ForwardPass
from tnet.inference.predictor import Predictor
from tnet.inference.results import recognized, units_of
from tnet.speech.features import AudioSettings
from tnet.speech.stream import UtteranceStream
from tnet.speech.tokenizer import Tokenizer
from tnet.speech.types import Corpus, Utterance

T = TypeVar("T")


class Runtime:
    """Keeps what is slow to make from one call to the next. Plans hold addresses, so it is never copied."""

    def __init__(self, network: Network, device: str, precision: str, source: Path | None) -> None:
        self.network, self.device, self._precision, self.source = network, device, precision, source
        self.name = str(source or "the model")  # for messages
        self.lock = threading.RLock()
        self.devices: dict[str, Ops] = {}
        self._kept: dict[Hashable, tuple[object, Any]] = {}

    def kept(self, name: Hashable, make: Callable[[], T], state: object = None) -> T:
        """Give what was made under this name, unless it was made for another `state`."""
        if name not in self._kept or self._kept[name][0] != state:
            self._kept.pop(name, None)  # so that the old and the new do not take memory together
            self._kept[name] = state, make()
        made: T = self._kept[name][1]
        return made

    def ops(self, device: str | None = None) -> Ops:
        device = device or self.device
        if device not in self.devices:
            self.devices[device] = open_device(device, self._precision, precision_for(self.network.audio))
        return self.devices[device]

    def predictor(self, device: str, layer: str | None) -> Predictor:
        def make() -> Predictor:
            return Predictor.on(
                self.ops(device), self.network if layer is None else self.network.up_to(layer)
            )

        return self.kept((device, layer), make)

    def extractor(self, network: Network, name: object = None) -> FeatureExtractor:
        """Give what computes a network's features from audio. `name` is its file, if that is another."""
        settings = network.audio
        if isinstance(settings, AudioSettings):
            return FeatureExtractor(settings)
        with located(name or self.name):
            if not settings:
                raise TnetError(
                    "this network does not say how its features are computed from sound. Use the "
                    "final.h5 of a run on packed audio; or, if you know the settings, make an archive "
                    "with 'tnet-pack INPUT features.h5 --features ...' and give that"
                )
            return self.kept("encoder", partial(open_extractor, self.ops(), settings), settings)

    def files(self, corpus: Corpus, extractor: FeatureExtractor | None) -> list[Path]:
        """List the files that running a corpus reads, which no output may replace."""
        own = network_files(self.source) if self.source else []
        return [*own, *corpus.files, *(extractor.files if extractor else ())]

    def ahead(self, outputs: UtteranceStream) -> AbstractContextManager[UtteranceStream]:
        """Compute outputs in a thread while the block lasts. One that outlasts it keeps what it works on."""

        def forget() -> None:
            self._kept, self.devices = {}, {}

        return outputs.prefetched(abandoned=forget)

    def recognizer(self, search: SearchOptions) -> Callable[[UtteranceStream], Iterator[Utterance]]:
        """Give what maps features to utterances with words."""
        with located(self.name):
            units = units_of(self.network)
        state = vars(search), list(map(file_state, search.files))
        decoder = self.kept("search", partial(choose_search, units, search), state)
        scores = self.kept(
            "scores",
            lambda: ForwardPass(self.ops(), self.network, True, blank=sorted(Tokenizer(units).silent)),
        )
        return partial(recognized, self.network, scores, decoder)

    @contextmanager
    def recognized(self, corpus: Corpus, search: SearchOptions) -> Iterator[Iterator[Utterance]]:
        """Recognise a corpus while the block lasts. Each utterance's `text` stays its reference."""
        with self.lock:
            recognize = self.recognizer(search)
            with features_of(corpus, self.extractor(self.network) if corpus.is_audio else None) as features:
                yield recognize(features.trimmed(*corpus.padding).with_progress())


@contextmanager
def features_of(corpus: Corpus, extractor: FeatureExtractor | None) -> Iterator[UtteranceStream]:
    """Read a corpus's features ahead in a thread, unless an encoder shares the network's device."""
    stream = feature_stream(corpus, extractor)
    reuse_freed_memory()
    if extractor and extractor.encode:
        yield stream
        return
    # A reading thread that was left inside h5py would block the exit for ever.
    with stream.prefetched(wait=bool(corpus.features and corpus.features.is_hdf5)) as prefetched:
        yield prefetched
