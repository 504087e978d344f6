"""Choosing the reader or writer of utterances."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from tnet.errors import TnetError
from tnet.formats import archive, hdf5, htk, htk_processing, htk_sets, npz, scp
from tnet.formats.files import Inputs
from tnet.formats.utterances import Utterances

Writer = Callable[[Iterable[Utterances]], None]
_WRITERS: dict[str, Callable[..., None]] = {".h5": archive.write, ".hdf5": archive.write, ".npz": npz.write}


class Features:
    """A command's INPUT. Its format is known from the content, and an HTK list's from the suffix.

    `tool` is the old program whose lines in `htk_config` count.
    """

    def __init__(self, path: Path, htk_config: Path | None = None, tool: str = "TNET") -> None:
        self._path, self.htk_options = path, htk_processing.read_options(htk_config, tool)
        self._entries: list[scp.Entry] = []
        if hdf5.is_hdf5(path) or npz.is_npz(path):
            if htk_config:
                raise TnetError(f"{path}: these are not HTK features; leave out --htk-config")
        elif path.suffix.lower() == ".scp":
            self._entries = scp.read_list(path)
        elif path.suffix.lower() == ".gz" or htk.is_htk(path):
            self._entries = [scp.Entry(str(path), path)]
        else:
            raise TnetError(
                f"{path}: this holds no features that tnet can read; "
                "give an HDF5 archive, an .npz, an intact HTK file, or a list of those that ends in .scp"
            )
        #: Every file that is read.
        self.files = [path, htk_config, *htk_sets.files_read(self._entries, self.htk_options)]
        htk_sets.check_names(self._entries, (entry.name for entry in self._entries))

    def padded_groups(self) -> Iterator[Utterances]:
        """Groups of utterances with finite values, and with any frames that HTK's options add at the ends."""
        if self._entries:
            yield from htk_sets.read_groups(self._entries, self.htk_options, str(self._path))
            return
        group = None
        for group in (npz if npz.is_npz(self._path) else archive).read_groups(self._path):
            group.check_finite()
            yield group
        if group is None:
            raise TnetError(f"{self._path}: there are no utterances in this file; check how it was made")

    def unpadded(self, groups: Iterable[Utterances]) -> Iterator[Utterances]:
        return (group.trimmed(*self.htk_options.padding) for group in groups)


def choose_writer(target: str, inputs: Inputs, little_endian: bool = False) -> Writer:
    kind, _, folder = target.partition(":")
    if kind.lower() == "htk" and folder:
        return partial(htk_sets.write_folder, folder=folder, inputs=inputs, little_endian=little_endian)
    path = Path(target)
    inputs.check_spared(path)
    if path.suffix.lower() not in _WRITERS:
        raise TnetError(f"{path}: the name does not tell the format; end it in .h5 or .npz, or give htk:DIR")
    return partial(_WRITERS[path.suffix.lower()], path=path)
