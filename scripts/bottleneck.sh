#!/usr/bin/env bash
# Trains a bottleneck network, extracts its features, and trains a classifier on them.
# Usage: bottleneck.sh [FOLDER [ARGS...]], with tnet on the PATH. ARGS go to each tnet-train.
set -euo pipefail
data=$(dirname "$0")/../data
out=${1:-runs}

tnet-train bottleneck --output "$out/bottleneck" "${@:2}"
for part in train valid; do
    tnet-forward "$out/bottleneck/final.h5" "$data/demo_$part.h5" "$out/bottleneck/$part.h5" --layer bottleneck
done
tnet-train bottleneck-classify --output "$out/bottleneck-classify" "${@:2}" \
    "data.train=$out/bottleneck/train.h5" "data.valid=$out/bottleneck/valid.h5"
