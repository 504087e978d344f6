"""What Kaldi's programs share: their command line, their log lines, and the names of their models."""

import shlex
import sys
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from tnet.backends import open_device
from tnet.backends.ops import Ops
from tnet.base.errors import TnetError, suggest
from tnet.base.files import Inputs
from tnet.base.kinds import FileKind
from tnet.base.options import AnyCase, OptionError, options, validate
from tnet.compat.transforms import joined
from tnet.components.network import Network
from tnet.formats.kaldi import network as kaldi_network
from tnet.formats.kaldi import streams as kaldi_streams
from tnet.formats.kaldi.config import parse_flag, read_config
from tnet.formats.kaldi.nnet1 import Record, write_records
from tnet.formats.kaldi.primitives import Writer
from tnet.formats.networks import read_network


@options
class KaldiProgram:
    """The base of Kaldi's programs. A field is a flag, with dashes for its underscores."""

    name: ClassVar[str]
    usage: ClassVar[str]
    takes: ClassVar[range]  # how many arguments

    print_args: bool = True
    verbose: int = 0

    def start(self, device: str, precision: str) -> None:
        """Open whatever the program needs before it logs anything."""

    def run(self, *arguments: str) -> None:
        raise NotImplementedError

    def log(self, message: str, level: str = "LOG") -> None:
        """Print a line as Kaldi does. Scripts count words, so what is in the brackets has no spaces."""
        print(f"{level} ({self.name}[tnet]:main()) {message}", file=sys.stderr, flush=True)


@options
class Writing(KaldiProgram):
    """The base of programs that write a network."""

    binary: bool = True

    def write(self, records: list[Record], location: str, inputs: Inputs) -> None:
        with kaldi_streams.created(location, inputs, FileKind.NETWORK) as file:
            write_records(Writer(file, self.binary).begin(), records)
        self.log(f"Written model to {location}")


@options
class Computing(KaldiProgram):
    """The base of programs that run a network on a device."""

    feature_transform: str = ""
    use_gpu: Annotated[Literal["yes", "no", "optional", "wait"], AnyCase] = "optional"

    def start(self, device: str, precision: str) -> None:
        self.ops: Ops = open_device("cpu" if (self.use_gpu, device) == ("no", "auto") else device, precision)

    def read_transform(self, network: Network) -> Network | None:
        if not self.feature_transform:
            return None
        transform = read_model(self.feature_transform)
        joined(transform, self.feature_transform, network, "the network")
        return transform


@options
class GpuAvailable(KaldiProgram):
    """Succeeds if tnet's device can be used, be it the CPU. Kaldi's scripts ask before they train."""

    name, usage, takes = "cuda-gpu-available", "", range(1)

    def start(self, device: str, precision: str) -> None:
        self.log(f"tnet's programs run on {open_device(device, precision).description}")

    def run(self, *arguments: str) -> None:
        """The exit status is the answer."""


def read_model(location: str) -> Network:
    """Read a network: from a file in any format that tnet reads, or from a pipe in Kaldi's."""
    if kaldi_streams.is_stream(location) or kaldi_streams.file_read(location) != Path(location):
        return kaldi_streams.read_object(location, kaldi_network.read_from)
    return read_network(Path(location))


def files_of(*locations: str) -> list[Path | None]:
    return [kaldi_streams.file_read(location) for location in locations if location]


def run_program(cls: type[KaldiProgram], words: Sequence[str], device: str, precision: str) -> None:
    """Parse a command line and run it. Flags come before the arguments, and beat those of --config."""
    count = next((index for index, word in enumerate(words) if word == "--" or word[:2] != "--"), len(words))
    settings = list(map(parse_flag, words[:count]))
    arguments = words[count + 1 :] if "--" in words[count : count + 1] else words[count:]
    flags = {option.name.replace("_", "-"): option.default for option in fields(cls)}
    usage = f"{cls.name} [options] {cls.usage}"
    if "help" in dict(settings):
        listed = (f"  --{flag}={str(default).lower()}" for flag, default in sorted(flags.items()))
        heading = f"{cls.__doc__}\nUsage: {usage}\n\nOptions, with their defaults:"
        print(heading, *listed, "  --config=", sep="\n")
        return
    given: dict[str, str] = {}
    for path in (value for key, value in settings if key == "config"):
        given |= read_config(Path(path))
    given |= {key: value for key, value in settings if key != "config"}
    for flag in (key.replace("_", "-") for key in given):
        if flag not in flags:
            raise TnetError(f"{cls.name} does not support --{flag}; {suggest(flag, sorted(flags))}")
    try:
        program = validate(cls, given)
    except OptionError as error:
        raise TnetError(f"--{str(error.key[0]).replace('_', '-')}: {error}") from None
    if len(arguments) not in cls.takes:
        raise TnetError(f"{cls.name} was given {len(arguments)} arguments after its flags; write {usage}")
    program.start(device, precision)
    if program.print_args:
        print(shlex.join([cls.name, *words]), file=sys.stderr)
    program.run(*arguments)
