"""A made-up language whose letters are chords, so that their times are known."""

import csv
from pathlib import Path

import numpy as np

from tests.sounds import record
from tnet.formats.annotations import textgrid

CHORDS = {"a": (300, 2300), "b": (500, 900), "c": (700, 3100), "d": (1200, 1700), "e": (400, 1400)}
WORDS = ("bad", "cab", "ace", "bed", "deca", "dab", "ebec", "cad")
LEXICON = "".join(f"{word} {' '.join(word.upper())}\n" for word in WORDS)


def sentences(count, words=4, seed=0):
    """No word starts with the letter that ends the one before, since that boundary could not be heard."""
    random, found = np.random.default_rng(seed), []
    for _ in range(count):
        said = [random.choice(WORDS)]
        while len(said) < words:
            said.append(random.choice([each for each in WORDS if each[0] != said[-1][-1]]))
        found.append(" ".join(said))
    return found


def spoken(text, rate=16_000, seed=0):
    """The samples, and each letter's start and end. A pause follows every third word."""
    random, pieces, times, at = np.random.default_rng(seed), [], [], 0
    said = "".join(word + "_" * (index % 3 == 2) for index, word in enumerate(text.split()))
    for letter in f"_{said}_":
        length = round(rate * random.uniform(*(0.15, 0.25) if letter == "_" else (0.06, 0.14)))
        pitches = np.array(CHORDS.get(letter, ())) * random.uniform(0.97, 1.03)
        pieces.append(np.sin(2 * np.pi * np.outer(np.arange(length) / rate, pitches)).sum(1) / 5)
        times += [(at / rate, (at + length) / rate)] * (letter != "_")
        at += length
    return np.concatenate(pieces) + random.normal(size=at) / 50, np.array(times)


def write_corpus(folder, said, written=None, rate=16_000):
    """The recordings are named 0, 1, ... Gives each one's true times."""
    truth = []
    for index, (speech, text) in enumerate(zip(said, written or said, strict=True)):
        samples, times = spoken(speech, rate, index)
        record(folder / f"{index}.wav", samples, rate)
        if text is not None:
            (folder / f"{index}.txt").write_text(text, "utf-8")
        truth.append(times)
    return truth


def tier(path, name="phones"):
    """The intervals that are no pauses."""
    return [each for each in textgrid.read_tiers(Path(path))[name] if each.label]


def errors(path, times):
    """In milliseconds, and positive where the alignment is late."""
    return 1000 * (np.array([(each.start, each.end) for each in tier(path)]) - times).ravel()


def scores(folder):
    with Path(folder, "scores.csv").open(encoding="utf-8") as file:
        return {row["name"]: (float(row["score"]), row["status"]) for row in csv.DictReader(file)}
