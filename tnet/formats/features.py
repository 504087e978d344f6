"""Choosing the reader or writer of utterances."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from tnet.errors import TnetError
from tnet.formats import archive, hdf5, npz
from tnet.formats.utterances import Utterances

Writer = Callable[[Iterable[Utterances], Path], None]
_WRITERS: dict[str, Writer] = {".h5": archive.write, ".hdf5": archive.write, ".npz": npz.write}


def read_features(path: Path) -> Iterator[Utterances]:
    """Groups of utterances with finite values. The format is known from the content."""
    if not (hdf5.is_hdf5(path) or npz.is_npz(path)):
        raise TnetError(f"{path}: this holds no features that tnet can read; give an HDF5 archive or an .npz")
    group = None
    for group in (npz if npz.is_npz(path) else archive).read_groups(path):
        group.check_finite()
        yield group
    if group is None:
        raise TnetError(f"{path}: there are no utterances in this file; check how it was made")


def choose_writer(path: Path) -> Writer:
    if path.suffix.lower() not in _WRITERS:
        raise TnetError(f"{path}: the name does not tell the format; end it in .h5 or .npz")
    return _WRITERS[path.suffix.lower()]
