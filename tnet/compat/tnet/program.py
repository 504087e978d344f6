"""What every old program has: its common options, its list of features, and the networks that it reads."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import Field

from tnet.backends.ops import Ops
from tnet.base.errors import TnetError
from tnet.base.files import Inputs
from tnet.base.options import options
from tnet.compat.frame_rate import check_frame_rate
from tnet.compat.transforms import joined
from tnet.components.network import Network
from tnet.formats.htk import sets as htk_sets
from tnet.formats.htk.config import Integer, Switch
from tnet.formats.htk.processing import HtkOptions
from tnet.formats.htk.scp import ScpEntry
from tnet.formats.networks import read_network
from tnet.speech.frames import FrameBatch

Name = Annotated[str, Field(min_length=1)]


@dataclass(frozen=True)
class Job:
    """What a program is given besides its options."""

    ops: Ops
    entries: list[ScpEntry]
    source: str  # of the entries, for messages
    files: list[Path]  # the lists, config files, features and speaker files

    def inputs(self, *names: str) -> Inputs:
        return Inputs([*self.files, *(Path(name) for name in names if name)])


@options
class Program(HtkOptions):
    """The base of TNet's programs. A field is an option, named in capitals and without underscores."""

    tool: ClassVar[str]  # the prefix of its lines in config files
    #: Options that the original did not take from config files, which it may share with other programs.
    command_line_only: ClassVar[tuple[str, ...]] = ()

    source_mmf: Name
    script: str = ""
    print_config: Switch = False
    print_version: Switch = False
    trace: Annotated[Integer, Field(ge=0)] = 0

    def run(self, job: Job) -> None:
        raise NotImplementedError

    def device(self, chosen: str) -> str:
        return chosen

    def step(self, message: str) -> None:
        """Print a line of progress if TRACE asks for it."""
        if self.trace & 1:
            print(message, flush=True)

    def read_network(self, name: str) -> Network:
        self.step(f"Reading network: {name}")
        network = read_network(Path(name))
        if any(self.padding):  # which is taken off the outputs again
            check_frame_rate(network, name, "leave out STARTFRMEXT and ENDFRMEXT")
        return network

    def padded_batches(self, job: Job, entries: Sequence[ScpEntry] | None = None) -> Iterator[FrameBatch]:
        return htk_sets.read_batches(job.entries if entries is None else entries, self, job.source)


@options
class Transforming(Program):
    """The base of programs that take a feature transform in front of their network."""

    feature_transform: str = ""

    def read_networks(self) -> tuple[Network | None, Network, Network]:
        """Read the transform and the network, and give both and then the two in a row."""
        network = self.read_network(self.source_mmf)
        if not self.feature_transform:
            return None, network, network
        transform = self.read_network(self.feature_transform)
        return transform, network, joined(transform, self.feature_transform, network, self.source_mmf)


@options
class OnGpu(Program):
    """The base of the programs whose names end in Cu."""

    gpu_select: Annotated[Integer, Field(ge=-1, le=9999)] = -1

    def device(self, chosen: str) -> str:
        if self.gpu_select >= 0 and chosen.startswith("cuda:") and chosen != f"cuda:{self.gpu_select}":
            raise TnetError(f"GPUSELECT={self.gpu_select} contradicts --device {chosen}; leave one out")
        # Gpu 0 is what `auto` takes, and a script that names it should still run on a machine without one.
        return f"cuda:{self.gpu_select}" if self.gpu_select > 0 and chosen in ("auto", "cuda") else chosen
