"""Say what a network, an archive or any input of tnet-pack holds; or test a device."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from functools import partial

from tnet.api.describing import info
from tnet.backends import device_lines
from tnet.cli.common import ExitingAction, execute, new_parser
from tnet.cli.flags import add_reading


def run(parser: ArgumentParser, arguments: Namespace) -> None:
    flags = vars(arguments)
    file, as_json, self_test, device = map(flags.pop, ("file", "json", "self_test", "device"))
    if self_test == (file is not None):
        parser.error("give either FILE or --self-test")
    if self_test:
        from tnet.api.training import try_device  # the trainer takes a while to import

        for line in try_device(device):
            print(line, flush=True)
    else:
        summary = info(file, **flags)
        print(json.dumps(summary.as_dict(), indent=1) if as_json else summary)


def _devices(arguments: Namespace) -> None:
    print(*device_lines(), sep="\n")


def main(argv: Sequence[str] | None = None) -> int:
    parser = new_parser("tnet-info", __doc__, "tnet-info run/final.h5")
    parser.add_argument(
        "file", metavar="FILE", nargs="?", help="a network, or an INPUT as tnet-pack takes it"
    )
    parser.add_argument("--json", action="store_true", help="print JSON about FILE")
    add_reading(parser)
    parser.add_argument(
        "--devices",
        action=ExitingAction,
        const=_devices,
        nargs=0,
        help="say whether a GPU is usable, and if not, why",
    )
    parser.add_argument(
        "--self-test",
        action="store_true",
        help="train and run small networks, and compare with known results",
    )
    parser.add_argument(
        "--device",
        default="auto",
        type=str.lower,
        help="for --self-test: auto (the default), cpu, cuda or cuda:N",
    )
    return execute(parser, argv, partial(run, parser))
