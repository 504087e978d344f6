"""What the programs that write a trained network share: its name, and the frames in the cache's order."""

import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from tnet.base.errors import TnetError, located
from tnet.base.files import check_writable
from tnet.base.options import options
from tnet.compat.frame_rate import check_frame_rate
from tnet.compat.tnet.cache import NO_FRAME, Rand48, bunches
from tnet.compat.tnet.program import Job, Transforming
from tnet.components.base import Component, set_rate_factor
from tnet.components.linear import SparseLinear
from tnet.components.network import Network
from tnet.engine.front_end import carried_context
from tnet.engine.weights import Weights
from tnet.formats.htk.config import Integer, Switch
from tnet.formats.htk.feature_file import HtkFile
from tnet.formats.htk.processing import span_of
from tnet.formats.htk.scp import derived_name
from tnet.formats.networks import write_network
from tnet.inference.batched import Forwarder
from tnet.speech.frames import FrameBatch, inner_rows, offsets_of

log = logging.getLogger(__name__)

#: About this many values are on the device at a time, or one cache if that is more.
PIECE_VALUES = 1 << 26
_PRUNED_BELOW = 1e-3


@options
class WritingProgram(Transforming):
    """The base of programs that write a trained network."""

    target_mmf: str = ""
    target_model_dir: str = ""
    target_model_ext: str = ""

    def read_network(self, name: str) -> Network:
        network = super().read_network(name)
        check_frame_rate(network, name)
        return network

    def checked_target(self, job: Job, *other_inputs: str) -> Path:
        """Give the path of the trained network, once it is known to be writable."""
        if not (self.target_mmf or self.target_model_dir or self.target_model_ext):
            raise TnetError("the trained network has no name; give --TARGETMMF=FILE, or -M and -o")
        derived = derived_name(self.source_mmf, self.target_model_dir, self.target_model_ext)
        target = Path(self.target_mmf or derived)
        # Replacing the source is safe, since it is atomic, but it must be asked for by name.
        source = "" if self.target_mmf else self.source_mmf
        job.inputs(source, self.feature_transform, *other_inputs).check_spared(target)
        check_writable(target)
        return target

    def save(self, network: Network, weights: Weights, target: Path) -> None:
        weights.pull()
        for layer in network.layers:
            if isinstance(layer, SparseLinear):
                small = np.abs(layer.weights.value) < _PRUNED_BELOW
                layer.weights.value[small] = layer.mask.value[small] = 0
        self.step(f"Writing network: {target}")
        write_network(network, target, "tnet")

    def read_headers(self, job: Job) -> tuple[NDArray[np.int64], list[int]]:
        """Read each entry's frame count and frame period, so that a bad file shows before the pass."""
        lengths, periods = [], []
        for entry in job.entries:
            with entry.blamed():
                file = HtkFile(entry.physical, self.natural_read_order)
                lengths.append(len(span_of(entry, file)))
                periods.append(file.header.period)
        return np.array(lengths, np.int64), periods


@dataclass(frozen=True)
class Piece:
    """Some consecutive bunches, and the utterances that they draw on."""

    entries: list[int]
    data: FrameBatch  # padded
    inner: NDArray[np.int64]  # the rows of `data` that are not padding
    bunches: NDArray[np.int64]  # rows of `data`, or NO_FRAME


def _same_in_training(layer: Component) -> bool:
    return layer.is_identity(training=True) == layer.is_identity(training=False)


class FeatureTransform:
    """The feature transform. Where it can, it runs inside each step, so that only raw frames travel."""

    def __init__(self, job: Job, transform: Network | None, network: Network, whole: Network) -> None:
        self.check_input, self.network, self.forwarder = whole.check_input, whole, None
        layers = transform.layers if transform else []
        if transform and (
            any(carried_context(whole)) or transform.memory or not all(map(_same_in_training, layers))
        ):
            # Each shuffled frame would drag its whole context through the lower layers.
            self.network, self.forwarder = network, Forwarder(transform, Weights(job.ops, transform))
        set_rate_factor(layers, 0)


@options
class Cached(WritingProgram):
    """The base of programs that take their frames in the order of TNet's cache."""

    bunch_size: Annotated[Integer, Field(ge=1, le=1 << 20)] = 256
    cache_size: Annotated[Integer, Field(ge=1, le=1 << 40)] = 12800
    randomize: Switch = True
    seed: Integer = 0

    def bunches(self, job: Job, lengths: NDArray[np.int64], threads: int = 1) -> NDArray[np.int64]:
        seed = self.seed or time.time_ns() % (1 << 31)
        if self.randomize and not self.seed:
            log.info("shuffling as --SEED=%d would", seed)
        table = bunches(
            lengths, self.bunch_size, self.cache_size, Rand48(seed) if self.randomize else None, threads
        )
        used, total = np.count_nonzero(table != NO_FRAME), lengths.sum()
        if not used:
            raise TnetError(
                f"{job.source}: {total} frames fill no bunch of {self.bunch_size}; "
                "lower BUNCHSIZE, or add data"
            )
        if used < total:
            log.warning("%d of %d frames are left out, as TNet's cache leaves them out", total - used, total)
        return table

    def pieces(
        self,
        job: Job,
        front: FeatureTransform,
        lengths: NDArray[np.int64],
        table: NDArray[np.int64],
        beside: int = 1,
    ) -> Iterator[Piece]:
        """Read the inputs of `front.network` in pieces that fit the device.

        The caller will put `beside` more values beside each frame.
        """
        offsets, steps_a_fill = offsets_of(lengths), max(1, self.cache_size // self.bunch_size)
        row = (front.network.input_width + beside) * (1 + sum(self.padding) / lengths.mean())
        steps = steps_a_fill * max(1, int(PIECE_VALUES / row) // (steps_a_fill * self.bunch_size))
        for start in range(0, len(table), steps):
            part = table[start : start + steps]
            real = part != NO_FRAME
            owners = np.searchsorted(offsets, part[real], "right") - 1
            needed = np.flatnonzero(np.bincount(owners))
            padded = offsets_of(lengths[needed] + sum(self.padding))
            moves = np.zeros(len(lengths), np.int64)
            moves[needed] = padded[:-1] + self.start_frm_ext - offsets[needed]
            rows = part.copy()
            rows[real] += moves[owners]
            entries, arrays = [job.entries[index] for index in needed], []
            for group in self.padded_batches(job, entries):
                with located(f"{job.source}, utterance {group.names[0]!r}"):
                    front.check_input(group.features.shape[1])
                arrays.append(
                    front.forwarder(group.features, group.offsets) if front.forwarder else group.features
                )
            data = FrameBatch(
                job.source, {"features": np.concatenate(arrays)}, padded, [entry.name for entry in entries]
            )
            yield Piece(needed.tolist(), data, inner_rows(lengths[needed], *self.padding), rows)
