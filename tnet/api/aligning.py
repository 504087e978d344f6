"""Training aligners and aligning from Python."""

import tempfile
from pathlib import Path
from typing import Any

from tnet.alignment import run
from tnet.alignment.aligner import AlignmentModel
from tnet.alignment.preparation import PreparedCorpus, with_wider_cues
from tnet.alignment.pronouncing import Lexicon
from tnet.alignment.stored import write_aligner
from tnet.alignment.trainer import train_model
from tnet.api.arguments import corpus_of, refuse_keywords, with_transcripts
from tnet.backends import open_device
from tnet.backends.host import one_blas_thread
from tnet.backends.ops import Ops
from tnet.base.errors import TnetError
from tnet.base.files import File, as_path
from tnet.components.network import Network
from tnet.corpus.speakers import FOLDERS, with_speakers
from tnet.inference.encoder import precision_for
from tnet.speech.lexicon import read_lexicon
from tnet.speech.types import Corpus, Utterance


def _transcribed(source: Any, options: dict[str, Any]) -> Corpus:
    """Open audio with its transcripts. Where nothing names the speakers, each folder is one."""
    corpus, rest = corpus_of(source, options, needs_all_texts=False, transcribed=True)
    refuse_keywords("an aligner has no such option", rest)
    if not corpus.is_audio:
        raise TnetError(
            f"{corpus.name}: this is not audio; give the recordings, as a folder, a list or a manifest"
        )
    if all(utterance.path and not utterance.speaker for utterance in corpus):
        corpus = with_speakers(corpus, FOLDERS)
    return with_wider_cues(with_transcripts(corpus))


def _checked_seed(seed: object) -> int:
    if not (isinstance(seed, int) and 0 <= seed <= 999_999_999):
        raise TnetError(f"{seed!r:.60} is no seed; give a whole number of up to 9 digits")
    return seed


def _ops_for(model: run.Model | None, device: str, precision: str) -> Ops:
    return open_device(device, precision, precision_for(model.audio if isinstance(model, Network) else None))


class Aligner:
    """Finds the times of words and phones, as `train_aligner` and `load_aligner` return it."""

    def __init__(self, model: run.Model, digest: str, device: str, precision: str) -> None:
        self._model, self._digest, self._device, self._precision = model, digest, device, precision

    @one_blas_thread()
    def align(
        self, corpus: Any, *, lexicon: File | None = None, language: str | None = None, **options: Any
    ) -> list[Utterance]:
        """Align utterances. Each comes back with the tiers `words` and `phones`, a `score` and a `status`.

        A recogniser gives no `phones`.

        Args:
            corpus: Audio with transcripts, as `Model` describes it. They may lie beside the recordings.
            lexicon: Further pronunciations, in the aligner's phones.
            language: A code such as "en", for the way in which numbers in digits are said.
            options: The keywords of `read_corpus` that `Model` lists.

        Example:
            >>> good = [utterance for utterance in aligner.align("more/") if utterance.status == "ok"]
            >>> tnet.write(good, "textgrid:grids")
        """
        model, _ = run.with_lexicon(self._model, as_path(lexicon) if lexicon else None)
        prepared = run.prepare(_transcribed(corpus, options), model, language)
        run.missing_words(prepared, model)
        prepared.read()
        ops = _ops_for(model, self._device, self._precision)
        return [result.utterance for result in run.align(ops, model, prepared)]

    def save(self, path: File) -> None:
        """Write the aligner, for `load_aligner` and `tnet-align --model`.

        Example:
            >>> aligner.save("aligner.h5")
        """
        if not isinstance(self._model, AlignmentModel):
            raise TnetError(f"{path}: a recogniser is no aligner to save; keep its own file")
        write_aligner(self._model, as_path(path), self._digest)


@one_blas_thread()
def train_aligner(
    corpus: Any,
    *,
    lexicon: File | None = None,
    language: str | None = None,
    seed: int = 1,
    device: str = "auto",
    precision: str = "auto",
    **options: Any,
) -> Aligner:
    """Train an aligner on recordings with transcripts.

    Args:
        corpus: Audio with transcripts, as `Aligner.align` takes it.
        lexicon: A file of the words' phones. Without it, letters are the phones.
        language: As in `Aligner.align`.
        seed: Decides the training.
        device, precision: As in `load`.
        options: The keywords of `read_corpus` that `Model` lists.

    Example:
        >>> aligner = tnet.train_aligner(tnet.read_corpus("corpus/"), lexicon="words.dict")
    """
    ops, seed, path = (
        open_device(device, precision),
        _checked_seed(seed),
        as_path(lexicon) if lexicon else None,
    )
    words, prepared = (
        Lexicon(read_lexicon(path) if path else None),
        PreparedCorpus(_transcribed(corpus, options), None, language),
    )
    run.missing_words(prepared, words, to_learn_from=path)
    digest = prepared.read()
    with tempfile.TemporaryDirectory() as work:
        model = train_model(ops, prepared, words, Path(work), seed)
    return Aligner(model, f"{digest} {seed} {model.network.checksum()}", device, precision)


def load_aligner(path: File, *, device: str = "auto", precision: str = "auto") -> Aligner:
    """Read an aligner that `tnet-align` or `Aligner.save` wrote, or any recogniser to align with.

    Args:
        path: The file, or whatever `load` takes.
        device, precision: As in `load`.

    Example:
        >>> aligner = tnet.load_aligner("grids/aligner.h5")
    """
    return Aligner(*run.read_model(as_path(path)), device, precision)


@one_blas_thread()
def align(
    corpus: Any,
    output: File,
    *,
    lexicon: File | None = None,
    model: File | None = None,
    language: str | None = None,
    clips: bool = False,
    seed: int = 1,
    resume: bool = False,
    device: str = "auto",
    precision: str = "auto",
    **options: Any,
) -> None:
    """Do what `tnet-align` does: fill a folder with TextGrids, CTMs, scores, a report and the aligner.

    Args:
        corpus: Audio with transcripts, as `Aligner.align` takes it.
        output: The folder. Or one file, whose suffix tells the format.
        model: An aligner's file or a recogniser's, to use in place of training.
        clips: Whether to cut out the good sentences, as a corpus to train on.
        resume: Whether to go on with the run in the folder.
        lexicon, language, seed, device, precision, options: As in `train_aligner`.

    Example:
        >>> tnet.align("corpus/", "grids/", lexicon="words.dict")
    """
    lexicon, model = (as_path(file) if file else None for file in (lexicon, model))
    chosen = run.RunOptions(lexicon, model, language, clips, _checked_seed(seed), resume)
    known, origin = run.read_model(model) if model else (None, "")
    ops = _ops_for(known, device, precision)
    run.run_alignment(ops, _transcribed(corpus, options), as_path(output), known, origin, chosen)
