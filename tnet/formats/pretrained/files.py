"""Finding a checkpoint's files, in a folder or on the Hugging Face Hub, and reading its tensors."""

import json
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import TnetError
from tnet.base.text import read_text
from tnet.speech.features import HUB

CONFIG, WEIGHTS, VOCABULARY = "config.json", "model.safetensors", "vocab.json"
PROCESSORS = ("preprocessor_config.json", "processor_config.json")
TOKENIZER_FILES = ("tokenizer_config.json", "added_tokens.json", "special_tokens_map.json")
TOKENIZER, ADDED_TOKENS, SPECIAL_TOKENS = TOKENIZER_FILES
_INDEX = f"{WEIGHTS}.index.json"
_DESCRIPTIONS = [CONFIG, *PROCESSORS, VOCABULARY, *TOKENIZER_FILES, _INDEX]
#: What later versions of PyTorch call the two parts of a weight normalisation.
_RENAMED = {"parametrizations.weight.original0": "weight_g", "parametrizations.weight.original1": "weight_v"}


class EncoderFamily(NamedTuple):
    """A kind of encoder that tnet reads."""

    title: str
    reader: str  # MODULE:CLASS in this package, which is imported only when its layers are needed
    prefix: str  # of the tensors' names in a checkpoint that has a head


#: By the `model_type` in a checkpoint's configuration.
FAMILIES = {
    "wav2vec2": EncoderFamily("wav2vec 2.0", "wav2vec2:Wav2Vec2Reader", "wav2vec2."),
    "hubert": EncoderFamily("HuBERT", "wav2vec2:Wav2Vec2Reader", "hubert."),
    "whisper": EncoderFamily("Whisper", "whisper:WhisperReader", "model."),
    "wav2vec2-bert": EncoderFamily("w2v-BERT 2.0", "w2v_bert:W2vBertReader", "wav2vec2_bert."),
}


def is_on_hub(model: Path | str) -> bool:
    """Tell whether a model is named as `hf:OWNER/NAME`."""
    return str(model).startswith(HUB)


def _hub_name(model: Path | str) -> str:
    """Give what follows `hf:`, with the slashes that Windows turns round in a path."""
    return str(model).removeprefix(HUB).replace("\\", "/")


def is_checkpoint(model: Path | str) -> bool:
    """Tell whether this names a checkpoint, or one of its files, for which `folder_of` has a message."""
    path = Path(model)
    return is_on_hub(model) or any(path.name == name or (path / name).exists() for name in (CONFIG, WEIGHTS))


def read_json(path: Path) -> dict[str, Any]:
    """Read a file that holds one JSON object."""
    try:
        values = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise TnetError(f"{path.name} is not JSON ({error}); use an intact copy") from None
    if not isinstance(values, dict):
        raise TnetError(f"{path.name} holds no keys with values; use an intact copy")
    return values


def family_of(folder: Path) -> EncoderFamily:
    """Give the family of the checkpoint in a folder, or refuse one that tnet cannot read."""
    if not (folder / CONFIG).is_file():
        fault = f"there is no {CONFIG}" if folder.is_dir() else "this is no folder"
        raise TnetError(f"{fault}; give a folder with {CONFIG} and {WEIGHTS}, or hf:OWNER/NAME")
    if (kind := str(read_json(folder / CONFIG).get("model_type"))) not in FAMILIES:
        titles = ", ".join(family.title for family in FAMILIES.values())
        raise TnetError(f"the architecture is {kind!r:.40}, which tnet cannot read; use one of {titles}")
    return FAMILIES[kind]


def _weight_files(folder: Path) -> list[Path]:
    if (folder / WEIGHTS).exists() or not (folder / _INDEX).exists():
        return [folder / WEIGHTS]
    shards = read_json(folder / _INDEX).get("weight_map")
    if not (shards and isinstance(shards, dict)):
        raise TnetError(f"{_INDEX} lists no files; use an intact copy")
    return sorted({folder / Path(str(name)).name for name in shards.values()})


def _is_complete(folder: Path) -> bool:
    """Tell whether a cached snapshot has all that tnet needs. Other programs fetch only what they need."""
    if not ((folder / CONFIG).exists() and any((folder / name).exists() for name in PROCESSORS)):
        return False
    is_recognizer = "ForCTC" in str(read_json(folder / CONFIG).get("architectures"))
    if is_recognizer and not (folder / VOCABULARY).exists():
        return False
    return all(map(Path.exists, _weight_files(folder)))


def _downloaded(name: str) -> Path:
    """Give the folder of a model from the Hub. A copy in the cache is used without asking the Hub."""
    from huggingface_hub import snapshot_download

    repository, _, revision = name.partition("@")

    def snapshot(files: list[str], cached: bool = False) -> Path:
        return Path(
            snapshot_download(
                repository, revision=revision or None, allow_patterns=files, local_files_only=cached
            )
        )

    try:
        with suppress(OSError):
            if _is_complete(folder := snapshot(_DESCRIPTIONS, cached=True)):
                return folder
        family_of(folder := snapshot(_DESCRIPTIONS))  # before the wait for the weights
        return snapshot([*_DESCRIPTIONS, *(file.name for file in _weight_files(folder))])
    except TnetError:
        raise
    except Exception as error:  # the library and its HTTP client share no narrower class
        raise TnetError(_fetch_failure(error)) from None


def _fetch_failure(error: BaseException) -> str:
    """Say why a model cannot be fetched, and what to do. The library may wrap the Hub's answer."""
    from huggingface_hub import errors

    causes = error, error.__cause__
    log_in = "log in with 'hf auth login', or set HF_TOKEN"
    if any(isinstance(cause, errors.GatedRepoError) for cause in causes):
        return f"the model is gated; accept its terms on its page on the Hub, and {log_in}"
    if any(isinstance(cause, errors.RepositoryNotFoundError) for cause in causes):
        return f"the Hub shows no such model; check the name, and if the model is private, {log_in}"
    reason = re.sub(r"\(Request ID: [^)]*\)", "", str(error))
    refused = any(
        getattr(getattr(cause, "response", None), "status_code", 0) in (401, 403) for cause in causes
    )
    remedy = log_in if refused else "check the name and the connection, or give a folder"
    return f"it cannot be fetched ({' '.join(reason.split())[:300]}); {remedy}"


def pinned_name(model: str, folder: Path) -> str:
    """Name a model so that it means the files in `folder` for good: by its commit, or by its full path."""
    if not is_on_hub(model):
        return str(folder.resolve())
    model = HUB + _hub_name(model)
    # The cache names each snapshot's folder after its commit.
    return f"{model.partition('@')[0]}@{folder.name}" if re.fullmatch("[0-9a-f]{40}", folder.name) else model


def folder_of(model: Path | str) -> Path:
    """Give the folder with a checkpoint's files, which are downloaded if need be."""
    folder = _downloaded(_hub_name(model)) if is_on_hub(model) else Path(model).expanduser()
    family_of(folder)
    missing = [file.name for file in _weight_files(folder) if not file.is_file()]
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
    """List all the files of a checkpoint that tnet reads."""
    folder = folder_of(model)
    return [*filter(Path.exists, (folder / name for name in _DESCRIPTIONS)), *_weight_files(folder)]


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import safetensors

    try:
        with safetensors.safe_open(path, "numpy") as file:
            yield file
    except (safetensors.SafetensorError, TypeError, AttributeError) as error:
        raise TnetError(
            f"{path.name} cannot be read ({error}); use an intact copy, and in a Git clone run 'git lfs pull'"
        ) from None


class Tensors:
    """A checkpoint's tensors, by their names in the bare model, whatever head the checkpoint has."""

    def __init__(self, folder: Path) -> None:
        self._places: dict[str, tuple[Path, str]] = {}
        #: The CRC-32 of each tensor that has been read.
        self.checksums: dict[str, int] = {}
        prefix = family_of(folder).prefix
        for path in _weight_files(folder):
            with _opened(path) as file:
                for stored in list(file.keys()):
                    name = stored.removeprefix(prefix)
                    for new, old in _RENAMED.items():
                        name = name.replace(new, old)
                    self._places[name] = path, stored

    def __contains__(self, name: str) -> bool:
        return name in self._places

    def read(self, name: str, *shape: int) -> NDArray[np.float32]:
        """Read a tensor, which must have this shape, as float32."""
        if name not in self:
            raise TnetError(f"the weights lack {name}; use the {CONFIG} that came with them")
        path, stored = self._places[name]
        # Opened each time, or the pages of the whole file would count as this process's memory.
        with _opened(path) as file:
            if file.get_slice(stored).get_dtype() == "BF16":
                import ml_dtypes  # noqa: F401 (it teaches NumPy that type, but is slow to import)
            values = file.get_tensor(stored)
        if values.shape != shape:
            raise TnetError(
                f"{name} has the shape {values.shape}, but {CONFIG} implies {shape}; "
                "use the one that came with the weights"
            )
        if values.dtype.kind in "iub":
            raise TnetError(f"{name} is quantised; use the checkpoint with floating-point weights")
        floats = values.astype("<f4", copy=False)
        if not np.isfinite(floats).all():
            raise TnetError(f"{name} holds NaN or infinity; use an intact copy")
        self.checksums[name] = zlib.crc32(floats.data)
        return np.asarray(floats, np.float32)
