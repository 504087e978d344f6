"""Packing a corpus into a folder of archives: by several processes, after a kill, and with data added later.

The folder keeps a plan, which lists each shard's utterances with their fingerprints. It is written before any
shard, and each shard appears whole or not at all. So what is left to do is the shards that are missing.
"""

import hashlib
import json
import logging
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain, groupby
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

from tnet.backends.ranks import ALONE, Ranks
from tnet.base.errors import TnetError
from tnet.base.files import reading, write_text
from tnet.base.folders import locked, remove_drafts
from tnet.base.limits import thread_count
from tnet.base.replacing import overwriting
from tnet.base.text import read_text
from tnet.corpus.names import some
from tnet.corpus.stored import passed_through
from tnet.corpus.survey import by_source
from tnet.formats.hdf5 import archive
from tnet.formats.hdf5.folders import PLAN, UNFINISHED, hdf5_files
from tnet.speech.frames import USUAL_SHIFT, offsets_of, runs
from tnet.speech.stream import UtteranceStream
from tnet.speech.types import Corpus, Utterance

T = TypeVar("T")
log = logging.getLogger(__name__)

_PREFIX = "shard-"
_SAMPLED_BYTES = 4096
#: The fingerprint of each utterance of each shard, by their names.
Plan = dict[str, dict[str, str]]


class _Entry(NamedTuple):
    """What the plan needs to know of an utterance."""

    name: str
    fingerprint: str
    milliseconds: int  # 0 if it is in the plan already
    speaker: str | None


def _entry(utterance: Utterance, content: object, seconds: float) -> _Entry:
    labels = {name: [interval[:3] for interval in tier] for name, tier in utterance.tiers.items()}
    said = (
        utterance.start,
        utterance.end,
        utterance.channel,
        utterance.speaker,
        utterance.text,
        utterance.label,
    )
    digest = hashlib.blake2b(json.dumps([content, said, labels]).encode(), digest_size=6).hexdigest()
    return _Entry(utterance.id, digest, round(1000 * seconds), utterance.speaker)


def _file_mark(path: Path) -> tuple[int, int]:
    """Return a file's size and a checksum of its middle, which tell recordings apart and survive a copy."""
    with reading(path), path.open("rb") as file:
        file.seek((size := path.stat().st_size) // 2)
        return size, zlib.crc32(file.read(_SAMPLED_BYTES))


def _audio_entries(corpus: Corpus, planned: set[str], ranks: Ranks) -> list[_Entry]:
    """List the utterances, with those of a recording together. The ranks and their threads share the work."""
    if any(utterance.audio.source.is_live for utterance in corpus):
        raise TnetError(f"{corpus.name}: --shard-hours reads the sound twice; save it as a file first")
    sources, mark = by_source(corpus.utterances), cache(_file_mark)

    def entry(utterance: Utterance) -> _Entry:
        content = mark(utterance.path) if utterance.path else utterance.audio.duration
        if utterance.id in planned:
            return _entry(utterance, content, 0)
        return _entry(
            utterance, content, utterance.end - utterance.start if utterance.end else utterance.duration
        )

    def own() -> list[_Entry]:
        share = (sources[index].values() for index in ranks.share(len(sources)))
        with ThreadPoolExecutor(thread_count()) as pool:
            return list(chain.from_iterable(pool.map(lambda shared: list(map(entry, shared)), share)))

    return list(chain.from_iterable(ranks.each(own)))


def _stored_entries(stream: UtteranceStream) -> Iterator[_Entry]:
    for utterance, blocks in stream:
        checksum, frames = 0, 0
        for block in blocks:
            checksum, frames = zlib.crc32(block.tobytes(), checksum), frames + len(block)
        yield _entry(utterance, checksum, frames * (blocks.head.frame_shift or USUAL_SHIFT))


def _divided(entries: Sequence[_Entry], hours: float, by_speaker: bool) -> Iterator[list[_Entry]]:
    """Cut utterances into runs of at most so many hours. A longer utterance or speaker is a run alone."""
    together = defaultdict[object, list[_Entry]](list)
    for entry in entries:
        together[entry.speaker if by_speaker and entry.speaker else entry].append(entry)
    groups = list(together.values())
    offsets = offsets_of([sum(entry.milliseconds for entry in group) for group in groups])
    for first, end in runs(offsets, round(min(hours * 3.6e6, offsets[-1]))):
        yield list(chain.from_iterable(groups[first:end]))


def _by_the_first(ranks: Ranks, make: Callable[[], T]) -> T:
    """Return what `make` gives on the first rank. All ranks raise its error."""
    return cast(T, ranks.each(lambda: None if ranks.rank else make())[0])


@dataclass(frozen=True)
class Sharding:
    """How a corpus is to be packed into a folder. Without `hours`, new shards are as long as the others."""

    hours: float | None
    resume: bool = False
    ranks: Ranks = ALONE

    def __post_init__(self) -> None:
        if self.hours is not None and not (isinstance(self.hours, int | float) and 0 < self.hours < 1e6):
            raise TnetError(f"--shard-hours is {self.hours!r:.60}; give a number above 0, such as 10")

    def check(self, folder: Path) -> None:
        """Fail before long work if shards cannot be written there."""
        if folder.is_file() or folder.suffix.lower() in (".h5", ".hdf5"):
            raise TnetError(
                f"{folder}: shards go into a folder; name one, or leave out --shard-hours and --resume"
            )
        is_planned = (folder / PLAN).exists()
        found = hdf5_files(folder) if folder.exists() else []
        if found and is_planned and not self.resume:
            raise TnetError(
                f"{folder}: this folder has shards; add --resume to finish them or add to "
                "them, or choose another"
            )
        if not is_planned and found:
            raise TnetError(
                f"{folder}: training would take {found[0].name} for one of the shards; choose an empty folder"
            )
        if not (is_planned or self.hours):
            raise TnetError(f"{folder}: there are no shards to go on with; add --shard-hours")

    def _read_plan(self, folder: Path, settings: dict[str, Any]) -> tuple[Plan, float]:
        """Return the folder's plan and the length of new shards, and refuse other settings than it has."""
        self.check(folder)
        if not (folder / PLAN).exists():
            return {}, self.hours or 0
        try:
            stored = json.loads(read_text(folder / PLAN))
            plan, hours, former = stored["shards"], stored["hours"], stored["settings"]
        except (ValueError, KeyError, TypeError):
            raise TnetError(f"{folder / PLAN}: this is damaged; pack into another folder") from None
        if not any((folder / name).exists() for name in plan):
            return {}, self.hours or hours
        for kind in (kind for kind in settings if settings[kind] != former.get(kind)):
            raise TnetError(
                f"{folder}: its shards have other {kind}; give the flags that they were packed with, or "
                f"--like {folder}, or choose another folder"
            )
        return plan, self.hours or hours

    def pack(
        self,
        corpus: Corpus,
        folder: Path,
        settings: dict[str, Any],
        by_speaker: bool,
        stream_of: Callable[[Corpus], UtteranceStream],
    ) -> list[Path]:
        """Write the missing shards, and return all. `stream_of` gives what is stored of a part of the corpus.

        `settings` must be those of any earlier shards. `by_speaker` keeps each speaker in one shard.
        """
        ranks = self.ranks
        with ExitStack() as stack:

            def begin() -> tuple[Plan, float]:
                stack.enter_context(locked(folder, "choose another folder"))
                return self._read_plan(folder, settings)

            plan, hours = _by_the_first(ranks, begin)
            if features := corpus.features:
                entries = _by_the_first(ranks, lambda: list(_stored_entries(features.read())))
            else:
                entries = _audio_entries(corpus, set(chain.from_iterable(plan.values())), ranks)

            def planned() -> tuple[Plan, list[str]]:
                new = _extended(
                    plan, folder, corpus.name, entries, lambda rest: _divided(rest, hours, by_speaker)
                )
                missing = [name for name in new if not (folder / name).exists()]
                remove_drafts(folder, lambda file: file.name.startswith((_PREFIX, PLAN)))
                (folder / UNFINISHED).touch()
                with overwriting():
                    write_text(
                        folder / PLAN, json.dumps({"hours": hours, "settings": settings, "shards": new})
                    )
                log.info("%s: %d of %d shard(s) are to be written", folder, len(missing), len(new))
                return new, missing

            shards, missing = _by_the_first(ranks, planned)
            own = {folder / name: shards[name] for name in missing[ranks.rank :: ranks.size]}
            ranks.each(lambda: _write(corpus, own, [entry.name for entry in entries], stream_of))
            _by_the_first(ranks, (folder / UNFINISHED).unlink)
        return [folder / name for name in shards]


def _extended(
    plan: Plan,
    folder: Path,
    source: str,
    entries: list[_Entry],
    divide: Callable[[list[_Entry]], Iterator[list[_Entry]]],
) -> Plan:
    """Return a plan that covers the input's `entries` too. A shard that is written stays as it is."""
    given = {entry.name: entry.fingerprint for entry in entries}
    if len(given) < len(entries):
        twice = [name for name, count in Counter(entry.name for entry in entries).items() if count > 1]
        raise TnetError(f"{source}: in shards, each utterance needs a name of its own; rename {some(twice)}")
    written = {shard: names for shard, names in plan.items() if (folder / shard).exists()}
    changed = {
        name: shard
        for shard, names in written.items()
        for name in names
        if given.get(name, names[name]) != names[name]
    }
    if changed:
        raise TnetError(
            f"{source}: {len(changed)} utterance(s) differ from those of their names in {folder}: "
            f"{some(list(changed))}. To pack them anew, remove {some(sorted(set(changed.values())))}; to "
            "keep both, choose another folder"
        )
    kept = {
        shard: written.get(shard) or {name: given[name] for name in names if name in given}
        for shard, names in plan.items()
    }
    if lacking := [name for shard in plan.keys() - written for name in plan[shard] if name not in given]:
        log.warning(
            "%d utterance(s) of missing shards are not in %s, and are left out: %s",
            len(lacking),
            source,
            some(sorted(lacking)),
        )
    known = set(chain.from_iterable(plan.values()))
    taken = [
        name.removeprefix(_PREFIX).partition(".")[0]
        for name in [*plan, *(path.name for path in hdf5_files(folder))]
    ]
    first = 1 + max((int(number) for number in taken if number.isdecimal()), default=-1)
    for number, shard in enumerate(divide([entry for entry in entries if entry.name not in known]), first):
        kept[f"{_PREFIX}{number:05}.h5"] = {entry.name: entry.fingerprint for entry in shard}
    return {shard: names for shard, names in kept.items() if names}


def _write(
    corpus: Corpus,
    shards: dict[Path, dict[str, str]],
    order: list[str],
    stream_of: Callable[[Corpus], UtteranceStream],
) -> None:
    """Write some shards. Stored features come only in their `order`, so a pass serves all that it can."""
    if corpus.is_audio:
        for path, names in shards.items():
            own = [utterance for utterance in corpus if utterance.id in names]
            archive.write(stream_of(replace(corpus, utterances=own, path=None)), path)
            log.info("wrote %s", path)
        return
    places, last = {name: place for place, name in enumerate(order)}, len(order)
    passes: list[dict[str, Path]] = []
    for path, names in shards.items():
        if min(map(places.__getitem__, names)) < last:
            passes.append({})
        passes[-1] |= dict.fromkeys(names, path)
        last = max(map(places.__getitem__, names))
    for targets in passes:
        _write_stored(corpus, targets, stream_of)


def _write_stored(
    corpus: Corpus, targets: dict[str, Path], stream_of: Callable[[Corpus], UtteranceStream]
) -> None:
    chosen = passed_through(corpus, lambda read: (item if item.id in targets else None for item in read))
    for path, pairs in groupby(stream_of(chosen), lambda pair: targets[pair[0].id]):
        archive.write(pairs, path)
        log.info("wrote %s", path)
