"""What a device must be able to do, one file for each family of ops.

Compute ops do no work when called. They are called once, inside `Ops.record`, which returns a program that
replays them; so a call may check, allocate and compile, and a replay does none of that. Every op writes
into buffers that the caller owns.

Neighbouring ops that work row by row become one pass on both devices, and no component knows of it. An op
declares which arrays it takes by row, and `regions.py` decides from their addresses whether two ops may be
joined. Where the best way differs by device, a component reads a capability, such as `runs_concurrently` or
`patch_bytes`.

In bf16, weights, momentum, sums and outputs stay in float32. Random numbers are a hash of a key, the step,
the layer and the element, so every replay draws anew, a backward pass can draw the same again, and both
devices draw alike.
"""

from tnet.backends.ops.attention import AttentionOps
from tnet.backends.ops.augmentation import AugmentationOps
from tnet.backends.ops.depthwise import DepthwiseOps
from tnet.backends.ops.device import DeviceOps
from tnet.backends.ops.elementwise import ElementwiseOps
from tnet.backends.ops.frames import FrameOps
from tnet.backends.ops.graphs import GraphOps
from tnet.backends.ops.images import ImageOps
from tnet.backends.ops.normalization import NormalizationOps
from tnet.backends.ops.objectives import ObjectiveOps
from tnet.backends.ops.products import ProductOps
from tnet.backends.ops.recurrent import RecurrentOps
from tnet.backends.ops.sums import SumOps
from tnet.backends.ops.tables import TableOps
from tnet.backends.ops.updates import UpdateOps


class Ops(
    DeviceOps,
    ProductOps,
    ElementwiseOps,
    SumOps,
    NormalizationOps,
    ImageOps,
    FrameOps,
    DepthwiseOps,
    AttentionOps,
    RecurrentOps,
    TableOps,
    ObjectiveOps,
    UpdateOps,
    GraphOps,
    AugmentationOps,
):
    """One device at one precision."""
