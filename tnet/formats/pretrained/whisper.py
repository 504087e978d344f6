"""Building tnet's layers from the encoder of a Whisper checkpoint. Its decoder is never read."""

from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from tnet.base.options import Fraction, Width, options
from tnet.components.base import Component
from tnet.components.containers.residual import Residual
from tnet.components.pretrained import Positions
from tnet.formats.pretrained.config import Architecture, LayerCount
from tnet.formats.pretrained.reader import CheckpointReader, connected
from tnet.speech.spectra import WhisperPatches


@options
class Whisper(Architecture):
    """The shape of Whisper's encoder."""

    stored_as: ClassVar[dict[str, str]] = {
        "hidden_size": "d_model",
        "intermediate_size": "encoder_ffn_dim",
        "num_hidden_layers": "encoder_layers",
        "num_attention_heads": "encoder_attention_heads",
        "hidden_act": "activation_function",
        "hidden_dropout": "dropout",
    }

    hidden_size: Width = 384
    intermediate_size: Width = 1536
    num_hidden_layers: LayerCount = 4
    num_attention_heads: Width = 6
    hidden_dropout: Fraction = 0.0
    activation_dropout: Fraction = 0.0
    num_mel_bins: Annotated[int, Field(ge=1, le=1024)] = 80
    max_source_positions: Annotated[int, Field(ge=10, le=100_000)] = 1500
    sampling_rate: Literal[16_000] = 16_000
    hop_length: Literal[160] = 160
    n_fft: Literal[400] = 400


class WhisperReader(CheckpointReader[Whisper]):
    architecture, normalizes_highest = Whisper, True
    default_depth = 2 / 3  # chosen on held-out speakers of speechocean762

    def front_end(self) -> WhisperPatches:
        return WhisperPatches(self.config.num_mel_bins)

    def embedding(self) -> Iterator[Component]:
        """Make the two convolutions, as products with the front end's patches, and the positions."""
        read, width, bins = self.tensors.read, self.width, self.config.num_mel_bins
        first = connected("shared_linear", 3 * (3 * bins + 1), instances=3, units=3 * width)
        weights = first.parameters["weights"].value
        weights[:, :-1] = read("encoder.conv1.weight", width, bins, 3).mT.reshape(width, -1)
        weights[:, -1] = read("encoder.conv1.bias", width)
        second = connected("linear", 3 * width, units=width)
        filters = read("encoder.conv2.weight", width, width, 3)
        second.parameters["weights"].value[...] = filters.mT.reshape(width, -1)
        second.parameters["bias"].value[...] = read("encoder.conv2.bias", width)
        yield from (first, connected("gelu", 3 * width), second, connected("gelu", width))
        positions = Positions(frames=self.config.max_source_positions).connect(width)
        yield self.filled(positions, "encoder.embed_positions")

    def block(self, name: str) -> list[Component]:
        attention = self.attention(f"{name}.self_attn.{{}}_proj", unbiased=["k"])
        feed_forward = self.feed_forward(f"{name}.fc1", f"{name}.fc2")
        return [
            Residual.of([self.norm(f"{name}.self_attn_layer_norm"), attention, self.dropout()]),
            Residual.of([self.norm(f"{name}.final_layer_norm"), *feed_forward]),
        ]

    def final_norm(self) -> list[Component]:
        return [self.norm("encoder.layer_norm")]
