"""Defines connectionist temporal classification (CTC), with a second loss that gets it started.

On a small, hard corpus CTC alone may never get past emitting blanks, or may settle on emitting the units at
the wrong times. The second loss is cross-entropy on the same outputs, which ties them to the sound; on an
output layer of its own it does not. Its weight soon falls to 0, so its rough labels do not limit the result.
"""

import numpy as np

from tnet.backends.arguments import Array
from tnet.backends.ops.graphs import Trellis
from tnet.base.errors import TnetError
from tnet.base.options import NonNegative, options
from tnet.components.network import Network
from tnet.engine.objectives.base import Figure, Objective
from tnet.engine.plan import Frames, Plan, Top

_GUIDED_SHARE = 0.4  # of the run, over which the second loss falls to 0


@options
class Ctc(Objective):
    """Learns from transcripts. It needs a last softmax."""

    aligned_loss: NonNegative = 1.0
    """The first weight of a second loss on a quick aligner's labels, which falls to 0 over the first 40% of
    the run. It keeps a small corpus from getting stuck. 0 turns it off, as does a run of only one or two
    epochs.
    """

    transcribed = True
    top = Top(layers=1)

    def __post_init__(self) -> None:
        self.parts = 2 if self.aligned_loss else 1

    @property
    def validation(self) -> Objective:
        return Ctc(aligned_loss=0)

    def blocks(self, network: Network) -> list[int]:
        if not network.softmax or len(network.softmax.blocks) > 1 or network.timing.pools:
            raise TnetError("CTC needs the units' probabilities in each frame; end the network in softmax")
        return network.softmax.blocks

    def aligned_weight(self, epoch: int, epochs: int) -> float:
        return self.aligned_loss * max(0, 1 - epoch / max(1, epochs) / _GUIDED_SHARE)

    def figure(self, network: Network) -> Figure:
        return "error_rate"

    def further_figures(self, network: Network) -> tuple[str, ...]:
        return "error_rate", "character_error_rate"

    def describe(self, network: Network) -> list[str]:
        second = ["cross-entropy on aligned labels"] if self.aligned_loss else []
        return [*network.names[-self.top.layers :], "CTC", *second]

    def classifies(self, frames: Frames) -> bool:
        return False

    def record(self, plan: Plan, totals: Array) -> None:
        part_rows, step = totals.shape[0] // self.parts, plan.steps[-1]
        error = _ctc_error(plan, totals[:part_rows])
        if self.aligned_loss and error is not None:
            assert plan.frames.targets and plan.frames.transcribed
            ops, units, dy = step.ops, [error.shape[1]], step.scratch(error.shape)
            ops.cross_entropy(
                plan.output, None, units, step.rows, plan.frames.targets, totals[part_rows:], dy
            )
            ops.shift_scale(dy, None, plan.frames.transcribed.aligned_weight, dy)
            ops.add_scaled(dy, 1, error)
        if plan.optimizer:
            plan.backward(error)


def _ctc_error(plan: Plan, totals: Array) -> Array | None:
    """Add the CTC loss to `totals`, and return its derivative by the logits if the plan trains."""
    step, transcribed, logits = plan.steps[-1], plan.frames.transcribed, plan.output
    assert transcribed
    ops, (chunks, length) = step.ops, step.rows.frames.shape
    # A graph with more states has no path through so few frames.
    cells = step.scratch((step.rows.count, min(transcribed.most_states, 2 * length + 1)), np.float64)
    chosen, log_likelihoods = ops.zeros((chunks,), np.int64), ops.zeros((chunks,), np.float64)
    trellis = Trellis(transcribed.graphs, chosen, step.rows, cells, log_likelihoods)
    scores = step.scratch(logits.shape, ops.master_dtype)
    occupancy = step.scratch(logits.shape, np.float32) if plan.optimizer else None
    error = step.scratch(logits.shape) if plan.optimizer else None
    ops.softmax(logits, [logits.shape[1]], scores, log=True)
    ops.choose_graphs(transcribed.owners, trellis)
    ops.forward_backward(scores, trellis, occupancy)
    ops.path_error(scores, occupancy, trellis, transcribed.guesses, totals, error)
    return error
