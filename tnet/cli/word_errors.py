"""tnet-score for a recogniser."""

import json
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator

from tnet.backends.ops import Ops
from tnet.base.errors import TnetError
from tnet.cli.listening import NetworkInput
from tnet.cli.recognition import recognizing, search_options
from tnet.components.network import Network
from tnet.corpus.reading import open_corpus
from tnet.corpus.texts import require_texts, with_texts
from tnet.inference.results import hypothesis
from tnet.inference.scoring.error_rates import ErrorCounts
from tnet.speech.tokenizer import Tokenizer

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


def score_words(ops: Ops, network: Network, arguments: Namespace) -> None:
    corpus, source = with_texts(open_corpus(arguments.archive), arguments.text)
    features = NetworkInput(
        ops, require_texts(corpus, source) if source else corpus, network, arguments.network
    )
    orthography = Tokenizer(network.units).orthography if network.units else None
    total, by_speaker = ErrorCounts(), defaultdict[str, ErrorCounts](ErrorCounts)
    with recognizing(ops, network, features, search_options(arguments)) as recognized:
        for utterance in recognized:
            if utterance.text is None:
                raise TnetError(f"{corpus.name}: there are no transcripts to score against; give --text")
            total += (counts := ErrorCounts.of(utterance.text, hypothesis(utterance), orthography))
            if utterance.speaker:
                by_speaker[utterance.speaker] += counts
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
