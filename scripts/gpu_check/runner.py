"""Running stages within a deadline: the checks side by side, and then each timed stage alone."""

import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from gpu_check import ROOT
from gpu_check.report import PASSED, Report
from gpu_check.stages import Stage

_GRACE = 5  # seconds from asking a stage to stop until it is killed
_POLL, _REFRESH = 0.05, 2  # seconds between looks at the stages, and between writes of the report
_TIMED_OUT = 124  # the status of `timeout`
_EVERY_STAGE = {"PYTHONUNBUFFERED": "1", "PYTHONFAULTHANDLER": "1"}
_SHARING_CORES = {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2", "TORCHINDUCTOR_COMPILE_THREADS": "4"}


def _start(
    stage: Stage, environment: Mapping[str, str], seconds: float, report: Report
) -> subprocess.Popen[bytes]:
    """Start a stage in a process group of its own.

    `timeout` ends it even if the check is killed first. It interrupts, so the log shows where the stage was.
    """
    limit = ["timeout", "--signal=INT", f"--kill-after={_GRACE}", f"{seconds:.2f}"]
    variables = {**environment, **_EVERY_STAGE, **({} if stage.timed else _SHARING_CORES), **stage.variables}
    report.results[stage.name] = "UNFINISHED"
    with report.log_file(stage.name).open("wb") as log:
        return subprocess.Popen(
            [*limit, *stage.command],
            cwd=ROOT,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            process_group=0,
        )


def _kill(process: subprocess.Popen[bytes]) -> None:
    """End all that a stage started, so that nothing of it is left on the GPU."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def _run_together(
    stages: Sequence[Stage], environment: Mapping[str, str], seconds: float, report: Report
) -> None:
    began, written, running = time.monotonic(), 0.0, {}
    try:
        for stage in stages:
            running[stage.name] = _start(stage, environment, seconds, report)
        while running:
            time.sleep(_POLL)
            elapsed = time.monotonic() - began
            for name in [name for name, process in running.items() if process.poll() is not None]:
                process = running.pop(name)
                _kill(process)
                if process.returncode == 0:
                    verdict = PASSED
                elif process.returncode == _TIMED_OUT or elapsed > seconds:
                    verdict = "OUT OF TIME"
                else:
                    verdict = f"FAILED with status {process.returncode}"
                report.results[name], written = f"{verdict} after {elapsed:.0f} s", 0.0
                print(f"{name}: {report.results[name]}", flush=True)
            if time.monotonic() - written > _REFRESH:
                report.write()
                written = time.monotonic()
    finally:
        for process in running.values():
            _kill(process)


def run_stages(
    stages: Sequence[Stage], environment: Mapping[str, str], deadline: float, report: Report
) -> None:
    """Run all stages before `deadline`, by `time.monotonic`.

    Each turn gets a share of the time that is left, in proportion to its estimate. So a stage that hangs
    cannot use up the time of later ones, and they gain what an earlier one does not need.
    """
    turns = [[stage for stage in stages if not stage.timed], *([stage] for stage in stages if stage.timed)]
    turns = [turn for turn in turns if turn]
    estimates = [max(stage.seconds for stage in turn) for turn in turns]
    for index, turn in enumerate(turns):
        share = (deadline - time.monotonic()) * estimates[index] / sum(estimates[index:])
        seconds = max(share - _GRACE, share / 2)
        if seconds > _POLL:
            _run_together(turn, environment, seconds, report)
