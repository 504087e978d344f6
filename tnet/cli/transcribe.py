"""Turn speech into words with a recogniser: as text, with times and confidences, or as subtitles."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tnet.api.arguments import READING, refuse_keywords
from tnet.api.listening import listen_to_input
from tnet.api.model import runtime_of
from tnet.api.writing import transcribe
from tnet.base.errors import TnetError
from tnet.cli.common import execute, new_parser, number
from tnet.cli.decoding import add_phrases, add_search
from tnet.cli.flags import add_input


def _run(model: Path, corpus: str, output: str | None, **flags: Any) -> None:
    live = {name: flags.pop(name) for name in ("rate", "pause")}
    if corpus != "-":
        refuse_keywords("INPUT is not -, for live sound on standard input", live)
        transcribe(model, corpus, output, **flags)
        return
    if output not in (None, "-"):
        raise TnetError(f"{output}: live results go to standard output; leave out OUTPUT, and redirect them")
    live["channel"] = flags.pop("channel")
    refuse_keywords("INPUT is live sound", {name: flags.pop(name, None) for name in READING})
    listen_to_input(runtime_of(model, flags.pop("device"), flags.pop("precision")), **live, **flags)


def main(argv: Sequence[str] | None = None) -> int:
    example = "tnet-transcribe run/final.h5 talk.wav talk.srt --lm sentences.txt"
    parser = new_parser("tnet-transcribe", __doc__, example, "auto")
    parser.add_argument("model", metavar="MODEL", type=Path)
    add_input(parser)
    parser.add_argument(
        "output",
        metavar="OUTPUT",
        nargs="?",
        help="a name that ends in .txt, .ctm, .json, .srt, .vtt, .TextGrid or .eaf; or srt:DIR, vtt:DIR, "
        "textgrid:DIR or eaf:DIR (default: text on standard output)",
    )
    add_search(parser)
    add_phrases(parser)
    live = parser.add_argument_group(
        "live sound", "With - as INPUT, 16-bit samples come on standard input, and lines of JSON go out."
    )
    live.add_argument(
        "--rate",
        metavar="HZ",
        type=number(int, 1000, 384_000, "rate from 1000 to 384000 Hz"),
        help="the rate of raw samples; a WAV stream tells its own",
    )
    live.add_argument(
        "--pause",
        metavar="SECONDS",
        type=number(float, 0.1, 10, "number from 0.1 to 10"),
        help="the silence that ends an utterance (default: 0.8, or 1 for BPE)",
    )
    return execute(parser, argv, lambda flags: _run(**vars(flags)))
