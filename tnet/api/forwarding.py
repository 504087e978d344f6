"""Running a network over a corpus, for its output rows, its segments, or a class for each utterance."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from tnet.api.runtime import Runtime, features_of
from tnet.base.errors import TnetError, located
from tnet.base.files import file_state
from tnet.base.options import NonNegative, one_or_more, options
from tnet.components.network import Network
from tnet.formats.kaldi.tables import Table
from tnet.formats.lists import read_priors
from tnet.formats.networks import cut_network, network_files, read_network
from tnet.inference.decoding.segments import PENALTY, class_names
from tnet.inference.decoding.selection import Selection, chosen_classes
from tnet.inference.forward import ForwardPass
from tnet.inference.ivectors import Ivectors, needs_ivectors
from tnet.inference.results import classified, segmented
from tnet.speech.stream import UtteranceStream
from tnet.speech.types import Corpus, Utterance

_ZEROS = "zeros"


@options
class SelectionOptions:
    """The flags that smooth and choose segments."""

    penalty: NonNegative = PENALTY
    keep: Annotated[list[str], one_or_more(str)] | None = None
    min_duration: NonNegative = 0.0
    pad: NonNegative = 0.0

    def selection(self, network: Network) -> Selection:
        keep = None if self.keep is None else chosen_classes(self.keep, class_names(network))
        return Selection(keep, self.min_duration, self.pad)


@options
class OutputOptions:
    """The flags that choose which outputs a network gives, and in which form."""

    layer: str | None = None
    subsample: int = 1
    transform: Path | None = None
    log: bool = False
    no_softmax: bool = False
    priors: str | Path | None = None
    ivectors: str | None = None


@options
class SegmentOptions(OutputOptions, SelectionOptions):
    """All flags of `tnet-forward`."""


class Forwarding:
    """A network with its options, checked against a corpus. Its results can be read inside a `with` block."""

    def __init__(
        self, runtime: Runtime, corpus: Corpus, chosen: OutputOptions, commands: bool = False
    ) -> None:
        self._runtime, self._corpus, self._chosen = runtime, corpus, chosen
        network = cut_network(runtime.network, runtime.name, chosen.layer, chosen.subsample)
        self._counts = Path(chosen.priors) if chosen.priors and chosen.priors != "model" else None
        if chosen.priors == "model" and network.priors is None:
            raise TnetError(
                f"{runtime.name}: no priors are stored for these outputs; use a run's final.h5, "
                "or give --priors FILE"
            )
        if chosen.transform:
            transform = read_network(chosen.transform)
            with located(f"{chosen.transform} followed by {runtime.name}"):
                network = network.after(transform)
        with runtime.lock:
            self._extractor = runtime.extractor(network, chosen.transform) if corpus.is_audio else None
        if network.timing.thins and any(corpus.padding):
            raise TnetError(
                f"{runtime.name}: this network gives fewer rows than it takes, so the added frames "
                "could not be taken off again; leave out STARTFRMEXT and ENDFRMEXT"
            )
        self.network, self._ivectors = network, None
        if chosen.ivectors and chosen.ivectors.lower() != _ZEROS:
            self._ivectors = Ivectors(Table(chosen.ivectors, commands), network)
        elif not chosen.ivectors and needs_ivectors(runtime.network):
            raise TnetError(
                f"{runtime.name}: this network takes i-vectors; give them with --ivectors ark:FILE, "
                "or accept less accurate outputs with --ivectors zeros"
            )
        self._own_files = list(
            filter(None, [self._counts, *(network_files(chosen.transform) if chosen.transform else ())])
        )
        self.files = [
            *runtime.files(corpus, self._extractor),
            *self._own_files,
            *(self._ivectors.files if self._ivectors else ()),
        ]

    @contextmanager
    def rows(self, logarithm: bool = False) -> Iterator[UtteranceStream]:
        """Give the outputs. Reading, computing and whoever takes them each have a thread."""
        chosen, ivectors, runtime, padding = self._chosen, self._ivectors, self._runtime, self._corpus.padding

        def make() -> ForwardPass:
            stored = self.network.priors if chosen.priors else None
            priors = read_priors(self._counts) if self._counts else stored
            network = ivectors.network if ivectors else self.network
            return ForwardPass(runtime.ops(), network, chosen.log or logarithm, not chosen.no_softmax, priors)

        with runtime.lock, features_of(self._corpus, self._extractor) as features:
            state = vars(chosen), logarithm, list(map(file_state, self._own_files))
            forward = runtime.kept("forward", make, state)
            # HTK's padding is taken off whole utterances.
            outputs = forward(features.map(ivectors.appended) if ivectors else features, whole=any(padding))
            with runtime.ahead(outputs) as prefetched:
                yield prefetched.trimmed(*padding).with_progress()

    @contextmanager
    def segments(self, place: object = None) -> Iterator[Iterator[Utterance]]:
        """Give the utterances with their segments. `place` begins a message."""
        network, chosen, place = self.network, self._chosen, place or self._runtime.name
        assert isinstance(chosen, SegmentOptions)
        if network.timing.pools:
            raise TnetError(f"{place}: this network answers once for each recording; write a .csv")
        if not network.softmax or chosen.no_softmax:
            raise TnetError(
                f"{place}: segments need class probabilities; use a network that ends in a softmax, "
                "without --layer and --no-softmax"
            )
        selection = chosen.selection(network)
        with self.rows(logarithm=True) as scores:
            yield segmented(network, scores, chosen.penalty, selection)

    @contextmanager
    def classes(self, place: object = None) -> Iterator[Iterator[Utterance]]:
        """Give the utterances with their labels. `place` begins a message."""
        network, chosen, place = self.network, self._chosen, place or self._runtime.name
        if chosen.layer or chosen.log or chosen.no_softmax or chosen.priors:
            raise TnetError(
                f"{place}: this gets each recording's class and its probability; leave out --layer, --log, "
                "--no-softmax and --priors, or write an .npz"
            )
        if not (network.timing.pools and network.softmax and len(network.softmax.blocks) == 1):
            raise TnetError(
                f"{place}: one class for each recording needs a network with a statistics_pool and one "
                "softmax, such as that of the recipe 'classifier'; write an .npz, or segments such as a .ctm"
            )
        with self.rows() as probabilities:
            yield classified(network, probabilities)
