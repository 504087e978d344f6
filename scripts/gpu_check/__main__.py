"""Check and measure a GPU within minutes, on a node without a network. CONTRIBUTING.md explains it."""

import argparse
import os
import platform
import signal
import sys
import tempfile
import time
from pathlib import Path

from gpu_check import ROOT, wheels
from gpu_check.report import SUMMARY, Report
from gpu_check.runner import run_stages
from gpu_check.stages import DEFAULT, all_stages, chosen_stages

PROGRAM = "scripts/check_gpu.sh"
WHEELS = Path(os.environ.get("WHEELS", ROOT / "wheels")).resolve()


def prepare(words: list[str]) -> int:
    parser = argparse.ArgumentParser(
        f"{PROGRAM} --prepare",
        description="Download the wheels that a node lacks.",
        fromfile_prefix_chars="@",
    )
    parser.add_argument("python", metavar="PYTHON_VERSION", help="the node's, as in 3.12")
    parser.add_argument(
        "present",
        metavar="PACKAGE",
        nargs="*",
        default=[],
        help="what the node has besides CuPy, PyTorch and Numba; @FILE reads the output of its `pip freeze`",
    )
    parser.add_argument("--machine", default=platform.machine(), help="the node's (default: %(default)s)")
    arguments = parser.parse_intermixed_args(words)
    wheels.prepare(WHEELS, arguments.python, arguments.machine, arguments.present)
    return 0


def check(words: list[str]) -> int:
    began = time.monotonic()
    parser = argparse.ArgumentParser(PROGRAM, description=__doc__, epilog="See also --prepare --help.")
    parser.add_argument("output", metavar="OUTPUT", type=Path, help="the folder for the three files")
    parser.add_argument(
        "stages",
        metavar="STAGE",
        nargs="*",
        default=DEFAULT,
        help=f"names, or patterns such as 'demo-*' (default: {' '.join(DEFAULT)})",
    )
    parser.add_argument("--seconds", type=float, default=540, help="for the whole call (default: 540)")
    parser.add_argument(
        "--set",
        metavar="KEY=VALUE",
        action="append",
        default=[],
        help="changes the recogniser's recipe, as in data.train=corpus.h5",
    )
    arguments, device = parser.parse_intermixed_args(words), os.environ.get("DEVICE", "cuda")
    if device not in ("cuda", "cpu"):
        parser.error("DEVICE must be cuda or cpu; CUDA_VISIBLE_DEVICES chooses among GPUs")
    if (arguments.output / SUMMARY).exists():
        parser.error(f"{arguments.output} holds the results of another call; name a new folder")
    with tempfile.TemporaryDirectory(prefix="tnet-check-", ignore_cleanup_errors=True) as name:
        scratch = Path(name)
        try:
            stages = chosen_stages(all_stages(device, scratch, arguments.set), arguments.stages)
        except ValueError as error:
            parser.error(str(error))
        report = Report(arguments.output, scratch, stages)
        report.write()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.default_int_handler)
        try:
            environment = wheels.install(WHEELS, scratch / "packages")
            run_stages(stages, environment, began + arguments.seconds, report)
        finally:
            report.write()
            print(f"\n{report.summary()}", end="")
    return 0 if report.passed else 1


if __name__ == "__main__":
    try:
        sys.exit(prepare(sys.argv[2:]) if sys.argv[1:2] == ["--prepare"] else check(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
