"""The table of a classifier's answers, with `name,label,probability` on each line."""

from collections.abc import Iterable, Iterator

from tnet.formats.spreadsheets import row_text
from tnet.speech.types import Utterance


def write(utterances: Iterable[Utterance], separator: str = ",") -> Iterator[str]:
    yield row_text(["name", "label", "probability"], separator)
    for utterance in utterances:
        probability = "" if utterance.score is None else f"{utterance.score:.6f}"
        yield row_text([utterance.id, utterance.label or "", probability], separator)
