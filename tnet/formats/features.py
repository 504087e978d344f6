"""Choosing the reader or writer of utterances."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from tnet.errors import TnetError
from tnet.formats import (
    archive,
    hdf5,
    hdf5_layouts,
    htk,
    htk_processing,
    htk_sets,
    kaldi_io,
    kaldi_tables,
    npz,
    scp,
)
from tnet.formats.files import Inputs
from tnet.formats.utterances import Utterances, grouped

Writer = Callable[[Iterable[Utterances]], None]
_WRITERS: dict[str, Callable[..., None]] = {".h5": archive.write, ".hdf5": archive.write, ".npz": npz.write}


class Features:
    """A command's INPUT. Its format is known from the content, and an HTK list's from the suffix.

    `tool` is the old program whose lines in `htk_config` count. `commands` lets a Kaldi list run its own.
    """

    def __init__(
        self, path: Path | str, htk_config: Path | None = None, tool: str = "TNET", commands: bool = False
    ) -> None:
        self._table = kaldi_tables.Table(str(path), commands) if kaldi_tables.is_specifier(path) else None
        self._source, path = str(path), Path(path)
        self._path, self.htk_options = path, htk_processing.read_options(htk_config, tool)
        self._entries: list[scp.Entry] = []
        if self._table or hdf5.is_hdf5(path) or npz.is_npz(path) or hdf5_layouts.is_netcdf(path):
            if htk_config:
                raise TnetError(f"{self._source}: these are not HTK features; leave out --htk-config")
        elif path.suffix.lower() == ".scp":
            self._entries = scp.read_list(path)
        elif path.suffix.lower() == ".gz" or htk.is_htk(path):
            self._entries = [scp.Entry(str(path), path)]
        else:
            raise TnetError(
                f"{path}: this holds no features that tnet can read; give an HDF5 archive, an .npz, an "
                f"intact HTK file, a list of those that ends in .scp, or a Kaldi table as ark:{path}"
            )
        #: Every file that is read.
        self.files = [*(self._table.files if self._table else [path]), htk_config]
        self.files += htk_sets.files_read(self._entries, self.htk_options)
        htk_sets.check_names(self._entries, (entry.name for entry in self._entries))

    def _groups(self) -> Iterator[Utterances]:
        if self._table:
            items = ((key, {"features": each}) for key, each in self._table.each(kaldi_io.Reader.matrix))
            return grouped(self._source, items, singly=self._table.is_stream)
        if npz.is_npz(self._path):
            return npz.read_groups(self._path)
        if hdf5_layouts.is_netcdf(self._path) or hdf5_layouts.is_foreign(self._path):
            return hdf5_layouts.read_groups(self._path)
        return archive.read_groups(self._path)

    def padded_groups(self) -> Iterator[Utterances]:
        """Groups of utterances with finite values, and with any frames that HTK's options add at the ends."""
        if self._entries:
            yield from htk_sets.read_groups(self._entries, self.htk_options, str(self._path))
            return
        group = None
        for group in self._groups():
            group.check_finite()
            yield group
        if group is None:
            raise TnetError(f"{self._source}: there are no utterances in this file; check how it was made")

    def unpadded(self, groups: Iterable[Utterances]) -> Iterator[Utterances]:
        return (group.trimmed(*self.htk_options.padding) for group in groups)


def _write_table(groups: Iterable[Utterances], target: str, inputs: Inputs, commands: bool) -> None:
    with kaldi_tables.writing(target, kaldi_io.Writer.matrix, inputs, commands) as add:
        for group in groups:
            for name, features in group.each():
                add(name, features)


def choose_writer(target: str, inputs: Inputs, little_endian: bool = False, commands: bool = False) -> Writer:
    if kaldi_tables.is_specifier(target):
        return partial(_write_table, target=target, inputs=inputs, commands=commands)
    kind, _, folder = target.partition(":")
    if kind.lower() == "htk" and folder:
        return partial(htk_sets.write_folder, folder=folder, inputs=inputs, little_endian=little_endian)
    path = Path(target)
    inputs.check_spared(path)
    if path.suffix.lower() not in _WRITERS:
        raise TnetError(
            f"{path}: the name does not tell the format; end it in .h5 or .npz, or give htk:DIR or ark:FILE"
        )
    return partial(_WRITERS[path.suffix.lower()], path=path)
