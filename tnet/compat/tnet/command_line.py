"""TNet's command line: short options, `--NAME=value`, config files, then feature files."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tnet.backends import open_device
from tnet.base.errors import TnetError, suggest
from tnet.base.version import VERSION
from tnet.compat.tnet.program import Job, Program
from tnet.formats.htk import scp
from tnet.formats.htk import sets as htk_sets
from tnet.formats.htk.config import Setting, canonical, names_of, read_config, resolve

# A program has a short option if it has the long one.
_SWITCHES = {"c": "CROSSVALIDATE", "D": "PRINTCONFIG", "V": "PRINTVERSION"}
_SHORT = _SWITCHES | {
    "H": "SOURCEMMF",
    "I": "SOURCEMLF",
    "L": "SOURCETRANSCDIR",
    "l": "TARGETPARAMDIR",
    "M": "TARGETMODELDIR",
    "m": "OUTPUTLABELMAP",
    "n": "LEARNINGRATE",
    "O": "OBJECTIVEFUNCTION",
    "o": "TARGETMODELEXT",
    "S": "SCRIPT",
    "T": "TRACE",
    "X": "SOURCETRANSCEXT",
    "y": "TARGETPARAMEXT",
}


@dataclass
class _Words:
    short: dict[str, Setting] = field(default_factory=dict)
    long: dict[str, Setting] = field(default_factory=dict)
    configs: list[Path] = field(default_factory=list)
    features: list[str] = field(default_factory=list)
    echo: bool = False


def _split(name: str, arguments: Sequence[str], known: dict[str, str]) -> _Words:
    """Sort the words of a command line into options, config files and feature files."""
    found, words = _Words(), list(reversed(arguments))
    while words:
        word = words.pop()
        if word.startswith("--"):
            flag, equals, value = word.partition("=")
            if canonical(flag) not in known:
                raise TnetError(f"{name} does not support {flag}; {suggest(canonical(flag), sorted(known))}")
            if not equals:
                raise TnetError(f"{flag} has no value; write {flag}=VALUE, with no spaces")
            found.long[canonical(flag)] = Setting(value, "the command line")
        elif word.startswith("-") and word != "-":
            letter, rest, option = word[1], word[2:], _SHORT.get(word[1], "")
            if letter not in "AC" and option not in known:
                raise TnetError(f"{name} does not support -{letter}; '{name} --help' lists its options")
            if letter == "A" or letter in _SWITCHES:
                words += [f"-{rest}"] if rest else []
                value = "TRUE"
            elif rest or words:
                value = rest or words.pop()
            else:
                raise TnetError(f"-{letter} has no value; give one after it")
            if letter == "A":
                found.echo = True
            elif letter == "C":
                found.configs.append(Path(value))
            else:
                earlier = found.short.get(option) if letter == "S" else None
                found.short[option] = Setting(f"{earlier.value},{value}" if earlier else value, f"-{letter}")
        else:
            found.features.append(word)
    return found


def _usage(program: type[Program]) -> str:
    letters = {option: f"-{letter}" for letter, option in _SHORT.items()}
    lines = [f"  {letters.get(option, ''):2}  --{option}=" for option in sorted(names_of(program))]
    heading = f"usage: {program.__name__} [-A] [-C CONFIG] [OPTION ...] [FEATURE_FILE ...]\n{program.__doc__}"
    return "\n".join([heading, *lines])


def run_program(program: type[Program], arguments: Sequence[str], device: str, precision: str) -> None:
    """Parse a command line and run it. Short options beat long ones, and those beat config files."""
    name = program.__name__
    if not arguments or "--help" in arguments:
        print(_usage(program))
        if arguments:
            return
        raise TnetError(f"{name} was given no options; it needs -H and features at least")
    known = names_of(program)
    words = _split(name, arguments, known)
    settings: dict[str, Setting] = {}
    for path in words.configs:
        settings |= read_config(path, [program.tool], known.keys() - set(program.command_line_only))
    settings |= words.long | words.short
    if words.echo:
        print(name, *arguments)
    banner = f"{name} (tnet {VERSION})"
    if list(arguments) == ["-V"]:
        print(banner)
        return
    chosen = resolve(program, settings)
    if chosen.print_version:
        print(banner)
    if chosen.print_config:
        print(*(f"{key} = {setting.value}  # {setting.place}" for key, setting in settings.items()), sep="\n")
    lists = [Path(script) for script in chosen.script.split(",") if script]
    entries = list(map(scp.parse_entry, words.features))
    entries += (entry for path in lists for entry in scp.read_list(path))
    if not entries:
        raise TnetError("there are no features; give a list with -S, or files after the options")
    files = [*words.configs, *lists, *htk_sets.files_read(entries, chosen)]
    ops = open_device(chosen.device(device), precision)
    chosen.run(Job(ops, entries, chosen.script or "the command line", files))
