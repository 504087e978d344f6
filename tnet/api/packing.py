"""Writing archives from Python."""

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tnet.backends import open_device
from tnet.backends.ranks import ALONE
from tnet.base.errors import TnetError
from tnet.corpus.dictionaries import read_dictionaries
from tnet.corpus.extractor import FeatureExtractor
from tnet.corpus.packing import pack_corpus
from tnet.corpus.reading import refuse_flags
from tnet.corpus.shards import Sharding
from tnet.corpus.stored import stored_corpus
from tnet.formats.hdf5 import archive
from tnet.speech.features import EncoderChoice
from tnet.speech.stream import UtteranceStream
from tnet.speech.types import Corpus, StoredFeatures

if TYPE_CHECKING:
    from tnet.api.model import Model

_ranks = ContextVar("ranks", default=ALONE)  # only the command joins other processes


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
    shard_hours: float | None = None,
    resume: bool = False,
    device: str = "auto",
    precision: str = "auto",
    **search: Any,
) -> None:
    """Write an archive to train on, from a corpus or from dictionaries of arrays.

    Args:
        path: The archive to write, or the folder of its shards.
        features: A corpus from `read_corpus`, or each utterance's array of shape (frames, width) by name.
        extractor: For audio, the features to compute, as `tnet-pack --features` takes them.
        normalize: For audio, "utterance" or "speaker".
        like: A model, or the file of a model or an archive, whose classes and feature settings are taken.
        label_with: A recogniser, or its file, that transcribes the audio which has no transcript.
        labels: With a dictionary, each utterance's labels by name.
        transcripts: With a dictionary, each utterance's transcript by name.
        speakers: With a dictionary, each utterance's speaker by name.
        shard_hours: Writes a folder of archives, each with at most so many hours of speech.
        resume: Whether to write the shards that such a folder lacks, and new ones for new utterances.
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
    sharding = Sharding(shard_hours, resume, _ranks.get()) if shard_hours is not None or resume else None
    if not isinstance(features, Corpus):
        if extractor or normalize or like or label_with:
            raise TnetError(
                "extractor, normalize, like and label_with are for a corpus; give one from tnet.read_corpus"
            )
        read = partial(read_dictionaries, features, labels, transcripts, speakers)
        if not sharding:
            archive.write(read(), Path(path))
            return
        features = stored_corpus("the dictionary", StoredFeatures(lambda: UtteranceStream(read())))
    elif labels or transcripts or speakers:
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
    pack_corpus(features, Path(path), open_encoder, extractor, normalize, shared, teacher, sharding)


def pack_together(path: Path, read: Callable[[], Corpus], device: str, **options: Any) -> None:
    """Pack the corpus that `read` gives. The processes of an MPI job share out its shards."""
    if options["shard_hours"] is None and not options["resume"]:
        pack(path, read(), device=device, **options)
        return
    from tnet.training.mpi import joined, own_device

    with joined() as ranks:
        token = _ranks.set(ranks)
        try:
            pack(path, read(), device=own_device(device, ranks), **options)
        finally:
            _ranks.reset(token)
