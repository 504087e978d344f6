"""Other tools' feature archives: ESPnet, Lhotse, RETURNN, CURRENNT, Caffe and Keras.

- RETURNN's `HDFDataset` and CURRENNT's netCDF are known by `seqLengths`, and have their features in
  `inputs`. RETURNN's labels are `targets/data/classes`, or else the only target with a row for each frame.
  CURRENNT's are `targetClasses` or `targetPatterns`, and its file is held whole.
- RETURNN's `NextGenHDFDataset` is known by `seq_names` and `streams`. Of several streams of a kind, `data`
  has the features and `classes` the labels.
- Caffe and Keras have `data` and `label` of equal length. One whole number a row is a class, and anything
  else a dense target. They mark no utterances, so each row becomes one, and a splice never joins unrelated
  rows.
- ESPnet and Lhotse have one dataset for each utterance, and these are read in alphabetical order.
"""

import logging
import mmap
from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import TnetError, located
from tnet.base.extras import import_extra
from tnet.base.files import head
from tnet.base.kinds import FileKind, starts_as
from tnet.formats.hdf5 import common as hdf5
from tnet.speech.frames import FrameBatch, Item, grouped, offsets_of

log = logging.getLogger(__name__)

#: The utterances, and the names of the classes.
Contents = tuple[Iterator[Item], list[str] | None]
_BLOCK_ROWS = 1024


def is_netcdf(path: Path) -> bool:
    return starts_as(FileKind.NETCDF, head(path))


def _datasets(group: h5py.Group, above: tuple[h5py.Group, ...] = ()) -> Iterator[tuple[str, h5py.Dataset]]:
    """Give every dataset below a group, with its path."""
    for name in group:
        node = hdf5.member(group, name, h5py.HLObject)
        if isinstance(node, h5py.Dataset):
            yield node.name[1:], node
        elif isinstance(node, h5py.Group) and node not in above:
            yield from _datasets(node, (*above, group))


def _required(found: Mapping[str, Any], name: str) -> Any:
    if name not in found or not found[name].shape:
        raise TnetError(f"there is no array '{name}', which this layout needs; check how the file was made")
    return found[name]


def _strings(stored: Any) -> list[str]:
    """Read strings of variable or fixed width, or rows of single characters."""
    return [
        (row.tobytes() if isinstance(row, np.ndarray) else bytes(row)).partition(b"\0")[0].decode()
        for row in stored[:]
    ]


def _class_names(stored: Any, count: int) -> list[str] | None:
    """Read the names of `count` classes. Fewer names are a placeholder, and give None."""
    names = [] if stored is None else _strings(stored)
    return names if len(set(names)) == len(names) >= max(2, count) else None


def _target(values: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """Make a column of labels from a vector, or of dense targets from a matrix."""
    if values.ndim > 1:
        return {"targets": values.reshape(len(values), int(np.prod(values.shape[1:]))).astype(np.float32)}
    if not _are_classes(values):
        raise TnetError("the labels are not all class numbers; store whole numbers from 0, or -1 to ignore")
    return {"labels": values.astype(np.int32)}


def _are_classes(values: NDArray[Any]) -> bool:
    return bool(((values >= -1) & (values < 2**31) & (values == np.round(values))).all())


def _choose(names: list[str], customary: str, what: str) -> str | None:
    """Choose the only name, or among several the customary one."""
    if len(names) > 1 and customary not in names:
        raise TnetError(f"any of {names} could be the {what}; keep one, or rename it '{customary}'")
    chosen = customary if customary in names else next(iter(names), None)
    if len(names) > 1:
        log.warning("of %s, '%s' is taken as the %s", names, chosen, what)
    return chosen


def _joined(found: Mapping[str, Any], sizes: Mapping[str, Any]) -> Contents:
    """Read RETURNN's HDFDataset or CURRENNT's layout. `sizes` has each target's number of classes."""
    inputs, lengths = _required(found, "inputs"), np.asarray(_required(found, "seqLengths")[:], np.int64)
    keys = sorted(name.removeprefix("targets/data/") for name in found if name.startswith("targets/data/"))
    if "sizes" in keys:
        raise TnetError("the inputs are flattened arrays with 'sizes'; store them as (frames, width)")
    own = lengths if lengths.ndim == 1 else lengths[:, 0]
    targets, classes = found.get("targetClasses", found.get("targetPatterns")), None
    aligned = [key for at, key in enumerate(keys, 1) if lengths.ndim == 1 or (lengths[:, at] == own).all()]
    for other in sorted(set(keys) - set(aligned)):
        log.warning("the target '%s' does not have a row for each frame, and is left out", other)
    key = _choose(aligned, "classes", "labels")
    if key:
        targets = found[f"targets/data/{key}"]
        classes = _class_names(found.get(f"targets/labels/{key}"), np.ravel(sizes.get(key, 0))[0])
    names = _strings(_required(found, "seqTags"))
    rows = {len(array) for array in (inputs, targets) if array is not None}
    if len(names) != len(own) or (own < 0).any() or rows != {own.sum()}:
        raise TnetError(
            f"'seqLengths' counts {len(own)} utterances and {own.sum()} frames, but there are {len(names)} "
            f"names and {' and '.join(map(str, rows))} rows; check how the file was made"
        )

    def items() -> Iterator[Item]:
        for name, (start, end) in zip(names, pairwise(offsets_of(own)), strict=True):
            features = inputs[start:end]
            columns = {"features": features[:, None] if features.ndim == 1 else features}
            yield name, columns if targets is None else columns | _target(targets[start:end])

    return items(), classes


def _returnn(file: h5py.File) -> Contents:
    found = dict(_datasets(file))
    sizes = hdf5.member(file["targets"], "size", h5py.Group) if "targets" in file else None
    return _joined(found, {} if sizes is None else sizes.attrs)


def _netcdf(file: IO[bytes]) -> Contents:
    from scipy.io import netcdf_file  # slow to import, and rarely needed

    # A mapped file gives no more than it has, whatever size a damaged header asks for.
    variables = netcdf_file(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), mmap=False).variables
    return _joined({name: variable.data for name, variable in variables.items()}, {})


def _streams(file: h5py.File) -> Contents:
    """Read RETURNN's NextGenHDFDataset."""
    found = dict(_datasets(file))
    parsers = {name: hdf5.text_attribute(stream, "parser") for name, stream in file["streams"].items()}
    dense = [name for name, parser in parsers.items() if parser == "feature_sequence"]
    source = _choose(dense, "data", "features")
    if source is None:
        raise TnetError("no stream has the parser 'feature_sequence'; add one that holds the features")
    labelling = _choose([name for name in parsers if name not in dense], "classes", "labels")

    def items() -> Iterator[Item]:
        for name in _strings(_required(found, "seq_names")):
            stored = name.replace("/", "\\")
            columns = {"features": _required(found, f"streams/{source}/data/{stored}")[()]}
            if labelling:
                labels = _required(found, f"streams/{labelling}/data/{stored}")[()]
                frames = len(columns["features"])
                segments = parsers[labelling] == "segment_alignment"
                count = labels[:, 1].sum() if segments else len(labels)
                if count != frames:
                    raise TnetError(f"{name!r} has {frames} frames but {count} labels; make them equal")
                columns |= _target(np.repeat(labels[:, 0], labels[:, 1]) if segments else labels)
            yield name, columns

    return items(), _class_names(found.get(f"streams/{labelling}/feature_names"), 0)


def _rows(file: h5py.File) -> Contents:
    """Read Caffe's and Keras's layout. Each row is an utterance, so that no splice joins unrelated ones."""
    data, labels = hdf5.member(file, "data"), hdf5.member(file, "label")[()]
    if labels.size == len(labels):
        labels = labels.ravel() if _are_classes(labels) else labels.reshape(-1, 1)
    ((kind, targets),) = _target(labels).items()

    def items() -> Iterator[Item]:
        for first in range(0, len(data), _BLOCK_ROWS):
            for index, row in enumerate(data[first : first + _BLOCK_ROWS], first):
                yield f"row{index}", {"features": row.reshape(1, -1), kind: targets[index : index + 1]}

    return items(), None


def _decoded(dataset: h5py.Dataset) -> NDArray[Any]:
    """Read a dataset that Lhotse may have compressed with lilcom."""
    chunked = h5py.check_vlen_dtype(dataset.dtype) == np.uint8
    if not chunked and (dataset.shape != () or dataset.dtype.kind != "V"):
        return np.asarray(dataset[()])
    lilcom = import_extra("lilcom", "reading Lhotse's compressed features")
    chunks = dataset[()] if chunked else [dataset[()]]
    return np.concatenate([lilcom.decompress(chunk.tobytes()) for chunk in chunks], dtype=np.float32)


def _one_each(file: h5py.File) -> Contents:
    """Read ESPnet's and Lhotse's layout, which has a dataset for each utterance."""
    found = (pair for pair in _datasets(file) if not pair[0].startswith("__LHOTSE_INTERNAL"))
    return ((name, {"features": _decoded(dataset)}) for name, dataset in found), None


def _layout(file: h5py.File) -> Callable[[h5py.File], Contents] | None:
    """Give the reader of a file's layout, or None for tnet's own."""
    if "seqLengths" in file:
        return _returnn
    if "seq_names" in file and "streams" in file:
        return _streams
    marked = hdf5.text_attribute(file, "format").startswith("tnet")
    if marked or {"features", "offsets", "labels"} & set(file):
        return None
    lengths = [getattr(hdf5.member(file, name, h5py.HLObject), "shape", ())[:1] for name in ("data", "label")]
    return _rows if lengths[0] and lengths[0] == lengths[1] else _one_each


def is_foreign(path: Path) -> bool:
    """Tell whether an HDF5 file is in another layout than tnet's own."""
    with hdf5.reading(path) as file:
        return _layout(file) is not None


def _reported(path: Path, items: Iterator[Item]) -> Iterator[Item]:
    with hdf5.damage_reported(path), located(path):
        yield from items


def read_batches(path: Path) -> Iterator[FrameBatch]:
    with path.open("rb") if is_netcdf(path) else hdf5.open_hdf5(path) as file:
        with hdf5.damage_reported(path), located(path):
            items, classes = (
                (_layout(file) or _one_each)(file) if isinstance(file, h5py.File) else _netcdf(file)
            )
        yield from grouped(str(path), _reported(path, items), classes)
