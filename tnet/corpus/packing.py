"""Writing a corpus, with its features and labels, into an archive."""

import logging
from collections.abc import Callable
from dataclasses import replace
from itertools import chain, compress
from operator import not_
from pathlib import Path
from typing import TYPE_CHECKING

from tnet.base.errors import TnetError, located
from tnet.base.files import check_distinct
from tnet.base.kinds import FileKind, kind_of
from tnet.corpus.extractor import FeatureExtractor, feature_stream
from tnet.corpus.labels.by_utterance import UtteranceLabels
from tnet.corpus.labels.targets import Labeller, with_weights
from tnet.corpus.names import some
from tnet.corpus.reading import LabelledCorpus, refuse_flags
from tnet.corpus.shards import Sharding
from tnet.corpus.speakers import with_default_speakers
from tnet.corpus.stored import TextCorpus, classes_and_settings, open_text_corpus
from tnet.corpus.survey import sample_rates
from tnet.corpus.texts import require_texts
from tnet.formats.hdf5 import archive
from tnet.formats.hdf5.folders import hdf5_files
from tnet.speech.features import AudioSettings, EncoderChoice, FeatureSettings, check_same, from_flag
from tnet.speech.frames import FrameBatch, check_classes
from tnet.speech.stream import UtteranceStream
from tnet.speech.types import Corpus

if TYPE_CHECKING:
    from tnet.components.network import Network

log = logging.getLogger(__name__)

_SPEECH_RATE = 16_000  # above it, the mel bins would be spent where speech has little


def _labeller(corpus: LabelledCorpus, classes: list[str] | None, like: object) -> Labeller | None:
    if not corpus.labels:
        return None
    if isinstance(corpus.labels, UtteranceLabels) and not classes:
        corpus.labels.check_several()
    labeller = Labeller(corpus.labels, classes, corpus.ignored)
    if like and labeller.classes and not classes:
        raise TnetError(f"{like}: this file names no classes; give them with --label-map")
    labeller.check(corpus.audio_utterances)
    return labeller


def pack_corpus(
    corpus: Corpus,
    target: Path,
    open_encoder: Callable[[EncoderChoice], FeatureExtractor],
    features: str | None = None,
    normalize: str | None = None,
    like: "Path | Network | None" = None,
    transcribe: Callable[[Corpus], Corpus] | None = None,
    sharding: Sharding | None = None,
) -> None:
    """Write an archive, or with `sharding` a folder of them. The options are as the flags.

    `transcribe` gives the corpus that is written. It takes long, so it is called after all checks.
    """
    if isinstance(corpus, TextCorpus):
        refuse_flags(f"{corpus.name}: a text has no hours", shard_hours=sharding)
    if isinstance(like, Path) and like.is_dir():  # shards, unless it is a run or a pretrained model
        like = next((path for path in hdf5_files(like)[:1] if kind_of(path) is FileKind.ARCHIVE), like)
    if isinstance(corpus, TextCorpus) and isinstance(like, Path) and not corpus.vocabulary:
        corpus = open_text_corpus(Path(corpus.name), str(like))
    if not corpus.is_audio:
        refuse_flags(f"{corpus.name}: this is not audio", features=features, normalize=normalize)
    owner = str(like) if isinstance(like, Path) else like and "the model"
    shared_classes, shared_settings = _classes_and_settings(
        None if isinstance(corpus, TextCorpus) and corpus.vocabulary else like
    )
    check_distinct(target, [*corpus.files, like if isinstance(like, Path) else None])
    if sharding:  # before the wait for a download
        sharding.ranks.each(lambda: sharding.check(target))
    else:
        archive.check_target(target)
    labelled = corpus if isinstance(corpus, LabelledCorpus) else LabelledCorpus(corpus.name, ())
    classes = labelled.classes or shared_classes
    rates = sorted(sample_rates(corpus.utterances)) if corpus.is_audio else []
    labeller, extractor = _labeller(labelled, classes, owner), None

    if corpus.is_audio:
        defaults = {
            "sample_frequency": min(
                rates[(len(rates) - 1) // 2], _SPEECH_RATE
            ),  # which no stray file decides
            "normalize": normalize or "none",
        }
        if shared_settings:
            refuse_flags(f"{owner} gives the feature settings", features=features, normalize=normalize)
        elif like and not features:
            raise TnetError(f"{owner}: this file has no feature settings; give them with --features")
        chosen = shared_settings or from_flag(features or "", defaults)
        extractor = FeatureExtractor(chosen) if isinstance(chosen, AudioSettings) else open_encoder(chosen)

    if transcribe and extractor:
        extractor.check(corpus.utterances)
    elif any(utterance.text is not None for utterance in corpus.audio_utterances):
        corpus = require_texts(corpus, corpus.name, "give label_with")  # after `keep_unlabelled`
    silent: list[str] = []

    def checked(batch: FrameBatch) -> FrameBatch:
        """What an archive has stored cannot be changed to agree with `like`, only refused."""
        check_classes(batch, None if labeller or labelled.classes else shared_classes, str(owner))
        with located(batch.source):
            check_same(batch.audio, shared_settings, str(owner))
        if batch.transcripts and not batch.first_frame and len(batch.features):
            silent.extend(compress(batch.names, map(not_, batch.transcripts)))
        return replace(batch, classes=classes) if classes else batch

    def stream_of(part: Corpus) -> UtteranceStream:
        part = transcribe(part) if transcribe and extractor else part
        stream = feature_stream(part, extractor).trimmed(*part.padding).with_progress().map(checked)
        if labelled.weights:
            stream = with_weights(stream, labelled.weights, corpus.audio_utterances)
        return labeller(stream) if labeller else stream

    if sharding:
        by_speaker = bool(extractor and extractor.settings.normalize == "speaker")
        corpus = with_default_speakers(corpus) if by_speaker else corpus
        settings = {
            "features": extractor and extractor.settings.as_json(),
            "classes": labeller.classes if labeller else classes,
        }
        written = sharding.pack(corpus, target, settings, by_speaker, stream_of)
        silent = list(chain.from_iterable(sharding.ranks.allgather(silent)))
    else:
        archive.write(stream_of(corpus), target)
        written = [target]
    utterances = frames = 0
    for path in written:
        with archive.Archive(path) as packed:
            utterances, frames = utterances + packed.utterances, frames + packed.frames
    named = f", {len(packed.classes)} class(es)" if packed.classes else ""
    log.info("%s: %d utterance(s), %d frames%s", target, utterances, frames, named)
    if silent:
        log.warning(
            "%d transcript(s) are empty, so that is learnt as no speech: %s", len(silent), some(silent)
        )


def _classes_and_settings(like: "Path | Network | None") -> tuple[list[str] | None, FeatureSettings | None]:
    if isinstance(like, Path):
        return classes_and_settings(like)
    return (like.classes, like.audio) if like else (None, None)
