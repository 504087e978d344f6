"""Train bundled recipes on the CPU, and print what --int8 costs: the table of docs/other-formats.md."""

import argparse
import tempfile
from pathlib import Path

import onnxruntime

import tnet
from tnet.cli import convert
from tnet.formats.hdf5.archive import Archive
from tnet.training.recipe.bundled import BUNDLED


def measured(network: Path, *flags: str) -> str:
    model = network.with_suffix(".onnx")
    if convert.main([str(network), str(model), *flags]):
        raise SystemExit(1)
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    with Archive(BUNDLED.parent / "data/demo_valid.h5") as archive:
        data = archive.read()
    correct = sum(
        (session.run(None, {"features": features.astype("float32")})[0].argmax(axis=1) == labels).sum()
        for (_, features), (_, labels) in zip(data.each(), data.each("labels"), strict=True)
    )
    return f"{correct / len(data.features):.2%} | {model.stat().st_size / 1000:,.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipes", nargs="*", default=["demo", "tdnn", "lstm"])
    print("| recipe | accuracy in float32 | size, kB | accuracy in int8 | size, kB |\n|---|---|---|---|---|")
    for name in parser.parse_args().recipes:
        with tempfile.TemporaryDirectory() as folder:
            tnet.train(name, output=folder, device="cpu")
            network = Path(folder, "final.h5")
            print(f"| `{name}` | {measured(network)} | {measured(network, '--int8')} |", flush=True)


if __name__ == "__main__":
    main()
