"""Say what a network, an archive or any input of tnet-pack holds; or test a device."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from tnet.api import summaries
from tnet.backends import device_lines, open_device
from tnet.base.errors import TnetError
from tnet.cli.common import ExitingAction, execute, new_parser
from tnet.cli.data_facts import input_facts, text_facts
from tnet.corpus.reading import open_corpus
from tnet.corpus.recordings import is_audio
from tnet.formats.hdf5 import common as hdf5
from tnet.formats.hdf5.layouts import is_foreign
from tnet.formats.kaldi.tables import is_specifier
from tnet.formats.networks import is_network, network_file, read_network
from tnet.formats.pretrained.files import is_checkpoint


def _facts(arguments: Namespace) -> tuple[dict[str, Any], str]:
    """And any table to print below them."""
    path = network_file(Path(arguments.file))
    if (pretrained := is_checkpoint(path)) or not (is_specifier(arguments.file) or path.is_dir()):
        if pretrained or is_network(path):
            network = read_network(Path(arguments.file))
            return summaries.network_facts(network), "\n" + summaries.layer_table(network)
        if hdf5.is_hdf5(path) and not is_foreign(path):
            return summaries.archive_facts(path), ""
        if path.suffix.lower() == ".txt" and not is_audio(path):
            return text_facts(path), ""
    return input_facts(open_corpus(arguments.file, allow_commands=arguments.allow_commands)), ""


def _self_test(device: str) -> None:
    from tnet.training import self_test  # the trainer takes a while to import

    devices = {"fp32": open_device(device)}
    devices |= {each: open_device(device, each) for each in devices["fp32"].precisions if each != "fp32"}
    wrong = []
    for name, family in self_test.families().items():
        right, details = self_test.check(family, devices)
        print(f"{name:14} {'ok' if right else 'WRONG':5} {details}", flush=True)
        wrong += [] if right else [name]
    if wrong:
        raise TnetError(
            f"the first family that is wrong is '{wrong[0]}'; do not train on this device, and please report "
            "the lines above"
        )


def run(parser: ArgumentParser, arguments: Namespace) -> None:
    if arguments.self_test == (arguments.file is not None):
        parser.error("give either FILE or --self-test")
    if arguments.self_test:
        _self_test(arguments.device)
    else:
        facts, table = _facts(arguments)
        print(json.dumps(facts, indent=1) if arguments.json else summaries.as_lines(facts) + table)


def _devices(arguments: Namespace) -> None:
    print(*device_lines(), sep="\n")


def main(argv: Sequence[str] | None = None) -> int:
    parser = new_parser("tnet-info", __doc__, "tnet-info run/final.h5")
    parser.add_argument(
        "file", metavar="FILE", nargs="?", help="a network, or an INPUT as tnet-pack takes it"
    )
    parser.add_argument("--json", action="store_true", help="print JSON about FILE")
    parser.add_argument(
        "--allow-commands", action="store_true", help="run the shell commands inside Kaldi lists"
    )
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
