"""Run one of tnet's commands, where they are not on the PATH."""

import importlib
import sys
from collections.abc import Sequence

from tnet.cli.common import new_parser

COMMANDS = ("train", "forward", "transcribe", "align", "score", "convert", "pack", "info", "compat", "sample")


def main(argv: Sequence[str] | None = None) -> int:
    parser = new_parser("python -m tnet", __doc__, "python -m tnet train demo")
    parser.add_argument(
        "command",
        metavar="COMMAND",
        type=lambda name: name.removeprefix("tnet-"),
        choices=COMMANDS,
        help=", ".join(COMMANDS),
    )
    # Only shown: argparse would drop a "--" among them.
    parser.add_argument("rest", metavar="ARGS", nargs="*", default=[], help="COMMAND --help lists them")
    words = list(sys.argv[1:] if argv is None else argv)
    command = importlib.import_module(f"tnet.cli.{parser.parse_args(words[:1]).command}")
    return int(command.main(words[1:]))


if __name__ == "__main__":
    sys.exit(main())
