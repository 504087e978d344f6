"""tnet trains and runs frame-level neural networks.

The names exported here are the public interface. The modules of this package are internal.
"""

from tnet.api import Model, load, train
from tnet.components.base import Component, Trainable, component
from tnet.errors import TnetError

__all__ = ["Component", "Model", "TnetError", "Trainable", "component", "load", "train"]
