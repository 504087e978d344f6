"""The start and the memory of a run on a folder of shards, as the data grows tenfold."""

import json
import re
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np

import tnet
from benchmarks.commands import call
from benchmarks.sections.base import Measured, Rows, Run, Section
from benchmarks.steps import first_step
from benchmarks.tables import markdown
from benchmarks.timing import isolated
from benchmarks.tnet_side import peak_memory
from tnet.backends import open_device
from tnet.formats.hdf5 import archive
from tnet.speech.features import AudioSettings
from tnet.speech.frames import FrameBatch, no_frames, offsets_of
from tnet.training.recipe.settings import load_recipe

_HOURS, _SHARD_HOURS = (3, 30), 3
_BINS, _WORDS, _WORDS_A_FRAME, _UTTERANCES_A_SPEAKER = 80, 20_000, 0.027, 20
#: The data's path through `recognizer-large`, with next to no network, so that an epoch is quick.
_NETWORK = [
    {"type": "splice", "context": 3},
    "normalize",
    {"type": "subsample", "factor": 8},
    "linear",
    "softmax",
]
_OVERRIDES = [f"network={json.dumps(_NETWORK)}", "data.memory=200MB", "schedule.epochs=1"]


def _speakers(shard: int) -> Iterator[FrameBatch]:
    """Make a shard's utterances of 4 to 16 seconds: noise, with made-up words of a language's frequencies."""
    random, frames = np.random.default_rng(0), 0
    words = ["".join(random.choice(list("etaoinshrdlucmfwyp"), random.integers(2, 8))) for _ in range(_WORDS)]
    shares, random = 1 / np.arange(1, _WORDS + 1), np.random.default_rng([1, shard])
    noise = random.standard_normal((1600 * _UTTERANCES_A_SPEAKER, _BINS), np.float32)
    head = no_frames("noise", _BINS, AudioSettings(num_mel_bins=_BINS))
    while frames < _SHARD_HOURS * 360_000:
        lengths, speaker = random.integers(400, 1600, _UTTERANCES_A_SPEAKER), f"{shard}-{frames}"
        said = (
            random.choice(_WORDS, int(_WORDS_A_FRAME * length), p=shares / shares.sum()) for length in lengths
        )
        yield replace(
            head,
            columns={"features": noise[: lengths.sum()]},
            offsets=offsets_of(lengths),
            names=[f"{speaker}-{number}" for number in range(len(lengths))],
            speakers=[speaker] * len(lengths),
            transcripts=[" ".join(words[number] for number in numbers) for numbers in said],
        )
        frames += int(lengths.sum())


def seconds_to_start(overrides: list[str], device: str) -> float:
    """Return the CPU time of this process at the end of the first step. Other work does not change that."""
    first_step(load_recipe("recognizer-large", overrides), open_device(device))
    return time.process_time()


def peak_of_an_epoch(overrides: list[str], device: str, output: Path) -> int:
    tnet.train("recognizer-large", overrides, output=output, device=device)
    return peak_memory()


def measure(run: Run) -> Measured:
    (folder := run.folder / "shards").mkdir()
    overrides = [f"data.train={folder}", *_OVERRIDES]
    for hours in _HOURS:
        for shard in range(len(list(folder.iterdir())), hours // _SHARD_HOURS):
            archive.write(_speakers(shard), folder / f"{shard:02}.h5")
        checked = call("tnet-train", "recognizer-large", *overrides, "--check", "--device", run.device)
        said = re.findall(r"([\d,]+) MB at the peak", checked)[0]
        peak = isolated("sections.shards.peak_of_an_epoch", overrides, run.device, run.folder / str(hours))
        starts = [
            isolated("sections.shards.seconds_to_start", overrides, run.device) for _ in range(run.rounds)
        ]
        figures = {"cpu_seconds": round(median(starts), 1), "peak_megabytes": round(peak / 1e6)}
        yield f"{hours} hours", figures | {"checked_megabytes": int(said.replace(",", ""))}


def table(rows: Rows) -> str:
    heads = ["shards of", "to the first step, CPU s", "peak of memory, MB", "by `--check`, MB"]
    return markdown(heads, [[name, *map(str, row.values())] for name, row in rows.items()])


SHARDS = Section("Shards", ("cpu",), measure, table)
