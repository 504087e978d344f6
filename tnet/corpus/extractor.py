"""Sets of recordings as utterances: their features, computed on all cores and normalised."""

import logging
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any, cast

import numpy as np

from tnet.base.errors import TnetError, located
from tnet.base.limits import thread_count
from tnet.base.spill import Spill
from tnet.corpus.recordings import Recording
from tnet.formats.audio import sound
from tnet.formats.audio.held import Held, LongFeatures, Matrix, hold, normalize, pieces_of, sums_of
from tnet.speech import filterbank
from tnet.speech.features import AudioSettings, FeatureSettings
from tnet.speech.frames import FrameBatch, grouped, offsets_of

log = logging.getLogger(__name__)

#: An encoder's work: from recordings, each a column of samples, to features that may come piecewise.
Encode = Callable[[Iterable[Held], bool], Iterator[Held]]


def _by_source(recordings: Sequence[Recording]) -> list[dict[int, Recording]]:
    """The recordings that share a sound, by their places in the list."""
    shared: dict[object, dict[int, Recording]] = defaultdict(dict)
    for index, each in enumerate(recordings):
        shared[each.source, each.offset][index] = each
    return list(shared.values())


@contextmanager
def _opened(shared: Iterable[Recording]) -> Iterator[Any]:
    blamed = next(iter(shared))
    with (
        located(blamed.place) if blamed.place else nullcontext(),
        sound.opened(blamed.source, blamed.offset) as file,
    ):
        for each in shared:
            each.rate, each.channels = file.samplerate, file.channels
            if (each.chosen_channel or 0) > file.channels:
                raise TnetError(
                    f"there is no channel {each.chosen_channel} for {each.name!r}, as the sound has "
                    f"{file.channels}; choose another with --channel"
                )
        yield file


def read_headers(recordings: Sequence[Recording]) -> None:
    """Fill in `rate` and `channels`, where they are not known yet. This runs commands."""
    for shared in _by_source([each for each in recordings if not each.rate]):
        with _opened(shared.values()):
            pass


def lowest_rate(recordings: Sequence[Recording]) -> int:
    """By the files' headers. Of commands, only a first one is run."""
    read_headers([each for each in recordings if isinstance(each.source, Path) or each is recordings[0]])
    return min(each.rate for each in recordings if each.rate)


def total_seconds(recordings: Sequence[Recording]) -> float:
    """This also fills in `rate` and `channels`."""
    total = 0.0
    for shared in _by_source(recordings):
        with (
            _opened(shared.values()) as file,
            nullcontext(file) if file.promised else sound.with_stretches(file) as whole,
        ):
            spans = [sound.stretch(whole, each.start, each.end) for each in shared.values()]
            total += sum(map(len, spans)) / file.samplerate
    return total


def _column(samples: Iterable[sound.Samples], on_disk: bool) -> Held:
    return hold((block[:, None] for block in chain(samples, [np.zeros(0, np.float32)])), on_disk)


def _features(shared: dict[int, Recording], settings: FeatureSettings, piecewise: bool) -> dict[int, Held]:
    with _opened(shared.values()) as file:
        # Upsampling would leave the highest bins empty, which a network takes for another sound.
        if isinstance(settings, AudioSettings) and file.samplerate < 2 * settings.highest_frequency:
            raise TnetError(
                f"sound at {file.samplerate} Hz lacks the frequencies up to "
                f"{settings.highest_frequency:g} Hz that the features cover; record at "
                f"{settings.sample_frequency} Hz or more, or train on an archive "
                f"packed with --features {settings.kind},sample-frequency={file.samplerate}"
            )
        found, parts = {}, len(shared) > 1 or any(each.is_stretch for each in shared.values())
        with sound.with_stretches(file) if parts else nullcontext(file) as whole:
            for index, each in shared.items():
                with located(f"utterance {each.name!r}") if parts else nullcontext():
                    span = sound.stretch(whole, each.start, each.end) if parts else None
                    each.seconds = (file.promised if span is None else len(span)) / file.samplerate
                    samples = sound.samples(whole, settings.sample_frequency, each.chosen_channel, span)
                    if isinstance(settings, AudioSettings):
                        found[index] = hold(
                            filterbank.pieces(samples, settings), piecewise and len(shared) == 1
                        )
                    else:
                        found[index] = _column(samples, len(shared) == 1)
        return found


def _computed(
    recordings: Sequence[Recording], settings: FeatureSettings, piecewise: bool
) -> Iterator[dict[int, Held]]:
    """The threads work only a few sounds ahead of whoever takes the results."""
    # An encoder is far slower than one reader, and samples take much room while they wait.
    threads, lead = (thread_count(), 4) if isinstance(settings, AudioSettings) else (1, 1)
    pool, started = ThreadPoolExecutor(threads), deque[Future[dict[int, Held]]]()
    futures = (pool.submit(_features, each, settings, piecewise) for each in _by_source(recordings))
    try:
        started.extend(islice(futures, lead * threads))
        while started:
            yield started.popleft().result()
            started.extend(islice(futures, 1))
    finally:
        pool.shutdown(cancel_futures=True)


def _in_order(recordings: Sequence[Recording], settings: FeatureSettings, piecewise: bool) -> Iterator[Held]:
    """Each sound is decoded once. The features of its utterances that come later wait on disk."""
    waiting, turn = Spill[int, Held](), 0
    for found in _computed(recordings, settings, piecewise):
        while turn in found or turn in waiting:
            yield found.pop(turn) if turn in found else waiting[turn]
            turn += 1
        for index, features in found.items():
            waiting[index] = features


def _normalized(
    recordings: Sequence[Recording], settings: FeatureSettings, piecewise: bool, encode: Encode | None
) -> Iterator[Held]:
    def computed(chosen: Sequence[Recording]) -> Iterator[Held]:
        found = _in_order(chosen, settings, piecewise)
        return encode(found, piecewise) if encode else found

    assert isinstance(settings, AudioSettings) == (encode is None)
    totals: dict[str, Any] = defaultdict(float)
    if settings.normalize == "speaker":  # a pass of its own, since the features may not fit in memory
        spoken = [each for each in recordings if each.speaker]
        for each, features in zip(spoken, computed(spoken), strict=True):
            totals[each.speaker] += sums_of(features)
    for each, features in zip(recordings, computed(recordings), strict=True):
        if not len(features):
            shown = each.name if each.is_stretch else each.source
            log.warning("%s: shorter than one frame, so its utterance is empty", shown)
        elif settings.normalize != "none":
            normalize(features, totals[each.speaker] if each.speaker in totals else sums_of(features))
        yield features


def features_of(
    recordings: Sequence[Recording], settings: FeatureSettings, encode: Encode | None = None
) -> Iterator[Matrix]:
    """A matrix for each recording, in their order. One without a speaker is normalised by itself."""
    return cast(Iterator[Matrix], _normalized(recordings, settings, False, encode))


def _grouped(source: str, named: Iterable[tuple[Recording, Held]]) -> Iterator[FrameBatch]:
    for long, run in groupby(named, lambda pair: isinstance(pair[1], LongFeatures)):
        if not long:
            yield from grouped(source, ((each.name, {"features": cast(Matrix, own)}) for each, own in run))
            continue
        for each, own in run:
            done = 0
            for piece in pieces_of(own):
                group = FrameBatch(source, {"features": piece}, offsets_of([len(piece)]), [each.name])
                yield replace(group, skipped=done, remaining=len(own) - done - len(piece))
                done += len(piece)


def read_groups(
    recordings: Sequence[Recording],
    settings: FeatureSettings,
    source: str,
    piecewise: bool = False,
    encode: Encode | None = None,
) -> Iterator[FrameBatch]:
    """Speakers are passed on if every recording has one. `piecewise` lets a long one come in pieces."""
    log.info("features: %s", settings)
    speakers = [each.speaker for each in recordings] if all(each.speaker for each in recordings) else []
    features, done = _normalized(recordings, settings, piecewise, encode), 0
    for group in _grouped(source, zip(recordings, features, strict=True)):
        yield replace(
            group,
            speakers=speakers[done : done + len(group.names)] or None,
            frame_shift=settings.seconds_a_frame,
            audio=settings.as_json(),
        )
        done += 0 if group.remaining else len(group.names)
    if others := sum(each.rate != settings.sample_frequency for each in recordings):
        log.info("%d recording(s) were resampled to %d Hz", others, settings.sample_frequency)
    if mixed := sum(each.channels > 1 and not each.chosen_channel for each in recordings):
        log.info("%d recording(s) are the mean of several channels; --channel N takes one", mixed)
