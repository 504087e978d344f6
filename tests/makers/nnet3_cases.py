"""Make the golden cases of nnet3 models in tests/golden/nnet3 from their network.xconfig or network.config.

Kaldi's programs must be on PATH, and STEPS is the folder egs/wsj/s5/steps of Kaldi's source.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from tnet.formats.kaldi.primitives import Reader
from tnet.formats.kaldi.tables import Table

CASES = Path(__file__).resolve().parents[1] / "golden/nnet3"
TOPOLOGY = """<Topology> <TopologyEntry> <ForPhones> 1 2 3 </ForPhones>
<State> 0 <ForwardPdfClass> 0 <SelfLoopPdfClass> 1 <Transition> 0 0.5 <Transition> 1 0.5 </State>
<State> 1 </State> </TopologyEntry> </Topology>"""
CLASSES = 6  # two for each of those phones


def sh(command: str) -> str:
    done = subprocess.run(command, shell=True, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command}\n{done.stderr}")
    return done.stdout


def bracketed(values: Any) -> str:
    return "[ " + "\n".join(" ".join(map(str, row)) for row in np.atleast_2d(values)) + " ]\n"


def write_table(name: str, arrays: dict[str, Any]) -> None:
    Path(name).write_text("".join(f"{key} {bracketed(each)}" for key, each in arrays.items()))


def initialize(steps: Path) -> str:
    """Leaves an untrained final.raw, and gives the flags for the context that its examples need."""
    if Path("network.xconfig").exists():
        sh(f"ln -s {steps} steps; touch path.sh")
        flags = "--xconfig-file network.xconfig --config-dir configs"
        sh(f"{sys.executable} steps/nnet3/xconfig_to_configs.py {flags}")
        sh("cp configs/final.config network.config")
    sh("nnet3-init --srand=1 network.config final.raw")
    facts = dict(line.split(": ") for line in sh("nnet3-info final.raw").splitlines()[:2])
    return f"--left-context={facts['left-context']} --right-context={facts['right-context']}"


def train(case: dict[str, Any], random: np.random.Generator, steps: Path) -> None:
    """Leaves final.raw, whose batch norms have real statistics."""
    lengths, pooled = [60] * 8, case.get("pooled")
    write_table(
        "train", {f"t{at}": random.normal(1, 2, (each, case["width"])) for at, each in enumerate(lengths)}
    )
    write_table(
        "online", {f"t{at}": random.normal(size=(1, case.get("ivector", 1))) for at in range(len(lengths))}
    )
    if "lda" in case:
        Path("lda.mat").write_text(bracketed(random.normal(0, 0.3, (case["lda"], case["lda"] + 1))))
    context = initialize(steps)
    labels = [
        " ".join(f"[ {each} 1 ]" for each in random.integers(CLASSES, size=length)) for length in lengths
    ]
    Path("posteriors").write_text("".join(f"t{at} {each}\n" for at, each in enumerate(labels)))
    if pooled:
        Path("ranges").write_text("".join(f"t{at} 0 0 0 60 {at % CLASSES}\n" for at in range(len(lengths))))
        sh(f"nnet3-xvector-get-egs --num-pdfs={CLASSES} ranges ark:train ark:egs")
    else:
        flags = context + " --online-ivectors=ark:online --online-ivector-period=60" * ("ivector" in case)
        sh(f"nnet3-get-egs --num-pdfs={CLASSES} --num-frames=10 {flags} ark:train ark:posteriors ark:egs")
    # Each output takes its turn, so that every batch norm sees data.
    outputs = re.findall(r"^output-node name=(\S+)", sh("nnet3-info final.raw"), re.MULTILINE)
    merged = sh("nnet3-merge-egs --minibatch-size=8 ark:egs ark,t:-")
    renamed = (merged.replace("<NnetIo> output ", f"<NnetIo> {name} ") for name in outputs * 3)
    Path("renamed").write_text("".join(renamed))
    sh("nnet3-copy --learning-rate=0.01 final.raw - | nnet3-train --use-gpu=no - ark:renamed next.raw")
    sh("mv next.raw final.raw")


def make(folder: Path, steps: Path) -> None:
    """In an empty working folder."""
    case, random = yaml.safe_load((folder / "case.yaml").read_text()), np.random.default_rng(0)
    shutil.copy(next(folder.glob("network.*config")), ".")
    train(case, random, steps)
    Path("topo").write_text(TOPOLOGY)
    Path("counts").write_text(bracketed(np.arange(1, CLASSES + 1)))
    sh("gmm-init-mono topo 1 mono.mdl tree; nnet3-am-init mono.mdl final.raw final.mdl")
    sh("nnet3-am-adjust-priors final.mdl counts final.mdl" if case.get("priors") else "true")
    for name in case["files"]:
        program = "nnet3-am-copy" if ".mdl" in name else "nnet3-copy"
        binary = str(not name.endswith(".txt")).lower()
        sh(f"{program} --binary={binary} {name.removesuffix('.txt')} {folder / name}")
    keys = {f"u{length}": length for length in case["lengths"]}
    write_table("input", {key: random.normal(1, 2, (each, case["width"])) for key, each in keys.items()})
    sh(f"copy-feats ark:input ark:{folder}/input.ark")
    if "ivector" in case:
        write_table("ivectors", {key: random.normal(size=case["ivector"]) for key in keys})
        write_table("zeros", {key: np.zeros(case["ivector"]) for key in keys})
        sh(f"copy-vector ark:ivectors ark:{folder}/ivectors.ark")
    expected: dict[str, Any] = {}
    for run, settings in case["runs"].items():
        Path("output.config").write_text(
            f"output-node name=output input={settings.get('kaldi_node', settings.get('layer'))}"
        )
        model = (
            "'nnet3-copy --nnet-config=output.config final.raw -|'" if "layer" in settings else "final.mdl"
        )
        flags = f"--use-gpu=no --frame-subsampling-factor={settings.get('subsample', 1)}"
        flags += " --use-priors" * ("priors" in settings)
        flags += f" --ivectors=ark:{'zeros' if 'zeros' in settings else 'ivectors'}" * ("ivector" in case)
        program = "nnet3-xvector-compute --min-chunk-size=25" if case.get("pooled") else "nnet3-compute"
        sh(f"{program} {flags} {model} ark:{folder}/input.ark ark:output")
        found = Table("ark:output").items(Reader.vector if case.get("pooled") else Reader.matrix)
        expected[run] = np.vstack([each for _, each in found])
    np.savez(folder / "output.npz", **expected)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", metavar="STEPS", type=Path)
    parser.add_argument("names", metavar="CASE", nargs="*", help="default: all")
    arguments = parser.parse_args()
    source = arguments.steps.resolve()
    for each in arguments.names or sorted(path.name for path in CASES.iterdir()):
        with tempfile.TemporaryDirectory() as temporary, chdir(temporary):
            make(CASES / each, source)
