"""Building tnet's layers from a checkpoint of wav2vec 2.0 or HuBERT, which share one architecture."""

from collections.abc import Iterator
from dataclasses import field
from itertools import accumulate
from math import prod
from operator import mul
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from tnet.base.options import Width, options
from tnet.components.base import Component
from tnet.components.containers.residual import Residual
from tnet.components.network import Network
from tnet.components.pretrained import ChannelNorm, PositionalConv, StridedConv
from tnet.formats.pretrained.config import Architecture, Nonlinearity
from tnet.formats.pretrained.reader import CheckpointReader, Convolutions, GroupNorm, connected

Sizes = Annotated[list[Annotated[int, Field(ge=1, le=4096)]], Field(min_length=1, max_length=32)]


@options
class Wav2Vec2(Architecture):
    """The shape of a wav2vec 2.0 or HuBERT model."""

    conv_dim: Sizes = field(default_factory=lambda: [512] * 7)
    conv_kernel: Sizes = field(default_factory=lambda: [10, 3, 3, 3, 3, 2, 2])
    conv_stride: Sizes = field(default_factory=lambda: [5, 2, 2, 2, 2, 2, 2])
    conv_bias: bool = False
    feat_extract_norm: Literal["group", "layer"] = "group"
    feat_extract_activation: Nonlinearity = "gelu"
    feat_proj_layer_norm: bool = True
    num_conv_pos_embeddings: Width = 128
    num_conv_pos_embedding_groups: Width = 16
    do_stable_layer_norm: bool = False
    do_normalize: bool = True

    def __post_init__(self) -> None:
        if not len(self.conv_dim) == len(self.conv_kernel) == len(self.conv_stride):
            raise ValueError("conv_dim, conv_kernel and conv_stride differ in length")
        if self.hidden_size % self.num_conv_pos_embedding_groups:
            raise ValueError("hidden_size does not divide among the groups")

    @property
    def shift_samples(self) -> int:
        return prod(self.conv_stride)

    @property
    def window_samples(self) -> int:
        spacings = accumulate(self.conv_stride, mul, initial=1)
        return 1 + sum(
            (size - 1) * spacing for size, spacing in zip(self.conv_kernel, spacings, strict=False)
        )

    @property
    def checksummed_settings(self) -> list[object]:
        return [
            self.conv_stride,
            self.feat_extract_norm,
            self.feat_extract_activation,
            self.num_attention_heads,
            self.hidden_act,
            self.layer_norm_eps,
            self.do_stable_layer_norm,
            self.sampling_rate,
            self.do_normalize,
        ]


class Wav2Vec2Reader(CheckpointReader[Wav2Vec2]):
    architecture = Wav2Vec2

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
            yield connected(config.feat_extract_activation, conv.output_width)
            width, channels = conv.output_width, filters

    def group_norm(self) -> GroupNorm:
        name, channels = "feature_extractor.conv_layers.0.layer_norm", self.config.conv_dim[0]
        return GroupNorm(*(self.tensors.read(f"{name}.{part}", channels) for part in ("weight", "bias")))

    def front_end(self) -> Convolutions:
        config, network = self.config, Network(list(self.convolutions()))
        norm = self.group_norm() if config.feat_extract_norm == "group" else None
        return Convolutions(network, config.do_normalize, norm, config.shift_samples, config.window_samples)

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
        channels = self.config.conv_dim[-1]
        if self.config.feat_proj_layer_norm:
            yield self.norm("feature_projection.layer_norm", channels)
        yield self.linear("feature_projection.projection", channels, self.width)
        yield self.positions()
        if not self.config.do_stable_layer_norm:
            yield self.norm("encoder.layer_norm")

    def block(self, name: str) -> list[Component]:
        attention = [self.attention(f"{name}.attention.{{}}_proj"), self.dropout()]
        dense = self.feed_forward(
            f"{name}.feed_forward.intermediate_dense", f"{name}.feed_forward.output_dense"
        )
        first, second = self.norm(f"{name}.layer_norm"), self.norm(f"{name}.final_layer_norm")
        if self.config.do_stable_layer_norm:
            return [Residual.of([first, *attention]), Residual.of([second, *dense])]
        return [Residual.of(attention), first, Residual.of(dense), second]

    def final_norm(self) -> list[Component]:
        return [self.norm("encoder.layer_norm")] if self.config.do_stable_layer_norm else []
