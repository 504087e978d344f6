"""A folder of archives that stands for one corpus."""

from pathlib import Path

from tnet.base.errors import TnetError
from tnet.base.files import reading

#: The name of a file that lies in the folder until all its shards are written.
UNFINISHED = ".unfinished"
#: The name of the file that lists each shard's utterances.
PLAN = ".shards.json"


def holds_shards(path: Path) -> bool:
    return path.is_dir() and (path / PLAN).is_file()


def hdf5_files(folder: Path) -> list[Path]:
    """List a folder's own HDF5 files by name, without hidden ones."""
    with reading(folder):
        paths = sorted(folder.iterdir())
    return [path for path in paths if path.suffix.lower() in (".h5", ".hdf5") and path.name[0] != "."]


def check_finished(folder: Path) -> None:
    if (folder / UNFINISHED).is_file():
        raise TnetError(f"{folder}: some shards are not written yet; run its tnet-pack again, with --resume")


def archives_in(folder: Path) -> list[Path]:
    """List the archives of a folder, and refuse one that has none or lacks some."""
    check_finished(folder)
    if not (found := hdf5_files(folder)):
        raise TnetError(f"{folder}: this directory holds no .h5 archive; make one with tnet-pack")
    return found
