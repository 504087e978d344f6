#!/usr/bin/env python3
"""Make data/demo_train.h5 and data/demo_valid.h5; data/README.md says what is needed and what is done."""

import argparse
import gzip
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import G722
import numpy as np
import pocketsphinx
from num2words import num2words
from numpy.typing import NDArray

from tnet.formats.hdf5 import archive
from tnet.speech import filterbank
from tnet.speech.features import AudioSettings
from tnet.speech.frames import FrameBatch, offsets_of

RATE = 16_000
SETTINGS = AudioSettings(sample_frequency=RATE)
SOUNDS = "usr/share/asterisk/sounds/en_US_f_Allison"
TRANSCRIPTS = "usr/share/doc/asterisk-core-sounds-en/core-sounds-en.txt.gz"


def prompts(root: Path) -> Iterator[tuple[str, list[str]]]:
    with gzip.open(root / TRANSCRIPTS, "rt", encoding="utf-8-sig") as lines:
        for line in lines:
            name, colon, text = line.partition(":")
            if colon and not line.startswith(";"):
                text = re.sub(r"\[.*?\]|\(.*?\)|<.*?>", " ", text.lower())
                text = text.replace("*", " star ").replace("#", " pound ")
                text = re.sub(r"\d+", lambda number: f" {num2words(int(number[0]))} ", text)
                yield name.strip(), re.findall(r"[a-z]+(?:'[a-z]+)*", text)


def align(decoder: Any, samples: NDArray[np.int16], words: list[str]) -> list[str] | None:
    """The phone of each frame. The first pass finds the words, the second their phones."""

    def decode() -> None:
        decoder.start_utt()
        decoder.process_raw(samples.tobytes(), full_utt=True)
        decoder.end_utt()

    decoder.reinit_feat()
    decoder.set_align_text(" ".join(words))
    decode()
    if decoder.hyp() is None:
        return None
    decoder.set_alignment()
    decode()
    return [phone.name for phone in decoder.get_alignment().phones() for _ in range(phone.duration)]


def rounded_features(samples: NDArray[np.int16]) -> NDArray[np.float16]:
    frames = filterbank.compute([samples.astype(np.float32)], SETTINGS)
    # Steps of 1/8 cost no accuracy and compress much better.
    rounded: NDArray[np.float16] = (np.round(frames * 8) / 8).astype(np.float16)
    return rounded


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="the folder that both Debian packages were unpacked into")
    parser.add_argument("--output", type=Path, default=Path(__file__).parents[1] / "data")
    arguments = parser.parse_args()

    decoder = pocketsphinx.Decoder(samprate=RATE, bestpath=False, lm=None, loglevel="FATAL")
    names, features, phones, texts = [], [], [], []
    for name, words in prompts(arguments.root):
        audio = arguments.root / SOUNDS / f"{name}.g722"
        if not words or not audio.exists() or any(decoder.lookup_word(word) is None for word in words):
            continue
        samples = np.array(G722.G722(RATE, 64_000).decode(audio.read_bytes()), np.int16)
        if labels := align(decoder, samples, words):
            frames = rounded_features(samples)[: len(labels)]
            names.append(name)
            features.append(frames)
            phones += labels[: len(frames)]
            texts.append(" ".join(words))
    # Some prompts repeat another's text, so the text decides the side.
    held_out = np.array([zlib.crc32(text.encode()) % 10 == 0 for text in texts])

    classes, numbers = np.unique(phones, return_inverse=True)
    columns: dict[str, NDArray[Any]] = {
        "features": np.concatenate(features),
        "labels": numbers.astype(np.int8),
    }
    offsets = offsets_of([len(frames) for frames in features])
    everything = FrameBatch(
        str(arguments.root),
        columns,
        offsets,
        names,
        None,
        classes.tolist(),
        SETTINGS.frame_shift,
        SETTINGS,
        transcripts=texts,
    )
    for side, chosen in (("train", ~held_out), ("valid", held_out)):
        part, path = everything.select(chosen), arguments.output / f"demo_{side}.h5"
        archive.write([part], path, shuffle=True, compression="gzip", compression_opts=9)
        print(f"{path}: {len(part.names)} utterances, {len(part.features)} frames, {len(classes)} classes")


if __name__ == "__main__":
    main()
