"""Packages that are not installed with tnet."""

import importlib
from types import ModuleType

from tnet.base.errors import TnetError


def import_extra(name: str, purpose: str) -> ModuleType:
    """Import an optional module, or say what to install."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise TnetError(f"{purpose} needs {name} ({error}); run: pip install {name}") from None
