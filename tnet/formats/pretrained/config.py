"""What a checkpoint's JSON files say about its layers and its input."""

from dataclasses import field, fields
from itertools import accumulate
from math import prod
from operator import mul
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from tnet.base.errors import TnetError
from tnet.base.options import Fraction, OptionError, Positive, Width, options, validate
from tnet.formats.pretrained.files import CONFIG, PROCESSORS, read_json

Nonlinearity = Literal["gelu", "relu", "silu", "swish"]
Sizes = Annotated[list[Annotated[int, Field(ge=1, le=4096)]], Field(min_length=1, max_length=32)]
_UNSUPPORTED = {
    "add_adapter": "an adapter above its encoder",
    "adapter_attn_dim": "adapters in its layers",
    "conv_pos_batch_norm": "batch normalisation in its positional convolution",
}


@options
class Architecture:
    """The shape of a wav2vec 2.0 or HuBERT model. The names and defaults are those of `transformers`."""

    conv_dim: Sizes = field(default_factory=lambda: [512] * 7)
    conv_kernel: Sizes = field(default_factory=lambda: [10, 3, 3, 3, 3, 2, 2])
    conv_stride: Sizes = field(default_factory=lambda: [5, 2, 2, 2, 2, 2, 2])
    conv_bias: bool = False
    feat_extract_norm: Literal["group", "layer"] = "group"
    feat_extract_activation: Nonlinearity = "gelu"
    feat_proj_layer_norm: bool = True
    num_conv_pos_embeddings: Width = 128
    num_conv_pos_embedding_groups: Width = 16
    hidden_size: Width = 768
    intermediate_size: Width = 3072
    num_hidden_layers: Annotated[int, Field(ge=0, le=500)] = 12
    num_attention_heads: Width = 12
    hidden_act: Nonlinearity = "gelu"
    layer_norm_eps: Positive = 1e-5
    do_stable_layer_norm: bool = False
    hidden_dropout: Fraction = 0.1
    activation_dropout: Fraction = 0.1
    vocab_size: Width | None = 32
    pad_token_id: Annotated[int, Field(ge=0)] | None = 0
    sampling_rate: Annotated[int, Field(ge=1000, le=384_000)] = 16_000
    do_normalize: bool = True

    def __post_init__(self) -> None:
        if not len(self.conv_dim) == len(self.conv_kernel) == len(self.conv_stride):
            raise ValueError("conv_dim, conv_kernel and conv_stride differ in length")
        if (
            self.hidden_size % self.num_attention_heads
            or self.hidden_size % self.num_conv_pos_embedding_groups
        ):
            raise ValueError("hidden_size does not divide among the heads or the groups")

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
        """The settings that affect the hidden states but no tensor. Stored checksums cover exactly these."""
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


def read_architecture(folder: Path) -> Architecture:
    """Read a checkpoint's configuration, with the input settings of its feature extractor."""
    values = read_json(folder / CONFIG)
    for key, what in _UNSUPPORTED.items():
        if values.get(key):
            raise TnetError(f"the model has {what} ({key}), which tnet cannot read; use one without")
    if values["model_type"] == "wav2vec2":  # only HuBERT heeds it
        values.pop("feat_proj_layer_norm", None)
    for path in filter(Path.exists, (folder / name for name in PROCESSORS)):
        given = read_json(path)
        if isinstance(given.get("feature_extractor"), dict):
            given = given["feature_extractor"]
        values |= {key: given[key] for key in ("sampling_rate", "do_normalize") if key in given}
    try:
        return validate(
            Architecture, {key.name: values[key.name] for key in fields(Architecture) if key.name in values}
        )
    except OptionError as error:
        raise TnetError(f"{', '.join([CONFIG, *map(str, error.key)])}: {error}; use another model") from None
