"""Checking what callers give: options, and the many forms of a corpus."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from tnet.base.errors import TnetError
from tnet.base.files import as_path
from tnet.base.options import OptionError, validate
from tnet.corpus.names import names_within
from tnet.corpus.reading import open_corpus, refuse_flags
from tnet.corpus.texts import require_texts, with_texts, with_texts_beside
from tnet.speech.types import Corpus, Utterance

T = TypeVar("T")
#: The keywords that say how a source is read. They are the same in every call and every command.
READING = (
    "channel",
    "speakers",
    "text",
    "tier",
    "skip_unreadable",
    "htk_config",
    "allow_commands",
    "sample_rate",
)


def validated(kind: type[T], options: Mapping[str, Any]) -> T:
    """Check keywords against a class of options. None stands for the default."""
    given = {name: value for name, value in options.items() if value is not None}
    try:
        return validate(kind, given)
    except OptionError as error:
        raise TnetError(f"{error.key[0]}: {error}") from None


def refuse_keywords(reason: str, options: Mapping[str, Any]) -> None:
    """Refuse any of these keywords that was given, since it would go unused."""
    refuse_flags(
        reason, **{name: value is not None and value is not False for name, value in options.items()}
    )


def one_utterance(audio: Any, sample_rate: int | None, channel: int | str | None) -> Utterance:
    return open_corpus({"audio": audio}, sample_rate=sample_rate, channel=channel).utterances[0]


def _named(recordings: Sequence[Any]) -> dict[str, Any]:
    """Name a list of audio: by the paths if those tell it apart, and otherwise by number."""
    are_files = all(isinstance(audio, str | PathLike) for audio in recordings)
    names = names_within(list(map(Path, recordings))) if are_files else []
    if len(set(names)) < len(recordings):
        names = list(map(str, range(len(recordings))))
    return dict(zip(names, recordings, strict=True))


def as_corpus(utterances: Sequence[Utterance]) -> Corpus:
    if not all(isinstance(utterance, Utterance) for utterance in utterances):
        raise TnetError("some of these are no utterances; give those of a corpus, or a model's results")
    files = {utterance.recording.source.file for utterance in utterances if utterance.recording}
    files |= {utterance.annotation_file for utterance in utterances}
    return Corpus("the utterances", utterances, tuple(filter(None, files)))


def corpus_of(
    source: Any,
    options: Mapping[str, Any],
    tool: str = "TNET",
    needs_all_texts: bool = True,
    transcribed: bool = False,
) -> tuple[Corpus, dict[str, Any]]:
    """Open a source by the keywords of `READING`, and give the other keywords back.

    Unlike `read_corpus`, this looks for no transcripts unless `text` or `tier` names them. A corpus that
    must be `transcribed` is also cut by the annotation files that it has. `tool` is the old program whose
    lines in `htk_config` count.
    """
    reading = {name: value for name, value in options.items() if name in READING and value is not None}
    rest = {name: value for name, value in options.items() if name not in READING}
    source = [source] if isinstance(source, Utterance) else source
    if isinstance(source, list | tuple) and not (source and isinstance(source[0], int | float | np.number)):
        if not source:
            raise TnetError("the list is empty; give some utterances or recordings")
        source = as_corpus(source) if isinstance(source[0], Utterance) else _named(source)
    if isinstance(source, Corpus):
        refuse_keywords("this corpus has been read already", reading | {"allow_commands": False})
        return source, rest
    text = as_path(reading.pop("text")) if "text" in reading else None
    corpus = open_corpus(
        source, text=text, search="after texts" if transcribed else None, tool=tool, **reading
    )
    if text is None:
        return corpus, rest
    corpus = with_texts(corpus, text, tier=reading.get("tier"))[0]
    is_useless = all(utterance.text is None for utterance in corpus.audio_utterances)
    return require_texts(corpus, text) if needs_all_texts or is_useless else corpus, rest


def with_transcripts(corpus: Corpus) -> Corpus:
    """Give audio that has no transcripts those of its folder, or those beside its recordings."""
    if any(utterance.text is not None for utterance in corpus):
        return corpus
    found, source = with_texts(corpus, None)
    found = found if source else with_texts_beside(corpus)
    if all(utterance.text is None for utterance in found):
        require_texts(found, source or corpus.name)
    return found
