#!/usr/bin/env bash
# Makes .venv with tnet and the extras named in $1, and with CuPy if there is an NVIDIA GPU, which it then tests.
set -euo pipefail
cd "$(dirname "$0")/.."

extras=${1:-}
# Drivers from 610 on say "CUDA UMD Version".
cuda=$(nvidia-smi 2>/dev/null | sed -En 's/.*CUDA (UMD )?Version: *([0-9]+).*/\2/p' || true)
if [ "${cuda:-0}" -ge 12 ]; then
    # CUDA 13 compiles for no GPU below compute capability 7.5, though its driver still runs them.
    old=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader | LC_ALL=C awk '/^[0-9]/ && $1 < 7.5' || true)
    if [ "$cuda" -eq 12 ] || [ -n "$old" ]; then cuda=12; else cuda=13; fi
    extras="${extras:+$extras,}cuda$cuda"
elif command -v nvidia-smi >/dev/null; then
    echo "setup.sh: nvidia-smi shows no driver for CUDA 12 or later, so CuPy is not installed" >&2
fi

[ -x .venv/bin/pip ] || "${PYTHON:-python3}" -m venv .venv
if [ "$cuda" = 12 ] && compgen -G '.venv/lib/*/site-packages/cupy_cuda13x-*' >/dev/null; then
    .venv/bin/pip uninstall --quiet --yes cupy-cuda13x cupy-cuda12x # the two share their files
fi
.venv/bin/pip install --quiet --editable ".${extras:+[$extras]}"
# As pip does for any other installation. Where Python may not keep its bytecode, each start would compile it.
.venv/bin/python -m compileall -q tnet
if [ "${cuda:-0}" -ge 12 ]; then
    .venv/bin/tnet-info --self-test --device cuda
fi
