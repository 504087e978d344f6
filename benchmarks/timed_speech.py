"""Speech from Debian's `flite`, which tells when each phone ends, and an alignment's errors on it."""

import re
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from numpy.typing import NDArray

from tnet.formats.annotations import textgrid

_VOICES, _RATE = ("awb", "rms", "slt", "kal16"), 16_000
_SENTENCES, _WORDS_A_SENTENCE = 300, 10
_WEAK_FORMS = (("a", "ax"), ("the", "dh iy"))  # which flite says only before another word


@dataclass(frozen=True)
class Spoken:
    text: str
    samples: NDArray[np.int16]
    phones: list[str]
    times: NDArray[np.float64]  # each phone's start and end


def _synthesized(text: str, voice: str, scratch: Path) -> Spoken:
    printed = subprocess.check_output(["flite", "-psdur", "-voice", voice, "-t", text, "-o", scratch])
    labels, ends = np.array(re.findall(r"(\w+):([\d.]+)", printed.decode())).T
    bounds, heard = np.r_[0, ends.astype(float)], labels != "pau"
    times = np.column_stack([bounds[:-1], bounds[1:]])[heard]
    return Spoken(text, soundfile.read(scratch, dtype="int16")[0], labels[heard].tolist(), times)


def read_aloud(text: str, scratch: Path) -> tuple[dict[str, Spoken], str]:
    """Utterances named `voice/number`, and a lexicon of their words. `scratch` is a WAV file to overwrite."""
    words = re.findall("[a-z]+", text.lower())[: _SENTENCES * _WORDS_A_SENTENCE]
    corpus = {
        f"{voice}/{first:04}": _synthesized(
            " ".join(words[first : first + _WORDS_A_SENTENCE]), voice, scratch
        )
        for first, voice in zip(range(0, len(words), _WORDS_A_SENTENCE), cycle(_VOICES))
    }
    alone = [(word, " ".join(_synthesized(word, "slt", scratch).phones)) for word in sorted(set(words))]
    return corpus, "".join(f"{word}\t{phones}\n" for word, phones in (*alone, *_WEAK_FORMS))


def joined(parts: Sequence[Spoken]) -> Spoken:
    starts = np.cumsum([0, *(len(part.samples) for part in parts[:-1])]) / _RATE
    return Spoken(
        " ".join(part.text for part in parts),
        np.concatenate([part.samples for part in parts]),
        [phone for part in parts for phone in part.phones],
        np.concatenate([part.times + start for part, start in zip(parts, starts, strict=True)]),
    )


def seconds(spoken: Spoken) -> float:
    return len(spoken.samples) / _RATE


def write(corpus: Mapping[str, Spoken], folder: Path) -> Path:
    for name, spoken in corpus.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(folder / f"{name}.wav", spoken.samples, _RATE)
        (folder / f"{name}.txt").write_text(spoken.text + "\n")
    return folder


def _differences(true: Spoken, grid: Path) -> Iterator[Any]:
    """Only phones that both sides have are compared. A long recording is matched a stretch at a time."""
    found = [phone for phone in textgrid.read_tiers(grid)["phones"] if phone.label]
    times, labels = np.array([phone[:2] for phone in found]).reshape(-1, 2), [phone.label for phone in found]
    for first in range(0, len(true.phones), 200):
        own = true.times[first : first + 200]
        low, high = np.searchsorted(times[:, 0], [own[0, 0] - 1, own[-1, 1] + 1])
        matcher = SequenceMatcher(None, true.phones[first : first + 200], labels[low:high], autojunk=False)
        for here, there, count in matcher.get_matching_blocks():
            yield (times[low + there :][:count] - own[here:][:count]).ravel()


def boundary_errors(corpus: Mapping[str, Spoken], grids: Path) -> dict[str, float]:
    """Over the start and the end of every phone. An utterance without a TextGrid counts as not compared."""
    paths = {name: path for name in corpus if (path := grids / f"{name}.TextGrid").exists()}
    errors = np.abs(
        np.concatenate([part for name in paths for part in _differences(corpus[name], paths[name])])
    )
    return {
        "mean_ms": round(1000 * errors.mean(), 2),
        "within_20_ms": round((errors <= 0.02).mean(), 4),
        "compared": round(len(errors) / sum(spoken.times.size for spoken in corpus.values()), 4),
    }
