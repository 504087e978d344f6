#!/usr/bin/env bash
# Finds out all that there is to know from a GPU, the most valuable first. docs/gpu.md explains it.
#
#     scripts/check_gpu.sh --prepare PYTHON_VERSION CUDA_VERSION [PACKAGE_THAT_THE_NODE_HAS ...]
#     scripts/check_gpu.sh OUTPUT
#
# The status is 75 while stages remain, and then 1 if any failed.
set -uo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
python=${PYTHON:-python3} device=${DEVICE:-cuda} slice=${SLICE_SECONDS:-540}
wheels=$(realpath -m "${WHEELS:-$root/wheels}")
grace=5 # seconds between asking a stage to stop and killing it

# One a line, from pyproject.toml: tnet's own, which are called "core", and those of the extras named.
requirements() {
    "$python" - "$root/pyproject.toml" "$@" <<'END'
import pathlib, re, sys, tomllib

project = tomllib.loads(pathlib.Path(sys.argv[1]).read_text())["project"]
groups, names = project["optional-dependencies"] | {"core": project["dependencies"]}, sys.argv[2:]
for name in names:
    for each in groups.get(name, []):
        if own := re.fullmatch(r"tnet\[(.*)]", each):
            names += own[1].split(",")
        elif not re.match("mypy|ruff|types-|nvidia-", each):  # CuPy brings the NVRTC that suits it
            print(each)
END
}

prepare() {
    local version=$1 cuda=${2%%.*} status=0 each
    shift 2
    while read -r each; do
        [[ " $* " == *" ${each%%[^[:alnum:]_-]*} "* ]] ||
            "$python" -m pip download --quiet --dest "$wheels" --only-binary :all: \
                --python-version "$version" "$each" || status=1
    done < <(echo pip && requirements core "cuda$((cuda > 13 ? 13 : cuda))" benchmark test)
    return $status
}

# Each on its own, so that one without a wheel costs only the stages that need it.
install() {
    local status=0 each pip=("$wheels"/pip-*.whl)
    while read -r each; do
        PYTHONPATH=${pip[0]} "$python" -m pip install --disable-pip-version-check --no-compile --no-index \
            --find-links "$wheels" "$each" || status=1
    done < <(requirements "$@")
    return $status
}

demo() {
    local on=(--device "$device" --precision "$1") run=$output/demo-$1
    "$python" -m tnet train demo --output "$run" --resume "${on[@]}" &&
        "$python" -m tnet forward "$run/final.h5" data/demo_valid.h5 "$run/posteriors.npz" "${on[@]}" &&
        "$python" -m tnet score "$run/final.h5" data/demo_valid.h5 "${on[@]}"
}

suite() {
    "$python" -m pytest -v -p no:cacheprovider --continue-on-collection-errors \
        -k "(cuda or cupy or precision) and not host and not compile" "$@"
    local status=$?
    return $((status == 5 ? 0 : status)) # 5 is for a folder with no such test
}

# stage NAME SECONDS COMMAND...
stage() {
    local name=$1 limit=$2 result=$output/$1.result began=$SECONDS left=$((slice - grace - SECONDS)) status
    shift 2
    [ -e "$result" ] && return
    # The first stage of a slice gets its verdict whatever happens, so every slice makes progress.
    ((ran && left < 1)) && unfinished
    timeout --kill-after $grace $((left < 1 ? 1 : left < limit ? left : limit)) \
        bash -c '"$@"' stage "$@" >"$output/$name.log" 2>&1 </dev/null &
    running=$!
    wait $running
    status=$?
    case $status in
        0) status=passed ;;
        124 | 137)
            ((ran && left < limit && SECONDS - began >= left)) && unfinished
            status="FAILED: stopped"
            ;;
        *) status="FAILED with status $status" ;;
    esac
    ran=1
    echo "$name: $status after $((SECONDS - began)) s" | tee "$result"
}

unfinished() {
    echo "stages remain; run the same command again"
    exit 75
}

listed() {
    "$python" -c "from benchmarks import speed; print(*speed.$1)"
}

if [ "${1:-}" = --prepare ] && [ $# -ge 3 ]; then
    prepare "${@:2}"
    exit
elif [ $# -ne 1 ] || [[ $1 == -* ]]; then
    sed -n '2,7s/^# \?//p' "$0" >&2
    exit 2
fi
mkdir -p -- "$1" && output=$(realpath -- "$1") || exit 2

# An environment that sees the checkout and all that the node's Python has, and takes the wheels for the rest.
if [ ! -e "$output/venv/ready" ]; then
    "$python" -m venv --without-pip "$output/venv" &&
        site=$(echo "$output"/venv/lib/python*/site-packages) &&
        "$python" -c 'import sys; print(sys.argv[1], *filter(None, sys.path), sep="\n")' "$root" >"$site/node.pth" &&
        touch "$output/venv/ready" || exit 2
fi
python=$output/venv/bin/python ran=0 running=
cd "$root" || exit 2
export root python device wheels output PYTHONUNBUFFERED=1 PATH=$output/venv/bin:$PATH
export -f requirements install demo suite
trap 'kill $running; exit 130' INT TERM

cuda=$(nvidia-smi 2>&1 | tee "$output/nvidia-smi.txt" | sed -En 's/.*CUDA (UMD )?Version: *([0-9]+).*/\2/p')
table=("$python" -m benchmarks speed --device "$device" --quick --json "$output/benchmark.json")

stage install 300 install core "cuda$((${cuda:-0} > 13 ? 13 : ${cuda:-0}))"
stage self-test 180 "$python" -m tnet info --self-test --device "$device"
for precision in fp32 tf32 bf16; do
    stage "demo-$precision" 120 demo $precision
done
stage install-peers 400 install benchmark
workloads=$(listed WORKLOADS)
for workload in $workloads; do
    stage "training-$workload" 500 "${table[@]}" training --workloads "$workload"
done
stage install-tests 300 install test
for part in tests/*/__init__.py; do
    part=${part%/*}
    stage "suite-${part#*/}" 500 suite "$part"
done
stage suite-rest 300 suite tests/test_*.py
for workload in $workloads; do
    stage "profile-$workload" 120 "$python" -m benchmarks profile "$workload" --device "$device"
done
for section in $(listed SECTIONS); do
    [ "$section" = training ] || stage "$section" 400 "${table[@]}" "$section"
done

cat "$output"/*.result >"$output/summary.txt"
! grep FAILED "$output/summary.txt" && echo "every stage passed"
