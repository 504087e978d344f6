"""Writing utterances to the file or folder that an OUTPUT names."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

from tnet.base.errors import TnetError
from tnet.base.files import Inputs, check_writable, file_key, output_path, write_text
from tnet.formats.annotations import drafts, tiered
from tnet.formats.annotations.table import FORMATS, load
from tnet.formats.annotations.timeline import by_recording, recording_name
from tnet.formats.kaldi.tables import is_specifier
from tnet.speech.text import one_word
from tnet.speech.types import Utterance

#: The formats for each kind of result. The suffixes `.txt` and `.csv` mean another in each.
SEGMENT_FORMATS = ("ctm", "rttm", "segments", "textgrid", "eaf", "audacity")
WORD_FORMATS = ("text", "ctm", "json", "srt", "vtt", "textgrid", "eaf", "audacity")
ANSWER_FORMATS = ("csv", "tsv")
_BY_UTTERANCE = ("text", "json", "segments", "scores", *ANSWER_FORMATS)
_SPLIT_AT_SPACES = ("ctm", "rttm", "segments", "text")
_BY_FILE = ("ctm", "rttm", "srt", "vtt")  # in which the sides of a call go together


def _one_name(first: str, second: str) -> TnetError:
    return TnetError(f"{first!r} and {second!r} would be one in the output; rename one")


def distinct_lines(utterances: Iterable[Utterance]) -> Iterator[Utterance]:
    """Pass utterances on, and refuse two whose names would be the same word at the start of a line."""
    owners: dict[str, str] = {}
    for utterance in utterances:
        key = one_word(utterance.id)
        if key in owners:
            raise _one_name(owners[key], utterance.id)
        owners[key] = utterance.id
        yield utterance


class AnnotationOutput:
    """A file, or a folder with a file for each recording, in the format `form` of `FORMATS`.

    The `planned` utterances are those that are known before the work. Whatever would keep them from being
    written is refused at once. With `copies`, each ELAN file that they were read from is also written into
    the folder, with their tiers added.
    """

    def __init__(
        self,
        form: str,
        path: Path,
        is_folder: bool,
        inputs: Inputs,
        planned: Sequence[Utterance],
        copies: bool = False,
    ) -> None:
        self.form, self.path, self._is_folder, self._copies = form, path, is_folder, copies
        self._format, self._inputs, self._planned = FORMATS[form], inputs, planned
        if is_folder and path.exists() and not path.is_dir():
            raise TnetError(f"{path}: this is a file; give a folder for the output")
        if not is_folder:
            inputs.check_spared(path)
        files = [file for first, group in self.placed(planned) for file in self._files_of(first, group)]
        self.files = files if is_folder else [path]

    def _files_of(self, file: Path, group: Sequence[Utterance]) -> dict[Path, str]:
        """Give the files that a group is written to, with their formats."""
        files, source = {file: self.form}, tiered.source_of(group) if self._copies else None
        if source and FORMATS["eaf"].has_suffix(source):
            self._inputs.check_spared(file.with_suffix(".eaf"))
            files[file.with_suffix(".eaf")] = "eaf"
        return files

    def check_writable(self) -> None:
        """Refuse the files that are in the way."""
        for file in self.files:
            if file.exists() or not self._is_folder:
                check_writable(file, self._format.kind)

    def placed(self, utterances: Iterable[Utterance]) -> Iterator[tuple[Path, list[Utterance]]]:
        """Give the utterances in the groups that are written together, each with its file."""
        if self.form in _BY_UTTERANCE:
            utterances = distinct_lines(utterances) if self.form in _SPLIT_AT_SPACES else utterances
            yield from ((self.path, [utterance]) for utterance in utterances)
            return
        by_file, owners = self.form in _BY_FILE, dict[object, str]()
        for group in by_recording(utterances, self._planned, by_file):
            name, file = recording_name(group[0], by_file), self.path
            if self._is_folder:
                file = output_path(
                    f"{file}/{name}{self._format.suffixes[0]}", str(file), self._inputs
                ).resolve()
            elif owners and self._format.holds_one:
                raise TnetError(
                    f"{file}: this file is for one recording, but there are several; "
                    f"give {self.form}:FOLDER to get a file for each"
                )
            key = file_key(file) if self._is_folder else one_word(name)
            if key in owners:
                raise _one_name(owners[key], name)
            owners[key] = name
            yield file, group

    def write_file(self, file: Path, group: Sequence[Utterance]) -> None:
        """Write a group of `placed`, in a format that has a file for each recording."""
        if self._is_folder:
            file.parent.mkdir(parents=True, exist_ok=True)
        output = None if self._format.write else tiered.output_of(file, group)
        for path, name in self._files_of(file, group).items():
            form = FORMATS[name]
            if output and form.render:
                write_text(path, form.render(output), form.kind)
            elif form.write:
                write_text(path, form.write(group), form.kind)
        if self._format.load and self.form != "eaf" and any(map(drafts.is_draft, group)):
            note = output.draft_note if output else drafts.remember_subtitles(load(file), group)
            if self._is_folder:
                drafts.write_beside(file, note, group[0].path)

    def write(self, utterances: Iterable[Utterance]) -> None:
        groups, write = self.placed(utterances), self._format.write
        if write and not self._format.holds_one:
            write_text(self.path, write(chain.from_iterable(group for _, group in groups)), self._format.kind)
            return
        # A single file waits for the end, since a second recording is refused.
        for file, group in groups if self._is_folder else list(groups) or [(self.path, [])]:
            self.write_file(file, group)


def annotation_output(
    target: str, forms: Sequence[str], inputs: Inputs, planned: Sequence[Utterance]
) -> AnnotationOutput | None:
    """Find which of `forms` an OUTPUT such as `a.ctm` or `textgrid:DIR` asks for, if any."""
    prefix, _, folder = target.partition(":")
    path, prefix = Path(target), prefix.lower()
    if folder and prefix in forms and FORMATS[prefix].holds_one:
        output = AnnotationOutput(prefix, Path(folder), True, inputs, planned)
    else:
        named = [form for form in forms if FORMATS[form].has_suffix(path) or path.name == form == "segments"]
        if not named or is_specifier(target) or (folder and prefix == "htk"):
            return None
        output = AnnotationOutput(named[0], path, False, inputs, planned)
    output.check_writable()
    return output
