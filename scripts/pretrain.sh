#!/usr/bin/env bash
# Trains a stack of two RBMs without labels, then fine-tunes it on them.
# Usage: pretrain.sh [FOLDER [ARGS...]], with tnet on the PATH. ARGS go to each tnet-train.
set -euo pipefail
out=${1:-runs}

tnet-train pretrain --output "$out/pretrain" "${@:2}"
tnet-train pretrain-stack --output "$out/pretrain-stack" "${@:2}" "network.0.path=$out/pretrain/final.h5"
tnet-train pretrain-tune --output "$out/pretrain-tune" "${@:2}" "network.0.path=$out/pretrain-stack/final.h5"
