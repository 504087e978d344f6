"""Reporting word errors: of a recogniser, or of one or two programs' texts."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce
from operator import iadd
from pathlib import Path

from tnet.api.arguments import with_transcripts
from tnet.api.runtime import Runtime
from tnet.api.summaries import Summary
from tnet.base.errors import TnetError
from tnet.base.files import File, check_distinct, check_writable
from tnet.base.kinds import FileKind
from tnet.corpus.hypotheses import Texts, matched, read_references, read_texts
from tnet.corpus.texts import require_texts
from tnet.inference.decoding.vocabulary import SearchOptions
from tnet.inference.results import hypothesis, units_of
from tnet.inference.scoring.details import AlignedWords, write_details
from tnet.inference.scoring.error_rates import NOTHING, ErrorCounts, word_pairs
from tnet.inference.scoring.significance import SMALLEST_P, paired_p_value
from tnet.speech.text import Orthography
from tnet.speech.tokenizer import Tokenizer, scored_words
from tnet.speech.types import Corpus, Utterance

log = logging.getLogger(__name__)

_CONFUSIONS, _SPEAKERS_SHOWN = 10, 64
_SIGNIFICANT = 0.05
_AGREEMENT = "all transcripts are model-labelled, so these figures show how far two models differ, not errors"


def _word_figures(counts: ErrorCounts) -> dict[str, object]:
    rates = {"word_error_rate": counts.word_error_rate, "character_error_rate": counts.character_error_rate}
    return rates | {key: value for key, value in vars(counts).items() if key != "confusions"}


def _word_lines(total: ErrorCounts, speakers: list[tuple[str, ErrorCounts]]) -> Iterator[str]:
    yield (
        f"word error rate {total.word_error_rate:.2%}, words {total.words}, substitutions "
        f"{total.substitutions}, deletions {total.deletions}, insertions {total.insertions}"
    )
    yield f"character error rate {total.character_error_rate:.2%}, characters {total.characters}"
    yield f"utterances {total.utterances}, with errors {total.wrong_utterances}"
    shown = speakers[:_SPEAKERS_SHOWN]
    confused = {
        f"{wanted or NOTHING} -> {found or NOTHING}": count
        for (wanted, found), count in total.confusions.most_common(_CONFUSIONS)
    }
    width = max(map(len, ["said -> answer", *confused, *dict(shown)]))
    if shown:
        yield f"\n{'speaker':{width}} {'words':>9} {'errors':>9}"
    yield from (f"{name:{width}} {counts.words:9} {counts.word_error_rate:9.2%}" for name, counts in shown)
    if rest := len(speakers) - len(shown):
        yield f"and {rest} speakers with lower rates, whom --json lists"
    if confused:
        yield f"\n{'said -> answer':{width}} {'times':>9}"
    yield from (f"{pair:{width}} {count:9}" for pair, count in confused.items())


class _SystemErrors:
    """Adds up one system's errors. With `keeps_words`, it also keeps each utterance's alignment."""

    def __init__(self, orthography: Orthography | None, keeps_words: bool) -> None:
        self._orthography, self._keeps_words = orthography, keeps_words
        self._by_speaker = defaultdict[str | None, ErrorCounts](ErrorCounts)
        self.errors, self.aligned = list[int](), list[AlignedWords]()

    def add(self, reference: Utterance, answer: str) -> None:
        pairs = word_pairs(*scored_words(reference.text or "", answer, self._orthography))
        counts = ErrorCounts.of_pairs(pairs)
        self._by_speaker[reference.speaker] += counts
        self.errors.append(counts.errors)
        if self._keeps_words:
            self.aligned.append(AlignedWords(reference.id, pairs))

    def summary(self, note: str = "", **more: object) -> Summary:
        total = reduce(iadd, self._by_speaker.values(), ErrorCounts())
        speakers = [(name, counts) for name, counts in self._by_speaker.items() if name]
        speakers.sort(key=lambda item: -item[1].word_error_rate)
        return Summary(
            "\n".join(_word_lines(total, speakers)) + (note and f"\n\n{note}"),
            **_word_figures(total),
            **{key: value for key, value in more.items() if value},
            speakers=[{"name": name} | _word_figures(counts) for name, counts in speakers],
            confusions=[
                {"said": wanted, "answer": found, "times": count}
                for (wanted, found), count in total.confusions.most_common(_CONFUSIONS)
            ],
        )


def score_recognizer(
    runtime: Runtime, corpus: Corpus, search: SearchOptions, details: Path | None
) -> Summary:
    if corpus.is_audio:
        corpus = require_texts(with_transcripts(corpus), corpus.name)
    if details:
        check_distinct(details, [*corpus.files, search.lm, search.lexicon])
        check_writable(details, FileKind.TEXT)
    orthography = Tokenizer(units_of(runtime.network)).orthography
    references, by_model = (_SystemErrors(orthography, bool(details)) for _ in range(2))
    with runtime.recognized(corpus, search) as recognized:
        for utterance in recognized:
            if utterance.text is None:
                raise TnetError(f"{corpus.name}: there are no transcripts to score against; give --text")
            (by_model if utterance.model_labelled else references).add(utterance, hypothesis(utterance))
    scored, others = references if references.errors else by_model, len(by_model.errors)
    if others and references.errors:
        log.warning("%s: %d model-labelled utterance(s) are left out of the figures", corpus.name, others)
    elif others:
        log.warning("%s: %s", corpus.name, _AGREEMENT)
    if details:
        write_details(details, [scored.aligned])
    return scored.summary(_AGREEMENT if others and scored is by_model else "", model_labelled=others)


def _verdict(names: list[str], systems: list[_SystemErrors], p_value: float) -> str:
    (few, better), (many, worse) = sorted(zip((sum(system.errors) for system in systems), names, strict=True))
    shown = f"p = {p_value:.2g}" if p_value > SMALLEST_P else f"p < {SMALLEST_P:g}"
    return (
        f"{better} has {few} word errors and {worse} has {many}; by a paired test of the utterances, that "
        f"is {'unlikely to be' if p_value < _SIGNIFICANT else 'within'} chance ({shown})"
    )


def score_texts(
    text: Texts, hypotheses: Sequence[Texts], speakers: File | None, details: Path | None
) -> Summary:
    """Score one or two sets of hypotheses against references, and test two against each other."""
    references = read_references(text, speakers)
    corpora = [
        read_texts(source, f"hypotheses {number}", references.utterances)
        for number, source in enumerate(hypotheses, 1)
    ]
    # From the references alone, so that all systems are held to the same words.
    orthography = Orthography.of(utterance.text or "" for utterance in references)
    systems, summaries = [_SystemErrors(orthography, bool(details)) for _ in corpora], []
    for corpus, system in zip(corpora, systems, strict=True):
        answers = matched(corpus, references)
        for reference, answer in zip(references, answers, strict=True):
            system.add(reference, answer or "")
        summaries.append(system.summary(missing=answers.count(None)))
    if details:
        check_distinct(details, [path for corpus in (references, *corpora) for path in corpus.files])
        write_details(details, [system.aligned for system in systems])
    if len(systems) == 1:
        return summaries[0]
    p_value = paired_p_value(systems[0].errors, systems[1].errors)
    named = list(zip(names := [corpus.name for corpus in corpora], summaries, strict=True))
    return Summary(
        "\n\n".join(
            [*(f"== {name} ==\n{summary}" for name, summary in named), _verdict(names, systems, p_value)]
        ),
        hypotheses=[{"name": name} | summary.as_dict() for name, summary in named],
        p_value=p_value,
    )
