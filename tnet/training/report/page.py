"""Puts the report's page together."""

import math
import statistics
from collections.abc import Callable, Iterator, Sequence

from tnet.base.options import as_plain
from tnet.components.network import Network
from tnet.training.report.answers import transcriptions, worst_recordings
from tnet.training.report.confusion import confusion
from tnet.training.report.curves import Point, chart
from tnet.training.report.drawing import page, table
from tnet.training.report.sample import Sample
from tnet.training.report.setup import duration
from tnet.training.report.state import Line, RunState
from tnet.training.report.utterance import utterance
from tnet.training.wording import epoch_text, plural

Metrics = Sequence[Line]

_SCORES = {
    "accuracy": ("accuracy", ".2%"),
    "error_rate": ("word errors", ".1%"),
    "perplexity": ("perplexity", ".4g"),
    "loss": ("loss", ".4g"),
}
_SHARING = (
    '<p class="aside">Before you share this page: it holds no audio, but it may name speakers, recordings '
    "and classes, quote words of the data, and picture a few seconds of one voice.</p>"
)
_NOT_SHOWN = (
    "layers",
    "name",
    "init",
    "learning_rate_factor",
    "units",
    "branches",
    "input_shape",
    "vectors",
    "words",
)


def render(title: str, network: Network, state: RunState, sample: Sample | None, setup: str = "") -> str:
    """Return the report as HTML. `sample` is of the best network; `setup` comes from `describe_setup`."""
    progress = state.progress
    metrics = [
        {**line, "speed": line["frames"] / line["seconds"] if line["seconds"] else None}
        for line in progress.metrics
    ]
    body = [
        state.notes(),
        f'<div class="charts">{"".join(_charts(network, metrics))}</div>',
        f'<div class="charts">{setup}</div>',
        transcriptions(progress.answers) if progress.answers else "",
        *(_sample(network, metrics, sample) if sample else ()),
        _layers(network),
        _SHARING,
    ]
    return page(title, "training", _figures(network, metrics, state.shown), "\n".join(body))


def _unit(network: Network) -> str:
    """Return what the figures count."""
    return "utterances" if network.timing.pools else "frames"


def _points(metrics: Metrics, key: str, marks_rejected: bool = True) -> list[Point]:
    """Return the finite values of one metric."""
    return [
        Point(line["epoch"], line[key], line["accepted"] or not marks_rejected)
        for line in metrics
        if line.get(key) is not None and math.isfinite(line[key])
    ]


def _short(value: float) -> str:
    """Write a number with four digits, and k or M if it is large."""
    size, unit = next(
        (prefix for prefix in ((1e6, "M"), (1e3, "k")) if 1e9 > abs(value) >= prefix[0]), (1, "")
    )
    return f"{value / size:.4g}{unit}"


def _percent(value: float) -> str:
    return f"{100 * value:.4g}%"


def _figures(network: Network, metrics: Metrics, shown: Line | None) -> Iterator[tuple[str, str]]:
    """Yield the figures at the head of the page. The scores are all of the `shown` epoch."""
    part, word = ("valid", "validation") if _points(metrics, "valid_loss") else ("train", "training")
    for key, (name, form) in _SCORES.items():
        for point in _points([shown] if shown else [], f"{part}_{key}"):
            yield format(point.value, form), f"{word} {name}, epoch {epoch_text(point.epoch)}"
    rejected = sum(not line["accepted"] for line in metrics)
    count = sum(isinstance(line["epoch"], int) for line in metrics)
    epochs = "epoch" if count == 1 else "epochs"
    yield str(count), f"{epochs}, {rejected} rejected" if rejected else epochs
    speeds = [point.value for point in _points(metrics, "speed")]
    if speeds:
        yield duration(sum(line["seconds"] for line in metrics)), "in training"
        yield f"{statistics.median(speeds):,.0f}", f"{_unit(network)} a second"
    yield (
        f"{sum(parameter.value.size for parameter in network.parameters() if parameter.learns):,}",
        "parameters",
    )


def _charts(network: Network, metrics: Metrics) -> Iterator[str]:
    def both(key: str) -> dict[str, list[Point]]:
        return {"training": _points(metrics, f"train_{key}"), "validation": _points(metrics, f"valid_{key}")}

    yield chart("Loss", both("loss"), _short)
    yield chart("Accuracy", both("accuracy"), _percent)
    errors = {"words": "valid_error_rate", "characters": "valid_character_error_rate"}
    yield chart(
        "Validation errors", {name: _points(metrics, key) for name, key in errors.items()}, _percent, True
    )
    for title, key in (("Learning rate", "learning_rate"), (f"{_unit(network).title()} a second", "speed")):
        yield chart(title, {"plain": _points(metrics, key, marks_rejected=False)}, _short, from_zero=True)


def _namer(names: list[str] | None) -> Callable[[int], str]:
    return names.__getitem__ if names else str


def _sample(network: Network, metrics: Metrics, sample: Sample) -> Iterator[str]:
    """Yield the sections that show the best network at work on a sample."""
    if not sample.frames:
        return
    part = "" if not metrics else "validation " if _points(metrics, "valid_loss") else "training "
    count = plural(sample.utterances, "utterance")
    taken = f"the first {sample.frames:,} frames of the {part}data, in {count}"
    taken = f"{count} of the {part}data" if network.timing.pools else taken
    yield f'<p class="aside">What follows is the best network so far on a sample: {taken}.</p>'
    name = _namer(network.units.symbols if network.units else network.classes)
    word = _namer(network.classes if network.vocabulary == network.output_width else None)
    if sample.excerpt:
        yield utterance(sample.excerpt, name, word if network.vocabulary else None)
    blocks = len(network.softmax.blocks) if network.softmax else 1
    for number, task in sample.tasks.items():
        title = f"Confusions in block {number + 1} of {blocks}" if blocks > 1 else "Confusions"
        yield confusion(title, task, name, _unit(network))
    if sample.worst:
        yield worst_recordings(sample.worst)


def _layers(network: Network) -> str:
    """Return the section with the table of layers."""
    rows = []
    for name, layer in zip(network.names, network.layers, strict=True):
        count = sum(parameter.value.size for parameter in layer.parameters.values() if parameter.learns)
        notes = [
            key if value is True else f"{key} {value}"
            for key, value in as_plain(layer).items()
            if value and key not in _NOT_SHOWN
        ]
        if "layers" in as_plain(layer):
            notes.append("around " + " + ".join(inner.kind for inner in layer.inner()))
        if count and not layer.rate_factor:
            notes.insert(0, "frozen")
        outputs = "x".join(map(str, layer.output_shape or [layer.output_width]))
        rows.append(
            (name, layer.kind, ", ".join(notes), layer.input_width, outputs, f"{count:,}" if count else "")
        )
    heads = ("layer", "type", "options", "inputs", "outputs", "parameters")
    return f'<section><h2>Layers</h2><div class="scroll">{table(heads, rows, "layers")}</div></section>'
