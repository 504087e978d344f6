"""The stages of the check. None needs what another stage or an earlier call left."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import filter as matching
from pathlib import Path

DEFAULT = ["self-test", "demo-*", "recognizer", "tests", "training-mlp", "training-dnn", "training-conformer"]
WORKLOADS = ("mlp", "dnn", "blocks", "cnn", "lstmp", "words", "tdnnf", "conformer")
RECOGNIZERS = ("tdnnf", "conformer")
SECTIONS = ("precision", "operators", "vocabulary", "streaming", "start", "inference", "encoder")
_MOST_TEST_WORKERS = 10  # each takes some of the GPU's memory


@dataclass(frozen=True)
class Stage:
    name: str
    command: Sequence[str]
    seconds: float  # an estimate, by which the call's time is shared out
    timed: bool = False  # it measures speed, so nothing runs beside it
    helps: str | None = None  # the stage that it only saves time for; its own failure does not count
    variables: Mapping[str, str] = field(default_factory=dict)


def figures_file(scratch: Path, name: str) -> Path:
    """Return where a stage leaves its figures, as JSON."""
    return scratch / f"{name}.json"


def _python(module: str, *arguments: object) -> list[str]:
    return [sys.executable, "-m", module, *map(str, arguments)]


def _checks(device: str, scratch: Path, overrides: Sequence[str]) -> Iterator[Stage]:
    """Yield the stages that show whether the results are right."""

    def recipe(name: str, recipe: str, on: str, precision: str, seconds: float) -> Stage:
        words = [recipe, on, precision, scratch / name, figures_file(scratch, name)]
        return Stage(
            name, _python("gpu_check.recipes", *words, *(overrides if recipe != "demo" else ())), seconds
        )

    yield Stage("machine", _python("gpu_check.machine", device), 30)
    yield Stage("self-test", _python("tnet", "info", "--self-test", "--device", device), 200)
    for precision in ("fp32", "tf32", "bf16"):
        yield recipe(f"demo-{precision}", "demo", device, precision, 100)
    yield recipe("demo-cpu", "demo", "cpu", "fp32", 100)
    yield recipe("recognizer", "recognizer", device, "tf32", 200)
    yield recipe("recognizer-bf16", "recognizer", device, "bf16", 200)
    yield recipe("recognizer-cpu", "recognizer", "cpu", "fp32", 450)
    workers = min(_MOST_TEST_WORKERS, max(1, len(os.sched_getaffinity(0)) * 5 // 8))
    yield Stage("tests", _python("gpu_check.suite", workers, scratch / "tests"), 200)


def _measurements(device: str, scratch: Path) -> Iterator[Stage]:
    """Yield the stages of the benchmark."""
    precisions = ("bf16", "tf32") if device == "cuda" else ("fp32",)
    # With a cache of its own, PyTorch cannot reuse what it tuned on another day or beside other work.
    cache = {"TORCHINDUCTOR_CACHE_DIR": str(scratch / "inductor")}

    def speed(name: str, seconds: float, *arguments: str) -> Stage:
        flags = ["--device", device, "--quick", "--json", figures_file(scratch, name)]
        command = _python("benchmarks", "speed", *arguments, *flags)
        return Stage(name, command, seconds, timed=True, variables=cache)

    for workload in WORKLOADS:
        name, seconds = f"training-{workload}", 170 if workload in RECOGNIZERS else 80
        yield speed(name, seconds, "training", "--workloads", workload, "--precision", *precisions)
        for precision in precisions if workload in RECOGNIZERS else ():
            command = _python("benchmarks.peers.ctc_peer", workload, device, precision)
            yield Stage(f"compile-{workload}-{precision}", command, 150, helps=name, variables=cache)
    for workload in WORKLOADS:
        command = _python("benchmarks", "profile", workload, "--device", device, "--precision", precisions[0])
        yield Stage(f"profile-{workload}", command, 40, timed=True)
    for section in SECTIONS:
        yield speed(section, 150, section)


def all_stages(device: str, scratch: Path, overrides: Sequence[str] = ()) -> list[Stage]:
    return [*_checks(device, scratch, overrides), *_measurements(device, scratch)]


def chosen_stages(stages: Sequence[Stage], patterns: Iterable[str]) -> list[Stage]:
    """Return `machine`, the stages that the patterns name in their order, and the stages that help those."""
    named = {stage.name: stage for stage in stages if not stage.helps}
    chosen = {"machine": named["machine"]}
    for pattern in patterns:
        if not matching(named, pattern):
            raise ValueError(f"there is no stage '{pattern}'; choose among {', '.join(named)}")
        chosen |= {name: named[name] for name in matching(named, pattern)}
    return [*chosen.values(), *(stage for stage in stages if stage.helps in chosen)]
