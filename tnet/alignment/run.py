"""A whole run: read the corpus, train an aligner or take a given model, align, and write."""

import hashlib
import logging
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from tnet.alignment import by_aligner, report
from tnet.alignment.aligner import AlignmentModel
from tnet.alignment.output import MISSING, MODEL, REPORT, SENTENCES, AlignmentFolder, one_file, write_one_file
from tnet.alignment.preparation import PreparedCorpus
from tnet.alignment.pronouncing import Lexicon
from tnet.alignment.quality import Quality, Status
from tnet.alignment.results import Aligned
from tnet.alignment.script import spoken_vocabulary
from tnet.alignment.stored import read_aligner, write_aligner
from tnet.alignment.trainer import train_model
from tnet.backends.ops import Ops
from tnet.base.errors import TnetError, located
from tnet.base.files import Inputs, write_text
from tnet.components.network import Network
from tnet.formats.hdf5 import common as hdf5
from tnet.formats.networks import network_files, read_network
from tnet.speech.lexicon import LexiconEntries, read_lexicon
from tnet.speech.types import Corpus, Utterance

log = logging.getLogger(__name__)

#: An aligner, or a recogniser.
Model = AlignmentModel | Network


@dataclass(frozen=True)
class RunOptions:
    lexicon: Path | None
    model: Path | None
    language: str | None
    clips: bool
    seed: int
    resume: bool


def read_model(path: Path) -> tuple[Model, str]:
    """Read an aligner or a recogniser, and what tells it from any other."""
    if path.is_file() and hdf5.is_hdf5(path):
        with hdf5.open_hdf5(path) as file, hdf5.damage_reported(path):
            is_aligner = "aligner" in file
        if is_aligner:
            return read_aligner(path)
    network = read_network(path)
    if not (network.units and network.softmax and network.audio):
        raise TnetError(
            f"{path}: this is no aligner, nor a recogniser of sound; give the aligner.h5 that tnet-align "
            "wrote, or the final.h5 of a recogniser that was trained on packed audio"
        )
    return network, str(network.checksum())


def with_lexicon(model: Model, path: Path | None) -> tuple[Model, LexiconEntries | None]:
    """Add the pronunciations in a file to a model's own. Give that model, and the file's entries."""
    if not path:
        return model, None
    if isinstance(model, Network):
        raise TnetError(f"{path}: a recogniser spells words in its own units; leave out --lexicon")
    entries = read_lexicon(path)
    with located(path):
        return model.with_entries(entries), entries


def prepare(corpus: Corpus, model: Model | None, language: str | None) -> PreparedCorpus:
    return PreparedCorpus(corpus, model.settings if isinstance(model, AlignmentModel) else None, language)


def missing_words(
    prepared: PreparedCorpus,
    known: Model | Lexicon,
    to_learn_from: Path | None = None,
    listed_in: Path | None = None,
) -> Counter[str]:
    """Count the words that are not `known`, and warn of them. A file `to_learn_from` must have some."""
    if isinstance(known, Network):
        from tnet.alignment.by_recognizer import CtcUnits

        spoken = spoken_vocabulary(prepared.vocabulary, Lexicon(None), prepared.language)
        missing = CtcUnits(known).missing(spoken)
    else:
        lexicon = known if isinstance(known, Lexicon) else known.lexicon
        missing = lexicon.missing(
            spoken := spoken_vocabulary(prepared.vocabulary, lexicon, prepared.language)
        )
    if missing == spoken and to_learn_from:
        raise TnetError(
            f"{to_learn_from}: none of the transcripts' words, such as {next(iter(spoken))!r}, is in this "
            "lexicon; give another, or leave out --lexicon to align letters"
        )
    if missing:
        log.warning(
            "warning: %d word(s), which are %.1f%% of the text, %s: %s%s",
            len(missing),
            100 * missing.total() / spoken.total(),
            "cannot be spelt by the recogniser" if isinstance(known, Network) else "are not in the lexicon",
            ", ".join(f"{word:.40} ({count})" for word, count in missing.most_common(5)),
            f"; see {listed_in}" if listed_in else "",
        )
    return missing


def align(ops: Ops, model: Model, prepared: PreparedCorpus) -> Iterator[Aligned]:
    """Give every utterance in order, with its tiers and its sentences, and how well they fit."""
    if isinstance(model, AlignmentModel):
        return by_aligner.align(ops, model, prepared)
    from tnet.alignment import by_recognizer  # only here, to spare the start of other runs

    return by_recognizer.align(ops, model, prepared)


class _Summary:
    """Notes the statuses of the utterances that pass by, and the sentences that fit worst."""

    def __init__(self) -> None:
        self.scored, self.worst = list[Utterance](), list[tuple[Utterance, Quality]]()
        self._counts, self._examples = Counter[str | None](), dict[str | None, str]()
        self._noun = "utterance"

    def noted(self, results: Iterable[Aligned]) -> Iterator[Aligned]:
        for result in results:
            self.scored.append(replace(result.utterance, tiers={}))
            is_cut = len(result.sentences) > 1
            shown = [sentence[:2] for sentence in result.sentences] if is_cut else [result[:2]]
            self._noun = "sentence" if is_cut else self._noun
            for own, _ in shown:
                self._counts[own.status] += 1
                self._examples.setdefault(
                    own.status, f"{own.text!r:.60} in " * is_cut + repr(result.utterance.id)
                )
            said = [pair for pair in shown if pair[1].status is not Status.NOT_SAID] or [result[:2]]
            self.worst = sorted([*self.worst, *said], key=lambda pair: pair[1].score)[: report.SHOWN]
            yield result

    def log(self, output: Path, is_folder: bool) -> None:
        total = self._counts.total()
        log.info("%s: %d of %d %s(s) are ok", output, self._counts.pop(Status.OK, 0), total, self._noun)
        details = f"; see {output / (SENTENCES if self._noun == 'sentence' else REPORT)}" * is_folder
        for status, count in self._counts.most_common():
            log.warning("warning: %s: %d, such as %s%s", status, count, self._examples[status], details)


def _write(
    results: Iterable[Aligned], prepared: PreparedCorpus, folder: AlignmentFolder, missing: Counter[str]
) -> None:
    summary = _Summary()
    folder.write_times(summary.noted(results))
    write_text(folder.path / MISSING, (f"{word} {count}\n" for word, count in missing.most_common()))
    page = report.render(folder.path.resolve().name, prepared, summary.scored, summary.worst, missing)
    write_text(folder.path / REPORT, page)
    folder.finish(summary.scored)
    summary.log(folder.path, is_folder=True)


def run_alignment(
    ops: Ops, corpus: Corpus, output: Path, model: Model | None, origin: str, options: RunOptions
) -> None:
    """Fill the folder `output`, or write that one file, as `tnet-align` does.

    `model` and `origin` are what `read_model` gave for the options' file.
    """
    if model:
        model, entries = with_lexicon(model, options.lexicon)
    else:
        entries = read_lexicon(options.lexicon) if options.lexicon else None
    prepared, lexicon = prepare(corpus, model, options.language), Lexicon(entries)
    given = [options.lexicon, *(network_files(options.model) if options.model else ())]
    to_learn_from = None if model else options.lexicon
    if file := one_file(output, Inputs([*corpus.files, *given]), corpus):
        if options.clips:
            raise TnetError(f"{output}: clips go into a folder; give one as OUTPUT, or leave out --clips")
        missing_words(prepared, model or lexicon, to_learn_from)
        prepared.read()
        with tempfile.TemporaryDirectory() as work:
            model = model or train_model(ops, prepared, lexicon, Path(work), options.seed)
        summary = _Summary()
        write_one_file(file, summary.noted(align(ops, model, prepared)))
        summary.log(output, is_folder=False)
        return
    has_phones = not isinstance(model, Network)
    with AlignmentFolder(output, corpus, given, options.resume, has_phones, options.clips) as folder:
        missing = missing_words(prepared, model or lexicon, to_learn_from, output / MISSING)
        choices = (
            prepared.read(),
            entries,
            origin or options.seed,
            *filter(None, [options.language, options.clips]),
        )
        if not folder.begin(run := hashlib.sha256(repr(choices).encode()).hexdigest()):
            log.info("%s: this run has finished already", output)
            return
        if (output / MODEL).exists():
            model = read_aligner(output / MODEL)[0]
        elif not isinstance(model, Network):
            model = model or train_model(ops, prepared, lexicon, folder.work, options.seed)
            write_aligner(model, output / MODEL, run)
        _write(align(ops, model, prepared), prepared, folder, missing)
