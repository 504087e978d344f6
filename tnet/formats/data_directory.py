"""The files that lie beside `wav.scp` in Kaldi's data directory."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from tnet.base.errors import TnetError
from tnet.base.text import read_lines
from tnet.formats.annotations.columns import channel_number, times
from tnet.speech.text import as_label
from tnet.speech.types import Origin, Recording, Utterance

FILES = SOUNDS, SEGMENTS, SPEAKERS, _SIDES = "wav.scp", "segments", "utt2spk", "reco2file_and_channel"
TEXT = "text"
_SEGMENT = re.compile(r"(\S+)\s+(\S+)\s+(\S+)\s+(?:-1(?:[.,]0*)?|(\S+))(?:\s+([0-9]{1,4}))?")


def read_segments(folder: Path, recordings: Mapping[str, Recording]) -> Iterator[Utterance]:
    path, lines = folder / SEGMENTS, dict[str, int]()
    listing = folder / SOUNDS if (folder / SOUNDS).exists() else folder
    recordings = {as_label(name): recording for name, recording in recordings.items()} | dict(recordings)
    for number, line in read_lines(path):
        place, fields = Origin(path, number), _SEGMENT.fullmatch(line)
        if not fields or not (span := times([fields[3], fields[4] or "0"])):
            raise TnetError(f"{place}: {line!r:.60} is no segment; write 'utterance recording start end'")
        name, recording, _, end, channel = fields.groups()
        if end and span[1] <= span[0]:
            raise TnetError(f"{place}: the segment must end after it starts; give its end, not its duration")
        if recording not in recordings:
            raise TnetError(f"{place}: {recording!r} is not in {listing}; add it, or remove this line")
        if name in lines:
            raise TnetError(f"{place}: {name!r} is also on line {lines[name]}; remove or rename one")
        lines[name] = number
        chosen = int(channel) + 1 if channel else None  # Kaldi counts channels from 0
        yield Utterance(name, recordings[recording], span[0], span[1] if end else None, chosen, origin=place)
    if not lines:
        raise TnetError(f"{path}: the file is empty; remove it to take each recording whole")


def read_sides(folder: Path) -> dict[str, tuple[str, int | None]]:
    """Read, for each recording, the file and the channel by which a CTM names it."""
    path, sides = folder / _SIDES, {}
    for number, line in read_lines(path) if path.is_file() else ():
        if len(words := line.split()) != 3:
            raise TnetError(f"{path}, line {number}: write 'recording file channel', as in 'call-A call A'")
        sides[words[0]] = words[1], channel_number(words[2])
    return sides
