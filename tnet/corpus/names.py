"""The one rule by which a name in a file of texts, speakers or labels is matched to an utterance."""

import logging
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from tnet.base.errors import TnetError
from tnet.formats.audio.sources import has_audio_suffix
from tnet.formats.lists import tails
from tnet.speech.text import as_label
from tnet.speech.types import Utterance

log = logging.getLogger(__name__)

_SEVERAL = object()
_MICROPHONE = re.compile(r"([ps]\d+_\d+)_mic\d$")  # VCTK records each sentence twice
_PLAIN = re.compile(r"[\w/-]*", re.ASCII)


def some(names: Sequence[str]) -> str:
    """Show the first few names."""
    return ", ".join(map(repr, names[:5])) + (", ..." if len(names) > 5 else "")


def absolute(path: Path) -> str:
    """Make a path absolute without following links, since the user chose the link's name.

    Its parts are joined by `/` on every system, and a drive's letter is a capital.
    """
    drive, rest = os.path.splitdrive(os.path.abspath(path))  # noqa: PTH100
    return os.fsencode(drive.upper() + rest).decode(errors="replace").replace(os.sep, "/")


def name_key(name: str) -> str:
    """Take out what does not count in a name: an audio suffix, the form of accents, and spaces or `_`."""
    if _PLAIN.fullmatch(name):  # as nearly all are, and a corpus may have millions
        return name
    name = name.replace("\\", "/")  # as typed on Windows
    stem = name.rpartition(".")[0]
    return as_label(stem if stem and has_audio_suffix(name) else name).removeprefix("./")


def names_within(paths: Sequence[Path], folder: Path | None = None) -> list[str]:
    """Name each path from `folder` on, or from the folder that they all share, without its suffix."""
    whole = [absolute(path) for path in paths]
    root = absolute(folder) if folder else os.path.commonprefix(whole).rpartition("/")[0]  # noqa: RUF071
    return [posixpath.splitext(path[len(root) :].lstrip("/"))[0] for path in whole]


def is_named_by_path(utterance: Utterance) -> bool:
    """Whether its id is the end of its file's path, as opposed to a key that a list gave it."""
    path = None if utterance.is_segment else utterance.path
    return bool(path and posixpath.splitext(absolute(path))[0].endswith(f"/{utterance.id}"))


class Match(NamedTuple):
    entry: str
    is_own: bool  # whether the entry names the utterance, and not its whole recording


class NameIndex:
    """Finds the entry of a file or folder that belongs to an utterance.

    An utterance goes by its id, its recording's id, and its file's path. An entry fits if it ends in the same
    way as one of these, and the closest fit counts. A name that could mean two utterances means neither.

    `utterances` are all that will be asked about, if they are known. `by_recording` lets the segments and
    channels of a recording share its entry. `name_of` gives the name in an entry that is more than a name.
    """

    def __init__(
        self,
        entries: Collection[str],
        utterances: Sequence[Utterance],
        noun: str,
        by_recording: bool = True,
        name_of: Callable[[str], str] = str,
    ) -> None:
        self._entries, self._utterances, self._noun = entries, utterances, noun
        self._by_recording, self._name_of = by_recording, name_of
        self._taken: dict[str, str] = {}

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for entry in self._entries:
            # Tables that were joined keep their byte-order marks.
            found[name_key(self._name_of(entry).lstrip("\ufeff"))].append(entry)
        return found

    @cached_property
    def _by_tail(self) -> dict[str, list[str]]:
        found = defaultdict[str, list[str]](list)
        for key, entries in self._by_key.items():
            for tail in tails(key)[1:]:
                found[tail] += entries
        return found

    @cached_property
    def _folders(self) -> set[str]:
        return {folder for key in self._by_key for folder in key.split("/")[:-1]}

    @cached_property
    def _owners(self) -> dict[str, object]:
        """Who could be meant by each name."""
        owners: dict[str, object] = {}
        for utterance in self._utterances:
            owner = self._owner(utterance)
            for key in self._keys(utterance):
                if owners.setdefault(key, owner) != owner:
                    owners[key] = _SEVERAL
        return owners

    def _owner(self, utterance: Utterance) -> object:
        recording = utterance.recording
        return recording.file_id or recording.source if recording and self._by_recording else utterance.id

    def _ids(self, utterance: Utterance) -> list[str]:
        recording, ids = utterance.recording, [utterance.id]
        if recording and self._by_recording:
            ids += [recording.id, recording.file_id or ""]
        return [name_key(name) for name in dict.fromkeys(ids) if name]

    def _keys(self, utterance: Utterance) -> list[str]:
        """List the names that an utterance goes by, the closest first."""
        ids = self._ids(utterance) or [""]
        path = utterance.path if self._by_recording or not utterance.is_segment else None
        by_path = tails(as_label(posixpath.splitext(absolute(path))[0])) if path else []
        if ids[0] in by_path and not utterance.is_segment:
            return [*by_path, *ids]
        return [*ids, *by_path, *tails(ids[0])[1:]]

    def _candidates(self, utterance: Utterance) -> Iterator[tuple[str, list[str]]]:
        keys, ids = self._keys(utterance), self._ids(utterance)
        yield from ((key, self._by_key[key]) for key in keys if key in self._by_key)
        # wav/ann/1 goes with txt/ann/1. But where a/ has entries of its own, a/1 does not go with b/1.
        may_mirror = utterance.id.partition("/")[0] not in self._folders
        yield from (
            (key, self._by_tail[key]) for key in keys if key in self._by_tail and (may_mirror or key in ids)
        )

    def _closest(self, utterance: Utterance) -> Match | None:
        if utterance.id in self._entries and not (utterance.recording and utterance.path):
            return Match(utterance.id, True)
        own = name_key(utterance.id)
        for key, entries in self._candidates(utterance):
            is_exact = key == own and entries is self._by_key.get(key)
            if not is_exact and self._owners.get(key) is _SEVERAL:
                continue
            if len(entries) > 1 and utterance.id not in entries:
                raise TnetError(
                    f"both {entries[0]!r} and {entries[1]!r} could be the {self._noun} of {utterance.id!r}; "
                    "rename or remove one"
                )
            return Match(utterance.id if len(entries) > 1 else entries[0], f"/{own}".endswith(f"/{key}"))
        return None

    def find(self, utterance: Utterance) -> Match | None:
        match = self._closest(utterance)
        shared = None if match else _MICROPHONE.search(utterance.id)
        if shared:
            match = self._closest(Utterance(shared[1]))
        first = self._taken.setdefault(match.entry, utterance.id) if match else utterance.id
        # Where the utterances are not known, a name that means two shows only when the second comes.
        if match and first != utterance.id and not (self._utterances or shared):
            raise TnetError(
                f"{first!r} also has the {self._noun} {match.entry!r}; give the names with their folders"
            )
        return match

    def report_unused(self, source: object, entries: Collection[str] = ()) -> None:
        """Say which entries no utterance has taken, unless none has."""
        if self._taken and (
            unused := [entry for entry in entries or self._entries if entry not in self._taken]
        ):
            log.info(
                "%s: %d name(s) are of no utterance, and are not used: %s", source, len(unused), some(unused)
            )

    def is_known(self, name: str) -> bool:
        """Whether any of the utterances goes by this name."""
        key = name_key(name)
        return any(utterance.id == key for utterance in self._utterances[:1]) or key in self._owners
