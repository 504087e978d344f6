"""Run one of TNet's or Kaldi nnet1's programs, with its own options and log lines."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from tnet.base.errors import TnetError, suggest
from tnet.base.replacing import overwriting
from tnet.cli.common import new_parser, run_reporting
from tnet.compat.programs import PROGRAMS, link


def run(arguments: argparse.Namespace) -> None:
    if arguments.link:
        link(arguments.link, [f"--device={arguments.device}", f"--precision={arguments.precision}"])
        return
    name, *words = arguments.command
    try:
        if name not in PROGRAMS:
            raise TnetError(f"the program '{name}' is not supported; {suggest(name, PROGRAMS)}")
        with overwriting():  # as the originals did, and their scripts expect
            PROGRAMS[name](words, arguments.device, arguments.precision)
    except TnetError:
        # What scripts look for in a log. Only Kaldi's names have dashes.
        print(f"ERROR ({name})" if "-" in name else "Exception thrown", file=sys.stderr)
        raise


def main(argv: Sequence[str] | None = None) -> int:
    parser = new_parser(
        "tnet-compat", __doc__, "tnet-compat TFeaCat -H final.nnet -S test.scp -l out", "fp32"
    )
    parser.add_argument(
        "--link",
        metavar="DIR",
        type=Path,
        help="fill DIR with executables of the old names, which keep this --device and --precision",
    )
    parser.add_argument(
        "command",
        metavar="PROGRAM ARGS",
        nargs=argparse.REMAINDER,
        help=f"{', '.join(PROGRAMS)}; PROGRAM --help lists its options",
    )
    arguments = parser.parse_args(argv)
    if bool(arguments.link) == bool(arguments.command):
        parser.error("give either PROGRAM and its options, or --link DIR")
    return run_reporting(parser, arguments, run)


if __name__ == "__main__":
    sys.exit(main())
