"""Say what a network, an archive or any input of tnet-pack holds; compare runs; or test a device."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from functools import partial

from tnet.api.describing import info
from tnet.api.runs import run_folders
from tnet.backends import device_lines
from tnet.base.errors import TnetError
from tnet.cli.common import ExitingAction, execute, new_parser
from tnet.cli.flags import add_reading


def run(parser: ArgumentParser, arguments: Namespace) -> None:
    flags = vars(arguments)
    files, as_json, self_test, device = map(flags.pop, ("files", "json", "self_test", "device"))
    if self_test == bool(files):
        parser.error("give either FILE or --self-test")
    if self_test:
        from tnet.api.training import try_device  # the trainer takes a while to import

        for line in try_device(device):
            print(line, flush=True)
    else:
        if len(files) > 1 and not run_folders(files):
            raise TnetError(f"{files[0]} and the others are no runs' folders; describe one file at a time")
        summary = info(files if len(files) > 1 else files[0], **flags)
        print(json.dumps(summary.as_dict(), indent=1) if as_json else summary)


def _devices(arguments: Namespace) -> None:
    print(*device_lines(), sep="\n")


def main(argv: Sequence[str] | None = None) -> int:
    parser = new_parser("tnet-info", __doc__, "tnet-info run/final.h5")
    parser.add_argument(
        "files",
        metavar="FILE",
        nargs="*",
        help="a network, an INPUT as tnet-pack takes it, or the folders of runs",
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
