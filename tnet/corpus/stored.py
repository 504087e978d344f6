"""Corpora whose frames are stored: archives of any program, HTK files, Kaldi tables and text."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from tnet.base.errors import TnetError
from tnet.base.kinds import is_htk
from tnet.formats import npz, text
from tnet.formats.hdf5 import archive, layouts
from tnet.formats.hdf5 import common as hdf5
from tnet.formats.hdf5.folders import archives_in
from tnet.formats.htk import processing, scp
from tnet.formats.htk import sets as htk_sets
from tnet.formats.kaldi.primitives import Reader
from tnet.formats.kaldi.tables import Table
from tnet.formats.lists import read_label_map
from tnet.speech.features import FeatureSettings
from tnet.speech.frames import FrameBatch, grouped
from tnet.speech.stream import Part, UtteranceStream
from tnet.speech.types import Corpus, StoredFeatures, Utterance


class _Listed(Sequence[Utterance]):
    """The utterances of stored features. Listing them takes a pass over the frames, so it waits for need."""

    def __init__(self, features: StoredFeatures) -> None:
        self._features = features

    @cached_property
    def _utterances(self) -> list[Utterance]:
        return [utterance for utterance, _ in self._features.read()]

    def __len__(self) -> int:
        return len(self._utterances)

    def __getitem__(self, index: Any) -> Any:
        return self._utterances[index]


def stored_corpus(name: str, features: StoredFeatures, files: Iterable[Path | None] = ()) -> Corpus:
    return Corpus(name, _Listed(features), tuple(filter(None, files)), features=features)


def passed_through(
    corpus: Corpus, step: Callable[[Iterable[Utterance]], Iterator[Utterance | None]]
) -> Corpus:
    """Change or drop utterances: those of audio now, and those of stored features as they are read.

    `step` gives one result for each utterance as it takes it. None drops the utterance.
    """
    if corpus.features is None:
        return replace(corpus, utterances=list(filter(None, step(corpus.utterances))))
    read = corpus.features.read

    def parts() -> Iterator[Part]:
        waiting = deque[Utterance]()

        def taken() -> Iterator[Utterance]:
            while waiting:
                yield waiting.popleft()

        results = step(taken())
        for part in read().batched():
            waiting += part.utterances if isinstance(part, FrameBatch) else [part[0]]
            changed = list(islice(results, len(waiting)))
            kept = list(filter(None, changed))
            if not kept:
                continue
            if isinstance(part, FrameBatch):
                batch = part if len(kept) == len(changed) else part.select(np.array(list(map(bool, changed))))
                yield batch.holding(kept, batch.columns, np.diff(batch.offsets).tolist())
            else:
                yield kept[0], part[1]
        next(results, None)  # so that the step ends, and reports what it found

    features = replace(corpus.features, read=lambda: UtteranceStream(parts()))
    return replace(corpus, utterances=_Listed(features), features=features)


def _checked(read: Callable[[], Iterable[Part]], name: str) -> UtteranceStream:
    def parts() -> Iterator[Part]:
        part = None
        for part in UtteranceStream(read()).map(FrameBatch.check_finite).batched():
            yield part
        if part is None:
            raise TnetError(f"{name}: there are no utterances in this file; check how it was made")

    return UtteranceStream(parts())


def _table_batches(table: Table) -> Iterator[FrameBatch]:
    items = ((key, {"features": matrix}) for key, matrix in table.items(Reader.rows))
    return grouped(str(table), items, singly=table.is_stream)


def _htk_corpus(path: Path, config: Path | None, tool: str) -> Corpus:
    options = processing.read_options(config, tool)
    if path.suffix.lower() == ".scp":
        entries = scp.read_list(path)
    elif path.suffix.lower() == ".gz" or is_htk(path):
        entries = [scp.ScpEntry(str(path), path)]
    else:
        raise TnetError(
            f"{path}: this holds no features that tnet can read; give an HDF5 archive, an .npz, "
            "sound (a file, a folder or a list), an intact HTK file, a list of those that ends in .scp, "
            f"or a Kaldi table as ark:{path}"
        )
    files = [path, config, *htk_sets.files_read(entries, options)]
    htk_sets.check_names(entries, (entry.name for entry in entries))

    def read() -> UtteranceStream:
        return UtteranceStream(htk_sets.read_batches(entries, options, str(path)))

    return stored_corpus(str(path), StoredFeatures(read, options.padding, options.natural_read_order), files)


def open_shards(folder: Path) -> Corpus:
    paths = archives_in(folder)

    def read() -> Iterator[Part]:
        return chain.from_iterable(archive.read_stream(path).batched() for path in paths)

    return stored_corpus(
        str(folder), StoredFeatures(partial(_checked, read, str(folder)), is_hdf5=True), paths
    )


def open_features(source: Path | Table, htk_config: Path | None = None, tool: str = "TNET") -> Corpus:
    """Open stored features. `tool` is the old program whose lines in `htk_config` count."""
    read: Callable[[], Iterable[Part]]
    is_hdf5 = isinstance(source, Path) and hdf5.is_hdf5(source)
    if isinstance(source, Table):
        read = partial(_table_batches, source)
    elif is_hdf5 or layouts.is_netcdf(source):
        read = partial(
            archive.read_stream if is_hdf5 and not layouts.is_foreign(source) else layouts.read_batches,
            source,
        )
    elif npz.is_npz(source):
        read = partial(npz.read_batches, source)
    else:
        return _htk_corpus(source, htk_config, tool)
    if htk_config:
        raise TnetError(f"{source}: these are not HTK features; leave out --htk-config")
    features = StoredFeatures(partial(_checked, read, str(source)), is_hdf5=is_hdf5)
    return stored_corpus(str(source), features, source.files if isinstance(source, Table) else [source])


def classes_and_settings(path: Path) -> tuple[list[str] | None, FeatureSettings | None]:
    """Read the class names and the feature settings of a model or an archive."""
    from tnet.formats.networks import read_network  # slow to import, and most packing reads no model
    from tnet.formats.pretrained.files import is_on_hub

    if path.is_dir() or is_on_hub(path) or hdf5.holds_network(path):
        network = read_network(path)
        return network.classes, network.audio
    with archive.Archive(path) as opened:
        return opened.classes, opened.audio


@dataclass(frozen=True)
class TextCorpus(Corpus):
    """Plain text as a language model's data. `vocabulary` is a size or a file, if one was chosen."""

    vocabulary: str | None = None


def open_text_corpus(path: Path, vocabulary: str | None) -> TextCorpus:
    @cache
    def words() -> list[str]:
        if vocabulary is None or vocabulary.isdecimal():
            return text.count_vocabulary(path, None if vocabulary is None else max(2, int(vocabulary)))
        if not hdf5.is_hdf5(Path(vocabulary)):
            return read_label_map(Path(vocabulary))
        if not (classes := classes_and_settings(Path(vocabulary))[0]):
            raise TnetError(f"{vocabulary}: this file names no words; give a list of them, or a size")
        return classes

    features = StoredFeatures(lambda: UtteranceStream(text.read_batches(path, words())))
    files = (path, Path(vocabulary)) if vocabulary else (path,)
    return TextCorpus(str(path), _Listed(features), files, path, features, vocabulary)
