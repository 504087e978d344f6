"""Keeps model-labelled utterances out of validation, and held-out speakers and recordings out of training."""

import logging
from collections.abc import Callable
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import TnetError
from tnet.training.data.dataset import Dataset

log = logging.getLogger(__name__)


def _by_model(dataset: Dataset) -> NDArray[np.bool_]:
    return np.array([bool(mark) for mark in dataset.listed("model_labelled", gaps=True)])


def _recordings(dataset: Dataset) -> list[str]:
    pairs = zip(dataset.listed("recordings", gaps=True), dataset.listed("names"), strict=True)
    return [recording or name for recording, name in pairs]


def references(valid: Dataset) -> Dataset:
    """Return the utterances of validation archives that no model has labelled."""
    by_model = _by_model(valid)
    for index, source in enumerate(valid.sources):
        if by_model[valid.archives == index].all():
            raise TnetError(
                f"{source.path}: its transcripts are model-labelled, so they cannot show a model's errors; "
                "add it to data.train, and validate on transcripts that people wrote"
            )
    if by_model.any():
        log.warning("validation leaves out the %d model-labelled utterance(s) of data.valid", by_model.sum())
    return valid.select(~by_model)


def apart_from(train: Dataset, valid: Dataset) -> Dataset:
    """Return the training data without the model-labelled utterances of held-out speakers and recordings.

    A speaker whose other transcripts are trained on is not held out. Nor is such a recording, but only within
    one archive, since another may hold the same stretch of it again.
    """
    by_model = _by_model(train)
    if not by_model.any():
        return train
    speakers = train.listed("speakers", gaps=True)
    held_speakers = set(valid.listed("speakers", gaps=True)) - {"", *compress(speakers, ~by_model)}
    if held_speakers.issuperset(speakers):  # then the model is for those speakers
        held_speakers.clear()
    recordings = list(zip(train.archives.tolist(), _recordings(train), strict=True))
    held_recordings, trained = set(_recordings(valid)), set(compress(recordings, ~by_model))
    held = by_model & [
        speaker in held_speakers or (recording[1] in held_recordings and recording not in trained)
        for speaker, recording in zip(speakers, recordings, strict=True)
    ]
    if held.all():
        raise TnetError(f"{train.name}: all of it is from the recordings that validation takes; add others")
    log.info(
        "training takes %d model-labelled utterance(s), and leaves out %d of held-out speakers or recordings",
        *((by_model & ~held).sum(), held.sum()),
    )
    return train.select(~held)


def split_references(
    dataset: Dataset, split: Callable[[Dataset], tuple[Dataset, Dataset]]
) -> tuple[Dataset, Dataset]:
    """Let `split` hold out some of the utterances that no model has labelled, and train on all others."""
    by_model = _by_model(dataset)
    if not by_model.any():
        return split(dataset)
    if by_model.all():
        raise TnetError(
            f"{dataset.name}: all transcripts are model-labelled, and validation takes none of those; add "
            "an archive that people transcribed to data.train or as data.valid, or set data.valid to 0"
        )
    valid = split(dataset.select(~by_model))[1]
    return dataset.select(~valid.holds(dataset.places)), valid
