#!/usr/bin/env python3
"""Make data/sample.zip, which `tnet-sample` unpacks; data/README.md says what is needed and what is done."""

import argparse
import io
import zipfile
import zlib
from collections.abc import Iterator
from importlib.metadata import distribution
from pathlib import Path

import av
import G722
import numpy as np
import soundfile
from make_demo_data import RATE, SOUNDS, prompts
from numpy.typing import NDArray

DATA = Path(__file__).parents[1] / "data"
#: Bits a second. Opus keeps the whole band of 8 kHz at this rate.
BIT_RATE = 12_000
#: The longer prompts are menus that repeat the shorter ones.
LONGEST_SECONDS = 8
#: This held-out prompt is also given as `hello.wav`.
HELLO = "please-try-call-later"


def as_opus(samples: NDArray[np.int16]) -> bytes:
    buffer = io.BytesIO()
    with av.open(buffer, "w", "ogg", options={"fflags": "+bitexact"}) as container:
        stream = container.add_stream("libopus", RATE, {"frame_duration": "60"})
        assert isinstance(stream, av.AudioStream)
        stream.layout, stream.bit_rate = "mono", BIT_RATE
        frame = av.AudioFrame.from_ndarray(samples[None], "s16", "mono")
        frame.sample_rate, frame.pts = RATE, 0
        container.mux(stream.encode(frame) + stream.encode(None))
    return buffer.getvalue()


def as_wav(samples: NDArray[np.int16]) -> bytes:
    buffer = io.BytesIO()
    soundfile.write(buffer, samples, RATE, format="WAV")
    return buffer.getvalue()


def members(root: Path) -> Iterator[tuple[str, str | bytes]]:
    """Give the name and the content of each file of the sample."""
    sphinx = distribution("pocketsphinx")
    dictionary = Path(str(sphinx.locate_file("pocketsphinx/model/en-us/cmudict-en-us.dict")))
    entries: dict[str, list[str]] = {}
    for line in dictionary.read_text("utf-8").splitlines():
        word, phones = line.split(maxsplit=1)
        entries.setdefault(word.partition("(")[0], []).append(phones)

    used, sentences = set(), set()
    for name, words in prompts(root):
        audio = root / SOUNDS / f"{name}.g722"
        if not words or not audio.exists() or not entries.keys() >= set(words):
            continue
        samples = np.array(G722.G722(RATE, 64_000).decode(audio.read_bytes()), np.int16)
        if len(samples) > LONGEST_SECONDS * RATE:
            continue
        text = " ".join(words)
        held_out = name == HELLO or zlib.crc32(text.encode()) % 10 == 0
        stem = f"{'test' if held_out else 'corpus'}/{name.replace('/', '-').lower()}"
        yield from ((f"{stem}.opus", as_opus(samples)), (f"{stem}.txt", f"{text}\n"))
        if name == HELLO:
            yield "hello.wav", as_wav(samples)
        used.update(words)
        if not held_out:
            sentences.add(f"{text}\n")
    yield "sentences.txt", "".join(sorted(sentences))
    yield "lexicon.txt", "".join(f"{word} {phones}\n" for word in sorted(used) for phones in entries[word])
    credit = (
        (DATA / "README.md").read_text("utf-8").partition("## Credit and licences")[2].partition("\n## ")[0]
    )
    notice = (sphinx.read_text("licenses/LICENSE") or "").partition("WebRTC")[0]
    yield "LICENSE.txt", f"{credit.strip()}\n\nThe notice for lexicon.txt:\n\n{notice}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="the folder that both Debian packages were unpacked into")
    with zipfile.ZipFile(DATA / "sample.zip", "w") as sample:
        for name, content in members(parser.parse_args().root):
            # A bare ZipInfo has a fixed date, so the same input gives the same file.
            sample.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 9)


if __name__ == "__main__":
    main()
