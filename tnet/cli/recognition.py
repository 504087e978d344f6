"""What tnet-transcribe and tnet-score share: the flags of the search, and running a recogniser."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path

from tnet.backends.ops import Ops
from tnet.cli.common import number
from tnet.cli.listening import NetworkInput
from tnet.components.network import Network
from tnet.inference.decoding.search import choose_search
from tnet.inference.decoding.vocabulary import SearchOptions
from tnet.inference.results import Recognizer, units_of
from tnet.speech.types import Utterance

_FILES = {
    "lm": "a language model, whose words are the vocabulary: an ARPA file, or plain sentences, one a line",
    "lexicon": "further pronunciations: a word and its phones, or its spelling by sound, on each line",
    "boost": "words or phrases to favour, one a line",
}
_NUMBERS = {
    "lm_weight": (0, "how much the language model counts"),
    "word_bonus": (-100, "what each word adds to the score; more gives more words"),
    "boost_weight": (0, "what each letter of a boosted phrase adds to the score"),
    "beam": (1, "how far below the best score a hypothesis may fall"),
}


def add_search(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("a recogniser's search (default: the best path)")
    for name, text in _FILES.items():
        group.add_argument(f"--{name}", metavar="FILE", type=Path, help=text)
    for name, (least, text) in _NUMBERS.items():
        default = getattr(SearchOptions, name)
        group.add_argument(
            f"--{name.replace('_', '-')}",
            metavar="X",
            type=number(float, least, 100, f"number from {least} to 100"),
            default=default,
            help=f"{text} (default: {default:g})",
        )


def search_options(arguments: argparse.Namespace) -> SearchOptions:
    return SearchOptions(**{each.name: getattr(arguments, each.name) for each in fields(SearchOptions)})


@contextmanager
def recognizing(
    ops: Ops, network: Network, features: NetworkInput, chosen: SearchOptions
) -> Iterator[Iterator[Utterance]]:
    search = choose_search(units_of(network), chosen)
    with features.read() as stream:
        stream = stream.trimmed(*features.corpus.padding).with_progress()
        yield Recognizer(ops, network).recognize(stream, search)
