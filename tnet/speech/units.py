"""What a recogniser's outputs stand for, as it is stored. `tokenizer.py` works with it."""

import json
from dataclasses import field
from typing import Annotated, Literal

from pydantic import Field

from tnet.base.errors import TnetError
from tnet.base.options import as_plain, options, validate
from tnet.speech.text import Orthography

BLANK = "<blk>"
#: As sentencepiece and sherpa-onnx write it. A unit that begins with it begins a word.
SPACE = "\u2581"


@options
class Units:
    """A recogniser's inventory of characters, pieces of words or phones."""

    type: Literal["characters", "bpe", "lexicon"]
    symbols: list[Annotated[str, Field(pattern=r"^\S+$")]]  # one for each output
    blank: int = 0
    capitals: bool = False  # words are kept in lower case, and written in capitals if this is set
    pieces: str | None = None  # sentencepiece's model, in Base64
    # Each word's pronunciations, the likeliest first, with spaces between the phones. Common words are first.
    lexicon: dict[str, Annotated[list[str], Field(min_length=1)]] = field(default_factory=dict)
    # That of the training text. It is not known of a pretrained checkpoint, nor of a file from tnet 0.1.
    orthography: Orthography | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.blank < len(self.symbols):
            raise ValueError("the blank is not among them")

    def as_json(self) -> str:
        return json.dumps(as_plain(self))

    @staticmethod
    def from_json(text: bytes) -> "Units":
        try:
            return validate(Units, json.loads(text))
        except TnetError as error:
            raise TnetError(
                f"the units cannot be used: {error}. If a later tnet wrote the file, upgrade; "
                "otherwise use an intact copy"
            ) from None
