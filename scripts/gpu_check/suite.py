"""The stage that runs the tests which need a GPU. It is also a pytest plugin."""

import os
import re
import sys
from collections.abc import Generator
from importlib.util import find_spec

import pytest

_ON_A_GPU = re.compile(r"(?!.*\bhost\b).*(cuda|cupy|every_precision)")  # a test's name, with its parameters
_MISSING = re.compile(
    r"^E +ModuleNotFoundError: No module named '(?!tnet\b|tests\b|benchmarks\b)(\w+)'", re.M
)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(
    collector: pytest.Collector,
) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    """Skip a file of tests that imports a package which the node lacks, and name the package."""
    report = yield
    if report.failed and (missing := _MISSING.search(str(report.longrepr))):
        report.outcome, report.longrepr = "skipped", (str(collector.path), 0, f"the node lacks {missing[1]}")
    return report


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    items[:] = [item for item in items if _ON_A_GPU.match(item.name)]


def main(workers: str, folder: str) -> None:
    # The node's own plugins would slow every worker's start, and may change what the tests do.
    os.environ.update(PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    flags = ["-v", "-rsfE", "--tb=short", "--durations=20", "--continue-on-collection-errors"]
    flags += [
        "-p",
        "no:cacheprovider",
        "-p",
        "gpu_check.suite",
        "--basetemp",
        folder,
        "--ignore",
        "tests/scripts",
    ]
    if find_spec("xdist") and int(workers) > 1:
        flags += ["-p", "xdist.plugin", "--numprocesses", workers, "--dist", "worksteal"]
    os.execv(sys.executable, [sys.executable, "-m", "pytest", *flags])


if __name__ == "__main__":
    main(*sys.argv[1:])
