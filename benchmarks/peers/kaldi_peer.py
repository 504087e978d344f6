"""Kaldi's filterbanks, and its trainer on the workloads that are plain sigmoid networks."""

import shutil
import struct
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy as np

from benchmarks.commands import call, wall_seconds
from benchmarks.peers.sharing import CORES
from benchmarks.workloads import SGD, Workload

NETWORKS = ("mlp", "dnn")
_TRAINER, FBANK = "nnet-train-frmshuff", "compute-fbank-feats"
_EPOCHS = 3  # that the long run has more than the short one


def installed() -> bool:
    return shutil.which(_TRAINER) is not None


def _run(folder: Path, *command: object) -> float:
    return wall_seconds(*command, folder=folder)


def _prototype(workload: Workload) -> str:
    widths = [workload.width, *(layer["units"] for layer in workload.hidden[::2]), workload.classes]
    functions = ["Sigmoid"] * (len(widths) - 2) + ["Softmax"]
    return "".join(
        f"<AffineTransform> <InputDim> {inputs} <OutputDim> {outputs} <BiasMean> 0 <BiasRange> 0 "
        f"<ParamStddev> {inputs**-0.5}\n<{function}> <InputDim> {outputs} <OutputDim> {outputs}\n"
        for (inputs, outputs), function in zip(pairwise(widths), functions, strict=True)
    )


def _write_tables(workload: Workload, stem: Path, steps: int) -> None:
    """An utterance for each step."""
    random = np.random.default_rng(0)
    with stem.with_suffix(".ark").open("wb") as features, stem.with_suffix(".post").open("w") as targets:
        for key in range(steps):
            x = random.standard_normal((workload.batch, workload.width), np.float32)
            features.write(b"u%d \0BFM " % key + struct.pack("<bibi", 4, len(x), 4, x.shape[1]) + x.tobytes())
            print(
                f"u{key}",
                *(f"[ {label} 1 ]" for label in random.integers(workload.classes, size=len(x))),
                file=targets,
            )


def prepare(workload: Workload, folder: Path) -> Callable[[], float]:
    """A call that measures frames a second, from the difference between a long run and one of a single step.

    That leaves out loading and saving the network, and the statistics that Kaldi prints.
    """
    steps = _EPOCHS * workload.cpu_steps
    (folder / "proto").write_text(_prototype(workload))
    _run(folder, "nnet-initialize", "proto", "first.nnet")
    _write_tables(workload, folder / "short", 1)
    _write_tables(workload, folder / "long", 1 + steps)
    # Kaldi sums the gradient over the batch, and its rate lacks the factor 1 - momentum.
    rate = SGD["learning_rate"] * (1 - SGD["momentum"]) / workload.batch
    options = [f"--learn-rate={rate}", f"--momentum={SGD['momentum']}", f"--l2-penalty={SGD['weight_decay']}"]
    options += [f"--minibatch-size={workload.batch}", "--use-gpu=no"]

    def seconds(stem: str) -> float:
        return _run(
            folder, _TRAINER, *options, f"ark:{stem}.ark", f"ark:{stem}.post", "first.nnet", "/dev/null"
        )

    return lambda: steps * workload.batch / (seconds("long") - seconds("short"))


def compute_fbank(clips: str, target: str) -> None:
    """Run a `compute-fbank-feats` on each core, without dither, which would slow it."""
    paths = sorted(Path(clips).iterdir())

    def compute(core: int) -> None:
        listed = Path(f"{target}.{core}.scp")
        listed.write_text("".join(f"{path.stem} {path}\n" for path in paths[core::CORES]), "utf-8")
        call(FBANK, "--dither=0", f"scp:{listed}", f"ark:{target}.{core}.ark", OPENBLAS_NUM_THREADS="1")

    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(compute, range(min(CORES, len(paths)))))
