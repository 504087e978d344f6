"""Make recipes/files/tdnnf.raw, the Kaldi model of the recipe `kaldi-finetune`, from the bundled speech.

Kaldi's programs must be on PATH, and STEPS is the folder egs/wsj/s5/steps of Kaldi's source.
"""

import argparse
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
from make_recipe_files import FILES, speech

from tests.makers.nnet3_cases import initialize, sh, write_table

XCONFIG = """input dim=23 name=input
batchnorm-component name=batchnorm0
relu-batchnorm-layer name=tdnn1 dim=96 input=Append(-1,0,1)
tdnnf-layer name=tdnnf2 dim=96 bottleneck-dim=24 time-stride=1
tdnnf-layer name=tdnnf3 dim=96 bottleneck-dim=24 time-stride=3
tdnnf-layer name=tdnnf4 dim=96 bottleneck-dim=24 time-stride=3
tdnnf-layer name=tdnnf5 dim=96 bottleneck-dim=24 time-stride=3
linear-component name=prefinal-l dim=64 orthonormal-constraint=-1.0
output-layer name=output dim=39
"""
RATES = (0.002, 0.001, 0.0003)  # of each epoch


def make(steps: Path) -> None:
    """In an empty working folder."""
    data = speech("train")
    write_table("features", dict(data.each()))
    with Path("posteriors").open("w") as file:
        for name, labels in zip(
            data.names, np.split(data.columns["labels"], data.offsets[1:-1]), strict=True
        ):
            print(name, *(f"[ {each} 1 ]" for each in labels), file=file)
    Path("network.xconfig").write_text(XCONFIG)
    sh(f"nnet3-get-egs --num-pdfs=39 --num-frames=50 {initialize(steps)} ark:features ark:posteriors ark:egs")
    for epoch, rate in enumerate(RATES):
        sh(
            f"nnet3-shuffle-egs --srand={epoch} ark:egs ark:- | "
            "nnet3-merge-egs --minibatch-size=16 ark:- ark:batches && "
            f"nnet3-copy --learning-rate={rate} final.raw - | "
            "nnet3-train --use-gpu=no - ark:batches final.raw"
        )
    sh(f"nnet3-copy final.raw {FILES / 'tdnnf.raw'}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", metavar="STEPS", type=Path)
    source = parser.parse_args().steps.resolve()
    with tempfile.TemporaryDirectory() as temporary, chdir(temporary):
        make(source)
