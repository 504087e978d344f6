"""TFeaCat and TFeaCatCu."""

from dataclasses import replace

import numpy as np

from tnet.base.files import file_key, output_path
from tnet.base.options import options
from tnet.compat.tnet.program import Job, OnGpu, Transforming
from tnet.formats.htk import sets as htk_sets
from tnet.formats.htk.config import Switch
from tnet.formats.htk.scp import derived_name
from tnet.inference.forward import forward_batches
from tnet.speech.frames import FrameBatch
from tnet.speech.stream import pairs_of


@options
class TFeaCat(Transforming):
    """Writes a network's outputs as HTK files."""

    tool = "TFEACAT"

    target_param_dir: str | None = None
    target_param_ext: str | None = None
    gmm_bypass: Switch = False
    log_posterior: Switch = False

    def run(self, job: Job) -> None:
        *_, network = self.read_networks()
        inputs, folder = job.inputs(self.source_mmf, self.feature_transform), self.target_param_dir
        paths = []
        for entry in job.entries:
            with entry.blamed():
                name = derived_name(entry.logical, folder, self.target_param_ext)
                paths.append(output_path(name, folder, inputs))
        htk_sets.check_names(job.entries, (file_key(path.resolve()) for path in paths))
        targets, logarithm = iter(paths), self.gmm_bypass or self.log_posterior
        for padded in forward_batches(job.ops, network, self.padded_batches(job), logarithm=logarithm):
            group = padded.trimmed(*self.padding)
            for _, blocks in pairs_of(self._bypassed(group) if self.gmm_bypass else group):
                htk_sets.write_file(blocks, next(targets), self.natural_read_order)
        self.step(f"Written: {len(paths)} files")

    def _bypassed(self, logs: FrameBatch) -> FrameBatch:
        """Turn log outputs into sqrt(-2 log p), from which HTK's dummy Gaussians get p back."""
        with np.errstate(all="ignore"):
            values = np.sqrt(-2 * logs.features)
            values = np.log(values) if self.log_posterior else values
        group = replace(logs, columns={"features": values})
        complaint = "GMMBYPASS gives {}; it needs outputs up to 1, and below 1 with LOGPOSTERIOR"
        group.refuse(~np.isfinite(values), "features", complaint)
        return group


@options
class TFeaCatCu(TFeaCat, OnGpu):
    """Writes a network's outputs as HTK files, which by default end in .fea."""

    target_param_ext: str | None = "fea"
