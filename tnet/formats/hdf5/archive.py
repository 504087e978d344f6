"""The HDF5 archive of features and targets; docs/formats.md lists its datasets.

Without `offsets`, the file is one utterance. An unknown speaker or recording is the empty string. Repeated
ids in `target_ids` add up. Of several kinds of target, cross-entropy takes the first of `target_ids`,
`labels` and `targets`, and squared error takes `targets` first. Labels with a column for each task count
within their task's block of a `block_softmax`; other targets count over all outputs.

The root attributes are `format` (`tnet-archive`), `version` and, where known, these:

- `frame_shift`, in seconds.
- `audio`, the feature settings as a JSON object. Its keys are the options' names with `_` for `-`, `kind`
  (`fbank` or `mfcc`) and `normalize` (`none`, `utterance` or `speaker`). If `kind` is `encoder`, the other
  keys are `model`, `layer`, `normalize`, `sample_frequency`, `shift_samples`, `window_samples`, `width` and
  `checksum`.
- `htk_processing`, a text such as `_Z` or `none` that names the normalisation of HTK's features.

Everything that tnet writes has a checksum, so its strings are of fixed length. The attribute `format` is a
NumPy string in an opaque type, which h5py reads as a `str`. Reading follows no link, virtual dataset or
external storage.
"""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import TnetError, located
from tnet.base.files import check_writable
from tnet.base.kinds import FileKind
from tnet.formats.hdf5 import common as hdf5
from tnet.formats.hdf5.strings import StringList, read_strings
from tnet.speech.frames import Columns, FrameBatch, group_frames, runs
from tnet.speech.stream import Blocks, Part, UtteranceStream

# name: (numbers of axes, kinds of element, description)
_COLUMNS = {
    "features": ((2,), "fiu", "numbers of shape (frames, width)"),
    "labels": ((1, 2), "iu", "integers of shape (frames) or (frames, tasks)"),
    "target_ids": ((2,), "iu", "integers of shape (frames, k)"),
    "target_weights": ((2,), "fiu", "numbers of shape (frames, k)"),
    "targets": ((2,), "fiub", "numbers of shape (frames, outputs)"),
    "weights": ((1,), "fiub", "numbers of shape (frames)"),
}
_LISTS = ("names", "speakers", "transcripts", "recordings")  # with a string for each utterance
_WITH_GAPS = ("speakers", "recordings")  # in which the empty string is one that is not known
_MODEL_LABELLED = "model_labelled"  # 1 for each utterance whose transcript a model wrote, and otherwise 0
_SUFFIXES_OF_OTHER_FORMATS = (
    *(".npz", ".npy", ".ark", ".scp", ".fea", ".htk", ".mlf", ".nnet", ".kaldi", ".onnx", ".pt", ".parquet"),
    *(".txt", ".csv", ".tsv", ".json", ".jsonl", ".yaml", ".ctm", ".textgrid", ".eaf", ".srt", ".vtt"),
    *(".wav", ".flac", ".mp3", ".zip", ".tar", ".gz"),
)
_MOST_READ_FRAMES = 1 << 13
_CHUNK_BYTES = 1 << 18


def read_names(stored: h5py.Dataset | None, chosen: range, utterances: int) -> list[str]:
    """Read the names of some utterances, or number them if there are none."""
    if stored is None:
        return [f"utt{index:0{len(str(utterances - 1))}}" for index in chosen]
    return read_strings(stored, slice(chosen.start, chosen.stop))


class Archive(AbstractContextManager["Archive"]):
    """An open archive whose layout has been checked. Frames are read only on request."""

    def __init__(self, path: Path) -> None:
        self.path, self._file = path, hdf5.open_hdf5(path)
        with hdf5.damage_reported(path), located(path):
            if hdf5.text_attribute(self._file, "format") == hdf5.NETWORK:
                raise TnetError("this is a network, where an archive of features is needed; check the order")
            hdf5.check_version(self._file, hdf5.ARCHIVE)
            self.datasets = self._open_columns()
            self.frames, self.width = self.datasets["features"].shape
            self.offsets = self._read_offsets()
            self.utterances = len(self.offsets) - 1
            self._names, self._speakers, self._transcripts, self._recordings = (
                self._open_list(name, self.utterances) for name in _LISTS
            )
            self._by_model = self._read_marks()
            classes, shift = self._open_list("classes", None), self._file.attrs.get("frame_shift")
            self.classes = None if classes is None else read_strings(classes)
            self.frame_shift = None if shift is None else float(shift)
            self.audio = hdf5.feature_settings(self._file)
            self.htk_processing = hdf5.text_attribute(self._file, "htk_processing") or None

    def __exit__(self, *exception: object) -> None:
        self._file.close()

    def stamp(self) -> tuple[int, int]:
        """Give a value that changes if the open file is written to, but not if another takes its name."""
        status = os.fstat(self._file.id.get_vfd_handle())
        return status.st_size, status.st_mtime_ns

    def _open_columns(self) -> dict[str, h5py.Dataset]:
        members = {name: hdf5.member(self._file, name) for name in _COLUMNS}
        found = {name: dataset for name, dataset in members.items() if dataset is not None}
        if "features" not in found:
            raise TnetError("there is no dataset 'features'; write one, of shape (frames, width)")
        for name, dataset in found.items():
            ranks, kinds, description = _COLUMNS[name]
            if dataset.ndim not in ranks or dataset.dtype.kind not in kinds or 0 in dataset.shape[1:]:
                raise TnetError(f"'{name}' is {dataset.dtype} of shape {dataset.shape}; store {description}")
            if len(dataset) != len(found["features"]):
                raise TnetError(
                    f"'{name}' has {len(dataset)} rows but 'features' has {len(found['features'])}; "
                    "store one row for each frame"
                )
        if len({getattr(found.get(name), "shape", None) for name in ("target_ids", "target_weights")}) > 1:
            raise TnetError("'target_ids' and 'target_weights' belong together; store both, in one shape")
        return found

    def _read_offsets(self) -> NDArray[np.int64]:
        dataset = hdf5.member(self._file, "offsets")
        if dataset is None:
            return np.array([0, self.frames], np.int64)
        if dataset.ndim == 1 and dataset.dtype.kind in "iu" and len(dataset):
            offsets: NDArray[np.int64] = dataset[()].astype(np.int64)
            if offsets[0] == 0 and offsets[-1] == self.frames and (np.diff(offsets) >= 0).all():
                return offsets
        raise TnetError(
            f"'offsets' must be integers that rise from 0 to the number of frames, {self.frames}; "
            "store each utterance's first frame, then the total"
        )

    def _read_marks(self) -> NDArray[np.bool_] | None:
        dataset = hdf5.member(self._file, _MODEL_LABELLED)
        if dataset is not None and (dataset.shape != (self.utterances,) or dataset.dtype.kind not in "iub"):
            raise TnetError(
                f"'{_MODEL_LABELLED}' is {dataset.dtype} of shape {dataset.shape}; "
                f"store 0 or 1 for each of the {self.utterances} utterances"
            )
        return None if dataset is None else dataset[()].astype(bool)

    def _open_list(self, name: str, length: int | None) -> h5py.Dataset | None:
        dataset = hdf5.member(self._file, name)
        if dataset is not None and (dataset.ndim != 1 or length not in (None, len(dataset))):
            wanted = "a list of names" if length is None else f"one name for each of the {length} utterances"
            raise TnetError(f"'{name}' has the shape {dataset.shape}; store {wanted}")
        return dataset

    def _texts(self, dataset: h5py.Dataset | None, part: slice) -> list[str] | None:
        with hdf5.damage_reported(self.path):
            return None if dataset is None else read_strings(dataset, part)

    def names(self) -> list[str]:
        with hdf5.damage_reported(self.path):
            return read_names(self._names, range(self.utterances), self.utterances)

    def speakers(self, part: slice = slice(None)) -> list[str] | None:
        return self._texts(self._speakers, part)

    def transcripts(self, part: slice = slice(None)) -> list[str] | None:
        return self._texts(self._transcripts, part)

    def recordings(self, part: slice = slice(None)) -> list[str] | None:
        return self._texts(self._recordings, part)

    def model_labelled(self, part: slice = slice(None)) -> list[bool] | None:
        return None if self._by_model is None else self._by_model[part].tolist()

    def read(self, first: int = 0, end: int | None = None, part: slice = slice(None)) -> FrameBatch:
        """Read the utterances from `first` up to `end` (by default all), or `part` of one's frames."""
        end = self.utterances if end is None else end
        whole = range(self.offsets[first], self.offsets[end])
        frames, chosen = whole[part], slice(first, end)
        with hdf5.damage_reported(self.path):
            return FrameBatch(
                str(self.path),
                {name: dataset[frames.start : frames.stop] for name, dataset in self.datasets.items()},
                (self.offsets[first : end + 1] - frames.start).clip(0, len(frames)),
                read_names(self._names, range(first, end), self.utterances),
                self.speakers(chosen),
                self.classes,
                self.frame_shift,
                self.audio,
                frames.start - whole.start,
                self.transcripts(chosen),
                recordings=self.recordings(chosen),
                htk_processing=self.htk_processing,
                model_labelled=self.model_labelled(chosen),
            )


def read_stream(path: Path) -> UtteranceStream:
    """Read an archive from start to end. A long utterance is read block by block."""

    def parts() -> Iterator[Part]:
        with Archive(path) as archive:
            stamp = archive.stamp()
            width = max(math.prod(dataset.shape[1:]) for dataset in archive.datasets.values())
            # Wide rows come in larger groups, since each read costs a millisecond or two in h5py.
            frames = min(group_frames(-(-width // 4)), _MOST_READ_FRAMES)
            for first, end in runs(archive.offsets, frames):
                length = int(archive.offsets[end] - archive.offsets[first])
                if length <= frames:
                    yield archive.read(first, end)
                    continue
                head = archive.read(first, end, slice(0))
                spans = (slice(start, start + frames) for start in range(0, length, frames))
                blocks = (archive.read(first, end, span).columns for span in spans)
                yield head.utterances[0], Blocks(head, blocks, length)
            if archive.stamp() != stamp:  # HDF5 reads zeros where a file has been cut
                raise TnetError(f"{path}: the archive changed while it was in use; run the command again")

    return UtteranceStream(parts())


class _Datasets(dict[str, h5py.Dataset]):
    """The growing datasets of a file. They stay open, or each step would write and read a chunk again."""

    def __init__(self, file: h5py.File, filters: dict[str, Any]) -> None:
        self._file, self._filters, self.rows = file, {"fletcher32": True, **filters}, Counter[str]()

    def append(self, name: str, values: NDArray[Any]) -> None:
        """Add rows to a dataset, which the first call makes."""
        rest, first = values.shape[1:], self.rows[name]
        if name not in self:
            rows = max(
                1, min(4096, max(128, len(values)), _CHUNK_BYTES // (values.itemsize * math.prod(rest)))
            )
            self[name] = self._file.create_dataset(
                name, (0, *rest), values.dtype, maxshape=(None, *rest), chunks=(rows, *rest), **self._filters
            )
        dataset = self[name]
        if not np.can_cast(values.dtype, dataset.dtype):
            raise TnetError(
                f"'{name}' starts as {dataset.dtype} and goes on as {values.dtype}; use one type for all"
            )
        self.rows[name] += len(values)
        dataset.resize(self.rows[name], axis=0)
        dataset[first:] = values


def _end_utterances(
    file: h5py.File, batch: FrameBatch, lists: dict[str, StringList], datasets: _Datasets
) -> None:
    """Store all but the frames of some utterances."""
    datasets.append("offsets", batch.offsets[1:] + (datasets.rows["features"] - batch.offsets[-1]))
    total = datasets.rows["offsets"] - 1
    for name in _LISTS:
        texts = getattr(batch, name) or []
        if name in _WITH_GAPS and (texts or name in lists):
            texts = [""] * (total - lists[name].count - len(texts)) + texts
        if texts:
            lists[name].extend(texts)
        if name in lists and lists[name].count != total:
            raise TnetError(f"only some utterances have {name}; give them for all, or for none")
    by_model = batch.model_labelled or [False] * len(batch.names)
    if any(by_model) or _MODEL_LABELLED in datasets:
        earlier = total - len(by_model) - datasets.rows[_MODEL_LABELLED]
        datasets.append(_MODEL_LABELLED, np.pad(np.array(by_model, np.uint8), (earlier, 0)))
    if batch.classes and "classes" not in lists:
        lists["classes"].extend(batch.classes)
    if batch.frame_shift is not None:
        file.attrs["frame_shift"] = batch.frame_shift
    if batch.htk_processing and "htk_processing" not in file.attrs:
        file.attrs["htk_processing"] = np.bytes_(batch.htk_processing)


def check_target(path: Path) -> None:
    """Fail before long work if an archive cannot be written there, or its name stands for another format."""
    check_writable(path, FileKind.ARCHIVE)
    if path.suffix.lower() in _SUFFIXES_OF_OTHER_FORMATS or path.name.startswith(("ark:", "ark,", "htk:")):
        raise TnetError(f"{path}: an archive is HDF5, but this name stands for another format; end it in .h5")


def write(parts: Iterable[Part], path: Path, **filters: Any) -> None:
    """Write a stream, or a list of batches. `filters` are h5py's options for compression."""
    lists = defaultdict[str, StringList](StringList)
    with hdf5.creating_in_steps(path, FileKind.ARCHIVE) as step:
        with step() as file:
            datasets = _Datasets(file, filters)
            datasets.append("offsets", np.zeros(1, np.int64))

        def add_frames(columns: Columns, source: str) -> int:
            with step(), located(source):
                for name, values in columns.items():
                    datasets.append(name, values)
            return len(columns["features"])

        for part in UtteranceStream(parts).batched():
            if isinstance(part, FrameBatch):
                add_frames(part.columns, part.source)
            else:
                utterance, blocks = part
                length = sum(add_frames(block, blocks.head.source) for block in blocks.columns)
                part = blocks.head.holding([utterance], {}, [length])
            with step() as file, located(part.source):
                _end_utterances(file, part, lists, datasets)
                if part.audio and "audio" not in file.attrs:
                    file.attrs["audio"] = np.bytes_(part.audio.as_json(path))
        with step() as file:
            for name, texts in lists.items():
                texts.write(file, name)
