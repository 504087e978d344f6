#!/usr/bin/env bash
# Sets everything up and runs the linter, the type checker and the tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/setup.sh test
PATH=$PWD/.venv/bin:$PATH

ruff check .
ruff format --check --quiet .
mypy
OPENBLAS_NUM_THREADS=1 pytest -q --numprocesses auto --maxprocesses 4 --dist loadfile "$@"
