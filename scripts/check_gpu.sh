#!/usr/bin/env bash
# Checks and measures a GPU within minutes, on a node without a network. See --help and CONTRIBUTING.md.
set -euo pipefail
scripts=$(cd "$(dirname "$0")" && pwd)
PYTHONPATH=$scripts${PYTHONPATH:+:$PYTHONPATH} exec "${PYTHON:-python3}" -m gpu_check "$@"
