"""Whole commands and Python calls beside the fastest peer, on one second of sound and on much."""

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import soundfile

import tnet
from benchmarks.commands import call, wall_seconds
from benchmarks.peers import kaldi_peer
from benchmarks.sections.base import Measured, Rows, Run, Section
from benchmarks.tables import markdown
from benchmarks.timing import isolated, worker
from benchmarks.workloads import WORKLOADS
from tnet.corpus.samples import mono_samples
from tnet.formats.onnx.sherpa import USUAL_FEATURES

_RATE, _DISTINCT_CLIPS, _FRAMES_A_SECOND = 16_000, 200, 100
_MINUTE, _HOUR = 60, 3600
_TRIAL_SHARE = 30  # a peer's modes are compared on this part of the large input
_WAV2VEC2 = "facebook/wav2vec2-base-960h"
_ENCODERS = {
    "wav2vec 2.0": (_WAV2VEC2, 6),
    "Whisper small": ("openai/whisper-small", 8),
    "w2v-BERT 2.0": ("facebook/w2v-bert-2.0", 16),
}
_SHARING = ("files", "threads")


@dataclass(frozen=True)
class Job:
    """`command` and each of the `modes` take the input and then the output, which go in place of `...`."""

    title: str
    command: Sequence[object]
    suffix: str  # of the output
    inputs: Callable[[int], Path]  # makes an input of so many seconds
    seconds: int  # of the large input
    peer: str
    modes: Sequence[Sequence[object]] = field(default_factory=list)


class Inputs:
    """Makes recordings of any length from the speech that comes with tnet."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.sample = folder, folder / "sample"
        call("tnet-sample", self.sample)
        blocks: list[Any] = []
        for utterance in tnet.read_corpus(self.sample / "corpus"):
            with utterance.audio.source.opened() as reader:
                blocks += mono_samples(reader, _RATE)
        self._speech = np.concatenate(blocks).clip(-32768, 32767).astype(np.int16)

    def recordings(self, shortest: int, longest: int, total: int) -> Path:
        """Give a folder with `total` seconds. Beyond some hundred, the files are links to the first ones."""
        folder, random, lengths = self.folder / f"{longest}-{total}", np.random.default_rng(0), list[float]()
        if folder.exists():
            return folder
        folder.mkdir()
        distinct = random.uniform(min(shortest, total), min(longest, total), _DISTINCT_CLIPS)
        while sum(lengths) < total:
            path, first = folder / f"{len(lengths)}.wav", len(lengths) % _DISTINCT_CLIPS
            if first < len(lengths):
                os.link(folder / f"{first}.wav", path)
            else:
                speech = np.roll(self._speech, random.integers(len(self._speech)))
                soundfile.write(path, np.resize(speech, round(distinct[first] * _RATE)), _RATE)
            lengths.append(distinct[first])
        return folder

    def clips(self, total: int) -> Path:
        return self.recordings(2, 10, total)

    def frames(self, workload: str, seconds: int) -> Path:
        WORKLOADS[workload].write_frames(path := self.folder / "frames.h5", seconds * _FRAMES_A_SECOND)
        return path

    def recognizer(self) -> Path:
        """Train the bundled recogniser until it writes as many letters as a good one."""
        archive, run = self.folder / "sample.h5", self.folder / "run"
        call(
            "tnet-pack",
            self.sample / "corpus",
            archive,
            "--text",
            self.sample / "corpus",
            "--features",
            USUAL_FEATURES,
        )
        call("tnet-train", "recognizer", f"data.train={archive}", "schedule.updates=300", "--output", run)
        return run / "final.h5"


def _jobs(inputs: Inputs, recognizer: Path) -> Iterator[Job]:
    """Prepare each job only when its turn comes."""
    command: list[object]
    modes: list[list[object]]
    folder, kaldi = inputs.folder, [["kaldi_peer.compute_fbank", ...]] * bool(shutil.which(kaldi_peer.FBANK))
    hours = partial(inputs.recordings, _HOUR, _HOUR)
    for kind, recordings in (("clips", inputs.clips), ("long recordings", hours)):
        yield Job(f"`tnet-pack`, {kind}", ["tnet-pack", ...], ".h5", recordings, 10 * _HOUR, "Kaldi", kaldi)
    for title, (name, layer) in _ENCODERS.items():
        command = ["tnet-pack", ..., "--features", f"encoder,model=hf:{name},layer={layer}"]
        modes = [["encoder_peer.pack", ..., name, layer, mode] for mode in ("eager", "oneDNN", "bf16")]
        yield Job(
            f"`tnet-pack`, {title}", command, ".h5", inputs.clips, 10 * _MINUTE, "`transformers`", modes
        )

    isolated("peers.encoder_peer.export_int8", _WAV2VEC2, folder / "int8")
    command = ["tnet-transcribe", f"hf:{_WAV2VEC2}", ...]
    modes = [["onnx_commands.transcribe", ..., folder / "int8", mode] for mode in _SHARING]
    peer = "ONNX Runtime, int8"
    yield Job("`tnet-transcribe`, wav2vec 2.0", command, ".txt", inputs.clips, 10 * _MINUTE, peer, modes)

    modes = []
    for name, flags in (("sherpa", []), ("sherpa-int8", ["--int8"])):
        call("tnet-convert", recognizer, folder / name, "--to", "sherpa-onnx", *flags)
        modes += [["sherpa_peer.transcribe", ..., folder / name, mode] for mode in _SHARING]
    command = ["tnet-transcribe", recognizer, ...]
    yield Job(
        "`tnet-transcribe`, `recognizer`", command, ".txt", inputs.clips, 10 * _HOUR, "sherpa-onnx", modes
    )

    # Ten hours of the outputs of `dnn` and `cnn` would take 49 and 29 GB.
    for name, seconds in (("mlp", 10 * _HOUR), ("dnn", _HOUR), ("cnn", _HOUR)):
        network, graph = folder / f"{name}.h5", folder / f"{name}.onnx"
        isolated("tnet_side.save_untrained", WORKLOADS[name], inputs.frames(name, _MINUTE), network)
        isolated("peers.torch_peer.export_onnx", name, graph, True)
        command, modes = ["tnet-forward", network, ...], [["onnx_commands.forward", ..., graph]]
        frames = partial(inputs.frames, name)
        yield Job(f"`tnet-forward`, `{name}`", command, ".h5", frames, seconds, "ONNX Runtime", modes)


def _timed(run: Callable[..., Any], words: Sequence[object], source: Path, suffix: str) -> tuple[float, Any]:
    """Run with a new output in place, and give the seconds and the result."""
    with tempfile.TemporaryDirectory() as folder:
        at, start = words.index(...), time.perf_counter()
        result = run(*map(str, (*words[:at], source, Path(folder, f"out{suffix}"), *words[at + 1 :])))
        return time.perf_counter() - start, result


def _compared(job: Job, rounds: int) -> Measured:
    peer = partial(call, sys.executable, "-m", "benchmarks.peers", folder=Path(__file__).parents[2])

    def peer_seconds(mode: Sequence[object], source: Path) -> tuple[float, float]:
        whole, printed = _timed(peer, mode, source, job.suffix)
        # A program of Kaldi's needs no Python around it.
        return (float(printed) if job.peer == "Kaldi" else whole), float(printed)

    trial = cache(lambda: job.inputs(job.seconds // _TRIAL_SHARE))
    best = sorted(job.modes, key=lambda mode: len(job.modes) > 1 and peer_seconds(mode, trial())[1])[:1]
    with worker() as python:
        in_python = partial(_timed, partial(python, "tnet_side.call_seconds"), job.command)
        in_python(job.inputs(1), job.suffix)  # which imports, and compiles the kernels
        for seconds in (1, job.seconds):
            source, times = job.inputs(seconds), []
            for _ in range(rounds):
                ours = _timed(call, job.command, source, job.suffix)[0], in_python(source, job.suffix)[1]
                times.append([*ours, *(peer_seconds(best[0], source) if best else ())])
            row = {"title": job.title, "seconds": seconds, "times": np.round(times, 3).tolist()}
            yield (
                f"{job.title}, {seconds} s",
                row | ({"peer": job.peer} if best else {}),
            )


def _alone(inputs: Inputs, recognizer: Path, rounds: int) -> Measured:
    """Time the commands that have no peer here, and the first run after installing."""
    second, folder = inputs.clips(1), inputs.folder

    def first_run() -> float:
        with tempfile.TemporaryDirectory() as empty:
            return wall_seconds("tnet-transcribe", recognizer, second, NUMBA_CACHE_DIR=empty)

    call("tnet-pack", second, folder / "second.h5")
    (folder / "text").write_text("0 one\n", "utf-8")
    jobs: dict[str, Callable[[], float]] = {
        "`tnet-transcribe`, first run": first_run,
        "`tnet-score`": partial(wall_seconds, "tnet-score", recognizer, second, "--text", folder / "text"),
        "`tnet-info`": partial(wall_seconds, "tnet-info", folder / "second.h5"),
        "`tnet-convert` to ONNX": partial(wall_seconds, "tnet-convert", recognizer, folder / "model.onnx"),
    }
    for title, job in jobs.items():
        yield title, {"title": title, "seconds": 1, "times": [[round(job(), 3)] for _ in range(rounds)]}


def measure(run: Run) -> Measured:
    inputs = Inputs(run.folder)
    recognizer = inputs.recognizer()
    for job in _jobs(inputs, recognizer):
        yield from _compared(job, run.rounds)
    yield from _alone(inputs, recognizer, run.rounds)


def table(rows: Rows) -> str:
    lines = []
    for row in rows.values():
        times, seconds = [median(side) for side in zip(*row["times"], strict=True)], row["seconds"]
        unit, length = next(
            (name, size) for name, size in (("h", _HOUR), ("min", _MINUTE), ("s", 1)) if seconds >= size
        )
        ratios = [f"{peer / ours:.2f}" for ours, peer in zip(times, times[2:], strict=False)] or ["", ""]
        own = [*(f"{value:.2f}" for value in times[:2]), ""][:2]
        lines.append([row["title"], f"{seconds // length} {unit}", *own, row.get("peer", ""), *ratios])
    return markdown(["job", "sound", "command, s", "call, s", "peer", "peer / command", "peer / call"], lines)


COMMANDS = Section("Whole commands", ("cpu",), measure, table)
