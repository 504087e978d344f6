"""tnet trains and runs neural networks for speech.

The names exported here are the public interface. The modules of this package are internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING

_HOMES = {
    "api.aligning": ("Aligner", "align", "load_aligner", "train_aligner"),
    "api.converting": ("convert",),
    "api.describing": ("info",),
    "api.model": ("Model", "load"),
    "api.packing": ("pack",),
    "api.scoring": ("score",),
    "api.training": ("check_gradients", "train"),
    "api.writing": ("forward", "transcribe", "write"),
    "base.errors": ("TnetError",),
    "components.base": ("Component", "Trainable", "component"),
    "corpus.reading": ("read_corpus",),
    "speech.types": ("Corpus", "Interval", "Recording", "Utterance"),
}
__all__ = [name for names in _HOMES.values() for name in names]

if TYPE_CHECKING:
    from tnet.api.aligning import Aligner as Aligner
    from tnet.api.aligning import align as align
    from tnet.api.aligning import load_aligner as load_aligner
    from tnet.api.aligning import train_aligner as train_aligner
    from tnet.api.converting import convert as convert
    from tnet.api.describing import info as info
    from tnet.api.model import Model as Model
    from tnet.api.model import load as load
    from tnet.api.packing import pack as pack
    from tnet.api.scoring import score as score
    from tnet.api.training import check_gradients as check_gradients
    from tnet.api.training import train as train
    from tnet.api.writing import forward as forward
    from tnet.api.writing import transcribe as transcribe
    from tnet.api.writing import write as write
    from tnet.base.errors import TnetError as TnetError
    from tnet.components.base import Component as Component
    from tnet.components.base import Trainable as Trainable
    from tnet.components.base import component as component
    from tnet.corpus.reading import read_corpus as read_corpus
    from tnet.speech.types import Corpus as Corpus
    from tnet.speech.types import Interval as Interval
    from tnet.speech.types import Recording as Recording
    from tnet.speech.types import Utterance as Utterance
else:
    # On first use, so that a command is ready for Ctrl-C before the slow imports, and skips those it can.
    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"tnet.{home}"), name)
        raise AttributeError(f"module 'tnet' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return [*globals(), *__all__]
