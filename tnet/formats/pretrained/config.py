"""What a checkpoint's JSON files say about its layers and its input."""

from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field

from tnet.base.errors import TnetError
from tnet.base.options import Fraction, OptionError, Positive, Width, options, validate
from tnet.formats.pretrained.files import CONFIG, PROCESSORS, read_json

Nonlinearity = Literal["gelu", "relu", "silu", "swish"]
LayerCount = Annotated[int, Field(ge=0, le=500)]
_UNSUPPORTED = {
    "add_adapter": "an adapter above its encoder",
    "adapter_attn_dim": "adapters in its layers",
    "conv_pos_batch_norm": "batch normalisation in its positional convolution",
}
_OF_THE_EXTRACTOR = ("sampling_rate", "do_normalize", "hop_length", "n_fft", "stride")


@options
class Architecture:
    """The settings that all families have. The names and defaults are those of wav2vec 2.0."""

    #: The keys in the file, where a family has other names for these settings.
    stored_as: ClassVar[dict[str, str]] = {}

    hidden_size: Width = 768
    intermediate_size: Width = 3072
    num_hidden_layers: LayerCount = 12
    num_attention_heads: Width = 12
    hidden_act: Nonlinearity = "gelu"
    layer_norm_eps: Positive = 1e-5
    hidden_dropout: Fraction = 0.1
    activation_dropout: Fraction = 0.1
    vocab_size: Width | None = 32
    pad_token_id: Annotated[int, Field(ge=0)] | None = 0
    sampling_rate: Annotated[int, Field(ge=1000, le=384_000)] = 16_000

    @property
    def checksummed_settings(self) -> list[object]:
        """The settings that affect the hidden states but no tensor. Stored checksums cover exactly these."""
        return [self.num_attention_heads, self.hidden_act, self.layer_norm_eps]

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Read a checkpoint's configuration, with the input settings of its feature extractor."""
        values: dict[str, Any] = read_json(folder / CONFIG)
        for key, what in _UNSUPPORTED.items():
            if values.get(key):
                raise TnetError(f"the model has {what} ({key}), which tnet cannot read; use one without")
        if values["model_type"] == "wav2vec2":  # only HuBERT heeds it
            values.pop("feat_proj_layer_norm", None)
        for path in filter(Path.exists, (folder / name for name in PROCESSORS)):
            given = read_json(path)
            if isinstance(given.get("feature_extractor"), dict):
                given = given["feature_extractor"]
            values |= {key: given[key] for key in _OF_THE_EXTRACTOR if key in given}
        keys = {option.name: cls.stored_as.get(option.name, option.name) for option in fields(cls)}
        try:
            return validate(cls, {name: values[key] for name, key in keys.items() if key in values})
        except OptionError as error:
            place = [CONFIG, *(keys.get(str(part), str(part)) for part in error.key)]
            raise TnetError(f"{', '.join(place)}: {error}; use another model") from None
