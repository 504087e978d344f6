"""From an INPUT and its flags to a corpus."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from tnet.base.errors import TnetError
from tnet.corpus.annotation_files import Pairs, find_pairs, holds_only_annotations, recordings_of
from tnet.corpus.labels.by_utterance import UtteranceLabels
from tnet.corpus.labels.sources import LabelSource, StoredLabels
from tnet.corpus.labels.timed import TimedLabels
from tnet.corpus.names import some
from tnet.corpus.recordings import find_utterances, is_audio, whole
from tnet.corpus.speakers import with_own_speakers, with_speakers
from tnet.corpus.stored import open_features, open_shards, open_text_corpus, passed_through
from tnet.corpus.survey import without_unreadable
from tnet.corpus.texts import (
    beside,
    has_own_texts,
    is_annotation_source,
    is_transcribed_beside,
    require_texts,
    with_files_beside,
    with_texts,
    with_texts_beside,
)
from tnet.corpus.tiers import cut_by_tiers
from tnet.formats import data_directory, npz
from tnet.formats.audio.sources import as_source
from tnet.formats.hdf5.folders import holds_shards
from tnet.formats.kaldi.labels import read_labels
from tnet.formats.kaldi.tables import Table, is_specifier
from tnet.formats.lists import read_label_map
from tnet.formats.manifests import IN_FOLDERS, is_manifest
from tnet.formats.sheets import has_table_suffix
from tnet.speech.types import Corpus, Recording, Utterance

log = logging.getLogger(__name__)

File = str | PathLike[str]
#: How annotation files are looked for without a flag: also, or only, where no .txt lies beside them.
Search = Literal["before texts", "after texts"]


@dataclass(frozen=True)
class LabelledCorpus(Corpus):
    """A corpus with what labels its frames. That is applied when the frames are known, in packing."""

    labels: LabelSource | None = None
    classes: list[str] | None = None  # those of a label map
    ignored: Sequence[str] = ()
    weights: Path | Table | None = None


def refuse_flags(reason: str, **flags: object) -> None:
    """Refuse any of these flags that was given."""
    if given := [f"--{name.replace('_', '-')}" for name, value in flags.items() if value]:
        raise TnetError(f"{reason}; leave out {' and '.join(given)}")


def _table_or_path(name: File, commands: bool) -> Table | Path:
    return Table(str(name), commands) if is_specifier(name) else Path(name)


def _files_of(source: Table | Path) -> list[Path]:
    return list(filter(None, source.files)) if isinstance(source, Table) else [source]


def _audio_corpus(name: str, utterances: list[Utterance], files: list[Path], path: Path | None) -> Corpus:
    files += filter(None, {utterance.audio.source.file for utterance in utterances})
    if path:
        files += ((path if path.is_dir() else path.parent) / file for file in data_directory.FILES)
    return Corpus(name, utterances, tuple(files), path)


def _handed_over(audio: Any, sample_rate: int | None) -> Corpus:
    named = audio if isinstance(audio, Mapping) else {"audio": audio}
    if not named or not all(isinstance(name, str) and name for name in named):
        raise TnetError("the dictionary names no audio; give each recording under its name, as a string")
    utterances = [whole(Recording(name, as_source(item, sample_rate))) for name, item in named.items()]
    return _audio_corpus("the audio", utterances, [], None)


def _on_channel(corpus: Corpus, channel: int) -> Corpus:
    """Leave out the utterances that name another channel, since they are not heard on this one."""
    return _without(
        corpus,
        lambda utterance: utterance.id if channel and utterance.channel not in (None, channel) else None,
        "are on another channel, and are left out",
        f"{corpus.name}: no utterance is on channel {channel}; leave out --channel, or take that of",
    )


def _by_annotations(
    corpus: Corpus, pairs: Pairs, given: Path | None, tier: str | None, search: Search | None
) -> Corpus:
    """Cut a corpus by its annotation files: those that are asked for, or else those that transcribe it."""
    whole, required = corpus, bool(given or tier or pairs)
    if not (required or (search and not has_own_texts(corpus) and not _has_own_labels(corpus.utterances))):
        return corpus
    if given or not pairs:
        corpus, pairs = find_pairs(corpus, given, required)
    if not pairs:
        return corpus
    first = next(iter(pairs.values()))[0]
    # Beside a plain transcript, a TextGrid is what an aligner made of it.
    texts_count = not required and (search == "after texts" or first.suffix.lower() == ".textgrid")
    if texts_count and all(beside(utterance) for utterance in corpus if utterance.id in pairs):
        log.info(
            "the plain transcripts count, and not files such as %s; --tier takes those",
            first,
        )
        return whole
    if cut := cut_by_tiers(corpus, pairs, tier):
        return with_texts_beside(cut) if search and not all(own.annotation_file for own in cut) else cut
    problem = (
        f"{first}: the tiers hold single words or phones; choose one with --tier, or give them to --labels"
    )
    if required:
        raise TnetError(problem)
    log.warning("warning: %s", problem)
    return whole


def open_corpus(
    source: Any,
    *,
    channel: int | str | None = None,
    speakers: File | None = None,
    htk_config: File | None = None,
    allow_commands: bool = False,
    sample_rate: int | None = None,
    skip_unreadable: bool = False,
    tier: str | None = None,
    text: Path | None = None,
    search: Search | None = None,
    tool: str = "TNET",
) -> Corpus:
    """Open the audio or the features of an INPUT, and cut the audio by its annotation files.

    Those are read for a `tier`, for a `text` that names them, and for a `search`. No other transcripts or
    labels are looked for. `tool` is the old program whose lines in `htk_config` count.
    """
    pairs, given = Pairs(), text if text and is_annotation_source(text, tier) else None
    if not isinstance(source, str | PathLike):
        corpus = _handed_over(source, sample_rate)
    elif sample_rate is not None:
        raise TnetError(f"{source}: files tell their own rate; leave out sample_rate")
    else:
        named = _table_or_path(source, allow_commands)
        if isinstance(named, Path) and holds_shards(named):
            corpus = open_shards(named)
        elif isinstance(named, Path) and holds_only_annotations(named):
            utterances, pairs = recordings_of(named)
            corpus = _audio_corpus(str(source), utterances, [*chain(*pairs.values())], named)
        elif utterances := find_utterances(named, allow_commands):
            path = named.path if isinstance(named, Table) else named
            corpus = _audio_corpus(str(source), utterances, _files_of(named), path)
        else:
            corpus = open_features(named, Path(htk_config) if htk_config else None, tool)
    if not corpus.is_audio:
        refuse_flags(
            f"{corpus.name}: this is not audio",
            channel=channel,
            speakers=speakers,
            skip_unreadable=skip_unreadable,
            tier=tier,
            text=given,
        )
        return corpus
    refuse_flags(f"{corpus.name}: these are not HTK features", htk_config=htk_config)
    if channel is not None:
        if not (channel == "mean" or (isinstance(channel, int) and channel > 0)):
            raise TnetError(f"{channel!r} is no channel; count from 1, which is left or A")
        number = channel if isinstance(channel, int) else 0
        chosen = [replace(item, channel=item.channel or number) for item in _on_channel(corpus, number)]
        corpus = replace(corpus, utterances=chosen)
    if tier or given or (search and not text and not is_specifier(source)):
        corpus = _by_annotations(corpus, pairs, given, tier, search)
    if speakers:
        corpus = with_speakers(corpus, speakers if isinstance(speakers, str) else Path(speakers))
    elif not (is_specifier(source) or any(own.speaker and own.annotation_file for own in corpus)):
        corpus = with_own_speakers(corpus)
    return without_unreadable(corpus) if skip_unreadable else corpus


def _without(corpus: Corpus, fault: Callable[[Utterance], str | None], notice: str, none_left: str) -> Corpus:
    """Drop the utterances that have a fault, and list them by it. Their audio is then never opened."""

    def kept(utterances: Iterable[Utterance]) -> Iterator[Utterance | None]:
        skipped, count = [], 0
        for utterance in utterances:
            count += 1
            if found := fault(utterance):
                skipped.append(found)
            yield None if found else utterance
        if len(skipped) == count:
            raise TnetError(f"{none_left} {skipped[0]!r}")
        if skipped:
            log.warning("%d utterance(s) %s:\n  %s", len(skipped), notice, "\n  ".join(skipped))

    return passed_through(corpus, kept)


def _without_unlabelled(corpus: Corpus, has: Callable[[Utterance], bool], source: object) -> Corpus:
    return _without(
        corpus,
        lambda utterance: None if has(utterance) else utterance.id,
        "have no labels and are skipped",
        f"{source}: no utterance has labels here, so none is left; name the labels after the "
        "utterances, such as",
    )


def _frame_labels(source: Table | Path, tier: str | None, gaps: str | None, corpus: Corpus) -> LabelSource:
    if isinstance(source, Path) and (source.is_dir() or not npz.is_npz(source)):
        return TimedLabels(source, tier, gaps, corpus.audio_utterances)
    refuse_flags(f"{source}: these labels have no times", tier=tier, gaps=gaps)
    arrays = read_labels(source) if isinstance(source, Table) else npz.Arrays(source)
    labels = StoredLabels(source, arrays, corpus.audio_utterances)
    labels.files = _files_of(source)
    return labels


def _with_labels(corpus: Corpus, labels: LabelSource) -> Corpus:
    if isinstance(labels, UtteranceLabels):
        corpus = passed_through(corpus, labels.attached)
    elif isinstance(labels, TimedLabels) and (doubt := labels.flagged()):
        remedy = "once its labels are right, set its status in scores.csv to ok"
        corpus = _without(
            corpus,
            lambda utterance: (status := doubt(utterance)) and f"{utterance.id}: {status}",
            f"were flagged by tnet-align and are left out; to take one, {remedy}",
            f"{labels.name}: tnet-align flagged every utterance; {remedy}. The first is",
        )
    return replace(corpus, files=(*corpus.files, *labels.files))


def _name_unused(corpus: Corpus) -> None:
    """Point out the tables and transcripts in a folder that gives neither texts nor labels."""
    if not (corpus.is_audio and corpus.path and corpus.path.is_dir()):
        return
    tables = [path for path in sorted(corpus.path.iterdir()) if has_table_suffix(path) and path.is_file()]
    manifests = [path.name for path in tables if path.name not in IN_FOLDERS and is_manifest(path)]
    if manifests and (inner := corpus.utterances[0].id.partition("/")[0]) in ("clips", "audio"):
        raise TnetError(
            f"{corpus.name}: the tables {some(manifests)} would not be used; give one of them as INPUT, or "
            f"{corpus.path / inner} for the sound alone"
        )
    if tables:
        log.warning("no text or label is taken from %s; give it to --text or --utterance-labels", tables[0])
    elif unused := beside(corpus.utterances[0]):
        log.warning("files such as %s are not used; give their folder to --text or --labels", unused)


def _has_own_labels(utterances: Sequence[Utterance]) -> bool:
    """Whether a manifest gives classes, and no transcripts, to learn."""
    is_transcribed = any(utterance.text for utterance in utterances)
    return not is_transcribed and len({utterance.label for utterance in utterances} - {None}) > 1


def _is_plain_text(source: Any) -> bool:
    is_file = isinstance(source, str | PathLike) and not is_specifier(source)
    return is_file and str(source).lower().endswith(".txt") and not is_audio(Path(source))


def read_corpus(
    source: Any,
    *,
    text: File | None = None,
    speakers: File | None = None,
    channel: int | str | None = None,
    labels: File | None = None,
    utterance_labels: File | None = None,
    tier: str | None = None,
    gaps: str | None = None,
    ignore: str | Sequence[str] | None = None,
    label_map: File | None = None,
    weights: File | None = None,
    skip_unlabelled: bool = False,
    keep_unlabelled: bool = False,
    skip_unreadable: bool = False,
    vocabulary: int | File | None = None,
    htk_config: File | None = None,
    allow_commands: bool = False,
    sample_rate: int | None = None,
) -> Corpus:
    """Find the utterances of whatever `tnet-pack` takes, and attach their texts, speakers and labels.

    No audio is decoded yet, unless for `skip_unreadable`. The keywords are the flags of `tnet-pack`.

    Args:
        source: A sound file, a folder, a list, a manifest, a Kaldi data directory or table, an archive of
            features, or a plain text. Or audio in memory: bytes, an open file, an array of samples, an
            iterator of such arrays, or a dictionary of any of these by name.
        text: A file of `name words...` lines, a folder with a transcript for each recording, or the
            transcript of a single one. Those beside the recordings are found without this.
        speakers: A file of `name speaker` lines, or "folders".
        channel: The channel to take of every recording, counted from 1, or "mean".
        labels: A CTM, an RTTM, an MLF, a folder of label files, a Kaldi table or an .npz.
        utterance_labels: A list or table with one label for each recording, or "folders".
        tier: The tiers that hold speech, in the annotation file of each recording. With `labels`, their
            tier or the suffix of their files.
        gaps: The class of the frames between the labels; by default "sil", unless they mark pauses.
        ignore: The labels whose frames count for nothing.
        label_map: A file of the class names, in the order of the outputs.
        weights: A Kaldi table or an .npz of frame weights.
        skip_unlabelled: Whether to go on without the utterances that have no labels or transcript.
        keep_unlabelled: Whether to keep those without a transcript, for the `label_with` of `pack`. Without
            other transcripts, those beside the recordings are then taken.
        skip_unreadable: Whether to go on without the recordings that cannot be read, and list them.
        vocabulary: For a plain text, how many words to keep, or a file that has them.
        htk_config: HTK's processing of the features.
        allow_commands: Whether to run the shell commands in Kaldi's lists.
        sample_rate: The rate of arrays of samples, in Hz.

    Example:
        >>> corpus = tnet.read_corpus("clips/", text="clips/", speakers="folders")
        >>> [(utterance.id, utterance.speaker, utterance.text) for utterance in corpus]
        [('ann/1', 'ann', 'Good morning.')]
    """
    if keep_unlabelled:
        refuse_flags("--label-with transcribes what has no transcript", skip_unlabelled=skip_unlabelled)
    if utterance_labels:
        refuse_flags("--utterance-labels gives each utterance one label", labels=labels, tier=tier, gaps=gaps)
    elif not labels:
        refuse_flags("there are no --labels", gaps=gaps, ignore=ignore)
    if vocabulary or _is_plain_text(source):
        refuse_flags(
            f"{source}: this is read as a text, which is its own labels",
            labels=labels,
            utterance_labels=utterance_labels,
            text=text,
            weights=weights,
            htk_config=htk_config,
            speakers=speakers,
            channel=channel,
            tier=tier,
            skip_unlabelled=skip_unlabelled,
            skip_unreadable=skip_unreadable,
        )
        chosen = vocabulary or label_map
        return open_text_corpus(Path(source), str(chosen) if chosen else None)

    corpus = open_corpus(
        source,
        channel=channel,
        speakers=speakers,
        htk_config=htk_config,
        allow_commands=allow_commands,
        sample_rate=sample_rate,
        skip_unreadable=skip_unreadable,
        tier=None if labels else tier,
        text=Path(text) if text else None,
        search=None if labels or utterance_labels else "after texts" if keep_unlabelled else "before texts",
    )
    classes = read_label_map(Path(label_map)) if label_map else None
    found: LabelSource | None = None
    if utterance_labels:
        named = utterance_labels if isinstance(utterance_labels, str) else Path(utterance_labels)
        found = UtteranceLabels(named, corpus.audio_utterances)
    elif labels:
        found = _frame_labels(_table_or_path(labels, allow_commands), tier, gaps, corpus)
    elif not (text or keep_unlabelled) and _has_own_labels(corpus.audio_utterances):
        found = UtteranceLabels(None, corpus.utterances)
    if found:
        corpus = _with_labels(corpus, found)
        corpus = _without_unlabelled(corpus, found.has, found.name) if skip_unlabelled else corpus

    corpus, texts = with_texts(corpus, Path(text) if text else None, bool(found), None if labels else tier)
    if keep_unlabelled:
        corpus = with_texts_beside(corpus) if corpus.is_audio and not (texts or tier) else corpus
    elif not (found or texts) and is_transcribed_beside(corpus):
        log.info("the transcripts are in files such as %s", beside(corpus.utterances[0]))
        corpus = with_files_beside(corpus)
    elif not (found or texts):
        refuse_flags("there are no --labels or transcripts", skip_unlabelled=skip_unlabelled)
        _name_unused(corpus)
    elif texts and skip_unlabelled:
        corpus = _without_unlabelled(corpus, lambda utterance: utterance.text is not None, texts)
    elif texts:
        corpus = require_texts(corpus, texts, "add --skip-unlabelled")
    if isinstance(found, TimedLabels) and corpus.is_audio:
        corpus = replace(corpus, utterances=list(map(found.attach, found.by_channel(corpus.utterances))))

    weighted = _table_or_path(weights, allow_commands) if weights else None
    files = [
        *corpus.files,
        *([Path(label_map)] if label_map else []),
        *(_files_of(weighted) if weighted else []),
    ]
    ignored = ignore.split() if isinstance(ignore, str) else list(ignore or ())
    return LabelledCorpus(
        corpus.name,
        corpus.utterances,
        tuple(files),
        corpus.path,
        corpus.features,
        found,
        classes,
        ignored,
        weighted,
    )
