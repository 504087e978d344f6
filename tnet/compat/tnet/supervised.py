"""The options of training against targets, and the targets that they name."""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator

from tnet.backends.ops import Ops
from tnet.base.errors import TnetError
from tnet.base.options import Fraction, NonNegative, options
from tnet.compat.tnet.learner import WritingProgram
from tnet.compat.tnet.program import Job
from tnet.components.linear import SparseLinear
from tnet.components.network import Network
from tnet.corpus.frames import host_targets, place
from tnet.corpus.labelled import check_features, check_targets
from tnet.corpus.labels.sources import length_mismatch
from tnet.corpus.labels.targets import refuse_all
from tnet.engine.objectives import OBJECTIVES
from tnet.engine.plan import Frames
from tnet.formats.annotations.columns import class_numbers
from tnet.formats.annotations.mlf import Mlf, per_frame
from tnet.formats.htk.config import Switch
from tnet.formats.htk.feature_file import HtkFile
from tnet.formats.htk.scp import derived_name
from tnet.formats.lists import read_label_map
from tnet.formats.networks import FORMATS
from tnet.speech.frames import FrameBatch

log = logging.getLogger(__name__)

_QUIET_OVERHANG = 10
# The CPU trainer spells it `ent`.
_Objective = Annotated[
    Literal["xent", "mse"], BeforeValidator(lambda text: "xent" if text.lower() == "ent" else text.lower())
]
#: Gives one entry's labels, or its dense targets.
TargetReader = Callable[[], NDArray[Any]]


@options
class Supervised(WritingProgram):
    """The base of programs that train against an MLF's labels, or against targets in HTK files."""

    tool = "TNET"

    cross_validate: Switch = False
    source_mlf: str = ""
    source_transc_dir: str | None = None
    source_transc_ext: str = "lab"
    output_label_map: str = ""
    mlf_transc: Switch = True
    objective_function: _Objective = "xent"
    learning_rate: NonNegative = 0.06
    weight_cost: NonNegative = 0.0
    momentum: Fraction = 0.0

    @property
    def activity(self) -> str:
        return "CROSSVALIDATION" if self.cross_validate else "TRAINING"

    def target(self, job: Job) -> Path | None:
        """Give the path of the trained network, or None for cross-validation."""
        if self.cross_validate:
            return None
        labels = [self.source_mlf, self.output_label_map] if self.mlf_transc else self.label_names(job)
        return self.checked_target(job, *labels)

    def prepare_training(self, network: Network) -> None:
        FORMATS["tnet"].check_writable(network)
        if network.softmax and self.objective_function == "mse":
            if len(network.softmax.blocks) > 1:
                raise TnetError(
                    f"{self.source_mmf}: mse through a <blocksoftmax> is not supported; "
                    "use xent, which trains the same weights"
                )
            network.softmax.passes_error_through = True
        for layer in network.layers:
            if isinstance(layer, SparseLinear):
                layer.accumulator.value[:] = 0  # it holds one run's velocities

    def label_names(self, job: Job) -> list[str]:
        folder, extension = self.source_transc_dir, self.source_transc_ext
        # The schedule scripts pass '*/' with its quote marks.
        return [
            derived_name(entry.logical, folder and folder.strip("'\""), extension) for entry in job.entries
        ]

    def classes(self, network: Network) -> list[str]:
        if not (self.source_mlf and self.output_label_map):
            raise TnetError("there are no labels; give an MLF with -I and a label map with -m")
        classes = read_label_map(Path(self.output_label_map))
        if len(classes) != network.output_width:
            raise TnetError(
                f"{self.output_label_map} has {len(classes)} labels but {self.source_mmf} has "
                f"{network.output_width} outputs; list one label for each output"
            )
        return classes

    def targets(
        self, job: Job, network: Network, lengths: NDArray[np.int64], periods: list[int]
    ) -> list[TargetReader]:
        """Give a reader of each entry's targets. All entries that do not fit are reported together, now."""
        if self.objective_function == "xent" and not network.softmax:
            raise TnetError(
                f"{self.source_mmf}: cross-entropy needs a last softmax; is the file cut short? "
                "Add one, or use --OBJECTIVEFUNCTION=mse"
            )
        numbers = class_numbers(self.classes(network)) if self.mlf_transc else {}
        mlf = Mlf(Path(self.source_mlf)) if self.mlf_transc else None
        readers, problems = [], []
        for entry, name, frames, period in zip(
            job.entries, self.label_names(job), lengths.tolist(), periods, strict=True
        ):
            try:
                if mlf:
                    readers.append(_labels(mlf, name, frames, period, numbers))
                else:
                    readers.append(_dense(HtkFile(Path(name)), frames, network.output_width))
            except TnetError as error:
                problems.append(f"{entry.logical!r}: {error}")
        refuse_all(mlf.path if mlf else job.source, problems)
        return readers

    def placed(self, ops: Ops, network: Network, data: FrameBatch, targets: NDArray[Any]) -> Frames:
        """Check that the frames and their targets fit the network, and put them on the device."""
        objective = OBJECTIVES[self.objective_function]()
        blocks = objective.blocks(network)
        data = replace(data, columns=data.columns | {"labels" if self.mlf_transc else "targets": targets})
        if not self.mlf_transc:  # an MLF's labels, and the features, were checked as they were read
            data.check_finite()
            check_targets(data, blocks, objective.probabilities)
        check_features(data, network)
        return place(ops, data, host_targets(data, blocks))


def _labels(mlf: Mlf, name: str, frames: int, period: int, classes: dict[str, int]) -> TargetReader:
    segments = mlf.find(name).segments(period, classes)
    covered = max(segments[1], default=0)
    if covered < frames:
        raise length_mismatch(frames, covered)
    if covered > frames + _QUIET_OVERHANG:
        log.warning("%s: %s (the last labels are dropped)", name, length_mismatch(frames, covered))
    labels = per_frame(*segments, frames)
    return lambda: labels


def _dense(file: HtkFile, frames: int, outputs: int) -> TargetReader:
    if file.header.frames != frames:
        raise TnetError(f"{file.path}: {length_mismatch(frames, file.header.frames)}")
    if file.header.width != outputs:
        raise TnetError(
            f"{file.path} has {file.header.width} values a frame but the network has {outputs} outputs; "
            "make them equal"
        )
    return lambda: file.read(0, frames)
