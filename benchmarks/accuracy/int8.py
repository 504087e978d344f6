"""Train bundled recipes on the CPU, and print what --int8 costs: the table of benchmarks/README.md."""

import argparse
import tempfile
from pathlib import Path

import onnxruntime

import tnet
from benchmarks.commands import call
from tnet.formats.hdf5.archive import Archive
from tnet.training.recipe.bundled import BUNDLED


def accuracy_and_size(network: Path, *flags: str) -> str:
    """Export a network to ONNX, and return its accuracy and size as two cells of the table."""
    model = network.with_suffix(".onnx")
    call("tnet-convert", network, model, *flags)
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    with Archive(BUNDLED.parent / "data/demo_valid.h5") as archive:
        data = archive.read()
    correct = sum(
        (session.run(None, {"features": features.astype("float32")})[0].argmax(axis=1) == labels).sum()
        for (_, features), (_, labels) in zip(data.each(), data.each("labels"), strict=True)
    )
    return f"{correct / len(data.features):.2%} | {model.stat().st_size / 1000:,.0f}"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recipes", nargs="*", default=["demo", "tdnn", "lstm"])


def run(arguments: argparse.Namespace) -> None:
    print("| recipe | accuracy in float32 | size, kB | accuracy in int8 | size, kB |\n|---|---|---|---|---|")
    for name in arguments.recipes:
        with tempfile.TemporaryDirectory() as folder:
            tnet.train(name, output=folder, device="cpu")
            network = Path(folder, "final.h5")
            print(
                f"| `{name}` | {accuracy_and_size(network)} | {accuracy_and_size(network, '--int8')} |",
                flush=True,
            )
