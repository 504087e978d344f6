"""How many right and wrong transcripts tnet-align calls ok, on a corpus that is spoilt in several ways."""

import argparse
import csv
import random
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import tnet
from benchmarks.commands import call
from benchmarks.tables import markdown
from tnet.speech.lexicon import read_lexicon
from tnet.speech.types import Utterance


def _previous(texts: Sequence[str], at: int) -> str:
    return texts[at - 1]


def _first_word(texts: Sequence[str], at: int) -> str:
    return texts[at].split()[0]


class Case(NamedTuple):
    utterances: int | None  # the corpus's first so many
    every: int  # one in so many gets a wrong transcript
    wrong: Callable[[Sequence[str], int], str] = _previous
    listed: float = 1.0  # the share of the words that the lexicon has. Without any, letters are aligned.


CASES = {
    "ordinary": Case(None, 20),
    "letters": Case(None, 20, listed=0),
    "all-shifted": Case(120, 1),
    "half-shifted": Case(120, 2),
    "50-utterances": Case(50, 4),
    "20-utterances": Case(20, 4),
    "most-words-missing": Case(160, 4, listed=0.2),
    "some-first-word-only": Case(120, 4, _first_word),
    "all-first-word-only": Case(120, 1, _first_word),
}


def write_case(case: Case, corpus: Sequence[Utterance], lexicon: Path, folder: Path) -> dict[str, bool]:
    """Write a Kaldi data directory with its `lexicon.txt`, and tell which transcripts are right."""
    chosen = corpus[: case.utterances]
    texts = [utterance.text or "" for utterance in chosen]
    written = [case.wrong(texts, at) if at % case.every == 0 else text for at, text in enumerate(texts)]
    tables: dict[str, Sequence[object]] = {
        "text": written,
        "wav.scp": [Path(str(utterance.path)).resolve() for utterance in chosen],
        "utt2spk": [utterance.speaker or "all" for utterance in chosen],
    }
    for name, values in tables.items():
        lines = (f"{utterance.id} {value}\n" for utterance, value in zip(chosen, values, strict=True))
        (folder / name).write_text("".join(lines), "utf-8")
    entries = read_lexicon(lexicon)
    words = random.Random(0).sample(list(entries), round(case.listed * len(entries)))
    lines = (f"{word}\t{' '.join(phones)}\n" for word in words for phones in entries[word])
    (folder / "lexicon.txt").write_text("".join(lines), "utf-8")
    return {utterance.id: own == text for utterance, own, text in zip(chosen, written, texts, strict=True)}


def measure(case: Case, corpus: Sequence[Utterance], lexicon: Path, folder: Path) -> list[str]:
    is_right, grids = write_case(case, corpus, lexicon, folder), folder / "grids"
    flags = ["--lexicon", folder / "lexicon.txt"] if case.listed else []
    call("tnet-align", folder, grids, "--device", "cpu", *flags)
    rows = list(csv.DictReader((grids / "scores.csv").read_text("utf-8").splitlines()))
    kinds = (
        [row["status"] == "ok" for row in rows if is_right[row["name"]] == kind] for kind in (True, False)
    )
    return [f"{sum(is_ok)} of {len(is_ok)}" for is_ok in kinds]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("corpus", type=Path, help="one utterance a recording, with right transcripts")
    parser.add_argument("lexicon", type=Path)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))


def run(arguments: argparse.Namespace) -> None:
    corpus, rows = tnet.read_corpus(arguments.corpus).utterances, []
    for name in arguments.cases:
        with tempfile.TemporaryDirectory() as folder:
            rows.append([name, *measure(CASES[name], corpus, arguments.lexicon, Path(folder))])
    print(markdown(["case", "right transcripts ok", "wrong ones ok"], rows))
