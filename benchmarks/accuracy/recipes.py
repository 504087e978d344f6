"""Run the bundled recipes on the CPU, and print the table of docs/bundled-recipes.md."""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
import yaml

from benchmarks.commands import call
from tnet.formats.hdf5.archive import Archive
from tnet.training.recipe.bundled import BUNDLED, recipes_in


def result(run: Path) -> str:
    epochs = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    if "valid_perplexity" in epochs[0]:
        return f"perplexity {min(each['valid_perplexity'] for each in epochs):.1f}"
    if "valid_character_error_rate" in epochs[0]:
        return f"{min(each['valid_character_error_rate'] for each in epochs):.1%} of characters wrong"
    return f"{max(each['valid_accuracy'] for each in epochs):.1%}"


def onnx_difference(run: Path) -> float:
    """The largest between ONNX Runtime and tnet-forward, over the archive that holds the validation data."""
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
    script, start = Path(__file__).with_name(f"{name}.sh"), time.perf_counter()
    if any(BUNDLED.glob(f"stages/{name}-*")):
        call(script, folder, "--device", "cpu")
    else:
        call("tnet-train", name, "--output", folder / name, "--device", "cpu")
    seconds = time.perf_counter() - start
    runs = sorted(folder.iterdir())  # by name, which is the order of the stages
    return f"| `{name}` | {result(runs[-1])} | {seconds:.0f} | {max(map(onnx_difference, runs)):.0e} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(recipes_in(BUNDLED)), help="default: all")
    names = parser.parse_args().names
    print("| recipe | held-out result | seconds | ONNX difference |\n|---|---|---|---|")
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            print(row(name, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
