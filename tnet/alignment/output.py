"""What an alignment is written to: one file, or a folder that only one process at a time has."""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import TextIO

from tnet.alignment.clips import METADATA, as_clip, write_clips
from tnet.alignment.quality import Status
from tnet.alignment.results import Aligned, Sentence
from tnet.alignment.stored import read_aligner
from tnet.base.errors import TnetError
from tnet.base.files import DRAFT_PREFIX, Inputs, atomic_write, write_text
from tnet.base.folders import locked, remove_drafts
from tnet.formats.annotations import answers, ctm
from tnet.formats.annotations.timeline import recording_name
from tnet.formats.annotations.writing import WORD_FORMATS, AnnotationOutput, annotation_output
from tnet.formats.spreadsheets import row_text
from tnet.speech.types import Corpus, Interval, Utterance

MODEL, REPORT, SCORES, MISSING = "aligner.h5", "report.html", "scores.csv", "missing-words.txt"
SENTENCES, _CLIPS = "sentences.csv", "clips"
_DIGEST = ".run"  # of a finished run that has no aligner to hold it
_FILES = (MODEL, REPORT, SCORES, MISSING, SENTENCES, _DIGEST, "words.ctm", "phones.ctm")
_SUBTITLES = ("srt", "vtt")
_LONGEST_JOINED = 24  # characters
#: Hidden, so that no corpus has a folder of this name, and none that holds the output finds files in it.
_WORK = ".unfinished"
_WORK_FILES = ("gaussians.npy", "train.h5", "valid.h5", "run.txt")


def one_file(path: Path, inputs: Inputs, corpus: Corpus) -> AnnotationOutput | None:
    """Find the format that an OUTPUT asks for, unless it names a folder to fill."""
    forms = [form for form in WORD_FORMATS if form not in ("text", "audacity")]
    return None if path.is_dir() else annotation_output(str(path), forms, inputs, corpus.utterances)


def _as_subtitle(sentence: Sentence) -> Utterance:
    """Give the words all the punctuation between them, and join those that no space divides."""
    words: list[Interval] = []
    for word, written in zip(sentence.utterance.tiers["words"], sentence.written, strict=True):
        if words and not words[-1].label.endswith(" ") and len(words[-1].label + written) <= _LONGEST_JOINED:
            word, written = word._replace(start=words[-1].start), words.pop().label + written
        words.append(word._replace(label=written))
    return replace(
        sentence.utterance, tiers={"words": [word._replace(label=word.label.strip()) for word in words]}
    )


def write_one_file(file: AnnotationOutput, results: Iterable[Aligned]) -> None:
    """Write the utterances. In subtitles, each sentence starts a cue."""
    if file.form not in _SUBTITLES:
        file.write(result.utterance for result in results)
        return
    sentences = [
        _as_subtitle(sentence) for result in results for sentence in result.sentences if sentence.written
    ]
    AnnotationOutput(file.form, file.path, file.files != [file.path], Inputs([]), sentences).write(sentences)


def _sentence_rows(result: Aligned) -> Iterator[str]:
    recording = recording_name(result.utterance, by_file=True)
    for sentence, quality, _ in result.sentences:
        words = sentence.tiers["words"]
        times = [f"{words[0].start:.3f}", f"{words[-1].end:.3f}"] if words else ["", ""]
        yield row_text([recording, *times, sentence.text or "", f"{quality.score:.3f}", quality.status])


class AlignmentFolder(ExitStack):
    """Checks an output folder, and then fills it. While a run is unfinished, `work` holds its state.

    `given` are the files that the run reads beside the corpus.
    """

    def __init__(
        self,
        path: Path,
        corpus: Corpus,
        given: Sequence[Path | None],
        resume: bool,
        has_phones: bool,
        clips: bool,
    ) -> None:
        super().__init__()
        self._tiers, self._clips = ["words", "phones"][: 1 + has_phones], list[Utterance]() if clips else None
        self.path, self.work, self._resume = path, path / _WORK, resume
        self._run, inputs = self.work / "run.txt", Inputs([*corpus.files, *given])
        self._inputs = inputs
        self._grids = AnnotationOutput("textgrid", path, True, inputs, corpus.utterances, copies=True)
        AnnotationOutput("ctm", path / "words.ctm", False, inputs, corpus.utterances)  # checks the names
        work = self.work.resolve()
        if any(grid.is_relative_to(work) for grid in self._grids.files):
            raise TnetError(f"{path}: the run needs the folder {_WORK} for itself; rename those utterances")
        for name in _FILES:
            # Inside the corpus, an earlier attempt's list is among the files that could be transcripts.
            (Inputs(given) if name == MISSING else inputs).check_spared(path / name)
        self._check_free()

    def _check_free(self) -> None:
        ours = self._run.exists() or (
            (self.path / SCORES).exists() and any((self.path / name).exists() for name in (MODEL, _DIGEST))
        )
        taken = [*(self.path / name for name in _FILES), *self._grids.files, self._run]
        taken += [] if self._clips is None else [self.path / _CLIPS / METADATA]
        if self.work.is_dir():  # a run that was killed at once has left nothing but drafts
            taken += [entry for entry in self.work.iterdir() if not entry.name.startswith(DRAFT_PREFIX)]
        found = next(filter(os.path.lexists, taken), None)
        if found and not (ours and self._resume):
            remedy = "add --resume to go on with that run, or " if self._run.exists() else ""
            raise TnetError(
                f"{self.path}: a run would overwrite the {found.name} there; {remedy}choose another folder"
            )

    def begin(self, run: str) -> bool:
        """Take the folder for the run with this digest, and tell whether that has work left."""
        self.enter_context(locked(self.path, "choose another folder"))
        self._check_free()
        finished = (self.path / SCORES).exists()
        if not (finished or self._run.exists()):
            self.work.mkdir(exist_ok=True)
            write_text(self._run, run)
            return True
        noted = next(filter(Path.exists, (self._run, self.path / _DIGEST)), None)
        if run != (noted.read_text("utf-8") if noted else read_aligner(self.path / MODEL)[1]):
            raise TnetError(
                f"{self.path}: the run there had other recordings, transcripts, lexicon, model or flags; "
                "undo the change, or choose another folder"
            )
        for folder in {self.path, *(grid.parent for grid in self._grids.files)}:
            remove_drafts(folder, lambda file: file.name in _FILES or file.suffix in (".TextGrid", ".eaf"))
        for folder in {drafts.parent for drafts in (self.path / _CLIPS).rglob(f"{DRAFT_PREFIX}*")}:
            remove_drafts(folder, lambda file: file.name == METADATA or file.suffix == ".wav")
        if not finished:
            self._grids.check_writable()
        elif self._run.exists():
            self._remove_work()
        return not finished

    def _remove_work(self) -> None:
        """Remove what the run put into its work folder, and the folder if nothing else is there."""
        shutil.rmtree(self.work / "network", ignore_errors=True)
        remove_drafts(self.work, lambda file: file.name in _WORK_FILES)
        for name in _WORK_FILES:
            (self.work / name).unlink(missing_ok=True)
        with suppress(OSError):
            self.work.rmdir()

    def write_times(self, results: Iterable[Aligned]) -> None:
        """Write each recording's TextGrid, its lines of the CTM files and of the sentences, and its clips."""
        with ExitStack() as stack:

            def opened(name: str) -> TextIO:
                draft = stack.enter_context(atomic_write(self.path / name))
                return stack.enter_context(draft.open("w", encoding="utf-8", newline="\n"))

            def listed(result: Aligned) -> Utterance:
                table.writelines(_sentence_rows(result))
                if self._clips is not None:
                    self._clips += (
                        as_clip(own) for own, quality, _ in result.sentences if quality.status is Status.OK
                    )
                return result.utterance

            files, table = {tier: opened(f"{tier}.ctm") for tier in self._tiers}, opened(SENTENCES)
            table.write(row_text(["recording", "start", "end", "text", "score", "status"]))
            for grid, group in self._grids.placed(map(listed, results)):
                self._grids.write_file(grid, group)
                for tier, file in files.items():
                    file.writelines(ctm.write(replace(own, tiers={tier: own.tiers[tier]}) for own in group))
        if self._clips is not None:
            write_clips(self._clips, self.path / _CLIPS, self._inputs)

    def finish(self, scored: Sequence[Utterance]) -> None:
        """Write the scores. They come last, and so mark the run as finished."""
        if not (self.path / MODEL).exists():
            write_text(self.path / _DIGEST, self._run.read_text("utf-8"))
        write_text(self.path / SCORES, answers.write_scores(scored))
        self._remove_work()
