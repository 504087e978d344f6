"""Run the bundled recipes on the CPU, and print the table of benchmarks/README.md."""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import yaml

from benchmarks.commands import call, wall_seconds
from tnet.formats.hdf5.archive import Archive
from tnet.training.recipe.bundled import BUNDLED, recipes_in

SCRIPTS = Path(__file__).parents[2] / "scripts"


def result(run: Path) -> str:
    epochs = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    if "valid_perplexity" in epochs[0]:
        return f"perplexity {min(epoch['valid_perplexity'] for epoch in epochs):.1f}"
    if "valid_character_error_rate" in epochs[0]:
        return f"{min(epoch['valid_character_error_rate'] for epoch in epochs):.1%} of characters wrong"
    return f"{max(epoch['valid_accuracy'] for epoch in epochs):.1%}"


def onnx_difference(run: Path) -> float:
    """Return the largest difference between ONNX Runtime and tnet-forward on the validation archive."""
    data = yaml.safe_load((run / "recipe.yaml").read_text())["data"]
    (valid,) = data["valid"] if isinstance(data["valid"], list) else data["train"]
    call("tnet-convert", run / "final.h5", run / "final.onnx")
    call("tnet-forward", run / "final.h5", valid, run / "outputs.npz", "--device", "cpu")
    session = onnxruntime.InferenceSession(run / "final.onnx", providers=["CPUExecutionProvider"])
    dtype = np.int64 if "int64" in session.get_inputs()[0].type else np.float32
    with Archive(Path(valid)) as archive, np.load(run / "outputs.npz") as outputs:
        return max(
            float(abs(session.run(None, {"features": features.astype(dtype)})[0] - outputs[name]).max())
            for name, features in archive.read().each()
        )


def row(name: str, folder: Path) -> str:
    """Train a recipe, with its later stages if it has any, and return its row of the table."""
    if any(BUNDLED.glob(f"stages/{name}-*")):
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        seconds = wall_seconds(SCRIPTS / f"{name}.sh", folder, "--device", "cpu", PATH=path)
    else:
        seconds = wall_seconds("tnet-train", name, "--output", folder / name, "--device", "cpu")
    runs = sorted(folder.iterdir())  # by name, which is the order of the stages
    return f"| `{name}` | {result(runs[-1])} | {seconds:.0f} | {max(map(onnx_difference, runs)):.0e} |"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    usual = [name for name in recipes_in(BUNDLED) if name != "recognizer-large"]
    parser.add_argument("names", nargs="*", default=usual, help="default: all that suit the bundled data")


def run(arguments: argparse.Namespace) -> None:
    print("| recipe | held-out result | seconds | ONNX difference |\n|---|---|---|---|")
    for name in arguments.names:
        with tempfile.TemporaryDirectory() as folder:
            print(row(name, Path(folder)), flush=True)
