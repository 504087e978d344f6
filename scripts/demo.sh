#!/usr/bin/env bash
# Sets everything up, trains a phone classifier on the bundled speech, and runs it.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/setup.sh
PATH=$PWD/.venv/bin:$PATH

mkdir -p runs
run=$(mktemp -d runs/demo-XXXX)
set -x
tnet-train demo --output "$run"
tnet-info "$run/final.h5"
tnet-forward "$run/final.h5" data/demo_valid.h5 "$run/posteriors.npz"
tnet-score "$run/final.h5" data/demo_valid.h5
