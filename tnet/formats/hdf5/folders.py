"""A folder of archives that stands for one corpus."""

import json
import logging
from contextlib import suppress
from pathlib import Path

from tnet.base.errors import TnetError
from tnet.base.files import reading
from tnet.base.text import read_text

log = logging.getLogger(__name__)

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
    """List the archives of a folder, and refuse one that has none or is still being packed."""
    check_finished(folder)
    if not (found := hdf5_files(folder)):
        raise TnetError(f"{folder}: this directory holds no .h5 archive; make one with tnet-pack")
    with suppress(TnetError, ValueError, KeyError, TypeError):  # training does without a plan
        planned = json.loads(read_text(folder / PLAN))["shards"]
        if gone := sorted(set(planned) - {path.name for path in found}):
            log.warning(
                "warning: %s lacks %d of its %d shards, such as %s; tnet-pack --resume writes them again",
                folder,
                len(gone),
                len(planned),
                gone[0],
            )
    return found
