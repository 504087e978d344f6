#!/usr/bin/env bash
# Runs the tests on Linux with a Windows Python and the Windows wheels, under Wine. Arguments go to pytest.
# Needs micromamba, and Debian's wine, wine64 and gcc-mingw-w64-x86-64-win32.
# The environment is kept in $WINDOWS_HOME, where `python` then runs anything else: python -m tnet train demo
set -euo pipefail
cd "$(dirname "$0")/.."
home=$(realpath -m "${WINDOWS_HOME:-${TMPDIR:-/tmp}/windows}")

if [ ! -e "$home/env/bcryptprimitives.dll" ]; then
    micromamba create -y -q -p "$home/env" -c conda-forge --platform win-64 python=3.11
    # Wine 8 lacks this library, from which extensions written in Rust take random numbers.
    x86_64-w64-mingw32-gcc -shared -o "$home/env/bcryptprimitives.dll" -x c - <<'C'
#include <windows.h>
#include <ntsecapi.h>
__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE data, SIZE_T size) { return RtlGenRandom(data, size); }
C
fi

# NumPy needs Microsoft's own ucrtbase, which conda-forge's Python brings. Wine decodes file names by the locale.
cat >"$home/python" <<SH
#!/bin/sh
export WINEPREFIX='$home/prefix' WINEDEBUG=-all WINEDLLOVERRIDES='ucrtbase=n,b;winedbg.exe,winedevice.exe=d' LC_ALL=C.UTF-8
export WINEPATH='Z:$home/env;Z:$home/env/Library/bin' PYTHONPATH='Z:$PWD'
export PYTHONPYCACHEPREFIX='Z:$home/bytecode' NUMBA_CACHE_DIR='Z:$home/kernels'
exec wine '$home/env/python.exe' "\$@"
SH
chmod +x "$home/python"
# Python's pipes between processes hang if Wine 8 claims to be Windows 7, as it does by default.
grep -qs '"Version"="win10"' "$home/prefix/user.reg" || WINEPREFIX=$home/prefix WINEDEBUG=-all \
    wine reg add 'HKCU\Software\Wine' /v Version /d win10 /f | cat

# pip reads environment markers for this system, so what only Windows needs is named here.
wanted=$("${PYTHON:-python3}" -c '
import tomllib
project = tomllib.load(open("pyproject.toml", "rb"))["project"]
extras = project["optional-dependencies"]
print("colorama", *project["dependencies"], *extras["test"], *extras["tensorboard"], sep="\n")' |
    grep -Ev '^(cuda-|mpi|mypy|nvidia-|pytest-xdist|ruff|tnet|types-)')
touch "$home/installed.txt"
if new=$(grep -vxFf "$home/installed.txt" <<<"$wanted"); then
    "${PYTHON:-python3}" -m pip install --quiet --upgrade --no-compile --target "$home/env/Lib/site-packages" \
        --platform win_amd64 --python-version 3.11 --only-binary :all: --requirement /dev/stdin <<<"$new"
    echo "$wanted" >"$home/installed.txt"
fi

# tnet runs from this folder, and only its version is installed.
mkdir -p "$home/env/Lib/site-packages/tnet.dist-info"
sed -n 's/^VERSION = "\(.*\)"/Name: tnet\nVersion: \1/p' tnet/base/version.py \
    >"$home/env/Lib/site-packages/tnet.dist-info/METADATA"

# The tests write their own files in UTF-8; tests/test_systems.py runs the commands without that setting.
# Under Wine 8, Python does not start when its output is a file.
PYTHONUTF8=1 OPENBLAS_NUM_THREADS=1 "$home/python" -m pytest -q -o "cache_dir=Z:$home/pytest" "$@" </dev/null 2>&1 | cat
