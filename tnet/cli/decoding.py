"""The flags of the decoders. They are apart from the others, because their defaults are slow to import."""

import sys
from argparse import SUPPRESS, ArgumentParser
from functools import partial
from pathlib import Path

from tnet.cli.common import number
from tnet.inference.decoding.phrases import THRESHOLD
from tnet.inference.decoding.segments import PENALTY
from tnet.inference.decoding.vocabulary import SearchOptions

_FILES = {
    "lm": "a language model: an ARPA file, or plain sentences, one a line",
    "lexicon": "further pronunciations: a word and its phones, or its spelling by sound, on each line",
    "boost": "words or phrases to favour, one a line",
}
_NUMBERS = {
    "lm_weight": (0, "how much the language model counts"),
    "word_bonus": (-100, "what each word adds to the score; more gives more words"),
    "boost_weight": (0, "what each letter of a boosted phrase adds to the score"),
    "beam": (1, "how far below the best score a hypothesis may fall"),
}


def add_search(parser: ArgumentParser) -> None:
    group = parser.add_argument_group(
        "a recogniser's search (default: the best path)", argument_default=SUPPRESS
    )
    for name, text in _FILES.items():
        group.add_argument(f"--{name}", metavar="FILE", type=Path, help=text)
    group.add_argument(
        "--closed-vocabulary", action="store_true", help="write only the words of --lm and --boost"
    )
    for name, (least, text) in _NUMBERS.items():
        default = getattr(SearchOptions, name)
        group.add_argument(
            f"--{name.replace('_', '-')}",
            metavar="X",
            type=number(float, least, 100, f"number from {least} to 100"),
            help=f"{text} (default: {default:g})",
        )


def add_phrases(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("hearing only listed phrases, one a line", argument_default=SUPPRESS)
    add_list = partial(group.add_argument, metavar="FILE", type=Path)
    add_list("--commands", help="each utterance gives one whole phrase, or nothing")
    add_list("--keywords", help="find these words or phrases wherever they are said")
    group.add_argument(
        "--threshold",
        metavar="X",
        type=number(float, 0, 1, "number from 0 to 1"),
        help=f"the least score of a command or a keyword, from 0 to 1 (default: {THRESHOLD:g})",
    )


def add_segments(parser: ArgumentParser, title: str) -> None:
    group = parser.add_argument_group(title, argument_default=SUPPRESS)
    add_amount = partial(group.add_argument, type=number(float, 0, sys.float_info.max, "number of 0 or more"))
    add_amount(
        "--penalty",
        metavar="COST",
        help=f"the log probability that a change of class costs; 0 smooths nothing (default: {PENALTY:g})",
    )
    group.add_argument("--keep", metavar="NAMES", help="the classes to keep, as in 'speech music'")
    add_amount("--min-duration", metavar="SECONDS", help="leave out shorter segments")
    add_amount("--pad", metavar="SECONDS", help="lengthen each segment at both ends")
