"""Finds the first layers of a network whose work the op that gathers a batch can do."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from tnet.components.base import Component
from tnet.components.execution.chain import without_identities
from tnet.components.execution.fusion import subsampled_early
from tnet.components.network import Network
from tnet.components.normalize import ShiftScale
from tnet.components.splice import Splice, Subsample
from tnet.components.timing import Timing


@dataclass(frozen=True)
class FrontEnd:
    """Holds the layers that are fused into gathering a batch."""

    splice: Splice | None = None
    shift_scale: ShiftScale | None = None
    subsample: Subsample | None = None

    @property
    def layers(self) -> list[Component]:
        return [layer for layer in (self.splice, self.shift_scale, self.subsample) if layer]

    @property
    def stride(self) -> int:
        return self.subsample.factor if self.subsample else 1


def split_front_end(layers: Sequence[Component], training: bool) -> tuple[FrontEnd, list[Component]]:
    """Return the front end, and the layers that are left."""
    layers = without_identities(layers, training)
    # Shifting and scaling columns commutes with splicing, so either order will do.
    match list(takewhile(lambda layer: not layer.rate_factor, layers[:2])):
        case [Splice() as splice, ShiftScale() as affine] | [ShiftScale() as affine, Splice() as splice]:
            first = FrontEnd(splice, affine)
        case [Splice() as splice, *_]:
            first = FrontEnd(splice)
        case [ShiftScale() as affine, *_]:
            first = FrontEnd(None, affine)
        case _:
            first = FrontEnd()
    match subsampled_early(layers[len(first.layers) :], training):
        case [Subsample() as subsample, *rest]:
            return FrontEnd(first.splice, first.shift_scale, subsample), rest
        case rest:
            return first, rest


def carried_context(network: Network) -> tuple[int, int]:
    """Return the rows that a chunk must carry on either side, for the splices after the front end."""
    return Timing.of(split_front_end(network.layers, training=True)[1]).context
