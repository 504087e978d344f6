"""Saves a run and resumes it."""

import logging
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tnet.backends.arguments import CpuPrecision
from tnet.backends.ops import Ops
from tnet.base.errors import TnetError, located
from tnet.base.exit_message import exit_message
from tnet.base.version import VERSION
from tnet.components.network import Network, checksum
from tnet.engine.weights import Weights
from tnet.formats.hdf5 import checkpoint
from tnet.formats.hdf5.checkpoint import Checkpoint
from tnet.formats.networks import read_network
from tnet.inference.batched import Forwarder
from tnet.training.assembly import Assembly
from tnet.training.data.trained import FILE_NAME, Trained
from tnet.training.folder import RunFolder, last_default_folder, new_default_folder
from tnet.training.identity import check_same, identify
from tnet.training.journal import Events, RunLog, event_library
from tnet.training.learner import Learner
from tnet.training.loop.epoch import Position
from tnet.training.progress import Progress
from tnet.training.recipe.settings import Recipe
from tnet.training.report.page import render
from tnet.training.report.sample import Sample, shown_data, take_sample
from tnet.training.report.setup import describe_setup
from tnet.training.report.state import RunState

log = logging.getLogger(__name__)


def _existing_folder(recipe: Recipe, output: Path | None, resume: bool) -> Path | None:
    """Give a run's folder, unless it is to get a new one in runs/."""
    if output or not resume:
        return output
    own = Path(recipe.document.name)
    is_in_run = own.name == "recipe.yaml" and own.with_name("checkpoint.h5").exists()
    return own.parent if is_in_run else last_default_folder(recipe.name)


def cpu_precision(recipe: Recipe, output: Path | None, resume: bool) -> CpuPrecision:
    """Give what a CPU should train in: what it did before, or else what the recipe says."""
    if resume and (folder := _existing_folder(recipe, output, resume)):
        with suppress(TnetError, KeyError):  # a bad checkpoint is refused when the run reads it
            before = checkpoint.read_state(folder / "checkpoint.h5")["device"]
            if before.startswith("cpu"):
                return "bf16" if "bf16" in before else "fp32"
    return recipe.settings.cpu_precision


class Checkpointer(ExitStack):
    """Writes a run's checkpoints, networks, log and report, and reads them back.

    Every rank makes every call, but only the first touches the folder.
    """

    def __init__(self, recipe: Recipe, output: Path | None, resume: bool, ops: Ops) -> None:
        super().__init__()
        self._name, self._ops, self._ranks = recipe.name, ops, ops.ranks
        self._folder: RunFolder | None = None
        self._sample: Sample | None = None
        self._events: Events | None = None
        self._progress: Progress | None = None
        if not self._ranks.rank:
            if recipe.settings.tensorboard:
                event_library()  # so that a lack of it shows before the data is read
            folder = _existing_folder(recipe, output, resume) or new_default_folder(recipe.name)
            self._folder = self.enter_context(RunFolder(folder, resume))
            self._log = self.enter_context(RunLog().listening())
            self._log.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} tnet {VERSION} on {ops.description}")
        self.model = self._folder and self._folder.model

    def read_checkpoint(self) -> Checkpoint | None:
        """Return the folder's checkpoint, if it has one."""

        def read() -> Checkpoint | None:
            assert self._folder
            return checkpoint.read(self._folder.checkpoint) if self._folder.checkpoint.exists() else None

        return self._ranks.broadcast(read)

    def begin(self, assembly: Assembly, saved: Checkpoint | None) -> None:
        """Check that all ranks and any `saved` checkpoint belong to this run, and start its files."""
        self._network, self._identity = assembly.network, identify(assembly)
        if self._ranks.size > 1:
            first = self._ranks.broadcast(lambda: self._identity)
            check_same(self._identity, first, "give every process the same recipe and files")
        self._identity |= {"device": self._ops.description, "ranks": self._ranks.size}
        if self._folder:
            if saved:
                with located(f"{self._folder.checkpoint} belongs to another recipe or other data"):
                    check_same(self._identity, saved.state, "undo the change, or choose another --output")
                best = saved.state["progress"]["best"]
                if checksum(saved.parameters) != best:
                    self._best(best)  # to refuse a wrong final.h5 before any work
            self._shown = shown_data(self._network, assembly.datasets[-1])
            self._setup = describe_setup(assembly, self._ops.description)
            self._augmented = bool(assembly.augmentation)
            self._folder.begin(self._identity["recipe"])
            self._held = [] if assembly.held is None else [("held", assembly.held)]
            if assembly.valid:
                names = dict.fromkeys(assembly.valid.listed("names"))
                self._folder.keep("valid.txt", "".join(f"{name}\n" for name in names))
            if not saved:
                self._folder.keep(FILE_NAME, (assembly.earlier | Trained.of(assembly.train)).as_json())
            self._log.path = self._folder.path / "train.log"
            self._log.flush()
            if assembly.recipe.settings.tensorboard:
                step = "updates" if assembly.recipe.settings.schedule.validate_every else "epoch"
                self._events = self.enter_context(closing(Events(self._folder.path, step)))
            self.push(self._note_ending)

    def _note_ending(self, kind: object, error: BaseException | None, trace: object) -> None:
        """Put the reason why the run was cut short into its log and its report."""
        if error:
            signalled = isinstance(error, KeyboardInterrupt | SystemExit)
            message = (exit_message(error) or (1, ""))[1] or f"error: {error!r}"
            reason = (
                "it was told to stop, and --resume goes on" if signalled else message.removeprefix("error: ")
            )
            self._log.write(f"the run was cut short: {reason}")
            with suppress(TnetError):  # the first error is the one to tell
                self._write_report(reason)

    def _write_report(self, interruption: str | None = None) -> None:
        if self._folder and self._progress:
            state = RunState(self._progress, self._augmented, interruption)
            page = render(self._name, self._network, state, self._sample, self._setup)
            self._folder.rewrite("report.html", page)

    def _best(self, expected: int) -> list[NDArray[np.float32]]:
        """Read the parameters in final.h5, and refuse them unless their checksum is `expected`."""
        assert self.model
        found = (
            [parameter.value for parameter in read_network(self.model).parameters()]
            if self.model.exists()
            else []
        )
        if checksum(found) != expected:
            raise TnetError(
                f"{self.model} is not the best network that the run left there; put that back and "
                f"--resume, or start a new run with 'network: {self.model.with_name('checkpoint.h5')}'"
            )
        return found

    def save(self, learner: Learner, progress: Progress, position: Position | None) -> None:
        """Write a checkpoint of the weights on the host. Without a position, an epoch is to begin."""
        buffers = self._ranks.allgather(position.buffers if position else {})
        if self._folder:
            state = self._identity | {"progress": progress.state()}
            state["position"] = position and [position.shard, position.steps]
            state["window"] = learner.training.loader.shards.capacity
            moments = ((name, self._ops.read(buffer)) for name, buffer in learner.optimizer_buffers().items())
            parts = {"optimizer": moments, "average": learner.average.state.items()}
            parts |= {f"ranks/{rank}": own.items() for rank, own in enumerate(buffers)}
            arrays = ((f"{part}/{name}", array) for part, own in parts.items() for name, array in own)
            checkpoint.write(self._folder.checkpoint, self._network, state, chain(self._held, arrays))
        self._ranks.allgather(None)  # no rank may leave before the file is whole

    def restore(self, saved: Checkpoint, progress: Progress, capacity: int) -> Position | None:
        """Restore `progress`, and return the position within the epoch if that still holds.

        `capacity` is how many training frames are in memory at a time.
        """
        state = saved.state
        progress.restore(state)
        then, now = (
            f"{run['ranks']} x {run['device']} with {run['window']:,} frames in memory"
            for run in (state, self._identity | {"window": capacity})
        )
        if then != now and not self._ranks.rank:
            log.warning(
                "the run was on %s and is now on %s, so its bits may differ from an unbroken run's", then, now
            )
        if not state["position"]:
            return None
        if (state["ranks"], state["window"]) != (self._ranks.size, capacity):
            log.warning("so epoch %d goes through its data from the start", progress.schedule.epoch)
            progress.seconds, progress.noted_sums = 0, []
            return None
        index, steps = state["position"]
        return Position(index, steps, saved.under(f"ranks/{self._ranks.rank}/"))

    def publish(self, learner: Learner, progress: Progress, best: bool) -> None:
        """Write the metrics and the report, and also the network on the host if it is the `best`."""
        if self._folder:
            if best:
                self._folder.save(self._network)
            if progress.metrics and best:
                self._sample = take_sample(learner.forwarder, self._shown)
            elif progress.metrics and not self._sample:
                kept = read_network(self._folder.model)
                self._sample = take_sample(Forwarder(kept, Weights(self._ops, kept)), self._shown)
            self._folder.write_metrics(progress.metrics)
            self._progress = progress
            self._write_report()
            if self._events:
                self._events.add(progress.metrics)

    def read_best(self, expected: int) -> list[NDArray[np.float32]]:
        """Return the parameters of the best network, whose checksum is `expected`."""
        return self._ranks.broadcast(lambda: self._best(expected))

    def export(self, network: Network, formats: Sequence[str]) -> None:
        """Write the final network in further formats."""
        if self._folder:
            self._folder.save(network, formats)
        self._ranks.allgather(None)
