"""Descriptions of networks and archives."""

from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from tnet.components.base import Parameter
from tnet.components.network import Network
from tnet.formats.hdf5.archive import Archive
from tnet.speech.features import FeatureSettings

_NAMES_SHOWN = 50


class Summary(SimpleNamespace):
    """What a command reports. Its attributes are the keys of `--json`, and `str` gives the command's text."""

    __slots__ = ("_text",)

    def __init__(self, text: str = "", /, **figures: Any) -> None:
        super().__init__(**figures)
        self._text = text

    def __str__(self) -> str:
        return self._text

    def __reduce__(self) -> tuple[Any, ...]:
        return Summary, (self._text,), vars(self)

    def as_dict(self) -> dict[str, Any]:
        return dict(vars(self))


def _statistics(parameter: Parameter) -> dict[str, Any]:
    flat = parameter.value.ravel()
    mean = float(flat.mean(dtype=np.float64))
    square = float(np.einsum("i,i", flat, flat, dtype=np.float64)) / flat.size
    spread = {"std": max(0, square - mean**2) ** 0.5, "min": float(flat.min()), "max": float(flat.max())}
    return {"shape": list(parameter.value.shape), "mean": mean, **spread}


def _settings(audio: FeatureSettings | None) -> Any:
    return audio and audio.as_dict()


def network_facts(network: Network) -> dict[str, Any]:
    return {
        "kind": "network",
        "inputs": network.input_width,
        "outputs": network.output_width,
        "parameters": sum(parameter.value.size for parameter in network.parameters() if parameter.learns),
        "classes": network.classes,
        "audio": _settings(network.audio),
        "priors": None if network.priors is None else network.priors.tolist(),
        **({"output_nodes": nodes.outputs, "nodes": nodes.names} if (nodes := network.nodes) else {}),
        "layers": [
            {
                "name": name,
                "type": layer.kind,
                "inputs": layer.input_width,
                "outputs": layer.output_width,
                "parameters": {key: _statistics(parameter) for key, parameter in layer.parameters.items()},
            }
            for name, layer in zip(network.names, network.layers, strict=True)
        ],
    }


def archive_facts(path: Path) -> dict[str, Any]:
    with Archive(path) as archive:
        speakers = archive.speakers()
        return {
            "kind": "archive",
            "utterances": archive.utterances,
            "frames": archive.frames,
            "width": archive.width,
            "frame_shift": archive.frame_shift,
            "speakers": speakers and len(set(speakers)),
            "model_labelled": sum(archive.model_labelled() or ()) or None,
            "classes": archive.classes,
            "audio": _settings(archive.audio),
            "datasets": {
                name: f"{dataset.dtype} {dataset.shape}" for name, dataset in archive.datasets.items()
            },
        }


def as_lines(facts: dict[str, Any]) -> str:
    shown = {
        key: value for key, value in facts.items() if value is not None and key not in ("layers", "datasets")
    }
    if classes := facts.get("classes"):
        more = " ..." if len(classes) > _NAMES_SHOWN else ""
        shown["classes"] = f"{len(classes)} ({' '.join(classes[:_NAMES_SHOWN])}{more})"
    shown |= {key: " ".join(facts[key]) for key in ("output_nodes", "nodes") if key in facts}
    if audio := facts.get("audio"):
        shown["audio"] = ", ".join(f"{key}={value}" for key, value in audio.items() if value is not None)
    if count := shown.pop("model_labelled", None):
        shown["transcripts"] = f"{count} of {facts['utterances']} are model-labelled"
    if "priors" in shown:
        shown["priors"] = "stored"
    return "\n".join(f"{key}: {value}" for key, value in (shown | facts.get("datasets", {})).items())


def as_table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def layer_table(network: Network) -> str:
    rows: list[tuple[str, ...]] = [("layer", "type", "inputs", "outputs", "parameters")]
    for layer in network_facts(network)["layers"]:
        cells = (layer["name"], layer["type"], str(layer["inputs"]), str(layer["outputs"]))
        lines = [
            f"{key} {'x'.join(map(str, figures['shape']))}: "
            + ", ".join(f"{name} {figures[name]:.3g}" for name in ("mean", "std", "min", "max"))
            for key, figures in layer["parameters"].items()
        ]
        rows += [(*(cells if index == 0 else ("",) * 4), line) for index, line in enumerate(lines or [""])]
    return as_table(rows)
