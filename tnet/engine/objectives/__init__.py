"""Defines the training objectives. A new one is a file here, and a line in `OBJECTIVES`."""

from tnet.engine.objectives.base import Objective
from tnet.engine.objectives.contrastive import ContrastiveDivergence
from tnet.engine.objectives.cross_entropy import CrossEntropy
from tnet.engine.objectives.ctc import Ctc
from tnet.engine.objectives.sampled import SampledSoftmax
from tnet.engine.objectives.squared_error import SquaredError

#: By the name that a recipe's `objective` gives.
OBJECTIVES: dict[str, type[Objective]] = {
    "xent": CrossEntropy,
    "mse": SquaredError,
    "sampled_softmax": SampledSoftmax,
    "ctc": Ctc,
    "rbm": ContrastiveDivergence,
}
