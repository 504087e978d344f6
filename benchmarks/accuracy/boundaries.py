"""tnet-align's boundaries on people's speech, against those that phoneticians corrected.

The speech is VoxAngeles (Chodroff, Pažon, Baker and Moran, 2024; CC BY-NC 4.0): single words in many
languages. The languages are dealt in turn into four corpora, and an aligner is trained on each. Corpora 1 and
3 serve to choose settings, and 2 and 4 to report.
"""

import argparse
import os
import shutil
import tempfile
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.commands import call
from benchmarks.tables import markdown
from tnet.formats.annotations import textgrid
from tnet.speech.types import Interval

_CORPORA = 4
#: For each recording's name, the start of each phone and the end of the last, in seconds.
Bounds = dict[str, NDArray[np.float64]]


def _phones(grid: Path) -> list[Interval]:
    tiers = textgrid.read_tiers(grid)
    return [phone for phone in tiers.get("phones", tiers.get("phone", [])) if phone.label.strip()]


def _bounds(phones: Sequence[Interval]) -> NDArray[np.float64]:
    return np.array([*(phone.start for phone in phones), phones[-1].end])


def _broad(phone: str) -> str:
    """Reduce a phone to its first letter, since most phones with diacritics are too rare to learn."""
    signs = unicodedata.normalize("NFD", phone)
    return next((sign for sign in signs if unicodedata.category(sign) in ("Ll", "Lo")), "ə")


def write_corpus(languages: Sequence[Path], folder: Path) -> Bounds:
    """Write `corpus/`, with a folder for each language's speaker, and `lexicon.txt`. Give the true times."""
    truth, words = Bounds(), set[str]()
    for grid in sorted(path for language in languages for path in language.glob("*.TextGrid")):
        if (phones := _phones(grid)) and grid.with_suffix(".wav").exists():
            name = f"{grid.parent.name}/{grid.stem}"
            word = "".join(_broad(phone.label) for phone in phones)
            (folder / "corpus" / grid.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copy(grid.with_suffix(".wav"), folder / f"corpus/{name}.wav")
            (folder / f"corpus/{name}.txt").write_text(word, "utf-8")
            truth[name] = _bounds(phones)
            words.add(word)
    lexicon = "".join(f"{word}\t{' '.join(word)}\n" for word in sorted(words))
    (folder / "lexicon.txt").write_text(lexicon, "utf-8")
    return truth


def errors(truth: Bounds, grids: Path) -> Bounds:
    """Give the errors in ms, positive where late, of the recordings whose phones were all placed."""
    found = {name: _phones(path) for name in truth if (path := grids / f"{name}.TextGrid").exists()}
    return {
        name: 1000 * (_bounds(phones) - truth[name])
        for name, phones in found.items()
        if len(phones) + 1 == len(truth[name])
    }


def row(found: Mapping[str, NDArray[np.float64]]) -> list[str]:
    starts, ends = (np.array([own[at] for own in found.values()]) for at in (0, -1))
    inside = np.concatenate([own[1:-1] for own in found.values()])
    means = (f"{np.abs(part).mean():.1f}" for part in (starts, ends, inside))
    return [str(len(found)), *means, *(f"{np.median(part):+.0f}" for part in (starts, ends))]


def _commands(folder: Path, grids: Path) -> dict[str, list[object]]:
    corpus, lexicon = folder / "corpus", folder / "lexicon.txt"
    tnet: list[object] = ["tnet-align", corpus, grids, "--device", "cpu"]
    commands = {"`tnet-align --lexicon`": [*tnet, "--lexicon", lexicon], "`tnet-align`, letters": tnet}
    if shutil.which("mfa"):
        flags = ["--output_directory", grids, "--num_jobs", os.cpu_count()]
        commands["MFA"] = ["mfa", "train", corpus, lexicon, folder / "model.zip", *flags]
    return commands


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("languages", type=Path, help="the folder data/audited_aligned/, unzipped")
    parser.add_argument("--corpora", type=int, nargs="+", choices=range(1, _CORPORA + 1), default=[2, 4])


def run(arguments: argparse.Namespace) -> None:
    if not (languages := sorted({path.parent for path in arguments.languages.glob("*/*.TextGrid")})):
        arguments.error(f"{arguments.languages} has no folders with TextGrids")
    found = dict[str, Bounds]()
    for number in arguments.corpora:
        with tempfile.TemporaryDirectory() as scratch:
            folder, grids = Path(scratch), Path(scratch, "grids")
            truth = write_corpus(languages[number - 1 :: _CORPORA], folder)
            for name, command in _commands(folder, grids).items():
                call(*command, MFA_ROOT_DIR=str(folder / "root"))
                found.setdefault(name, {}).update(errors(truth, grids))
                shutil.rmtree(grids)
    heads = ["mean error, ms", "words", "start", "end", "inside", "start, median", "end, median"]
    print(markdown(heads, [[name, *row(own)] for name, own in found.items()]))
