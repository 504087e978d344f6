"""A language model from a file: read if it is in the ARPA format, and otherwise estimated from its lines."""

import logging
from collections.abc import Callable, Collection, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from tnet.base.cache import Arrays, as_array, as_text, cached
from tnet.base.errors import TnetError
from tnet.base.files import file_state, write_text
from tnet.formats import arpa
from tnet.speech.lexicon import look_up
from tnet.speech.ngrams import NgramModel, estimate
from tnet.speech.text import Orthography, is_unspaced, split_unspaced
from tnet.speech.tokenizer import spoken_words

log = logging.getLogger(__name__)

_SAMPLE_LINES = 10_000
_SLOW_BYTES = 1 << 24


def _first_lines(path: Path) -> list[str]:
    return [line for _, line in islice(arpa.lines(path), _SAMPLE_LINES)]


def _is_unspaced(path: Path) -> bool:
    return is_unspaced([word for line in _first_lines(path) for word in spoken_words(line)])


def _sentences(path: Path, orthography: Orthography, known: Collection[str]) -> Iterator[list[str]]:
    """Give each line's words. Text without spaces is split into `known` words, or else into characters."""
    sentences = (spoken_words(line, orthography) for _, line in arpa.lines(path))
    if not _is_unspaced(path):
        return sentences
    return (
        [word for run in runs for word in (known and look_up(run, known.__contains__)) or split_unspaced(run)]
        for runs in sentences
    )


def _prepared(path: Path, how: object, make: Callable[[], NgramModel]) -> NgramModel:
    def arrays() -> Arrays:
        if file_state(path).size > _SLOW_BYTES:
            log.info("%s: preparing the language model, so that later starts are quick", path)
        model = make()
        return as_array("\n".join(model.words)), model.keys, model.probabilities, model.backoffs

    words, *values = cached(path, how, 4, arrays)
    return NgramModel(as_text(words).split("\n") if len(words) else [], *values)


def read_language_model(
    path: Path, orthography: Orthography | None = None, known: Collection[str] = ()
) -> NgramModel:
    """Read or estimate a model. `orthography` and the `known` words are the recogniser's, if there is one."""
    if arpa.is_arpa(path):
        return _prepared(path, "arpa", partial(arpa.read_arpa, path))
    chosen = orthography or Orthography.of(_first_lines(path))
    how = chosen, list(known) if known and _is_unspaced(path) else []
    return _prepared(path, how, lambda: estimate(_sentences(path, chosen, known), source=path))


def write_language_model(source: Path, target: Path) -> None:
    """Write the model of some sentences as an ARPA file, and prepare that for the search."""
    if arpa.is_arpa(source):
        raise TnetError(f"{source}: this is an ARPA file already; give it to --lm as it is")
    model = read_language_model(source)
    write_text(target, arpa.arpa_text(model))
    _prepared(target, "arpa", lambda: model)
