"""Writing utterances to the file or folder that an OUTPUT names."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tnet.base.errors import TnetError
from tnet.base.files import Inputs, output_path, write_text
from tnet.formats.annotations.table import FORMATS
from tnet.formats.kaldi.tables import is_specifier
from tnet.speech.text import one_word
from tnet.speech.types import Utterance

#: The formats for each kind of result. The suffix `.txt` means another in each.
SEGMENT_FORMATS = ("ctm", "rttm", "segments", "textgrid", "audacity")
WORD_FORMATS = ("text", "ctm", "json", "srt", "vtt")
ANSWER_FORMATS = ("csv", "tsv")
_SPLIT_AT_SPACES = ("ctm", "rttm", "segments", "text")


def distinct(utterances: Iterable[Utterance], key: Callable[[str], object]) -> Iterator[Utterance]:
    """Pass utterances on, and refuse two whose names have the same `key`."""
    owners: dict[object, str] = {}
    for utterance in utterances:
        own = key(utterance.id)
        if own in owners:
            raise TnetError(
                f"the utterances {owners[own]!r} and {utterance.id!r} would be one in the output; rename one"
            )
        owners[own] = utterance.id
        yield utterance


class AnnotationOutput(NamedTuple):
    form: str  # a key of `FORMATS`
    path: Path
    is_folder: bool = False

    def _only_one(self, utterances: Iterable[Utterance]) -> Iterator[Utterance]:
        for index, utterance in enumerate(utterances):
            if index:
                raise TnetError(
                    f"{self.path}: this file holds one utterance, but there are several; "
                    f"give {self.form}:FOLDER to get a file for each"
                )
            yield utterance

    def write(self, utterances: Iterable[Utterance], inputs: Inputs) -> None:
        form = FORMATS[self.form]
        assert form.write

        def path_of(name: str) -> Path:
            return output_path(f"{self.path}/{name}{form.suffixes[0]}", str(self.path), inputs).resolve()

        if self.is_folder:
            for utterance in distinct(utterances, path_of):
                path = path_of(utterance.id)
                path.parent.mkdir(parents=True, exist_ok=True)
                write_text(path, form.write([utterance]), form.kind)
            return
        inputs.check_spared(self.path)
        if self.form in _SPLIT_AT_SPACES:
            utterances = distinct(utterances, one_word)
        write_text(
            self.path, form.write(self._only_one(utterances) if form.holds_one else utterances), form.kind
        )


def annotation_output(target: str, forms: Sequence[str]) -> AnnotationOutput | None:
    """Find which of `forms` an OUTPUT such as `a.ctm` or `textgrid:DIR` asks for, if any."""
    prefix, _, folder = target.partition(":")
    if folder and prefix.lower() in forms and FORMATS[prefix.lower()].holds_one:
        return AnnotationOutput(prefix.lower(), Path(folder), True)
    if is_specifier(target) or (folder and prefix.lower() == "htk"):
        return None
    path = Path(target)
    for form in forms:
        if FORMATS[form].has_suffix(path) or path.name == form == "segments":
            return AnnotationOutput(form, path)
    return None
