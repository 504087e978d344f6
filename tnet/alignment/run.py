"""A whole run: read the corpus, train an aligner or take a given one, align, and write."""

import hashlib
import logging
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from tnet.alignment import report
from tnet.alignment.aligner import Aligner, align
from tnet.alignment.cepstra import aligner_settings
from tnet.alignment.output import MISSING, MODEL, REPORT, AlignmentFolder
from tnet.alignment.preparation import CorpusCepstra
from tnet.alignment.pronouncing import Lexicon
from tnet.alignment.quality import Quality, Status
from tnet.alignment.stored import read_aligner, write_aligner
from tnet.alignment.trainer import train_aligner
from tnet.backends.ops import Ops
from tnet.base.errors import TnetError, located
from tnet.base.files import Inputs, write_text
from tnet.base.progress import progress_bar
from tnet.corpus.extractor import lowest_rate
from tnet.speech.lexicon import LexiconEntries, read_lexicon
from tnet.speech.text import Orthography, words
from tnet.speech.types import Corpus, Utterance

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class AlignmentJob:
    corpus: Corpus
    output: Path
    lexicon: Path | None = None
    model: Path | None = None
    seed: int = 1
    resume: bool = False


def _with_lexicon(aligner: Aligner, lexicon: LexiconEntries) -> Aligner:
    """Its entries take the place of the aligner's own."""
    if aligner.pronouncer.lexicon is None:
        raise TnetError("the model was trained on letters, so it has no use for phones; leave out --lexicon")
    used = Lexicon(lexicon).used(list(lexicon))
    if strange := sorted(set(used) - set(aligner.pronouncer.phones)):
        if 2 * len(strange) > len(used):
            raise TnetError(
                f"the model knows few of these phones, and not {strange[0]!r}; use the model's own"
            )
        log.warning("warning: the model never met the phones %s, so any speech fits them", " ".join(strange))
    return replace(
        aligner, pronouncer=Lexicon(aligner.pronouncer.lexicon | lexicon, aligner.pronouncer.phones)
    )


def _missing(job: AlignmentJob, pronouncer: Lexicon) -> Counter[str]:
    texts = [utterance.text or "" for utterance in job.corpus]
    orthography = Orthography.of(texts)
    spoken = Counter(word.spelling for text in texts for word in words(text, orthography))
    if not spoken:
        raise TnetError(
            f"{job.corpus.name}: every transcript is empty; check them, or give others with --text"
        )
    missing = pronouncer.missing(spoken)
    if missing == spoken and not job.model:
        raise TnetError(
            f"{job.lexicon}: none of the transcripts' words, such as {next(iter(spoken))!r}, is in this "
            "lexicon; give another, or leave out --lexicon to align letters"
        )
    if missing:
        log.warning(
            "warning: %d word(s), which are %.1f%% of the text, are not in the lexicon: %s; see %s",
            len(missing),
            100 * missing.total() / spoken.total(),
            ", ".join(f"{word:.40} ({count})" for word, count in missing.most_common(5)),
            job.output / MISSING,
        )
    return missing


def _write(
    ops: Ops, aligner: Aligner, speech: CorpusCepstra, folder: AlignmentFolder, missing: Counter[str]
) -> None:
    verdicts, worst = list[Quality](), list[tuple[Utterance, Quality]]()
    found = folder.write_times(align(ops, aligner, speech))
    for utterance, quality in progress_bar(found, "aligning", total=len(speech.frames)):
        verdicts.append(quality)
        worst = sorted([*worst, (utterance, quality)], key=lambda pair: pair[1].score)[: report.SHOWN]
    write_text(folder.path / MISSING, (f"{word} {count}\n" for word, count in missing.most_common()))
    page = report.render(folder.path.resolve().name, speech, verdicts, worst, missing)
    write_text(folder.path / REPORT, page)
    folder.finish(speech.utterances, verdicts)
    counts = Counter(each.status for each in verdicts)
    log.info("%s: %d of %d utterance(s) are ok", folder.path, counts.pop(Status.OK, 0), len(verdicts))
    for status, count in counts.most_common():
        name = speech.utterances[[each.status for each in verdicts].index(status)].id
        log.warning("warning: %s: %d, such as %r; see %s", status, count, name, folder.path / REPORT)


def run_alignment(ops: Ops, job: AlignmentJob) -> None:
    lexicon = read_lexicon(job.lexicon) if job.lexicon else None
    aligner, origin = read_aligner(job.model) if job.model else (None, "")
    if aligner and lexicon:
        with located(job.lexicon):
            aligner = _with_lexicon(aligner, lexicon)
    utterances, inputs = job.corpus.utterances, Inputs([*job.corpus.files, job.lexicon, job.model])
    rate = lowest_rate(utterances)
    settings = aligner.settings if aligner else aligner_settings(rate)
    if rate < settings.sample_frequency:
        source = next(
            utterance.audio.source for utterance in utterances if utterance.audio.sample_rate == rate
        )
        raise TnetError(
            f"{source}: this sound has {rate} Hz, but {job.model} needs {settings.sample_frequency} Hz; "
            "leave out --model to train on these recordings"
        )
    with AlignmentFolder(job.output, utterances, inputs, job.resume) as folder:
        missing = _missing(job, aligner.pronouncer if aligner else Lexicon(lexicon))
        speech = CorpusCepstra(utterances, settings)
        run = hashlib.sha256(repr((speech.digest, lexicon, origin or job.seed)).encode()).hexdigest()
        if not folder.begin(run):
            log.info("%s: this run has finished already", job.output)
            return
        if (job.output / MODEL).exists():
            aligner = read_aligner(job.output / MODEL)[0]
        else:
            aligner = aligner or train_aligner(ops, speech, Lexicon(lexicon), folder.work, job.seed)
            write_aligner(aligner, job.output / MODEL, run)
        _write(ops, aligner, speech, folder, missing)
