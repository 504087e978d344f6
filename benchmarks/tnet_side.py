"""tnet on the reference workloads, through the real trainer and the real commands."""

import json
import logging
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

import tnet
from benchmarks import steps
from benchmarks.timing import REPEATS, seconds_per_call
from benchmarks.workloads import INFERENCE_BATCH, PRODUCT_SIDE, Workload
from tnet.backends import open_device
from tnet.cli import forward, pack
from tnet.training.recipe.settings import load_recipe


def describe_device(device: str) -> str:
    return open_device(device).description.removesuffix(" (fp32)")


def _epochs(recipe: Any, device: str, precision: str) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        tnet.train(recipe, output=folder, device=device, precision=precision)
        return list(map(json.loads, Path(folder, "metrics.jsonl").read_text().splitlines()))


def frames_per_second(workload: Workload, archive: Path, device: str, precision: str) -> float:
    epochs = _epochs(workload.recipe(archive, 1 + REPEATS), device, precision)
    return float(median(epoch["frames"] / epoch["seconds"] for epoch in epochs[1:]))


def peak_memory() -> int:
    """Of this process, in bytes. `getrusage` would count the process that started it too."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return 1024 * int(status["VmHWM"].split()[0])


def second_epoch(
    workload: Workload, archive: Path, memory: str, device: str, precision: str
) -> tuple[int, float, int]:
    """Its frames and seconds under a budget for the data, and the peak of memory."""
    recipe = workload.recipe(archive, 2)
    recipe["data"]["memory"] = memory
    epoch = _epochs(recipe, device, precision)[1]
    return epoch["frames"], epoch["seconds"], peak_memory()


def demo_accuracy(device: str, precision: str) -> float:
    """On the validation set, of the network that is kept."""
    return float(
        [epoch for epoch in _epochs("demo", device, precision) if epoch["accepted"]][-1]["valid_accuracy"]
    )


def rates(device: str, precision: str) -> tuple[float, float]:
    measured = steps.rates(open_device(device, precision), PRODUCT_SIDE[device])
    return measured.flops, measured.bytes


def floors(workload: Workload, archive: Path, device: str, precision: str) -> tuple[float, float, int, int]:
    """A step's seconds, their share in products, their operations, and the bytes that its ops must move."""
    step = steps.first_step(load_recipe(workload.recipe(archive, 1)), open_device(device, precision))
    whole, products = steps.time_parts(step, [[call for call in step.calls if call.products]], 5)
    flops, traffic = sum(call.flops for call in step.calls), sum(call.traffic for call in step.calls)
    return whole, products / whole, flops, traffic


def save_untrained(workload: Workload, archive: Path, path: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        tnet.train(workload.recipe(archive, 0), output=folder, device="cpu").save(path)


def forward_speed(network: Path, archive: Path, frames: int, device: str) -> float:
    """All of `tnet-forward` but Python's start: loading the network, reading, computing and writing."""
    logging.disable(logging.INFO)
    output, start = archive.with_name("posteriors.h5"), time.perf_counter()
    if forward.main([str(network), str(archive), str(output), "--device", device]):
        raise RuntimeError("tnet-forward failed")
    seconds = time.perf_counter() - start
    output.unlink()
    return frames / seconds


def packing_seconds(
    model: Path, layer: int, source: Path, target: Path, device: str, precision: str
) -> float:
    """All of `tnet-pack` but Python's start."""
    logging.disable(logging.INFO)
    flags = [
        "--features",
        f"encoder,model={model},layer={layer}",
        "--device",
        device,
        "--precision",
        precision,
    ]
    start = time.perf_counter()
    if pack.main([str(source), str(target), *flags]):
        raise RuntimeError("tnet-pack failed")
    return time.perf_counter() - start


def model_speed(network: Path, device: str, batches: int) -> float:
    """`Model.forward`, on the peers' terms."""
    model = tnet.load(network, device=device)
    x = np.random.default_rng(0).standard_normal((INFERENCE_BATCH, model.input_width), np.float32)
    return INFERENCE_BATCH / seconds_per_call(lambda: model.forward(x), lambda: None, batches)


def call_seconds(command: str, *words: str) -> float:
    """Do in Python what a command does with these words, from loading the model on."""
    start = time.perf_counter()
    if command == "tnet-pack":
        tnet.pack(words[1], tnet.read_corpus(words[0]), extractor=words[3] if words[2:] else None)
    else:
        {"tnet-transcribe": tnet.transcribe, "tnet-forward": tnet.forward}[command](*words)
    return time.perf_counter() - start
