"""Reading a checkpoint of any family, as an encoder that gives features or as the network above those."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from tnet.base.errors import TnetError, located
from tnet.components.network import Network
from tnet.formats.pretrained.files import family_of, folder_of, is_on_hub
from tnet.formats.pretrained.reader import CheckpointReader, Encoder
from tnet.speech.features import EncoderChoice, EncoderSettings


@contextmanager
def _reading(model: Path | str) -> Iterator[CheckpointReader[Any]]:
    with located(model):
        folder = folder_of(model)
        yield resolve_name(f"{__package__}.{family_of(folder).reader}")(str(model), folder)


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
