"""Defines the optimisers. A new one is a file here, and a line in `OPTIMIZERS`."""

from tnet.engine.optimizers.adamw import AdamW
from tnet.engine.optimizers.base import Optimizer
from tnet.engine.optimizers.muon import Muon
from tnet.engine.optimizers.sgd import Sgd

#: By the name that a recipe's `optimizer.type` gives.
OPTIMIZERS: dict[str, type[Optimizer]] = {"sgd": Sgd, "adamw": AdamW, "muon": Muon}
