"""Measuring a model's errors on labelled or transcribed data."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tnet.api.arguments import READING, corpus_of, refuse_keywords, validated
from tnet.api.forwarding import SelectionOptions
from tnet.api.model import Model, runtime_of
from tnet.api.runtime import Runtime
from tnet.api.summaries import Summary
from tnet.api.word_errors import score_recognizer, score_texts
from tnet.base.errors import TnetError, located
from tnet.base.files import File, as_path
from tnet.corpus.hypotheses import Texts
from tnet.formats.hdf5.archive import Archive
from tnet.inference.decoding.selection import Selection
from tnet.inference.decoding.vocabulary import SearchOptions
from tnet.inference.scoring.breakdown import Breakdown, break_down
from tnet.speech.features import check_same
from tnet.speech.types import Corpus, Utterance

_CLASSES_SHOWN = 64
_CONFUSED = "label -> answer"
_SELECTING = ("penalty", "keep", "min_duration", "pad")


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


def _score_hypotheses(hypotheses: Any, details: Path | None, options: dict[str, Any]) -> Summary:
    text, speakers = options.pop("text", None), options.pop("speakers", None)
    refuse_keywords("--hypotheses are scored as they are written", options)
    are_several = isinstance(hypotheses, list | tuple) and not any(
        isinstance(item, Utterance) for item in hypotheses
    )
    sources = hypotheses if are_several else [hypotheses]
    if text is None or len(sources) not in (1, 2):
        raise TnetError("give the references with --text, and one or two files with --hypotheses")
    return score_texts(text, sources, speakers, details)


def score(
    model: Model | File | None = None,
    corpus: Any = None,
    *,
    hypotheses: Texts | Sequence[Texts] | None = None,
    details: File | None = None,
    device: str | None = None,
    precision: str | None = None,
    **options: Any,
) -> Summary:
    """Measure the errors of a model, or of any program's text, as `tnet-score` does.

    Args:
        model: A model, or its file.
        corpus: For a recogniser, utterances with transcripts, as `Model.recognize` takes them. For any other
            network, an archive, or a corpus with labels.
        hypotheses: In place of a model and a corpus: a file, a dictionary of texts by name, or recognised
            utterances; or a list of two of these, to compare them. `text` gives the references likewise.
        details: A file to write each utterance's aligned words to.
        device, precision: For a model's file, as in `load`.
        options: For a recogniser, those of `Model.recognize`. Otherwise `penalty`, `keep`, `min_duration`
            and `pad`.

    Returns:
        The figures, as attributes with the names that `--json` gives them.

    Example:
        >>> tnet.score(model, tnet.read_corpus("test/"), lm="sentences.txt").word_error_rate
        0.08
        >>> tnet.score(text="test/text", hypotheses=["ours.txt", "theirs.txt"]).p_value
        0.03
    """
    details = None if details is None else as_path(details)
    if hypotheses is not None and model is None and corpus is None:
        return _score_hypotheses(hypotheses, details, options)
    if hypotheses is not None or model is None or corpus is None:
        raise TnetError("give either a network and its data, or --text and --hypotheses")
    runtime = runtime_of(model, device, precision)
    if runtime.network.units:
        corpus, rest = corpus_of(corpus, options, transcribed=True)
        refuse_keywords(
            f"{runtime.name}: this is a recogniser", {name: rest.get(name) for name in _SELECTING}
        )
        return score_recognizer(runtime, corpus, validated(SearchOptions, rest), details)
    others = {name: options.pop(name, None) for name in (*READING, *SearchOptions.__annotations__)}
    refuse_keywords(f"{runtime.name}: this is no recogniser", others | {"details": details})
    chosen = validated(SelectionOptions, options)
    with runtime.lock:
        if not isinstance(corpus, Corpus):
            return _score_classes(runtime, as_path(corpus), chosen)
        from tnet.api.packing import pack

        with tempfile.TemporaryDirectory() as folder:
            archive = Path(folder, "corpus.h5")
            pack(archive, corpus, like=Model(runtime.network, "", ""), device=runtime.device)
            return _score_classes(runtime, archive, chosen)
