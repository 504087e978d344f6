"""Sets of HTK files as utterances: those of a list, and a folder of outputs."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from tnet.base.errors import TnetError
from tnet.base.files import Inputs, head
from tnet.formats.htk import feature_file as htk
from tnet.formats.htk.processing import HtkOptions, Processor
from tnet.formats.htk.scp import ScpEntry
from tnet.speech.frames import (
    FrameBatch,
    Item,
    PiecewiseUtterance,
    each_in_pieces,
    grouped,
)

log = logging.getLogger(__name__)


def _read(entries: Iterable[ScpEntry], options: HtkOptions) -> Iterator[tuple[int, Item]]:
    """Each utterance after its frame period."""
    processor, width, period = Processor(options), 0, 0
    for entry in entries:
        with entry.blamed():
            file = htk.HtkFile(entry.physical, options.natural_read_order)
            values = processor.read(entry, file)
            if width not in (0, values.shape[1]):
                raise TnetError(
                    f"{file.path} gives {values.shape[1]} values a frame, but the files before it "
                    f"{width}; make all features the same way"
                )
        if period not in (0, file.header.period):
            log.warning("%s: the frame period differs from that of the file before", file.path)
        width, period = values.shape[1], file.header.period
        yield period, (entry.name, {"features": values})


def read_groups(entries: Iterable[ScpEntry], options: HtkOptions, source: str) -> Iterator[FrameBatch]:
    """The utterances with their padding. Those of a group have one frame period."""
    for period, run in groupby(_read(entries, options), itemgetter(0)):
        for group in grouped(source, (item for _, item in run)):
            group.check_finite()
            yield replace(group, frame_shift=period / htk.TICKS_A_SECOND)


def files_read(entries: Sequence[ScpEntry], options: HtkOptions) -> set[Path]:
    files = set()
    for entry in entries:
        with entry.blamed():
            head(entry.physical, 0)  # a missing file shows now, not hours into the work
            files |= {entry.physical, *options.statistics_files(entry).values()}
    return files


def check_names(entries: Sequence[ScpEntry], names: Iterable[object]) -> None:
    """An entry may be repeated, but two different ones must not share a name."""
    owners: dict[object, ScpEntry] = {}
    for entry, name in zip(entries, names, strict=True):
        if (owner := owners.setdefault(name, entry)) != entry:
            with entry.blamed():
                raise TnetError(
                    f"the name '{name}' already belongs to {owner.physical}; write name=file, "
                    "or put /./ in the paths before the part that tells them apart"
                )


def output_path(name: str, folder: str | None, inputs: Inputs) -> Path:
    """A name that comes from a user's data, once it is known to stay in `folder` and to spare the inputs."""
    path = Path(name)
    if "\0" in name or (folder is not None and not path.resolve().is_relative_to(Path(folder).resolve())):
        raise TnetError(f"{name!r} would lie outside the folder {folder}; rename the utterance")
    inputs.check_spared(path)
    return path


def write_file(rows: PiecewiseUtterance, path: Path, little_endian: bool) -> None:
    if ".." in path.parts:  # or the folders on its way out and back in would be made too
        path = path.parent.resolve() / path.name
    path.parent.mkdir(parents=True, exist_ok=True)
    htk.write(rows.shape, rows.pieces, htk.period_of(rows.group.frame_shift), path, little_endian)


def write_folder(groups: Iterable[FrameBatch], folder: str, inputs: Inputs, little_endian: bool) -> None:
    def checked() -> Iterator[FrameBatch]:
        written = set()
        for group in groups:
            for name in () if group.skipped else group.names:
                if (path := output_path(f"{folder}/{name}.fea", folder, inputs).resolve()) in written:
                    raise TnetError(
                        f"{group.source}: two utterances are named {name!r}; rename one, or write .h5"
                    )
                written.add(path)
            yield group

    for rows in each_in_pieces(checked()):
        write_file(rows, Path(f"{folder}/{rows.name}.fea"), little_endian)
