"""Giving a network from Kaldi its i-vectors, as further columns of the features."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import TnetError
from tnet.components.columns import Identity, Ivector
from tnet.components.containers.parallel import Parallel
from tnet.components.network import Network
from tnet.corpus.labelled import check_features
from tnet.formats.kaldi.primitives import Reader
from tnet.formats.kaldi.tables import Table
from tnet.speech.frames import FrameBatch


def ivector_layer(network: Network) -> Ivector | None:
    return next((layer for layer in network.layers if isinstance(layer, Ivector)), None)


def needs_ivectors(network: Network) -> bool:
    """Tell whether a network learnt with real i-vectors. One that tnet trained above a trunk saw zeros.

    Such a network has names for its outputs, or a linear layer that no node of Kaldi's has named.
    """
    is_own = (
        network.classes
        or network.units
        or any(layer.kind == "linear" and not layer.name for layer in network.layers)
    )
    return bool(ivector_layer(network)) and not is_own


class Ivectors:
    """A table with a vector for each utterance, or for its speaker. `network` takes what `appended` gives."""

    def __init__(self, table: Table, network: Network) -> None:
        if not (layer := ivector_layer(network)):
            raise TnetError("this network takes no i-vectors; leave out --ivectors")
        self._table, self._plain, self._size = table, network, layer.size
        self.files = table.files
        self._vectors = table.by_key(Reader.vector)
        index = network.layers.index(layer)
        passing = Identity().connect(layer.size if index else layer.output_width)
        first = Parallel.of([network.layers[:index], [passing]]) if index else passing
        self.network = replace(network, layers=[first, *network.layers[index + 1 :]], nodes=None)

    def _vector(self, name: str, speaker: str) -> NDArray[np.float32]:
        key = name if name in self._vectors else speaker
        if key not in self._vectors:
            raise TnetError(f"{self._table}: there is no i-vector for the utterance {name!r}; add one")
        vector = self._vectors[key]
        if len(vector) != self._size:
            raise TnetError(
                f"{self._table}: {key!r} has {len(vector)} values but the network takes an i-vector of "
                f"{self._size}; give one vector for each utterance, from the model's own extractor"
            )
        if not np.isfinite(vector).all():
            raise TnetError(f"{self._table}: the i-vector {key!r} holds NaN or infinity; extract it again")
        return vector

    def appended(self, batch: FrameBatch) -> FrameBatch:
        """Add each utterance's vector to all its frames."""
        check_features(batch, self._plain)
        vectors = [self._vector(utterance.id, utterance.speaker or "") for utterance in batch.utterances]
        rows = np.repeat(vectors, np.diff(batch.offsets), axis=0)
        return replace(batch, columns=batch.columns | {"features": np.hstack([batch.features, rows])})
