"""Measuring a model's errors on labelled or transcribed data."""

import logging
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from functools import reduce
from operator import iadd
from pathlib import Path
from typing import Any

from tnet.api.arguments import READING, corpus_of, refuse_keywords, validated, with_transcripts
from tnet.api.forwarding import SelectionOptions
from tnet.api.model import Model, runtime_of
from tnet.api.runtime import Runtime
from tnet.api.summaries import Summary
from tnet.base.errors import TnetError, located
from tnet.base.files import File, as_path
from tnet.corpus.texts import require_texts
from tnet.formats.hdf5.archive import Archive
from tnet.inference.decoding.selection import Selection
from tnet.inference.decoding.vocabulary import SearchOptions
from tnet.inference.results import hypothesis, units_of
from tnet.inference.scoring.breakdown import Breakdown, break_down
from tnet.inference.scoring.error_rates import ErrorCounts
from tnet.speech.features import check_same
from tnet.speech.tokenizer import Tokenizer
from tnet.speech.types import Corpus

log = logging.getLogger(__name__)

_CONFUSIONS, _CLASSES_SHOWN, _SPEAKERS_SHOWN = 10, 64, 64
_CONFUSED = "label -> answer"
_SELECTING = ("penalty", "keep", "min_duration", "pad")
_AGREEMENT = "all transcripts are model-labelled, so these figures show how far two models differ, not errors"
_NOTHING = "***"  # as NIST's and Kaldi's tools write it


def _counted(values: Any, unit: str) -> dict[str, Any]:
    return {unit if key == "frames" else key: value for key, value in asdict(values).items()}


def _class_figures(breakdown: Breakdown, unit: str) -> dict[str, object]:
    figures: dict[str, object] = {
        "classes": [_counted(item, unit) for item in breakdown.classes],
        "confusions": [_counted(item, unit) for item in breakdown.confusions],
    }
    if unit != "frames":
        figures["worst"] = [vars(mistake) for mistake in breakdown.worst]
    if breakdown.phones:
        figures |= {"phone_error_rate": breakdown.phone_errors / breakdown.phones, "phones": breakdown.phones}
    if detection := breakdown.detection:
        figures |= {"detected": detection.classes, **detection.figures()}
    return figures


def _class_lines(breakdown: Breakdown, unit: str) -> Iterator[str]:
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
    names = [item.name for item in shown] + [
        f"{item.label} -> {item.answer}" for item in breakdown.confusions
    ]
    width, digits = max(map(len, [_CONFUSED, *names])), max(9, len(unit))
    yield f"\n{'class':{width}} {unit:>{digits}} {'accuracy':>9}"
    yield from (f"{item.name:{width}} {item.frames:{digits}} {item.accuracy:9.2%}" for item in shown)
    if rest := len(breakdown.classes) - len(shown):
        yield f"and {rest} rarer classes, which --json lists"
    if breakdown.confusions:
        yield f"\n{_CONFUSED:{width}} {unit:>{digits}}"
    for name, confusion in zip(names[len(shown) :], breakdown.confusions, strict=True):
        yield f"{name:{width}} {confusion.frames:{digits}}"
    if breakdown.worst:
        yield "\nthe worst recordings:"
    for worst in breakdown.worst:
        yield (
            f"{worst.name}: {worst.label} ({worst.label_probability:.1%}) "
            f"was taken for {worst.answer} ({worst.probability:.1%})"
        )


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
        f"{wanted or _NOTHING} -> {found or _NOTHING}": count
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


def _score_words(runtime: Runtime, corpus: Corpus, search: SearchOptions) -> Summary:
    if corpus.is_audio:
        corpus = require_texts(with_transcripts(corpus), corpus.name)
    orthography = Tokenizer(units_of(runtime.network)).orthography
    # Each speaker's counts, apart for the references and for the model-labelled transcripts.
    references, by_model = (defaultdict[str | None, ErrorCounts](ErrorCounts) for _ in range(2))
    with runtime.recognized(corpus, search) as recognized:
        for utterance in recognized:
            if utterance.text is None:
                raise TnetError(f"{corpus.name}: there are no transcripts to score against; give --text")
            counts = ErrorCounts.of(utterance.text, hypothesis(utterance), orthography)
            (by_model if utterance.model_labelled else references)[utterance.speaker] += counts
    by_speaker, others = references or by_model, sum(counts.utterances for counts in by_model.values())
    if others and references:
        log.warning("%s: %d model-labelled utterance(s) are left out of the figures", corpus.name, others)
    elif others:
        log.warning("%s: %s", corpus.name, _AGREEMENT)
    total = reduce(iadd, by_speaker.values(), ErrorCounts())
    speakers = [(name, counts) for name, counts in by_speaker.items() if name]
    speakers.sort(key=lambda item: -item[1].word_error_rate)
    return Summary(
        "\n".join([*_word_lines(total, speakers), *[f"\n{_AGREEMENT}"] * bool(others and not references)]),
        **_word_figures(total),
        **({"model_labelled": others} if others else {}),
        speakers=[{"name": name} | _word_figures(counts) for name, counts in speakers],
        confusions=[
            {"said": wanted, "answer": found, "times": count}
            for (wanted, found), count in total.confusions.most_common(_CONFUSIONS)
        ],
    )


def _score_classes(runtime: Runtime, path: Path, chosen: SelectionOptions) -> Summary:
    from tnet.training.loop.scoring import score_archive  # only here, to spare a recogniser's start

    ops, network = runtime.ops(), runtime.network
    with Archive(path) as archive, located(f"{runtime.name} on {path}"):
        check_same(archive.audio, network.audio, "the network")
    selection = chosen.selection(network)
    totals = score_archive(ops, network, path)
    breakdown = break_down(ops, network, path, chosen.penalty, selection)
    if selection != Selection() and not (breakdown and breakdown.detection):
        raise TnetError(
            f"{runtime.name}: missed and false-alarm time need one softmax, and either two classes or "
            "--keep; name the classes to detect, or leave out --keep, --min-duration and --pad"
        )
    unit = "utterances" if network.timing.pools else "frames"
    figures = {
        key: value for key, value in _counted(totals, unit).items() if value is not None or key == "accuracy"
    }
    lines = [f"{totals}, {unit} {totals.frames}", *(_class_lines(breakdown, unit) if breakdown else ())]
    return Summary("\n".join(lines), **figures, **(_class_figures(breakdown, unit) if breakdown else {}))


def score(
    model: Model | File,
    corpus: Any,
    *,
    device: str | None = None,
    precision: str | None = None,
    **options: Any,
) -> Summary:
    """Measure a model's errors, as `tnet-score` does.

    Args:
        model: A model, or its file.
        corpus: For a recogniser, utterances with transcripts, as `Model.recognize` takes them. For any other
            network, an archive, or a corpus with labels.
        device, precision: For a model's file, as in `load`.
        options: For a recogniser, those of `Model.recognize`. Otherwise `penalty`, `keep`, `min_duration`
            and `pad`.

    Returns:
        The figures, as attributes with the names that `--json` gives them.

    Example:
        >>> tnet.score(model, tnet.read_corpus("test/"), lm="sentences.txt").word_error_rate
        0.08
    """
    runtime = runtime_of(model, device, precision)
    if runtime.network.units:
        corpus, rest = corpus_of(corpus, options, transcribed=True)
        refuse_keywords(
            f"{runtime.name}: this is a recogniser", {name: rest.get(name) for name in _SELECTING}
        )
        return _score_words(runtime, corpus, validated(SearchOptions, rest))
    others = {name: options.pop(name, None) for name in (*READING, *SearchOptions.__annotations__)}
    refuse_keywords(f"{runtime.name}: this is no recogniser", others)
    chosen = validated(SelectionOptions, options)
    with runtime.lock:
        if not isinstance(corpus, Corpus):
            return _score_classes(runtime, as_path(corpus), chosen)
        from tnet.api.packing import pack

        with tempfile.TemporaryDirectory() as folder:
            archive = Path(folder, "corpus.h5")
            pack(archive, corpus, like=Model(runtime.network, "", ""), device=runtime.device)
            return _score_classes(runtime, archive, chosen)
