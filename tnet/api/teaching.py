"""Lets a recogniser transcribe sound for an archive, as `tnet-pack --label-with` does."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

from tnet.api.arguments import validated
from tnet.api.model import Model, runtime_of
from tnet.base.errors import TnetError, located
from tnet.base.files import File
from tnet.components.network import Network
from tnet.corpus.reading import LabelledCorpus, refuse_flags
from tnet.formats.pretrained.files import is_checkpoint
from tnet.inference.decoding.vocabulary import SearchOptions
from tnet.inference.model_labels import confidence, least_confidence, stretches
from tnet.inference.results import units_of
from tnet.speech.stream import Blocks, Pair, UtteranceStream
from tnet.speech.types import Corpus, Utterance

log = logging.getLogger(__name__)

_PLAYED_BACKWARDS = 100  # utterances, at most


def _backwards(stream: Iterable[Pair]) -> Iterator[Pair]:
    for utterance, blocks in stream:
        rows = blocks.whole()["features"][::-1].copy()
        yield utterance, Blocks(blocks.head, [{"features": rows}], len(rows))


class Teacher:
    """Gives a corpus's untranscribed sound the transcripts of a recogniser, where that is sure of them."""

    def __init__(self, model: Model | File, device: str, precision: str, search: Mapping[str, Any]) -> None:
        self._search = validated(SearchOptions, search)
        is_loaded = isinstance(model, Model)
        self._runtime = runtime_of(model, None, None) if is_loaded else runtime_of(model, device, precision)
        with located(self._runtime.name):
            units_of(self._runtime.network)

    def own_features(self) -> Network | None:
        """Give the network whose feature settings are the default. A checkpoint was trained on no archive."""
        source = self._runtime.source
        return None if source and is_checkpoint(source) else self._runtime.network

    def checked(self, corpus: Corpus) -> Corpus:
        """Refuse a corpus that cannot be labelled, and add the recogniser's files to those that it reads."""
        if not corpus.is_audio:
            raise TnetError(f"{corpus.name}: this is not audio; give --label-with the recordings")
        if isinstance(corpus, LabelledCorpus):
            refuse_flags("--label-with cuts recordings anew", labels=corpus.labels, weights=corpus.weights)
        if any(utterance.audio.source.is_live for utterance in corpus):
            raise TnetError(f"{corpus.name}: --label-with reads the sound twice; save it as a file first")
        with self._runtime.lock:
            files = self._runtime.files(corpus, self._runtime.extractor(self._runtime.network))
        return replace(corpus, files=(*files, *self._search.files))

    def _on_nonsense(self, utterances: list[Utterance]) -> list[float]:
        """Give the recogniser's confidence in what it hears when each utterance is played backwards."""
        if not utterances:
            return []
        with self._runtime.lock:
            extractor = self._runtime.extractor(self._runtime.network)
            if encode := extractor.encode:
                features = replace(extractor, encode=lambda sound: encode(_backwards(sound)))(utterances)
            else:
                features = UtteranceStream(_backwards(extractor(utterances)))
            recognize = self._runtime.recognizer(self._search)
            return [confidence(utterance.tiers["words"]) for utterance in recognize(features)]

    def __call__(self, corpus: Corpus) -> Corpus:
        """Give the corpus with the trusted stretches in place of each utterance that has no transcript."""
        waiting = [utterance for utterance in corpus if utterance.text is None]
        if own := len(corpus) - len(waiting):
            log.info("%d utterance(s) keep the transcripts that they have", own)
        if not waiting:
            return corpus
        with self._runtime.recognized(replace(corpus, utterances=waiting), self._search) as recognized:
            pairs = zip(waiting, recognized, strict=True)
            groups = [list(stretches(utterance, heard.tiers)) for utterance, heard in pairs]
        found = list(chain.from_iterable(groups))
        count = min(len(found), _PLAYED_BACKWARDS)
        sample = [found[place * len(found) // count] for place in range(count)]
        least = least_confidence([stretch.score or 0 for stretch in found], self._on_nonsense(sample))
        kept = [[stretch for stretch in group if (stretch.score or 0) >= least] for group in groups]
        whole = sum(utterance.duration for utterance in waiting)
        seconds = sum(stretch.duration for group in kept for stretch in group)
        doubted = sum(stretch.duration for stretch in found) - seconds
        log.info(
            "kept %.1f of %.1f minutes (%.0f%%) as %d model-labelled utterance(s); %.1f minutes are doubted, "
            "with a confidence below %.2f, and nothing was heard in the rest",
            *(
                seconds / 60,
                whole / 60,
                100 * seconds / (whole or 1),
                sum(map(len, kept)),
                doubted / 60,
                least,
            ),
        )
        if not (own or any(kept)):
            raise TnetError(
                f"{corpus.name}: {self._runtime.name} is sure of nothing here, so no archive is written; "
                "check with tnet-transcribe that it knows this language and this kind of recording"
            )
        in_turn = iter(kept)
        merged = (next(in_turn) if utterance.text is None else [utterance] for utterance in corpus)
        return replace(corpus, utterances=list(chain.from_iterable(merged)))
