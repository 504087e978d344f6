"""Tables with a row for each utterance: a classifier's answers, and an aligner's scores."""

from collections.abc import Iterable, Iterator

from tnet.formats.spreadsheets import row_text
from tnet.speech.types import Utterance


def write(utterances: Iterable[Utterance], separator: str = ",") -> Iterator[str]:
    yield row_text(["name", "label", "probability"], separator)
    for utterance in utterances:
        probability = "" if utterance.score is None else f"{utterance.score:.6f}"
        yield row_text([utterance.id, utterance.label or "", probability], separator)


def write_scores(utterances: Iterable[Utterance], separator: str = ",") -> Iterator[str]:
    yield row_text(["name", "score", "status"], separator)
    for utterance in utterances:
        yield row_text([utterance.id, f"{utterance.score or 0:.3f}", utterance.status or ""], separator)
