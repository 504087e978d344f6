"""Sets of HTK files as utterances: those of a list, and a folder of outputs."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from tnet.base.errors import TnetError
from tnet.base.files import Inputs, file_key, head, output_path
from tnet.formats.htk import feature_file as htk
from tnet.formats.htk.processing import HtkOptions, Processor
from tnet.formats.htk.scp import ScpEntry
from tnet.speech.frames import FrameBatch, Item, grouped
from tnet.speech.stream import Blocks, Part, UtteranceStream, head_of

log = logging.getLogger(__name__)


def _read(entries: Iterable[ScpEntry], options: HtkOptions) -> Iterator[tuple[htk.Header, Item]]:
    """Give each utterance after its file's header."""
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
        yield file.header, (entry.name, {"features": values})


def read_batches(entries: Iterable[ScpEntry], options: HtkOptions, source: str) -> Iterator[FrameBatch]:
    """Read the utterances with their padding. Those of a batch have one frame period and one kind."""
    runs = groupby(_read(entries, options), lambda pair: (pair[0].period, pair[0].kind))
    for (period, kind), run in runs:
        for group in grouped(source, (item for _, item in run)):
            group.check_finite()
            yield replace(
                group, frame_shift=period / htk.TICKS_A_SECOND, htk_processing=options.describe(kind)
            )


def files_read(entries: Sequence[ScpEntry], options: HtkOptions) -> set[Path]:
    """List the feature files and statistics that the entries need, and refuse a missing feature file."""
    files = set()
    for entry in entries:
        with entry.blamed():
            head(entry.physical, 0)  # a missing file shows now, not hours into the work
            files |= {entry.physical, *options.statistics_files(entry).values()}
    return files


def check_names(entries: Sequence[ScpEntry], names: Iterable[object]) -> None:
    """Refuse two different entries with one name. An entry may be repeated."""
    owners: dict[object, ScpEntry] = {}
    for entry, name in zip(entries, names, strict=True):
        owner = owners.setdefault(name, entry)
        if owner != entry:
            with entry.blamed():
                raise TnetError(
                    f"the name '{name}' already belongs to {owner.physical}; write name=file, "
                    "or put /./ in the paths before the part that tells them apart"
                )


def write_file(blocks: Blocks, path: Path, little_endian: bool) -> None:
    if ".." in path.parts:  # or the folders on its way out and back in would be made too
        path = path.parent.resolve() / path.name
    path.parent.mkdir(parents=True, exist_ok=True)
    period = htk.period_of(blocks.head.frame_shift)
    htk.write((blocks.count(), blocks.width), blocks, period, path, little_endian)


def write_folder(stream: UtteranceStream, folder: str, inputs: Inputs, little_endian: bool) -> None:
    paths = dict[str, Path]()

    def checked() -> Iterator[Part]:
        """Refuse a bad name before any file of its batch is written."""
        written = set()
        for part in stream.batched():
            for name in part.names if isinstance(part, FrameBatch) else [part[0].id]:
                paths[name] = output_path(f"{folder}/{name}.fea", folder, inputs)
                if (key := file_key(paths[name].resolve())) in written:
                    raise TnetError(
                        f"{head_of(part).source}: two utterances are named {name!r}; rename one, or write .h5"
                    )
                written.add(key)
            yield part

    for utterance, blocks in UtteranceStream(checked()):
        write_file(blocks, paths.pop(utterance.id), little_endian)
