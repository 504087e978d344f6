"""The folder that an alignment is written to. Only one process at a time has it."""

import csv
import os
import shutil
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path

from tnet.alignment.aligner import Aligned
from tnet.alignment.speech import Speech
from tnet.alignment.stored import read_aligner
from tnet.alignment.verdicts import Quality
from tnet.base.errors import TnetError
from tnet.base.files import DRAFT_PREFIX, Inputs, atomic_write, write_text
from tnet.corpus.recordings import Recording
from tnet.formats.annotations import ctm, textgrid
from tnet.formats.annotations.writing import distinct
from tnet.formats.htk.sets import output_path
from tnet.formats.labels.segments import one_word
from tnet.training.folder import locked, remove_drafts

MODEL, REPORT, SCORES, MISSING = "aligner.h5", "report.html", "scores.csv", "missing-words.txt"
_TIERS = ("words", "phones")
_FILES = (MODEL, REPORT, SCORES, MISSING, *(f"{tier}.ctm" for tier in _TIERS))


class AlignmentFolder(ExitStack):
    """While a run is unfinished, the folder `work` holds what it is taken up from."""

    def __init__(self, path: Path, recordings: Sequence[Recording], inputs: Inputs, resume: bool) -> None:
        """Nothing is written yet."""
        super().__init__()
        self.path, self.work, self._resume = path, path / "unfinished", resume
        self._run = self.work / "run.txt"
        if path.exists() and not path.is_dir():
            raise TnetError(f"{path}: this is a file; give a folder for the output")

        def grid(name: str) -> Path:
            return output_path(f"{path}/{name}.TextGrid", str(path), inputs).resolve()

        self._grids = [grid(each.name) for each in distinct(distinct(recordings, one_word), grid)]
        for name in _FILES:
            inputs.check_spared(path / name)
        self._check_free()

    def _check_free(self) -> None:
        ours = self._run.exists() or all((self.path / name).exists() for name in (MODEL, SCORES))
        taken = [*(self.path / name for name in _FILES), *self._grids, self._run]
        if self.work.is_dir():  # a run that was killed at once has left nothing but drafts
            taken += [each for each in self.work.iterdir() if not each.name.startswith(DRAFT_PREFIX)]
        if (found := next(filter(os.path.lexists, taken), None)) and not (ours and self._resume):
            remedy = "add --resume to go on with that run, or " * self._run.exists() + "choose another folder"
            raise TnetError(f"{self.path}: a run would overwrite the {found.name} there; {remedy}")

    def begin(self, run: str) -> bool:
        """`run` stands for the corpus and the options. False if that run has finished already."""
        self.enter_context(locked(self.path, "choose another folder"))
        self._check_free()
        finished = (self.path / SCORES).exists()
        if finished or self._run.exists():
            if run != (read_aligner(self.path / MODEL)[1] if finished else self._run.read_text()):
                raise TnetError(
                    f"{self.path}: the run there had other recordings, transcripts, lexicon, model or seed; "
                    "undo the change, or choose another folder"
                )
            for folder in {self.path, *(each.parent for each in self._grids)}:
                remove_drafts(folder, lambda file: file.name in _FILES or file.suffix == ".TextGrid")
            if finished and self._run.exists():
                shutil.rmtree(self.work)
            return not finished
        self.work.mkdir(exist_ok=True)
        write_text(self._run, run)
        return True

    def write_times(self, speech: Speech, found: Iterable[Aligned]) -> Iterable[Aligned]:
        """Writes each utterance's TextGrid and its lines of the CTM files, and passes it on."""
        with ExitStack() as stack:
            drafts = [stack.enter_context(atomic_write(self.path / f"{tier}.ctm")) for tier in _TIERS]
            files = [stack.enter_context(each.open("w", encoding="utf-8")) for each in drafts]
            for each in found:
                recording, seconds = speech.recordings[each.utterance], speech.seconds(each.utterance)
                tiers = dict(zip(_TIERS, (each.words, each.phones), strict=True))
                (grid := self._grids[each.utterance]).parent.mkdir(parents=True, exist_ok=True)
                write_text(grid, textgrid.long_form(tiers, seconds))
                latest = int(seconds * 1000) / 1000  # rounding must not take an end past the sound's
                for file, tier in zip(files, tiers.values(), strict=True):
                    for start, end, label in tier:
                        line = recording.name, recording.chosen_channel or 1, start, min(end, latest), label
                        file.write(" ".join(ctm.as_words(line)) + "\n")
                yield each

    def finish(self, speech: Speech, verdicts: Sequence[Quality]) -> None:
        """The scores come last, and so mark the run as finished."""
        with atomic_write(self.path / SCORES) as draft, draft.open("w", encoding="utf-8", newline="") as file:
            table = csv.writer(file, lineterminator="\n")
            table.writerow(["name", "score", "status"])
            for recording, (score, status, _) in zip(speech.recordings, verdicts, strict=True):
                # A spreadsheet would take such a name for a formula.
                name = "'" * (recording.name[:1] in "=+-@") + recording.name
                table.writerow([name, f"{score:.3f}", status])
        shutil.rmtree(self.work)
