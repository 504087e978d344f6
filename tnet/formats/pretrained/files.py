"""Finding a checkpoint's files, in a folder or on the Hugging Face Hub, and reading its tensors."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import TnetError
from tnet.base.extras import import_extra
from tnet.base.text import read_text

HUB = "hf:"
CONFIG, WEIGHTS, VOCABULARY = "config.json", "model.safetensors", "vocab.json"
PROCESSORS = ("preprocessor_config.json", "processor_config.json")
TOKENIZER = "tokenizer_config.json"
ARCHITECTURES = ("wav2vec2", "hubert")
_INDEX = f"{WEIGHTS}.index.json"
_DESCRIPTIONS = [CONFIG, *PROCESSORS, VOCABULARY, TOKENIZER, _INDEX]
#: What later versions of PyTorch call the two parts of a weight normalisation.
_RENAMED = {"parametrizations.weight.original0": "weight_g", "parametrizations.weight.original1": "weight_v"}


def is_on_hub(model: Path | str) -> bool:
    return str(model).startswith(HUB)


def is_checkpoint(model: Path | str) -> bool:
    """Or one of its files, so that `folder_of` can ask for the folder."""
    path = Path(model)
    return is_on_hub(model) or any(path.name == name or (path / name).exists() for name in (CONFIG, WEIGHTS))


def _library(name: str) -> ModuleType:
    return import_extra(name, "a pretrained encoder", "'tnet[speech]'")


def read_json(path: Path) -> dict[str, Any]:
    try:
        values = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise TnetError(f"{path.name} is not JSON ({error}); use an intact copy") from None
    if not isinstance(values, dict):
        raise TnetError(f"{path.name} holds no keys with values; use an intact copy")
    return values


def _check_architecture(folder: Path) -> None:
    if not (folder / CONFIG).is_file():
        fault = f"there is no {CONFIG}" if folder.is_dir() else "this is no folder"
        raise TnetError(f"{fault}; give a folder with {CONFIG} and {WEIGHTS}, or hf:OWNER/NAME")
    if (kind := read_json(folder / CONFIG).get("model_type")) not in ARCHITECTURES:
        raise TnetError(
            f"the architecture is {kind!r:.40}, which tnet cannot read; use a wav2vec 2.0 or HuBERT model"
        )


def _weight_files(folder: Path) -> list[Path]:
    if (folder / WEIGHTS).exists() or not (folder / _INDEX).exists():
        return [folder / WEIGHTS]
    shards = read_json(folder / _INDEX).get("weight_map")
    if not (shards and isinstance(shards, dict)):
        raise TnetError(f"{_INDEX} lists no files; use an intact copy")
    return sorted({folder / Path(str(name)).name for name in shards.values()})


def _is_complete(folder: Path) -> bool:
    """Other programs share the cache, and fetch only the files that they need."""
    if not ((folder / CONFIG).exists() and any((folder / each).exists() for each in PROCESSORS)):
        return False
    spells = "ForCTC" in str(read_json(folder / CONFIG).get("architectures"))
    return all(map(Path.exists, _weight_files(folder) + [folder / VOCABULARY] * spells))


def _downloaded(name: str) -> Path:
    """A copy in the cache is used as it is, so that a change on the Hub spoils no trained network."""
    hub, (repository, _, revision) = _library("huggingface_hub"), name.partition("@")

    def snapshot(files: list[str], cached: bool = False) -> Path:
        chosen = {"revision": revision or None, "allow_patterns": files, "local_files_only": cached}
        return Path(hub.snapshot_download(repository, **chosen))

    try:
        with suppress(OSError):
            if _is_complete(folder := snapshot(_DESCRIPTIONS, cached=True)):
                return folder
        _check_architecture(folder := snapshot(_DESCRIPTIONS))  # before the wait for the weights
        return snapshot([*_DESCRIPTIONS, *(each.name for each in _weight_files(folder))])
    except TnetError:
        raise
    except Exception as error:  # the library and its HTTP client share no narrower class
        reason = " ".join(str(error).split())[:300]
        raise TnetError(
            f"it cannot be fetched ({reason}); check the name and the connection, or give a folder"
        ) from None


def folder_of(model: Path | str) -> Path:
    folder = _downloaded(str(model).removeprefix(HUB)) if is_on_hub(model) else Path(model).expanduser()
    _check_architecture(folder)
    missing = [each.name for each in _weight_files(folder) if not each.is_file()]
    if missing == [WEIGHTS]:
        raise TnetError(
            f"there is no {WEIGHTS}, and tnet reads no pytorch_model.bin, since unpickling can run code; "
            "save the model with transformers' save_pretrained, or name a revision that has safetensors, "
            "as in hf:OWNER/NAME@refs/pr/1"
        )
    if missing:
        raise TnetError(f"there is no {missing[0]}, which {_INDEX} lists; copy all of the model's files")
    return folder


def files_of(model: Path | str) -> list[Path]:
    """All that are read."""
    folder = folder_of(model)
    return [*filter(Path.exists, (folder / name for name in _DESCRIPTIONS)), *_weight_files(folder)]


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    safetensors = _library("safetensors")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            yield file
    except (safetensors.SafetensorError, TypeError, AttributeError) as error:
        raise TnetError(
            f"{path.name} cannot be read ({error}); use an intact copy, and in a Git clone run 'git lfs pull'"
        ) from None


class Tensors:
    """By their names in the bare model, whatever head the checkpoint has."""

    def __init__(self, folder: Path) -> None:
        self._places: dict[str, tuple[Path, str]] = {}
        #: Of each tensor that has been read.
        self.checksums: dict[str, int] = {}
        for path in _weight_files(folder):
            with _opened(path) as file:
                for stored in list(file.keys()):
                    prefix, _, rest = stored.partition(".")
                    name = rest if prefix in ARCHITECTURES else stored
                    for new, old in _RENAMED.items():
                        name = name.replace(new, old)
                    self._places[name] = path, stored

    def __contains__(self, name: str) -> bool:
        return name in self._places

    def read(self, name: str, *shape: int) -> NDArray[np.float32]:
        if name not in self:
            raise TnetError(f"the weights lack {name}; use the {CONFIG} that came with them")
        path, stored = self._places[name]
        # Opened each time, or the pages of the whole file would count as this process's memory.
        with _opened(path) as file:
            if file.get_slice(stored).get_dtype() == "BF16":
                _library("ml_dtypes")  # which teaches NumPy that type, but is slow to import
            values = file.get_tensor(stored)
        if values.shape != shape:
            raise TnetError(
                f"{name} has the shape {values.shape}, but {CONFIG} implies {shape}; "
                "use the one that came with the weights"
            )
        if values.dtype.kind in "iub":
            raise TnetError(f"{name} is quantised; use the checkpoint with floating-point weights")
        if not np.isfinite(floats := values.astype("<f4", copy=False)).all():
            raise TnetError(f"{name} holds NaN or infinity; use an intact copy")
        self.checksums[name] = zlib.crc32(floats.data)
        return np.asarray(floats, np.float32)
