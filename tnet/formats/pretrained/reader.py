"""What all families of encoders share in building tnet's layers from a checkpoint.

Nothing below hidden state 0 ever learns, so it counts as the way in which features are computed, and the
network that a checkpoint stands for begins above it.
"""

import json
import logging
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import TnetError
from tnet.base.limits import thread_count
from tnet.components.base import Component, create
from tnet.components.network import Network
from tnet.formats.pretrained.config import Architecture
from tnet.formats.pretrained.files import VOCABULARY, Tensors, pinned_name
from tnet.formats.pretrained.vocabularies import read_units
from tnet.speech.features import EncoderChoice, EncoderSettings
from tnet.speech.spectra import PairedFilterbanks, WhisperPatches

log = logging.getLogger(__name__)

#: What `transformers` adds to a variance when it normalises the samples, and the first convolution.
SAMPLE_EPSILON, GROUP_EPSILON = 1e-7, 1e-5


class GroupNorm(NamedTuple):
    """Normalises each channel of the first convolution over the whole utterance."""

    gain: NDArray[np.float32]
    bias: NDArray[np.float32]


@dataclass(frozen=True)
class Convolutions:
    """The front end of wav2vec 2.0 and HuBERT, which works on the samples themselves."""

    network: Network  # from rows of one frame shift's samples to each frame's channels
    normalizes_samples: bool
    group_norm: GroupNorm | None
    shift_samples: int
    window_samples: int


FrontEnd = Convolutions | WhisperPatches | PairedFilterbanks


@dataclass(frozen=True)
class Encoder:
    """A checkpoint up to the hidden state that serves as features."""

    settings: EncoderSettings
    front_end: FrontEnd  # from the samples to a row for each frame
    network: Network  # from those rows to the hidden states


def connected(kind: str, width: int, **options: Any) -> Component:
    return create("swish" if kind == "silu" else kind, options).connect(width)


def _build_in_parallel(*parts: Iterator[Component]) -> list[Component]:
    """Give the layers of all parts in order. Threads share the copying and checking of the weights."""
    with ThreadPoolExecutor(thread_count()) as pool:
        return [layer for layers in pool.map(list[Component], parts) for layer in layers]


A = TypeVar("A", bound=Architecture)


class CheckpointReader(ABC, Generic[A]):
    """Makes each part of one checkpoint as layers with its weights. Each family has a subclass."""

    architecture: type[A]
    #: Whether the highest hidden state of `transformers` comes after the `final_norm`.
    normalizes_highest = False
    #: The share of the blocks that give the features, unless the user names a layer.
    default_depth = 1 / 2

    def __init__(self, model: str, folder: Path) -> None:
        self.model, self.folder = model, folder
        self.config, self.tensors = self.architecture.read(folder), Tensors(folder)
        self.width = self.config.hidden_size
        if self.width % self.config.num_attention_heads:
            raise TnetError("the model's width does not divide among its heads; use another model")

    @abstractmethod
    def front_end(self) -> FrontEnd: ...

    @abstractmethod
    def embedding(self) -> Iterator[Component]:
        """Make the layers from the front end's rows to hidden state 0."""

    @abstractmethod
    def block(self, name: str) -> list[Component]:
        """Make the layers from one hidden state to the next."""

    def final_norm(self) -> list[Component]:
        """Make the layer normalisation above the last block, if the model has one."""
        return []

    def filled(self, layer: Component, name: str) -> Component:
        for key, parameter in layer.parameters.items():
            stored = f"{name}.{'bias' if key == 'bias' else 'weight'}"
            parameter.value[...] = self.tensors.read(stored, *parameter.value.shape)
        return layer

    def linear(self, name: str, inputs: int, units: int) -> Component:
        return self.filled(connected("linear", inputs, units=units), name)

    def norm(self, name: str, width: int | None = None) -> Component:
        layer = connected("layer_norm", width or self.width, epsilon=self.config.layer_norm_eps)
        return self.filled(layer, name)

    def dropout(self, name: str | None = None) -> Component:
        return connected("dropout", self.width, rate=self.config.hidden_dropout, name=name)

    def attention(self, pattern: str, unbiased: Sequence[str] = (), **options: Any) -> Component:
        """Make attention from the projections that `pattern` names with q, k, v and out in its braces."""
        width = self.width
        layer = connected("attention", width, heads=self.config.num_attention_heads, rotary=False, **options)
        given = {name: parameter.value for name, parameter in layer.parameters.items()}
        matrices = [*np.split(given["input_weights"], 3), given["weights"]]
        biases = [*np.split(given["input_bias"], 3), given["bias"]]
        for role, weights, bias in zip(("q", "k", "v", "out"), matrices, biases, strict=True):
            weights[...] = self.tensors.read(f"{pattern.format(role)}.weight", width, width)
            if role not in unbiased:
                bias[...] = self.tensors.read(f"{pattern.format(role)}.bias", width)
        return layer

    def feed_forward(self, first: str, second: str) -> list[Component]:
        config, inner = self.config, self.config.intermediate_size
        return [
            self.linear(first, self.width, inner),
            connected(config.hidden_act, inner),
            connected("dropout", inner, rate=config.activation_dropout),
            self.linear(second, inner, self.width),
            self.dropout(),
        ]

    def _named_block(self, index: int) -> Iterator[Component]:
        layers = self.block(f"encoder.layers.{index}")
        layers[-1].name = f"layer{index + 1}"
        yield from layers

    def encoder(self, choice: EncoderChoice) -> Encoder:
        """Read the encoder. Call this first, since its checksum covers all that has been read."""
        config, count = self.config, self.config.num_hidden_layers
        layer = int(count * self.default_depth) if choice.layer is None else choice.layer
        if layer > count:
            raise TnetError(f"there is no layer {layer}; choose one from 0 to {count}")
        front_end = self.front_end()
        layers = _build_in_parallel(self.embedding(), *map(self._named_block, range(layer)))
        if self.normalizes_highest and layer == count:
            layers += self.final_norm()
        covered = json.dumps([sorted(self.tensors.checksums.items()), config.checksummed_settings])
        settings = EncoderSettings(
            model=pinned_name(self.model, self.folder),
            layer=layer,
            normalize=choice.normalize,
            sample_frequency=config.sampling_rate,
            shift_samples=front_end.shift_samples,
            window_samples=front_end.window_samples,
            width=self.width,
            checksum=f"{zlib.crc32(covered.encode()):08x}",
        )
        return Encoder(settings, front_end, Network(layers))

    def network(self, above: int) -> Network:
        """Read the layers that follow a hidden state, and any CTC head."""
        config, audio = self.config, self.encoder(EncoderChoice(model=self.model, layer=above)).settings
        blocks = _build_in_parallel(*map(self._named_block, range(above, config.num_hidden_layers)))
        layers = [self.dropout(f"layer{above}"), *blocks]
        if (blocks or not self.normalizes_highest) and (norm := self.final_norm()):
            layers += norm
            layers[-1].name = "final_norm"
        units = None
        if "lm_head.weight" in self.tensors and (outputs := config.vocab_size):
            layers += [self.linear("lm_head", self.width, outputs), connected("softmax", outputs)]
            if (self.folder / VOCABULARY).exists():
                units = read_units(self.folder, outputs, config.pad_token_id or 0)
            else:
                log.warning("%s: without its %s, this model gives no words", self.model, VOCABULARY)
        return Network(layers, audio=audio, units=units)
