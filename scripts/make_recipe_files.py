#!/usr/bin/env python3
"""Make recipes/files/ from the bundled speech: the inputs of the recipes that need other labels."""

import re
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

import tnet
from tnet.formats.hdf5 import archive
from tnet.formats.networks import read_network, write_network
from tnet.speech.frames import FrameBatch, offsets_of
from tnet.training.recipe.bundled import BUNDLED

FILES = BUNDLED / "files"
BROAD = {
    "front": "IY IH EY EH AE",
    "central": "AH ER",
    "back": "AA AO OW UH UW",
    "diphthong": "AW AY OY",
    "glide": "L R W Y",
    "nasal": "M N NG",
    "voiced_stop": "B D G",
    "voiceless_stop": "P T K",
    "sibilant": "S Z SH CH JH",
    "fricative": "F V TH DH HH",
    "silence": "SIL",
}
KEYWORDS = {
    "call": "K AO L",
    "conference": "K AA N F (ER|R) AH N S",
    "enter": "EH N (T )?ER",
    "extension": "IH K S T EH N SH AH N",
    "message": "M EH S (AH|IH) JH",
    "number": "N AH M B ER",
    "please": "P L IY Z",
    "press": "P R EH S",
}
OLD_NETWORK = [
    {"type": "hamming_dct", "context": 7, "coefficients": 5},
    "normalize",
    {"type": "linear", "units": 160},
    "sigmoid",
    "linear",
    "softmax",
]


def speech(part: str) -> FrameBatch:
    with archive.Archive(BUNDLED.parent / f"data/demo_{part}.h5") as opened:
        return opened.read()


def in_broad_classes(data: FrameBatch) -> FrameBatch:
    number = {phone: index for index, phones in enumerate(BROAD.values()) for phone in phones.split()}
    labels = np.array([number[phone] for phone in data.classes or []], np.int8)[data.columns["labels"]]
    return replace(data, columns=data.columns | {"labels": labels}, classes=list(BROAD))


def in_two_tasks(data: FrameBatch, every: int) -> FrameBatch:
    """As with two languages, each recording has labels in one inventory only."""
    data = data.select(np.arange(len(data.names)) % every == 0)
    task = np.repeat(np.arange(len(data.names)) % 2, np.diff(data.offsets))
    both = np.stack([data.columns["labels"], in_broad_classes(data).columns["labels"]], axis=1)
    labels = np.where(task[:, None] == [0, 1], both, -1).astype(np.int8)
    features = np.round(2 * data.features) / 2  # for a smaller file
    return replace(
        data, columns={"features": features, "labels": labels}, classes=[*(data.classes or []), *BROAD]
    )


def keyword_places(data: FrameBatch) -> Iterator[tuple[str, int, range]]:
    """Each keyword, with its prompt and the frames of its phones, if the transcript has it as often."""
    assert data.classes and data.transcripts
    for prompt, (_, labels) in enumerate(data.each("labels")):
        starts = np.flatnonzero(np.diff(labels, prepend=-1))
        phones = "".join(f" {data.classes[each]}" for each in labels[starts]) + " "
        edges = data.offsets[prompt] + np.append(starts, len(labels))
        for word, pattern in KEYWORDS.items():
            places = list(re.finditer(f" {pattern}(?= )", phones))
            for found in places if len(places) == data.transcripts[prompt].split().count(word) else ():
                yield word, prompt, range(*(edges[phones.count(" ", 0, each)] for each in found.span()))


def keywords(data: FrameBatch) -> FrameBatch:
    words, prompts, spans = zip(*keyword_places(data), strict=True)
    lengths, rows = [len(each) for each in spans], np.concatenate(spans)
    labels = np.repeat([list(KEYWORDS).index(each) for each in words], lengths).astype(np.int8)
    return replace(
        data,
        names=[
            f"{data.names[prompt]}-{span.start - data.offsets[prompt]}"
            for prompt, span in zip(prompts, spans, strict=True)
        ],
        offsets=offsets_of(lengths),
        columns={"features": np.round(2 * data.features[rows]) / 2, "labels": labels},
        classes=list(KEYWORDS),
        transcripts=None,
    )


def write_old_network() -> None:
    with tempfile.TemporaryDirectory() as name:
        data, run = Path(name, "broad.h5"), Path(name, "run")
        archive.write([in_broad_classes(speech("train"))], data)
        recipe = {
            "data": {"train": data},
            "network": OLD_NETWORK,
            "sgd": {"learning_rate": 2, "momentum": 0.9},
        }
        tnet.train(recipe, output=run, device="cpu")
        network = read_network(run / "final.h5")
    for parameter in network.parameters():
        if parameter.learns:
            parameter.value[...] = np.round(32 * parameter.value) / 32  # for a smaller file
    write_network(network, FILES / "broad_classes.nnet")


def main() -> None:
    for part, every in (("train", 4), ("valid", 2)):
        data = in_two_tasks(speech(part), every)
        archive.write([data], FILES / f"two_tasks_{part}.h5", compression=9, shuffle=True)
    archive.write([keywords(speech("train"))], FILES / "keywords.h5", compression=9, shuffle=True)
    write_old_network()


if __name__ == "__main__":
    main()
