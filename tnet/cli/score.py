"""Measure a network's loss, accuracy and phone error rate on labelled data, or a recogniser's errors."""

import json
from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tnet.backends import open_device
from tnet.base.errors import TnetError, located
from tnet.cli.common import add_text, execute, new_parser
from tnet.cli.penalty import add_penalty, add_selection, selection_of
from tnet.cli.recognition import add_search, search_options
from tnet.cli.word_errors import score_words
from tnet.formats.hdf5.archive import Archive
from tnet.formats.networks import read_network
from tnet.inference.decoding.selection import Selection
from tnet.inference.decoding.vocabulary import SearchOptions
from tnet.inference.scoring.breakdown import Breakdown, break_down
from tnet.speech.features import check_same
from tnet.training.loop.scoring import score_archive

_CLASSES_SHOWN = 64
_CONFUSED = "label -> answer"


def _counted(values: Any, unit: str) -> dict[str, Any]:
    return {unit if key == "frames" else key: value for key, value in asdict(values).items()}


def _figures(breakdown: Breakdown, unit: str) -> dict[str, object]:
    figures: dict[str, object] = {
        "classes": [_counted(each, unit) for each in breakdown.classes],
        "confusions": [_counted(each, unit) for each in breakdown.confusions],
    }
    if unit != "frames":
        figures["worst"] = [vars(each) for each in breakdown.worst]
    if breakdown.phones:
        figures |= {"phone_error_rate": breakdown.phone_errors / breakdown.phones, "phones": breakdown.phones}
    if detection := breakdown.detection:
        figures |= {"detected": detection.classes, **detection.figures()}
    return figures


def _lines(breakdown: Breakdown, unit: str) -> Iterator[str]:
    if phones := breakdown.phones:
        yield f"phone error rate {breakdown.phone_errors / phones:.2%}, phones {phones}"
    if detection := breakdown.detection:
        figures, parts = detection.figures(), []
        for kind, whole in (("missed", "its"), ("false_alarm", "the other")):
            rate = figures[f"{kind}_rate"]
            share = "" if rate is None else f" ({rate:.2%} of {whole} time)"
            parts.append(f"{kind.replace('_', ' ')} {figures[f'{kind}_seconds']:.2f} s{share}")
        yield f"{' '.join(detection.classes)}: {', '.join(parts)}"
    shown = breakdown.classes[:_CLASSES_SHOWN]
    names = [each.name for each in shown] + [
        f"{each.label} -> {each.answer}" for each in breakdown.confusions
    ]
    width, digits = max(map(len, [_CONFUSED, *names])), max(9, len(unit))
    yield f"\n{'class':{width}} {unit:>{digits}} {'accuracy':>9}"
    yield from (f"{each.name:{width}} {each.frames:{digits}} {each.accuracy:9.2%}" for each in shown)
    if rest := len(breakdown.classes) - len(shown):
        yield f"and {rest} rarer classes, which --json lists"
    if breakdown.confusions:
        yield f"\n{_CONFUSED:{width}} {unit:>{digits}}"
    for name, each in zip(names[len(shown) :], breakdown.confusions, strict=True):
        yield f"{name:{width}} {each.frames:{digits}}"
    if breakdown.worst:
        yield "\nthe worst recordings:"
    for worst in breakdown.worst:
        yield (
            f"{worst.name}: {worst.label} ({worst.label_probability:.1%}) "
            f"was taken for {worst.answer} ({worst.probability:.1%})"
        )


def run(arguments: Namespace) -> None:
    ops, network = open_device(arguments.device, arguments.precision), read_network(arguments.network)
    if network.units:
        score_words(ops, network, arguments)
        return
    if arguments.text or search_options(arguments) != SearchOptions():
        raise TnetError(
            f"{arguments.network}: this is no recogniser; leave out --text and the search's flags"
        )
    with Archive(arguments.archive) as archive, located(f"{arguments.network} on {arguments.archive}"):
        check_same(archive.audio, network.audio, "the network")
    selection = selection_of(arguments, network)
    score = score_archive(ops, network, arguments.archive)
    breakdown = break_down(ops, network, arguments.archive, arguments.penalty, selection)
    if selection != Selection() and not (breakdown and breakdown.detection):
        raise TnetError(
            f"{arguments.network}: missed and false-alarm time need one softmax, and either two classes or "
            "--keep; name the classes to detect, or leave out --keep, --min-duration and --pad"
        )
    unit = "utterances" if network.timing.pools else "frames"
    if arguments.json:
        given = _counted(score, unit).items()
        figures = {key: value for key, value in given if value is not None or key == "accuracy"}
        print(json.dumps(figures | (_figures(breakdown, unit) if breakdown else {})))
    else:
        print(f"{score}, {unit} {score.frames}", *(_lines(breakdown, unit) if breakdown else ()), sep="\n")


def main(argv: Sequence[str] | None = None) -> int:
    parser = new_parser("tnet-score", __doc__, "tnet-score run/final.h5 test.h5", "fp32")
    parser.add_argument("network", metavar="NETWORK", type=Path)
    parser.add_argument("archive", metavar="ARCHIVE", type=Path, help="for a recogniser, audio will also do")
    parser.add_argument("--json", action="store_true", help="print JSON, with rates as fractions")
    add_penalty(parser, "the phone error rate")
    add_selection(parser, "missed and false-alarm time")
    add_text(parser)
    add_search(parser)
    return execute(parser, argv, run)
