"""tnet-score for a recogniser."""

import json
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from tnet.backends.ops import Ops
from tnet.base.errors import TnetError
from tnet.cli.listening import listen
from tnet.cli.recognition import search_options, transcribing
from tnet.components.network import Network
from tnet.corpus.texts import transcripts_of, with_transcripts
from tnet.formats.features import Features
from tnet.inference.scoring.error_rates import ErrorCounts
from tnet.speech.frames import FrameBatch

_CONFUSIONS, _SPEAKERS_SHOWN = 10, 64
_NOTHING = "***"  # as NIST's and Kaldi's tools write it


def _figures(counts: ErrorCounts) -> dict[str, object]:
    rates = {"word_error_rate": counts.word_error_rate, "character_error_rate": counts.character_error_rate}
    return rates | {key: value for key, value in vars(counts).items() if key != "confusions"}


def _lines(total: ErrorCounts, speakers: list[tuple[str, ErrorCounts]]) -> Iterator[str]:
    yield (
        f"word error rate {total.word_error_rate:.2%}, words {total.words}, substitutions "
        f"{total.substitutions}, deletions {total.deletions}, insertions {total.insertions}"
    )
    yield f"character error rate {total.character_error_rate:.2%}, characters {total.characters}"
    yield f"utterances {total.utterances}, with errors {total.wrong_utterances}"
    shown = speakers[:_SPEAKERS_SHOWN]
    confused = {
        f"{said or _NOTHING} -> {answer or _NOTHING}": count
        for (said, answer), count in total.confusions.most_common(_CONFUSIONS)
    }
    width = max(map(len, ["said -> answer", *confused, *dict(shown)]))
    if shown:
        yield f"\n{'speaker':{width}} {'words':>9} {'errors':>9}"
    yield from (f"{name:{width}} {each.words:9} {each.word_error_rate:9.2%}" for name, each in shown)
    if rest := len(speakers) - len(shown):
        yield f"and {rest} speakers with lower rates, whom --json lists"
    if confused:
        yield f"\n{'said -> answer':{width}} {'times':>9}"
    yield from (f"{pair:{width}} {count:9}" for pair, count in confused.items())


def _transcribed(groups: Iterable[FrameBatch]) -> Iterator[FrameBatch]:
    for group in groups:
        if group.transcripts is None:
            raise TnetError(f"{group.source}: there are no transcripts to score against; give --text")
        yield group


def score_words(ops: Ops, network: Network, arguments: Namespace) -> None:
    source: Path = arguments.archive
    features = Features(source)
    listen(ops, features, network, arguments.network, Namespace(input=source, speakers=None))
    groups = features.padded_groups(piecewise=True)
    if transcripts := transcripts_of(source, features.recordings, arguments.text):
        groups = with_transcripts(groups, transcripts, features.recordings)
    total, by_speaker = ErrorCounts(), defaultdict[str, ErrorCounts](ErrorCounts)
    with transcribing(ops, network, _transcribed(groups), search_options(arguments), features) as found:
        for each in found:
            total += (counts := ErrorCounts.of(each.reference or "", each.text))
            if each.speaker:
                by_speaker[each.speaker] += counts
    speakers = sorted(by_speaker.items(), key=lambda item: -item[1].word_error_rate)
    if not arguments.json:
        print(*_lines(total, speakers), sep="\n")
        return
    details = {
        "speakers": [{"name": name} | _figures(each) for name, each in speakers],
        "confusions": [
            {"said": said, "answer": answer, "times": count}
            for (said, answer), count in total.confusions.most_common(_CONFUSIONS)
        ],
    }
    print(json.dumps(_figures(total) | details))
