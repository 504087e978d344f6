"""Made-up recognisers, and scores that spell a text."""

from pathlib import Path

import numpy as np

from tnet.formats.pretrained.vocabularies import units_of_vocabulary
from tnet.speech.tokenizer import Tokenizer, UnitOptions, build_units

TEXT = "the cat sat on a mat and ate two hats too"
LEXICON = "".join(f"{word} {' '.join(word.upper())}\n" for word in [*TEXT.split(), "hat", "cot", "man"])
KINDS = ["characters", "bpe", "lexicon", "wav2vec"]


def speller_of(kind):
    if kind == "wav2vec":
        symbols = ["<s>", "</s>", "<unk>", "|", *"ACDEHMNOSTW'", "<pad>"]
        return Tokenizer(units_of_vocabulary({each: n for n, each in enumerate(symbols)}, len(symbols) - 1))
    Path("units.dict").write_text(LEXICON)
    chosen = {"bpe": {"size": 20}, "lexicon": {"path": Path("units.dict")}}.get(kind, {})
    return Tokenizer(build_units(UnitOptions(type=kind, **chosen), [TEXT]))


def scores_of(tokenizer, text, sure=12.0):
    """Two frames for each unit and a blank after it, between pauses."""
    blank = tokenizer.units.blank
    path = [blank, *(each for unit in tokenizer.encode(text) for each in (unit, unit, blank)), blank]
    logits = np.eye(len(tokenizer.units.symbols), dtype=np.float32)[path] * sure
    return logits - np.log(np.exp(logits).sum(1, keepdims=True))


def torn(tokenizer, likelier, other, margin):
    """Scores for either of two texts, of which the first is ahead by about `margin` for each unit."""
    one, two = scores_of(tokenizer, likelier), scores_of(tokenizer, other)
    size = max(len(one), len(two))
    one, two = (np.pad(each, ((0, size - len(each)), (0, 0)), "edge") for each in (one, two))
    return np.logaddexp(one, two - margin / 2) - np.float32(np.logaddexp(0, -margin / 2))
