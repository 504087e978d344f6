"""The folder that an alignment is written to. Only one process at a time has it."""

import os
import shutil
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from tnet.alignment.stored import read_aligner
from tnet.base.errors import TnetError
from tnet.base.files import DRAFT_PREFIX, Inputs, atomic_write, write_text
from tnet.base.folders import locked, remove_drafts
from tnet.formats.annotations import answers, ctm, textgrid
from tnet.formats.annotations.writing import AnnotationOutput
from tnet.speech.types import Corpus, Utterance

MODEL, REPORT, SCORES, MISSING = "aligner.h5", "report.html", "scores.csv", "missing-words.txt"
_TIERS = ("words", "phones")
_FILES = (MODEL, REPORT, SCORES, MISSING, *(f"{tier}.ctm" for tier in _TIERS))
#: Hidden, so that no corpus has a folder of this name, and none that holds the output finds files in it.
_WORK = ".unfinished"
_WORK_FILES = ("gaussians.npy", "train.h5", "valid.h5", "run.txt")


class AlignmentFolder(ExitStack):
    """Checks an output folder, and then fills it. While a run is unfinished, `work` holds its state.

    `given` are the files that the run reads beside the corpus.
    """

    def __init__(self, path: Path, corpus: Corpus, given: Sequence[Path | None], resume: bool) -> None:
        super().__init__()
        self.path, self.work, self._resume = path, path / _WORK, resume
        self._run, inputs = self.work / "run.txt", Inputs([*corpus.files, *given])
        self._grids = AnnotationOutput("textgrid", path, True, inputs, corpus.utterances)
        AnnotationOutput("ctm", path / "words.ctm", False, inputs, corpus.utterances)  # checks the names
        work = self.work.resolve()
        if any(grid.is_relative_to(work) for grid in self._grids.files):
            raise TnetError(f"{path}: the run needs the folder {_WORK} for itself; rename those utterances")
        for name in _FILES:
            # Inside the corpus, an earlier attempt's list is among the files that could be transcripts.
            (Inputs(given) if name == MISSING else inputs).check_spared(path / name)
        self._check_free()

    def _check_free(self) -> None:
        ours = self._run.exists() or all((self.path / name).exists() for name in (MODEL, SCORES))
        taken = [*(self.path / name for name in _FILES), *self._grids.files, self._run]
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
        if run != (read_aligner(self.path / MODEL)[1] if finished else self._run.read_text("utf-8")):
            raise TnetError(
                f"{self.path}: the run there had other recordings, transcripts, lexicon, model or seed; "
                "undo the change, or choose another folder"
            )
        for folder in {self.path, *(grid.parent for grid in self._grids.files)}:
            remove_drafts(folder, lambda file: file.name in _FILES or file.suffix == ".TextGrid")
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

    def write_times(self, aligned: Iterable[Utterance]) -> None:
        """Write each recording's TextGrid, and its lines of the CTM files."""
        with ExitStack() as stack:
            drafts = {tier: stack.enter_context(atomic_write(self.path / f"{tier}.ctm")) for tier in _TIERS}
            files = {
                tier: stack.enter_context(draft.open("w", encoding="utf-8", newline="\n"))
                for tier, draft in drafts.items()
            }
            for grid, group in self._grids.placed(aligned):
                grid.parent.mkdir(parents=True, exist_ok=True)
                write_text(grid, textgrid.write(group))
                for tier, file in files.items():
                    file.writelines(ctm.write(replace(own, tiers={tier: own.tiers[tier]}) for own in group))

    def finish(self, scored: Sequence[Utterance]) -> None:
        """Write the scores. They come last, and so mark the run as finished."""
        write_text(self.path / SCORES, answers.write_scores(scored))
        self._remove_work()
