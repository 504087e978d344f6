"""A whole run: read the corpus, train an aligner or take a given one, align, and write."""

import hashlib
import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from tnet.alignment import report
from tnet.alignment.aligner import AlignmentModel, align
from tnet.alignment.output import MISSING, MODEL, REPORT, AlignmentFolder
from tnet.alignment.preparation import PreparedCorpus
from tnet.alignment.pronouncing import Lexicon
from tnet.alignment.quality import Quality, Status
from tnet.alignment.stored import read_aligner, write_aligner
from tnet.alignment.trainer import train_model
from tnet.backends.ops import Ops
from tnet.base.errors import TnetError, located
from tnet.base.files import write_text
from tnet.base.progress import progress_bar
from tnet.speech.lexicon import read_lexicon
from tnet.speech.types import Corpus, Utterance

log = logging.getLogger(__name__)


def missing_words(
    prepared: PreparedCorpus,
    lexicon: Lexicon,
    to_learn_from: Path | None = None,
    listed_in: Path | None = None,
) -> Counter[str]:
    """Count the words that a lexicon lacks, and warn of them. A file `to_learn_from` must have some."""
    spoken = prepared.vocabulary
    missing = lexicon.missing(spoken)
    if missing == spoken and to_learn_from:
        raise TnetError(
            f"{to_learn_from}: none of the transcripts' words, such as {next(iter(spoken))!r}, is in this "
            "lexicon; give another, or leave out --lexicon to align letters"
        )
    if missing:
        log.warning(
            "warning: %d word(s), which are %.1f%% of the text, are not in the lexicon: %s%s",
            len(missing),
            100 * missing.total() / spoken.total(),
            ", ".join(f"{word:.40} ({count})" for word, count in missing.most_common(5)),
            f"; see {listed_in}" if listed_in else "",
        )
    return missing


def _write(
    ops: Ops, model: AlignmentModel, prepared: PreparedCorpus, folder: AlignmentFolder, missing: Counter[str]
) -> None:
    scored, worst = list[Utterance](), list[tuple[Utterance, Quality]]()

    def noted() -> Iterator[Utterance]:
        for utterance, quality in progress_bar(
            align(ops, model, prepared), "aligning", total=len(prepared.items)
        ):
            scored.append(replace(utterance, tiers={}))
            worst[:] = sorted([*worst, (utterance, quality)], key=lambda pair: pair[1].score)[: report.SHOWN]
            yield utterance

    folder.write_times(noted())
    write_text(folder.path / MISSING, (f"{word} {count}\n" for word, count in missing.most_common()))
    write_text(
        folder.path / REPORT, report.render(folder.path.resolve().name, prepared, scored, worst, missing)
    )
    folder.finish(scored)
    counts = Counter(utterance.status for utterance in scored)
    log.info("%s: %d of %d utterance(s) are ok", folder.path, counts.pop(Status.OK, 0), len(scored))
    for status, count in counts.most_common():
        name = next(utterance.id for utterance in scored if utterance.status == status)
        log.warning("warning: %s: %d, such as %r; see %s", status, count, name, folder.path / REPORT)


def run_alignment(
    ops: Ops,
    corpus: Corpus,
    output: Path,
    lexicon_file: Path | None,
    model_file: Path | None,
    seed: int,
    resume: bool,
) -> None:
    """Fill the folder `output`, as `tnet-align` does."""
    entries = read_lexicon(lexicon_file) if lexicon_file else None
    model, origin = read_aligner(model_file) if model_file else (None, "")
    if model and entries:
        with located(lexicon_file):
            model = model.with_entries(entries)
    prepared = PreparedCorpus(corpus, model.settings if model else None)
    lexicon = model.lexicon if model else Lexicon(entries)
    with AlignmentFolder(output, corpus, [lexicon_file, model_file], resume) as folder:
        missing = missing_words(prepared, lexicon, None if model else lexicon_file, output / MISSING)
        run = hashlib.sha256(repr((prepared.read(), entries, origin or seed)).encode()).hexdigest()
        if not folder.begin(run):
            log.info("%s: this run has finished already", output)
            return
        if (output / MODEL).exists():
            model = read_aligner(output / MODEL)[0]
        else:
            model = model or train_model(ops, prepared, lexicon, folder.work, seed)
            write_aligner(model, output / MODEL, run)
        _write(ops, model, prepared, folder, missing)
