"""Building tnet's layers from a checkpoint of w2v-BERT 2.0, which is a Conformer on filterbanks."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field

from tnet.base.options import Fraction, Width, options
from tnet.components.base import Component
from tnet.components.containers.residual import Residual
from tnet.components.sequence.attention import Distance
from tnet.components.sequence.depthwise import Taps
from tnet.formats.pretrained.config import Architecture, LayerCount, Nonlinearity
from tnet.formats.pretrained.reader import CheckpointReader, connected
from tnet.speech.spectra import PairedFilterbanks


@options
class W2vBert(Architecture):
    """The shape of a w2v-BERT 2.0 model."""

    hidden_size: Width = 1024
    intermediate_size: Width = 4096
    num_hidden_layers: LayerCount = 24
    num_attention_heads: Width = 16
    hidden_act: Nonlinearity = "swish"
    hidden_dropout: Fraction = 0.0
    activation_dropout: Fraction = 0.0
    attention_dropout: Fraction = 0.0
    conformer_conv_dropout: Fraction = 0.1
    feature_projection_input_dim: Annotated[int, Field(ge=6, le=400, multiple_of=2)] = 160
    position_embeddings_type: Literal["relative_key"] = "relative_key"
    left_max_position_embeddings: Distance = 64
    right_max_position_embeddings: Distance = 8
    conv_depthwise_kernel_size: Taps = 31
    sampling_rate: Literal[16_000] = 16_000
    stride: Literal[2] = 2

    @property
    def checksummed_settings(self) -> list[object]:
        return [*super().checksummed_settings, self.left_max_position_embeddings]


class W2vBertReader(CheckpointReader[W2vBert]):
    architecture = W2vBert
    default_depth = 2 / 3  # chosen on held-out speakers of speechocean762

    def front_end(self) -> PairedFilterbanks:
        return PairedFilterbanks(self.config.feature_projection_input_dim // 2)

    def embedding(self) -> Iterator[Component]:
        inputs = self.config.feature_projection_input_dim
        yield self.norm("feature_projection.layer_norm", inputs)
        yield self.linear("feature_projection.projection", inputs, self.width)

    def _half_step(self, name: str) -> Component:
        feed_forward = self.feed_forward(f"{name}.intermediate_dense", f"{name}.output_dense")
        return Residual.of([self.norm(f"{name}_layer_norm"), *feed_forward], scale=0.5)

    def _attention(self, name: str) -> Component:
        config = self.config
        distances = config.left_max_position_embeddings, config.right_max_position_embeddings
        layer = self.attention(f"{name}.linear_{{}}", distances=distances)
        table = layer.parameters["distance_table"].value
        table[...] = self.tensors.read(f"{name}.distance_embedding.weight", *table.shape)
        dropout = connected("dropout", self.width, rate=config.attention_dropout)
        return Residual.of([self.norm(f"{name}_layer_norm"), layer, dropout])

    def _pointwise(self, name: str, units: int) -> Component:
        layer = connected("linear", self.width, units=units)
        layer.parameters["weights"].value[..., None] = self.tensors.read(
            f"{name}.weight", units, self.width, 1
        )
        return layer

    def _convolution(self, name: str) -> Component:
        config, width, size = self.config, self.width, self.config.conv_depthwise_kernel_size
        depthwise = connected("depthwise_conv", width, size=size, causal=True)
        filters = self.tensors.read(f"{name}.depthwise_conv.weight", width, 1, size)
        depthwise.parameters["weights"].value[...] = filters[:, 0].T
        layers = [
            self.norm(f"{name}.layer_norm"),
            self._pointwise(f"{name}.pointwise_conv1", 2 * width),
            connected("glu", 2 * width),
            depthwise,
            self.norm(f"{name}.depthwise_layer_norm"),
            connected(config.hidden_act, width),
            self._pointwise(f"{name}.pointwise_conv2", width),
            connected("dropout", width, rate=config.conformer_conv_dropout),
        ]
        return Residual.of(layers)

    def block(self, name: str) -> list[Component]:
        return [
            self._half_step(f"{name}.ffn1"),
            self._attention(f"{name}.self_attn"),
            self._convolution(f"{name}.conv_module"),
            self._half_step(f"{name}.ffn2"),
            self.norm(f"{name}.final_layer_norm"),
        ]
