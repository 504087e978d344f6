"""What Kaldi's programs share: their command line, their log lines, and the names of their models."""

import shlex
import sys
from collections.abc import Iterator, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from tnet.backends import open_device
from tnet.backends.ops import Ops
from tnet.base.errors import TnetError, located, suggest
from tnet.base.files import Inputs
from tnet.base.kinds import FileKind
from tnet.base.options import AnyCase, OptionError, options, validate
from tnet.base.text import read_lines
from tnet.components.network import Network
from tnet.formats.kaldi import network as kaldi_network
from tnet.formats.kaldi import streams as kaldi_streams
from tnet.formats.kaldi.nnet1 import Record, write_records
from tnet.formats.kaldi.primitives import Writer
from tnet.formats.networks import read_network


@options
class KaldiProgram:
    """A field is a flag, with dashes for its underscores."""

    name: ClassVar[str]
    usage: ClassVar[str]
    takes: ClassVar[range]  # how many arguments

    print_args: bool = True
    verbose: int = 0

    def start(self, device: str, precision: str) -> None:
        """Before anything is logged."""

    def run(self, *arguments: str) -> None:
        raise NotImplementedError

    def log(self, message: str, level: str = "LOG") -> None:
        """Scripts count words, so what is in the brackets has no spaces."""
        print(f"{level} ({self.name}[tnet]:main()) {message}", file=sys.stderr, flush=True)


@options
class Writing(KaldiProgram):
    binary: bool = True

    def write(self, records: list[Record], location: str, inputs: Inputs) -> None:
        with kaldi_streams.created(location, inputs, FileKind.NETWORK) as file:
            write_records(Writer(file, self.binary).begin(), records)
        self.log(f"Written model to {location}")


@options
class Computing(KaldiProgram):
    feature_transform: str = ""
    use_gpu: Annotated[Literal["yes", "no", "optional", "wait"], AnyCase] = "optional"

    def start(self, device: str, precision: str) -> None:
        self.ops: Ops = open_device("cpu" if (self.use_gpu, device) == ("no", "auto") else device, precision)

    def read_transform(self, network: Network) -> Network | None:
        if not self.feature_transform:
            return None
        transform = read_model(self.feature_transform)
        with located(f"{self.feature_transform} followed by the network"):
            network.after(transform)
        return transform


def read_model(location: str) -> Network:
    """A file may be in any format that tnet reads; a pipe must be in Kaldi's."""
    if kaldi_streams.is_stream(location) or kaldi_streams.file_read(location) != Path(location):
        return kaldi_streams.read_object(location, kaldi_network.read_from)
    return read_network(Path(location))


def files_of(*locations: str) -> list[Path | None]:
    return [kaldi_streams.file_read(location) for location in locations if location]


def _setting(word: str) -> tuple[str, str]:
    key, equals, value = word.removeprefix("--").partition("=")
    return key.strip().lower().replace("_", "-"), value.strip() if equals else "true"


def _config(path: Path) -> Iterator[tuple[str, str]]:
    for number, line in read_lines(path):
        if word := line.partition("#")[0].strip():
            if not word.startswith("--"):
                raise TnetError(f"{path}, line {number}: this is no flag; write --name=value")
            yield _setting(word)


def run_program(cls: type[KaldiProgram], words: Sequence[str], device: str, precision: str) -> None:
    """As in Kaldi, flags come before the arguments, and beat those of a --config file."""
    count = next((index for index, word in enumerate(words) if word == "--" or word[:2] != "--"), len(words))
    settings = list(map(_setting, words[:count]))
    arguments = words[count + ("--" in words[count : count + 1]) :]
    flags = {each.name.replace("_", "-"): each.default for each in fields(cls)}
    usage = f"{cls.name} [options] {cls.usage}"
    if "help" in dict(settings):
        listed = (f"  --{flag}={str(default).lower()}" for flag, default in sorted(flags.items()))
        heading = f"{cls.__doc__}\nUsage: {usage}\n\nOptions, with their defaults:"
        print(heading, *listed, "  --config=", sep="\n")
        return
    given = dict(each for key, value in settings if key == "config" for each in _config(Path(value)))
    given |= (each for each in settings if each[0] != "config")
    for flag in (flag for flag in given if flag not in flags):
        raise TnetError(f"{cls.name} does not support --{flag}; {suggest(flag, sorted(flags))}")
    try:
        program = validate(cls, {flag.replace("-", "_"): value for flag, value in given.items()})
    except OptionError as error:
        raise TnetError(f"--{str(error.key[0]).replace('_', '-')}: {error}") from None
    if len(arguments) not in cls.takes:
        raise TnetError(f"{cls.name} was given {len(arguments)} arguments after its flags; write {usage}")
    program.start(device, precision)
    if program.print_args:
        print(shlex.join([cls.name, *words]), file=sys.stderr)
    program.run(*arguments)
