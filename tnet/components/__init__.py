"""Defines the layers, one family in a file. Importing this package registers all their types."""

from tnet.components import (  # noqa: F401
    activations,
    columns,
    dropout,
    embedding,
    images,
    kl_hmm,
    linear,
    normalize,
    rbm,
    softmax,
    splice,
)
from tnet.components.containers import blocks, parallel, residual  # noqa: F401
from tnet.components.norms import batch_norm, layer_norm, length_norm  # noqa: F401
from tnet.components.sequence import attention, depthwise, edges, lstm, recurrent, whole_utterance  # noqa: F401
