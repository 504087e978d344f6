"""Packages that only some formats need."""

import importlib
from types import ModuleType

from tnet.errors import TnetError


def import_extra(name: str, purpose: str) -> ModuleType:
    """The package `name`, which tnet's extra of the same name installs."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise TnetError(f"{purpose} needs {name} ({error}); run: pip install 'tnet[{name}]'") from None
