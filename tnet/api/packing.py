"""Writing archives from Python."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tnet.backends import open_device
from tnet.base.errors import TnetError
from tnet.corpus.dictionaries import read_dictionaries
from tnet.corpus.extractor import FeatureExtractor
from tnet.corpus.packing import pack_corpus
from tnet.corpus.reading import refuse_flags
from tnet.formats.hdf5 import archive
from tnet.speech.features import EncoderChoice
from tnet.speech.types import Corpus

if TYPE_CHECKING:
    from tnet.api.model import Model


def pack(
    path: str | PathLike[str],
    features: Corpus | Mapping[str, Any],
    *,
    extractor: str | None = None,
    normalize: str | None = None,
    like: "Model | str | PathLike[str] | None" = None,
    label_with: "Model | str | PathLike[str] | None" = None,
    labels: Mapping[str, Any] | None = None,
    transcripts: Mapping[str, str] | None = None,
    speakers: Mapping[str, str] | None = None,
    device: str = "auto",
    precision: str = "auto",
    **search: Any,
) -> None:
    """Write an archive to train on, from a corpus or from dictionaries of arrays.

    Args:
        path: The archive to write.
        features: A corpus from `read_corpus`, or each utterance's array of shape (frames, width) by name.
        extractor: For audio, the features to compute, as `tnet-pack --features` takes them.
        normalize: For audio, "utterance" or "speaker".
        like: A model, or the file of a model or an archive, whose classes and feature settings are taken.
        label_with: A recogniser, or its file, that transcribes the audio which has no transcript.
        labels: With a dictionary, each utterance's labels by name.
        transcripts: With a dictionary, each utterance's transcript by name.
        speakers: With a dictionary, each utterance's speaker by name.
        device: Where a pretrained encoder runs, and a recogniser that is given as a file.
        precision: That of their products.
        search: With `label_with`, the options of `Model.recognize`, such as `lm`.

    Example:
        >>> tnet.pack("train.h5", tnet.read_corpus("train/"), extractor="fbank,num-mel-bins=40")
        >>> tnet.pack("test.h5", tnet.read_corpus("test/"), like="train.h5")
    """
    if label_with is None:
        refuse_flags(
            "there is no --label-with", **{name: value is not None for name, value in search.items()}
        )
    if not isinstance(features, Corpus):
        if extractor or normalize or like or label_with:
            raise TnetError(
                "extractor, normalize, like and label_with are for a corpus; give one from tnet.read_corpus"
            )
        archive.write(read_dictionaries(features, labels, transcripts, speakers), Path(path))
        return
    if labels or transcripts or speakers:
        raise TnetError(
            "a corpus brings its own labels, transcripts and speakers; give them to tnet.read_corpus"
        )
    if not isinstance(extractor, str | None):
        raise TnetError(f"extractor is {extractor!r:.60}; give a text such as 'fbank,num-mel-bins=40'")
    shared = Path(like) if isinstance(like, str | PathLike) else getattr(like, "_network", None)
    if like is not None and shared is None:
        raise TnetError(f"like is {like!r:.60}; give a model, or the file of a model or an archive")

    def open_encoder(chosen: EncoderChoice) -> FeatureExtractor:
        from tnet.inference.encoder import (
            open_extractor,
            precision_for,
        )  # slow to import, and filterbanks do without

        return open_extractor(open_device(device, precision, precision_for(chosen)), chosen)

    teacher = None
    if label_with is not None:
        from tnet.api.teaching import Teacher  # slow to import too

        teacher = Teacher(label_with, device, precision, search)
        features = teacher.checked(features)
        shared = shared if shared or extractor or normalize else teacher.own_features()
    pack_corpus(features, Path(path), open_encoder, extractor, normalize, shared, teacher)
