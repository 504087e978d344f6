"""Made-up recordings, and reading back what the commands wrote."""

import sys
from pathlib import Path

import numpy as np
import soundfile

from tests.helpers import layer, make_network
from tnet.formats.hdf5.archive import Archive
from tnet.formats.networks import write_network

#: A line of a wav.scp that takes a file through a command, where there is `cat`.
PIPED = "a {}" if sys.platform == "win32" else "a cat {} |"


def voice(seconds=1.0, rate=16_000, seed=0):
    """Many tones up to 7.6 kHz, so that the same sound can be sampled at any rate."""
    random, times = np.random.default_rng(seed), np.arange(round(seconds * rate))[:, None] / rate
    pitches = np.geomspace(60, 7600, 60)
    return (np.sin(2 * np.pi * pitches * times + random.uniform(0, 6, 60)) * random.uniform(1, 3, 60)).sum(
        1
    ) / 80


def noise(seconds=1.0, seed=0):
    return np.random.default_rng(seed).integers(-6000, 6000, round(16_000 * seconds), np.int16)


def write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content if isinstance(content, bytes) else content.encode())


def record(path, samples=None, rate=16_000, **how):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, voice(rate=rate) if samples is None else samples, rate, **how)


def read(path="out.h5"):
    with Archive(Path(path)) as archive:
        return archive.read()


def packed(command, source, *flags, target="out.h5"):
    status, _, log = command("pack", source, target, *flags)
    assert status == 0, log
    return read(target)


def spelt(data):
    """Each utterance's labels as one string, with `-` for an ignored frame."""
    return {
        name: "".join([*data.classes, "-"][each] for each in labels) for name, labels in data.each("labels")
    }


def model_for(archive, path="net.h5"):
    network = make_network(archive.features.shape[1], [layer("linear", units=3), "tanh", "softmax"])
    network.audio = archive.audio
    write_network(network, Path(path))
    return network
