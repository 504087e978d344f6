"""tnet trains and runs frame-level neural networks.

The names exported here are the public interface. The modules of this package are internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING

_HOMES = {
    "api.model": ("Component", "Model", "Trainable", "check_gradients", "component", "load", "train"),
    "api.packing": ("pack",),
    "base.errors": ("TnetError",),
    "corpus.reading": ("read_corpus",),
    "speech.types": ("Corpus", "Interval", "Recording", "Utterance"),
}
__all__ = [
    "Component",
    "Corpus",
    "Interval",
    "Model",
    "Recording",
    "TnetError",
    "Trainable",
    "Utterance",
    "check_gradients",
    "component",
    "load",
    "pack",
    "read_corpus",
    "train",
]

if TYPE_CHECKING:
    from tnet.api.model import Component, Model, Trainable, check_gradients, component, load, train
    from tnet.api.packing import pack
    from tnet.base.errors import TnetError
    from tnet.corpus.reading import read_corpus
    from tnet.speech.types import Corpus, Interval, Recording, Utterance
else:
    # On first use, so that a command is ready for Ctrl-C before the slow imports, and skips those it can.
    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"tnet.{home}"), name)
        raise AttributeError(f"module 'tnet' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return [*globals(), *__all__]
