"""HTK-style settings: config files, the spelling of names and values, and their check against options."""

import logging
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator

from tnet.base.errors import TnetError
from tnet.base.options import OptionError, validate
from tnet.base.text import read_lines

log = logging.getLogger(__name__)

T = TypeVar("T")
_LINE = re.compile(r"""(?:(\w+)\s*:\s*)?([\w-]+)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^#"']*))\s*(?:#.*)?""")


def _boolean(text: str) -> bool:
    if text.upper() not in ("T", "TRUE", "F", "FALSE"):
        raise ValueError(f"{text!r:.40} is no boolean; write TRUE or FALSE")
    return text.upper().startswith("T")


def _integer(text: str) -> int:
    try:
        return int(text, 8 if re.fullmatch(r"[+-]?0\d+", text) else 0)
    except ValueError:
        raise ValueError(f"{text!r:.40} is no integer; write digits (a leading 0 means octal)") from None


Switch = Annotated[bool, BeforeValidator(_boolean)]
Integer = Annotated[int, BeforeValidator(_integer)]


@dataclass(frozen=True)
class Setting:
    value: str
    place: str  # for messages


def canonical(name: str) -> str:
    return re.sub("[-_]", "", name).upper()


def names_of(options: Any) -> dict[str, str]:
    """Give the fields of a class of options, under their canonical names."""
    return {canonical(field.name): field.name for field in fields(options)}


def read_config(path: Path, tools: Collection[str], wanted: Collection[str]) -> dict[str, Setting]:
    """Read the `wanted` settings. A line for one of `tools` beats a bare one; other tools' are skipped."""
    bare: dict[str, Setting] = {}
    own: dict[str, Setting] = {}
    for number, line in read_lines(path):
        if line.startswith("#"):
            continue
        parts = _LINE.fullmatch(line)
        if not parts:
            raise TnetError(f"{path}, line {number}: {line!r:.60} is no setting; write [TOOL:]NAME = value")
        tool, name, *value = parts.groups("")
        if not tool or tool.upper() in tools:
            setting = Setting("".join(value).strip(), f"{path}, line {number}")
            (own if tool else bare)[canonical(name)] = setting
    settings = bare | own
    # One file commonly serves several programs, so a strange name cannot be an error.
    unused = [name for name in settings if name not in wanted]
    if unused:
        log.warning("%s: not used by this program: %s", path, ", ".join(unused))
    return {name: setting for name, setting in settings.items() if name in wanted}


def resolve(options: type[T], settings: Mapping[str, Setting]) -> T:
    """Validate settings as a class of options. An error names the place of the setting."""
    names = names_of(options)
    try:
        return validate(options, {names[name]: setting.value for name, setting in settings.items()})
    except OptionError as error:
        name = canonical(str(error.key[0]))
        if name not in settings:
            raise TnetError(f"{name} is not set; give --{name}=VALUE or its short option") from None
        raise TnetError(f"{settings[name].place}: {name}: {error}") from None
