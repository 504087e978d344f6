"""`tnet-forward` beside `nnet3-compute` on a chain model, as whole commands on the same cores."""

import os
import shutil
import sys
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.commands import wall_seconds
from benchmarks.sections.base import Measured, Rows, Run, Section
from benchmarks.tables import markdown
from benchmarks.timing import alternate
from tnet.formats.kaldi.primitives import Reader, Writer
from tnet.formats.kaldi.tables import Table

_FEATURES, _IVECTOR, _WIDTH, _BOTTLENECK, _PREFINAL, _OUTPUTS = 40, 100, 768, 96, 192, 3000
_STRIDES = [1, 1, 1, 0, *[3] * 10]  # of the factorised layers, above one plain layer
_UTTERANCES, _SHORTEST, _LONGEST = 100, 200, 1200
#: Kaldi's default, and longer chunks, which share out the cost of their context.
_CHUNKS = (50, 150, 450)


def _config() -> str:
    lines = [f"input-node name=ivector dim={_IVECTOR}", f"input-node name=input dim={_FEATURES}"]

    def add(kind: str, options: str, source: str = "") -> str:
        name, last = f"n{len(lines) // 2}", f"n{len(lines) // 2 - 1}"
        lines.append(f"component name={name} type={kind}Component {options}")
        lines.append(f"component-node name={name} component={name} input={source or last}")
        return name

    def product(kind: str, inputs: int, outputs: int, options: str = "", source: str = "") -> str:
        return add(kind, f"input-dim={inputs} output-dim={outputs} {options}", source)

    def rectified() -> str:
        return [add(kind, f"dim={_WIDTH}") for kind in ("RectifiedLinear", "BatchNorm", "GeneralDropout")][-1]

    spliced = "Append(Offset(input, -1), input, Offset(input, 1), ReplaceIndex(ivector, t, 0))"
    product("FixedAffine", width := 3 * _FEATURES + _IVECTOR, width, source=spliced)
    product("NaturalGradientAffine", width, _WIDTH)
    below = rectified()
    for stride in _STRIDES:
        before, after = (",".join(map(str, sorted({0, offset}))) for offset in (-stride, stride))
        product("Tdnn", _WIDTH, _BOTTLENECK, f"use-bias=false time-offsets={before}")
        product("Tdnn", _BOTTLENECK, _WIDTH, f"time-offsets={after}")
        below = add("NoOp", f"dim={_WIDTH}", f"Sum(Scale(0.66, {below}), {rectified()})")
    product("Linear", _WIDTH, _PREFINAL)
    product("NaturalGradientAffine", _PREFINAL, _WIDTH)
    rectified()
    product("Linear", _WIDTH, _PREFINAL)
    add("BatchNorm", f"dim={_PREFINAL}")
    last = product("NaturalGradientAffine", _PREFINAL, _OUTPUTS)
    return "\n".join([*lines, f"output-node name=output input={last}\n"])


def _seconds(folder: Path, threads: int, command: str) -> float:
    counts = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), str(threads))
    return wall_seconds("sh", "-c", f"{command} >/dev/null", folder=folder, **counts)


def prepare(folder: Path) -> int:
    """Writes the model and the tables, and gives the number of frames."""
    random = np.random.default_rng(0)
    lengths = random.integers(_SHORTEST, _LONGEST, _UTTERANCES).tolist()
    tables: dict[str, list[tuple[int, ...]]] = {
        "features": [(length, _FEATURES) for length in lengths],
        "short": [(length, _FEATURES) for length in lengths[:2]],
        "ivectors": [(_IVECTOR,)] * len(lengths),
        "online": [(1, _IVECTOR)] * 2,
    }
    for name, shapes in tables.items():
        with (folder / name).open("wb") as file:
            for key, shape in enumerate(shapes):
                (writer := Writer(file, binary=True)).token(f"u{key}")
                writer.begin().matrix(random.normal(size=shape))
    (folder / "labels").write_text("".join(f"u{key} {'[ 0 1 ] ' * lengths[key]}\n" for key in range(2)))
    (folder / "config").write_text(_config())
    context = 1 + sum(_STRIDES)
    # A pass that learns nothing gives the batch norms their statistics.
    _seconds(
        folder,
        1,
        f"nnet3-init config first.raw && nnet3-get-egs --num-pdfs={_OUTPUTS} --num-frames=100 "
        f"--left-context={context} --right-context={context} --online-ivectors=ark:online "
        f"--online-ivector-period={_LONGEST} --length-tolerance={_LONGEST} "
        "ark:short ark:labels ark:egs && "
        "nnet3-copy --learning-rate=0 first.raw - | "
        "nnet3-train --use-gpu=no - 'ark:nnet3-merge-egs --minibatch-size=1:16 ark:egs ark:- |' final.raw",
    )
    return sum(lengths)


def commands(factor: int, source: str, target: str) -> dict[str, str]:
    files = f"--ivectors=ark:ivectors final.raw ark:{source} ark:{target}"
    kaldi = f"nnet3-compute --use-gpu=no --frame-subsampling-factor={factor}"
    return {
        "tnet": f"{sys.executable} -m tnet forward --device cpu --subsample {factor} {files}",
        **{str(chunk): f"{kaldi} --frames-per-chunk={chunk} {files}" for chunk in _CHUNKS},
    }


def difference(folder: Path, factor: int) -> float:
    """The largest between the two programs' outputs. This also compiles tnet's kernels."""
    outputs = []
    for command in list(commands(factor, "short", "out").values())[:2]:
        _seconds(folder, 1, command)
        outputs.append(np.vstack([rows for _, rows in Table(f"ark:{folder}/out").items(Reader.matrix)]))
    return float(np.abs(outputs[0] - outputs[1]).max())


def measure(run: Run) -> Measured:
    if not shutil.which("nnet3-compute"):
        return
    frames = prepare(run.folder)
    for factor in (3, 1):
        apart = difference(run.folder, factor)
        for threads in sorted({1, len(os.sched_getaffinity(0))}):
            timed = commands(factor, "features", "-").items()
            sides = {side: partial(_seconds, run.folder, threads, command) for side, command in timed}
            row = {"frames": frames, "difference": apart, "seconds": alternate(run.rounds, **sides)}
            yield f"`--subsample {factor}`, {threads} thread{'s' * (threads > 1)}", row


def table(rows: Rows) -> str:
    lines = []
    for name, row in rows.items():
        ours, *kaldis = (row["frames"] / median(rounds) for rounds in row["seconds"].values())
        peers = kaldis[0], max(kaldis)
        speeds, ratios = (
            (f"{speed:,.0f}" for speed in (ours, *peers)),
            (f"{ours / speed:.2f}" for speed in peers),
        )
        lines.append([name, *speeds, *ratios, f"{row['difference']:.0e}"])
    header = [
        "frames/s",
        "`tnet-forward`",
        "`nnet3-compute`",
        "at its best chunk",
        "ratio",
        "to the best",
        "difference",
    ]
    return markdown(header, lines)


NNET3 = Section("A Kaldi TDNN-F", ("cpu",), measure, table)
