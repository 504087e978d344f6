"""Kaldi's flags, on a command line or in a config file."""

from pathlib import Path

from tnet.base.errors import TnetError
from tnet.base.text import read_lines


def parse_flag(word: str) -> tuple[str, str]:
    """Split `--some-name=value` into `some_name` and its value. A bare flag is true."""
    key, equals, value = word.removeprefix("--").partition("=")
    return key.strip().lower().replace("-", "_"), value.strip() if equals else "true"


def read_config(path: Path) -> dict[str, str]:
    flags = []
    for number, line in read_lines(path):
        word = line.partition("#")[0].strip()
        if word.startswith("--"):
            flags.append(parse_flag(word))
        elif word:
            raise TnetError(f"{path}, line {number}: this is no flag; write --name=value")
    return dict(flags)
