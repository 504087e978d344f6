"""Utterances from dictionaries in memory, as `tnet.pack` takes them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import TnetError
from tnet.corpus.labels.sources import StoredLabels
from tnet.corpus.labels.targets import Labeller
from tnet.speech.frames import FrameBatch, Item, grouped
from tnet.speech.stream import UtteranceStream
from tnet.speech.text import composed

ByName = Mapping[str, Any]


def _array(values: ByName, name: str, what: str) -> NDArray[Any]:
    try:
        array = np.asarray(values[name])
        # pandas keeps strings as objects.
        return np.array(array.tolist()) if array.dtype == object else array
    except (TypeError, ValueError) as error:
        raise TnetError(
            f"{what}, utterance {name!r}: this is no array ({error}); give a NumPy array"
        ) from None


def _items(features: ByName) -> Iterator[Item]:
    for name in features:
        if not (isinstance(name, str) and name):
            raise TnetError(f"features: {name!r} cannot name an utterance; use strings as keys")
        yield name, {"features": _array(features, name, "features")}


def _check_texts(what: str, texts: ByName, features: ByName) -> None:
    for name in (name for name in features if not isinstance(texts.get(name), str)):
        raise TnetError(
            f"{what}: utterance {name!r} has {texts.get(name)!r:.60}; give each utterance a string"
        )


def _batches(features: ByName, texts: dict[str, ByName]) -> Iterator[FrameBatch]:
    for batch in grouped("features", _items(features)):
        batch.check_finite()
        lists: dict[str, Any] = {
            what: [composed(" ".join(by_name[name].split())) for name in batch.names]
            for what, by_name in texts.items()
        }
        # Whole numbers stay whole, since they may be the ids of an embedding.
        values = batch.features.astype(np.float32) if batch.features.dtype.kind == "f" else batch.features
        yield replace(batch, columns={"features": values}, **lists)


def _frame_labels(labels: ByName, features: ByName) -> dict[str, NDArray[Any]]:
    """A single label stands for every frame of its utterance."""
    found = {name: _array(labels, name, "labels") for name in features if name in labels}
    return {
        name: array if array.ndim else np.broadcast_to(array, _array(features, name, "features").shape[:1])
        for name, array in found.items()
    }


def read_dictionaries(
    features: ByName, labels: ByName | None, transcripts: ByName | None, speakers: ByName | None
) -> UtteranceStream:
    """Check the dictionaries, and give their stream. The utterances are those of `features`, in its order."""
    texts = {"transcripts": transcripts, "speakers": speakers}
    for what, by_name in ({"features": features, "labels": labels} | texts).items():
        if by_name is not None and not isinstance(by_name, Mapping):
            raise TnetError(
                f"{what}: this is a {type(by_name).__name__}; give a dictionary by utterance name"
            )
    if not features:
        raise TnetError("features: there are no utterances; give at least one")
    given = {what: by_name for what, by_name in texts.items() if by_name is not None}
    for what, by_name in given.items():
        _check_texts(what, by_name, features)
    stream = UtteranceStream(_batches(features, given))
    return (
        stream
        if labels is None
        else Labeller(StoredLabels("labels", _frame_labels(labels, features)))(stream)
    )
