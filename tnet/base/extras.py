"""Packages that only some formats need."""

import importlib
from types import ModuleType

from tnet.base.errors import TnetError


def import_extra(name: str, purpose: str, packages: str = "") -> ModuleType:
    """Import an optional module, or say what to install: `packages`, if those have other names."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise TnetError(f"{purpose} needs {name} ({error}); run: pip install {packages or name}") from None


def import_audio_extra(name: str) -> ModuleType:
    return import_extra(name, "reading audio", "soundfile kaldi-native-fbank av")
