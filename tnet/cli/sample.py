"""Write a folder of English recordings with transcripts and a lexicon, to try tnet on."""

import zipfile
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from tnet.base.errors import TnetError
from tnet.cli.common import execute, new_parser
from tnet.training.recipe.bundled import BUNDLED


def run(arguments: Namespace) -> None:
    folder = arguments.folder
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise TnetError(f"{folder}: something is there already; name a new or empty folder")
    with zipfile.ZipFile(BUNDLED.parent / "data/sample.zip") as sample:
        sample.extractall(folder)
    print(f"wrote the sample to {folder}; its LICENSE.txt says who made it")


def main(argv: Sequence[str] | None = None) -> int:
    parser = new_parser("tnet-sample", __doc__, "tnet-sample sample")
    parser.add_argument("folder", metavar="FOLDER", type=Path, help="a new or empty folder")
    return execute(parser, argv, run)
