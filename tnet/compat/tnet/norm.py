"""TNorm and TNormCu."""

from pathlib import Path

import numpy as np

from tnet.base.errors import TnetError
from tnet.base.files import check_writable
from tnet.base.kinds import FileKind
from tnet.base.options import options
from tnet.compat.tnet.program import Job, Name, OnGpu, Program
from tnet.components.network import Network
from tnet.components.normalize import Normalize
from tnet.formats.networks import write_network
from tnet.inference.forward import forward_batches


@options
class TNorm(Program):
    """Writes the <bias> and <window> that give a transform's outputs zero mean and unit variance."""

    tool = "TNORM"

    target_mmf: Name

    def run(self, job: Job) -> None:
        target = Path(self.target_mmf)
        job.inputs(self.source_mmf).check_spared(target)
        check_writable(target, FileKind.NETWORK)
        transform = self.read_network(self.source_mmf)
        origin, sums, squares = np.zeros((3, transform.output_width))
        frames = 0
        for group in forward_batches(job.ops, transform, self.padded_batches(job)):
            rows = group.trimmed(*self.padding).features
            if len(rows) and not frames:
                origin[:] = rows[0]  # so that a constant column has a variance of exactly 0
            centred = rows - origin
            sums += centred.sum(axis=0)
            squares += np.einsum("ij,ij->j", centred, centred)
            frames += len(rows)
        if not frames:
            raise TnetError(f"{job.source}: the features have no frames; check how they were made")
        layer = Normalize().connect(transform.output_width)
        layer.fit(origin + sums / frames, squares / frames - (sums / frames) ** 2)
        write_network(Network([layer]), target, "tnet")
        bias, window = layer.parameters["shift"].value, layer.parameters["scale"].value
        print(
            f"frames: {frames}, max_bias: {bias.max():g}, max_window: {window.max():g}, "
            f"min_window: {window.min():g}"
        )


@options
class TNormCu(TNorm, OnGpu):
    """The same as TNorm."""
