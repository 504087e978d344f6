"""The folder that an alignment is written to. Only one process at a time has it."""

import os
import shutil
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from tnet.alignment.quality import Quality
from tnet.alignment.stored import read_aligner
from tnet.base.errors import TnetError
from tnet.base.files import DRAFT_PREFIX, Inputs, atomic_write, output_path, write_text
from tnet.base.folders import locked, remove_drafts
from tnet.formats.annotations import ctm, textgrid
from tnet.formats.annotations.writing import distinct
from tnet.formats.spreadsheets import row_text
from tnet.speech.text import one_word
from tnet.speech.types import Utterance

MODEL, REPORT, SCORES, MISSING = "aligner.h5", "report.html", "scores.csv", "missing-words.txt"
_TIERS = ("words", "phones")
_FILES = (MODEL, REPORT, SCORES, MISSING, *(f"{tier}.ctm" for tier in _TIERS))


class AlignmentFolder(ExitStack):
    """While a run is unfinished, the folder `work` holds what it is taken up from."""

    def __init__(self, path: Path, utterances: Sequence[Utterance], inputs: Inputs, resume: bool) -> None:
        """Nothing is written yet."""
        super().__init__()
        self.path, self.work, self._resume = path, path / "unfinished", resume
        self._run = self.work / "run.txt"
        if path.exists() and not path.is_dir():
            raise TnetError(f"{path}: this is a file; give a folder for the output")

        def grid(name: str) -> Path:
            return output_path(f"{path}/{name}.TextGrid", str(path), inputs).resolve()

        self._grids = {
            utterance.id: grid(utterance.id) for utterance in distinct(distinct(utterances, one_word), grid)
        }
        for name in _FILES:
            inputs.check_spared(path / name)
        self._check_free()

    def _check_free(self) -> None:
        ours = self._run.exists() or all((self.path / name).exists() for name in (MODEL, SCORES))
        taken = [*(self.path / name for name in _FILES), *self._grids.values(), self._run]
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
            for folder in {self.path, *(each.parent for each in self._grids.values())}:
                remove_drafts(folder, lambda file: file.name in _FILES or file.suffix == ".TextGrid")
            if finished and self._run.exists():
                shutil.rmtree(self.work)
            return not finished
        self.work.mkdir(exist_ok=True)
        write_text(self._run, run)
        return True

    def write_times(self, found: Iterable[tuple[Utterance, Quality]]) -> Iterable[tuple[Utterance, Quality]]:
        """Write each utterance's TextGrid and its lines of the CTM files, and pass it on."""
        with ExitStack() as stack:
            drafts = [stack.enter_context(atomic_write(self.path / f"{tier}.ctm")) for tier in _TIERS]
            files = [stack.enter_context(each.open("w", encoding="utf-8")) for each in drafts]
            for utterance, quality in found:
                (grid := self._grids[utterance.id]).parent.mkdir(parents=True, exist_ok=True)
                write_text(grid, textgrid.write([utterance]))
                # Rounding must not take an end past the sound's.
                latest = utterance.start + int(utterance.duration * 1000 + 1e-6) / 1000
                for file, name in zip(files, _TIERS, strict=True):
                    tier = [item._replace(end=min(item.end, latest)) for item in utterance.tiers[name]]
                    file.writelines(ctm.write([replace(utterance, tiers={name: tier})]))
                yield utterance, quality

    def finish(self, utterances: Sequence[Utterance], verdicts: Sequence[Quality]) -> None:
        """Write the scores. They come last, and so mark the run as finished."""
        pairs = zip(utterances, verdicts, strict=True)
        rows = [(utterance.id, f"{quality.score:.3f}", quality.status) for utterance, quality in pairs]
        write_text(self.path / SCORES, map(row_text, [("name", "score", "status"), *rows]))
        shutil.rmtree(self.work)
