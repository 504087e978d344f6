"""Defines the optimisers. A new one is a file here, and a line in `OPTIMIZERS`.

N, which divides a batch's gradient, is the nominal size of a batch. It stays the same when frames are
ignored or the last batch is short, because a smaller N would scale the whole velocity up. `shared_linear`
also divides its step by its instances. The velocity and the moments carry over between epochs, unless the
epoch is rejected. Momentum rides on the gradient's product as BLAS's `beta`, unless clipping needs the bare
gradient.

Under `sgd`, an embedding and a sampled softmax are updated by rows, in place and without momentum: row =
(row - rate / N * G) * (1 - rate * weight_decay). So a row decays only in the steps that use it. Under
`adamw` every row moves in every step, so a large vocabulary trains faster with `sgd`.

Muon makes each hidden matrix's Nesterov direction nearly orthogonal by five Newton-Schulz steps, and scales
it by 0.2 * sqrt(max(rows, columns)), so that one rate serves it and AdamW. Matrices of one shape keep their
gradients in one stack, so that each product serves them all.
"""

from tnet.engine.optimizers.adamw import AdamW
from tnet.engine.optimizers.base import Optimizer
from tnet.engine.optimizers.muon import Muon
from tnet.engine.optimizers.sgd import Sgd

#: By the name that a recipe's `optimizer.type` gives.
OPTIMIZERS: dict[str, type[Optimizer]] = {"sgd": Sgd, "adamw": AdamW, "muon": Muon}
