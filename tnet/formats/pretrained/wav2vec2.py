"""Building tnet's layers from a checkpoint of wav2vec 2.0 or HuBERT, which share one architecture.

The convolutions never learn, so they count as the way in which features are computed, and the network that a
checkpoint stands for begins above them.
"""

import json
import logging
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tnet.base.errors import TnetError, located
from tnet.base.limits import thread_count
from tnet.components.base import Component, create
from tnet.components.containers.residual import Residual
from tnet.components.network import Network
from tnet.components.pretrained import ChannelNorm, PositionalConv, StridedConv
from tnet.formats.pretrained.config import read_architecture
from tnet.formats.pretrained.files import VOCABULARY, Tensors, folder_of, is_on_hub, pinned_name
from tnet.formats.pretrained.vocabularies import read_units
from tnet.speech.features import EncoderChoice, EncoderSettings

log = logging.getLogger(__name__)

#: What `transformers` adds to a variance when it normalises the samples, and the first convolution.
SAMPLE_EPSILON, GROUP_EPSILON = 1e-7, 1e-5


class GroupNorm(NamedTuple):
    """Normalises each channel of the first convolution over the whole utterance."""

    gain: NDArray[np.float32]
    bias: NDArray[np.float32]


@dataclass(frozen=True)
class Encoder:
    """A checkpoint up to the hidden state that serves as features."""

    settings: EncoderSettings
    normalizes_samples: bool
    convolutions: Network  # from rows of one frame shift's samples to each frame's channels
    group_norm: GroupNorm | None
    network: Network  # from those channels to the hidden states


def _layer(kind: str, width: int, **options: Any) -> Component:
    return create("swish" if kind == "silu" else kind, options).connect(width)


def _build_in_parallel(*parts: Iterator[Component]) -> list[Component]:
    """Give the layers of all parts in order. Threads share the copying and checking of the weights."""
    with ThreadPoolExecutor(thread_count()) as pool:
        return [layer for layers in pool.map(list[Component], parts) for layer in layers]


class _Reader:
    """Makes each part of one checkpoint as layers with its weights."""

    def __init__(self, model: str) -> None:
        self.model, self.folder = model, folder_of(model)
        self.config, self.tensors = read_architecture(self.folder), Tensors(self.folder)
        self.width = self.config.hidden_size

    def filled(self, layer: Component, name: str) -> Component:
        for key, parameter in layer.parameters.items():
            stored = f"{name}.{'bias' if key == 'bias' else 'weight'}"
            parameter.value[...] = self.tensors.read(stored, *parameter.value.shape)
        return layer

    def linear(self, name: str, inputs: int, units: int) -> Component:
        return self.filled(_layer("linear", inputs, units=units), name)

    def norm(self, name: str, width: int | None = None) -> Component:
        return self.filled(
            _layer("layer_norm", width or self.width, epsilon=self.config.layer_norm_eps), name
        )

    def dropout(self, name: str | None = None) -> Component:
        return _layer("dropout", self.width, rate=self.config.hidden_dropout, name=name)

    def convolutions(self) -> Iterator[Component]:
        config, channels, width = self.config, 1, self.config.shift_samples
        for index, (filters, size, step) in enumerate(
            zip(config.conv_dim, config.conv_kernel, config.conv_stride, strict=True)
        ):
            name = f"feature_extractor.conv_layers.{index}"
            conv = StridedConv(channels=channels, filters=filters, size=size, hop=step).connect(width)
            conv.fill(self.tensors.read(f"{name}.conv.weight", filters, channels, size))
            if config.conv_bias:
                conv.bias.value[...] = self.tensors.read(f"{name}.conv.bias", filters)
            yield conv
            if config.feat_extract_norm == "layer":
                norm = ChannelNorm(channels=filters).connect(conv.output_width)
                yield self.filled(norm, f"{name}.layer_norm")
            yield _layer(config.feat_extract_activation, conv.output_width)
            width, channels = conv.output_width, filters

    def group_norm(self) -> GroupNorm:
        name, channels = "feature_extractor.conv_layers.0.layer_norm", self.config.conv_dim[0]
        return GroupNorm(*(self.tensors.read(f"{name}.{part}", channels) for part in ("weight", "bias")))

    def positions(self) -> Component:
        name, size = "encoder.pos_conv_embed.conv", self.config.num_conv_pos_embeddings
        groups, function = self.config.num_conv_pos_embedding_groups, self.config.feat_extract_activation
        layer = PositionalConv(size=size, groups=groups, function="swish" if function == "silu" else function)
        layer.connect(self.width)
        directions = self.tensors.read(f"{name}.weight_v", self.width, self.width // groups, size)
        norms = np.sqrt(np.einsum("oit,oit->t", directions, directions, dtype=np.float64))
        layer.filters = directions * (self.tensors.read(f"{name}.weight_g", 1, 1, size) / norms).astype(
            np.float32
        )
        layer.bias.value[...] = self.tensors.read(f"{name}.bias", self.width)
        return layer

    def embedding(self) -> Iterator[Component]:
        """Make the layers from the convolutions' channels to hidden state 0."""
        channels = self.config.conv_dim[-1]
        if self.config.feat_proj_layer_norm:
            yield self.norm("feature_projection.layer_norm", channels)
        yield self.linear("feature_projection.projection", channels, self.width)
        yield self.positions()
        if not self.config.do_stable_layer_norm:
            yield self.norm("encoder.layer_norm")

    def attention(self, name: str) -> Component:
        width = self.width
        layer = _layer("attention", width, heads=self.config.num_attention_heads, rotary=False)
        for own, stored, shape in (("weights", "weight", (width, width)), ("bias", "bias", (width,))):
            *inputs, output = (
                self.tensors.read(f"{name}.{role}_proj.{stored}", *shape) for role in ("q", "k", "v", "out")
            )
            layer.parameters[f"input_{own}"].value[...] = np.concatenate(inputs)
            layer.parameters[own].value[...] = output
        return layer

    def transformer_layer(self, index: int) -> Iterator[Component]:
        config, name, inner = self.config, f"encoder.layers.{index}", self.config.intermediate_size
        attention = [self.attention(f"{name}.attention"), self.dropout()]
        feed_forward = [
            self.linear(f"{name}.feed_forward.intermediate_dense", self.width, inner),
            _layer(config.hidden_act, inner),
            _layer("dropout", inner, rate=config.activation_dropout),
            self.linear(f"{name}.feed_forward.output_dense", inner, self.width),
            self.dropout(),
        ]
        first, second = self.norm(f"{name}.layer_norm"), self.norm(f"{name}.final_layer_norm")
        layers: list[Component] = (
            [Residual.of([first, *attention]), Residual.of([second, *feed_forward])]
            if config.do_stable_layer_norm
            else [Residual.of(attention), first, Residual.of(feed_forward), second]
        )
        layers[-1].name = f"layer{index + 1}"
        yield from layers

    def encoder(self, choice: EncoderChoice) -> Encoder:
        """Read the encoder. Call this first, since its checksum covers all that has been read."""
        config, count = self.config, self.config.num_hidden_layers
        layer = count // 2 if choice.layer is None else choice.layer
        if layer > count:
            raise TnetError(f"there is no layer {layer}; choose one from 0 to {count}")
        convolutions = Network(list(self.convolutions()))
        group_norm = self.group_norm() if config.feat_extract_norm == "group" else None
        network = Network(_build_in_parallel(self.embedding(), *map(self.transformer_layer, range(layer))))
        covered = json.dumps([sorted(self.tensors.checksums.items()), config.checksummed_settings])
        settings = EncoderSettings(
            model=pinned_name(self.model, self.folder),
            layer=layer,
            normalize=choice.normalize,
            sample_frequency=config.sampling_rate,
            shift_samples=config.shift_samples,
            window_samples=config.window_samples,
            width=self.width,
            checksum=f"{zlib.crc32(covered.encode()):08x}",
        )
        return Encoder(settings, config.do_normalize, convolutions, group_norm, network)

    def network(self, above: int) -> Network:
        config, audio = self.config, self.encoder(EncoderChoice(model=self.model, layer=above)).settings
        transformer = map(self.transformer_layer, range(above, config.num_hidden_layers))
        layers = [self.dropout(f"layer{above}"), *_build_in_parallel(*transformer)]
        if config.do_stable_layer_norm:
            layers.append(self.norm("encoder.layer_norm"))
            layers[-1].name = "final_norm"
        units = None
        if "lm_head.weight" in self.tensors and (outputs := config.vocab_size):
            layers += [self.linear("lm_head", self.width, outputs), _layer("softmax", outputs)]
            if (self.folder / VOCABULARY).exists():
                units = read_units(self.folder, outputs, config.pad_token_id or 0)
            else:
                log.warning("%s: without its %s, this model gives no words", self.model, VOCABULARY)
        return Network(layers, audio=audio, units=units)


@contextmanager
def _reading(model: Path | str) -> Iterator[_Reader]:
    with located(model):
        yield _Reader(str(model))


def read_encoder(choice: EncoderChoice) -> Encoder:
    """Read a checkpoint up to the chosen layer."""
    with _reading(choice.model) as reader:
        return reader.encoder(choice)


def reopen_encoder(settings: EncoderSettings, model: str | None = None) -> Encoder:
    """Read the encoder that stored features came from, and check it. It may now lie at `model`."""
    remedy = "tell a network where they lie now with tnet-convert --encoder"
    if not (model or is_on_hub(settings.model) or Path(settings.model).expanduser().exists()):
        raise TnetError(
            f"the features need the encoder {settings.model}, which is not there; put its files back, "
            f"or {remedy}"
        )
    choice = EncoderChoice(model=model or settings.model, layer=settings.layer, normalize=settings.normalize)
    encoder = read_encoder(choice)
    if encoder.settings.checksum != settings.checksum:
        if model:
            raise TnetError(
                f"{model}: this is not the encoder that the features were computed with; "
                f"give the files that were at {settings.model}"
            )
        raise TnetError(
            f"the encoder {settings.model} has changed: its weights or settings are not those that the "
            f"features were computed with; put the old files back, {remedy}, or pack and train again"
        )
    return encoder


def read(model: Path | str, above: int = 0) -> Network:
    """Read the transformer layers that follow a hidden state, and any CTC head, as a network."""
    with _reading(model) as reader:
        return reader.network(above)
