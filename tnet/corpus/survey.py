"""Looking at all recordings before the long work, so that one run names every bad one."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import replace

from tnet.base.errors import TnetError, located
from tnet.base.limits import thread_count
from tnet.base.progress import progress_bar
from tnet.corpus.samples import check_level, check_within
from tnet.formats.audio.sources import AudioCommand
from tnet.speech.audio import AudioReader
from tnet.speech.types import Corpus, Recording, Utterance

log = logging.getLogger(__name__)

#: What is wrong with each utterance that cannot be read, by its id.
Faults = dict[str, str]
_ROUNDING_SECONDS = 1
_QUICKLY_DECODED = 1000  # recordings


@contextmanager
def opened(recording: Recording) -> Iterator[AudioReader]:
    """Open a recording. An error names the line that lists it."""
    with (
        located(recording.origin) if recording.origin else nullcontext(),
        recording.source.opened() as reader,
    ):
        yield reader


def by_source(utterances: Sequence[Utterance]) -> list[dict[int, Utterance]]:
    """Group the utterances that share a source, under their places in the list."""
    shared: dict[object, dict[int, Utterance]] = defaultdict(dict)
    for index, utterance in enumerate(utterances):
        shared[utterance.audio.source][index] = utterance
    return list(shared.values())


def check_channel(utterance: Utterance, channels: int) -> None:
    if (utterance.source_channel or 0) > channels:
        raise TnetError(
            f"there is no channel {utterance.source_channel} for {utterance.id!r}, as the sound has "
            f"{channels}; choose another with --channel"
        )


def _faults_of(shared: Sequence[Utterance], decode: bool) -> Faults:
    """Check the utterances of one source: by its header, and with `decode` by all of its samples."""
    recording, faults = shared[0].audio, {}
    source = recording.source
    if source.is_live or (isinstance(source, AudioCommand) and not decode):
        return {}
    try:
        if decode or not source.known_header:
            with opened(recording) as reader:
                if not decode:
                    reader.check_end()
                for block in reader.whole() if decode and reader.may_hide_damage else ():
                    check_level(block)
    except TnetError as error:
        return {utterance.id: str(error) for utterance in shared}
    _, channels, duration = source.header()
    for utterance in shared:
        try:
            check_channel(utterance, channels)
            if duration is not None and utterance.is_segment:
                with located(f"utterance {utterance.id!r}"):
                    check_within(duration, utterance.start, utterance.end)
            elif duration and duration > (utterance.audio.listed_duration or duration) + _ROUNDING_SECONDS:
                raise TnetError(
                    f"the sound lasts {duration:.2f} s, which is longer than its row's duration; "
                    "correct that, or give 'offset' 0 to take only the start"
                )
        except TnetError as error:
            faults[utterance.id] = ": ".join(map(str, filter(None, [utterance.origin, source, error])))
    return faults


def _all_faults(utterances: Sequence[Utterance]) -> Faults:
    groups = [list(shared.values()) for shared in by_source(utterances)]
    pool = ThreadPoolExecutor(thread_count())
    try:
        found = pool.map(lambda shared: _faults_of(shared, decode=True), groups)
        checked = progress_bar(found, "checking", total=len(groups))
        return {name: fault for faults in checked for name, fault in faults.items()}
    finally:
        pool.shutdown(cancel_futures=True)


def _listed(faults: Iterable[str]) -> str:
    return "".join(f"\n  {fault}" for fault in dict.fromkeys(faults))


def _refuse(faults: Faults, utterances: int) -> None:
    advice = (
        "\nTo go on without what cannot be read, add --skip-unreadable." if len(faults) < utterances else ""
    )
    if len(set(faults.values())) == 1:
        raise TnetError(faults.popitem()[1] + advice)
    if faults:
        raise TnetError(f"{len(faults)} utterance(s) cannot be read:{_listed(faults.values())}{advice}")


def refuse_unreadable(failed: Sequence[Utterance], remaining: Sequence[Utterance], total: int) -> None:
    """If it was the recording of `failed` that was bad, decode those that remain, and name all bad ones."""
    if faults := _faults_of(failed, decode=True):
        _refuse(faults | _all_faults(remaining), total)


def check_headers(utterances: Sequence[Utterance]) -> None:
    """Read every file's header. If one is bad, decode what may hide damage, and name every bad recording."""
    faults: Faults = {}
    for shared in by_source(utterances):
        faults |= _faults_of(list(shared.values()), decode=False)
    if faults:
        doubtful = [each for each in utterances if each.id in faults or each.audio.source.may_hide_damage]
        if len(by_source(doubtful)) > _QUICKLY_DECODED:
            log.warning(
                "some headers are bad, so all recordings are now checked:%s", _listed(faults.values())
            )
        _refuse(_all_faults(doubtful), len(utterances))


def without_unreadable(corpus: Corpus) -> Corpus:
    """Drop the utterances whose audio cannot be read, and list them. All audio is decoded to find them."""
    faults = _all_faults(corpus.audio_utterances)
    if not faults:
        return corpus
    if len(faults) == len(corpus):
        raise TnetError(f"{corpus.name}: no recording can be read:{_listed(faults.values())}")
    log.warning("%d utterance(s) cannot be read and are skipped:%s", len(faults), _listed(faults.values()))
    return replace(corpus, utterances=[utterance for utterance in corpus if utterance.id not in faults])


def sample_rates(utterances: Sequence[Utterance]) -> list[int]:
    """Check all headers, and give each recording's rate. Of the commands, only a first one is run."""
    check_headers(utterances)
    sources = dict.fromkeys(utterance.audio.source for utterance in utterances)
    with opened(utterances[0].audio) if not next(iter(sources)).known_header else nullcontext():
        return [source.known_header.sample_rate for source in sources if source.known_header]
