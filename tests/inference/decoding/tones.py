"""A language of tones, and a recogniser for it that needs no training."""

from dataclasses import replace

import numpy as np

from tests.helpers import layer, make_network
from tnet.speech import filterbank
from tnet.speech.features import from_flag
from tnet.speech.units import BLANK, SPACE, Units

RATE = 16_000
PITCHES = {"A": 500, "B": 1100, " ": 1900, "C": 3000, "D": 4800}


def speech(text, rate=RATE):
    """Each character sounds for 0.1 s, between pauses as long. A full stop is silent, but for the hiss."""
    times = np.arange(rate // 10) / rate
    shape = np.minimum(1, np.minimum(times, times[::-1]) / 0.01) / 4
    pitches = [0 if sign == "." else PITCHES[sign] for sign in text]
    tones = [part for pitch in pitches for part in (np.sin(2 * np.pi * pitch * times) * shape, 0 * times)]
    sound = np.concatenate([0 * times, *tones])
    return sound + np.random.default_rng(0).normal(0, 3e-4, len(sound))


def recognizer(features="", rate=RATE, symbols=("a", "b", SPACE, "c", "d")):
    """A unit's score is how far the energy at its pitch lies above a threshold. The blank is the last."""
    settings = from_flag(features, {"sample_frequency": rate})
    network = make_network(settings.width, [layer("linear", units=6), "softmax"])
    weights, bias = network.layers[0].weights.value, network.layers[0].bias.value
    weights[:], bias[:] = 0, 0
    for unit, letter in enumerate(PITCHES):
        frame = filterbank.compute([np.float32(speech(letter, rate) * 32768)], settings)[14]
        weights[unit, frame.argmax()], bias[unit] = 3, -3 * (frame.max() - 3)
    units = Units(type="characters", symbols=[*symbols, BLANK], blank=5, capitals=True)
    return replace(network, audio=settings, units=units)


def streaming_recognizer(features=""):
    """It gives an output every 40 ms, and a Conformer that looks one output ahead has a small say."""
    plain, block = recognizer(features), layer("conformer", heads=1, hidden=4, size=3, ahead=1, window=[4, 0])
    top = make_network(6, [layer("subsample", factor=4), layer("residual", layers=[block], scale=0.1)])
    return replace(plain, layers=[plain.layers[0], *top.layers, plain.layers[1]])
