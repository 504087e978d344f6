"""Tells whether two runs are the same, by their recipes and the content of their inputs."""

import json
import logging
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tnet.base.errors import TnetError
from tnet.base.files import reading
from tnet.formats.networks import network_files
from tnet.formats.pretrained.files import TOKENIZER_FILES
from tnet.speech.features import from_json
from tnet.training.assembly import Assembly
from tnet.training.recipe.settings import load_recipe
from tnet.training.wording import first_few

log = logging.getLogger(__name__)

_FILES = re.compile(r"data\.(train|valid)\.\d+|network\.\d+\.(path|vectors|words)|units\.path")
# These decide how long a run goes on and what it writes, but none of the steps that it has taken.
_FREE = re.compile(
    r"export(\.\d+)?|checkpoint_minutes|tensorboard|data\.memory|schedule\.(retries|epochs|updates|validate_every)"
)


def _flat(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the dotted key and the value of each leaf in nested dictionaries and lists."""
    if isinstance(value, dict | list):
        for part, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flat(item, f"{key}.{part}".lstrip("."))
    else:
        yield key, value


def _checksum(path: Path) -> int:
    """Return the checksum of a file, or of the files of a network's folder."""
    total = 0
    for part in network_files(path):
        if part.name in TOKENIZER_FILES:  # no layer needs them
            continue
        with reading(part), part.open("rb") as file:
            while block := file.read(1 << 20):
                total = zlib.crc32(block, total)
    return total


def _noise_checksum(path: Path) -> int:
    """Return the checksum of the sizes of the noise files, which may be too many to read whole."""
    files = sorted(path.rglob("[!.]*")) if path.is_dir() else [path]
    return zlib.crc32(json.dumps([file.stat().st_size for file in files if file.is_file()]).encode())


_AUDIO = "the audio settings"


def identify(assembly: Assembly) -> dict[str, Any]:
    """Return what identifies a run, as plain values that a checkpoint can store."""
    resolved = assembly.recipe.resolved()
    files = {key: Path(path) for key, path in _flat(resolved) if _FILES.fullmatch(key)}
    inputs = {key: assembly.checksums.get(path) or _checksum(path) for key, path in files.items()}
    if (noise := assembly.recipe.settings.augment.noise_from) and noise.exists():
        inputs["augment.noise_from"] = _noise_checksum(noise)
    transcripts = [dataset.spelling.transcripts for dataset in assembly.datasets if dataset.spelling]
    # An archive's checksum covers its frames; these follow from the rest of it.
    derived = {
        "the speakers held out": zlib.crc32(assembly.valid.places.tobytes() if assembly.valid else b""),
        "the class names": zlib.crc32(json.dumps(assembly.network.classes).encode()),
        "the transcripts": zlib.crc32(json.dumps(transcripts).encode()),
        _AUDIO: assembly.network.audio and assembly.network.audio.as_json(),
    }
    return {"recipe": resolved, "inputs": inputs, "derived": derived, "setup": assembly.recipe.setup_version}


def check_same(now: dict[str, Any], then: dict[str, Any], remedy: str) -> None:
    """Refuse a run that differs from an earlier one in anything that decides its steps."""
    # Resolved again, so that keys which are newer than the stored recipe have their defaults.
    new, old = dict(_flat(now["recipe"])), dict(_flat(load_recipe(then["recipe"]).resolved()))
    changes, allowed = list[str](), list[str]()
    for key in old | new:
        if key in now["inputs"] and key in then["inputs"]:
            if now["inputs"][key] != then["inputs"][key]:
                changes.append(f"{key} ({new[key]}) has other content than it had")
        elif old.get(key) != new.get(key):
            (allowed if _FREE.fullmatch(key) else changes).append(
                f"{key} was {old.get(key, 'unset')} and is {new.get(key, 'unset')}"
            )
    derived = dict(then.get("derived", {}))
    if derived.get(_AUDIO):  # stored as the archive spelt them
        derived[_AUDIO] = from_json(derived[_AUDIO]).as_json()
    changes = changes or [
        f"{what} have changed" for what, was in derived.items() if now["derived"][what] != was
    ]
    if changes:
        raise TnetError(f"{first_few(changes)}; {remedy}")
    if allowed:
        log.warning("the recipe has changed: %s", ", ".join(allowed))
