"""Kaldi's filterbank energies and MFCCs as the first nodes of a graph."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.formats.onnx.graph import Graph, floats, ints
from tnet.speech.features import AudioSettings

# Kaldi's defaults, which no setting changes.
_PREEMPHASIS, _LIFTER, _LEAST_ENERGY = 0.97, 22, np.finfo(np.float32).eps


def _frames(graph: Graph, samples: str, settings: AudioSettings) -> str:
    """Cut the samples, which fill at least one frame, into a row for each window.

    The audio is mirrored at its ends, as often as a window needs.
    """
    shift, length = settings.shift_samples, settings.window_samples
    first, spare = (0, shift - length) if settings.snip_edges else (shift // 2 - length // 2, shift // 2)
    total = graph("Size", samples)
    count = graph("Div", graph("Add", total, ints(spare)), ints(shift))
    # Windows are put together from whole shifts, so that there is no index for each of their samples.
    shifts = -(-length // shift)
    needed = graph("Add", count, ints(shifts - 1))
    end = graph("Add", graph("Mul", needed, ints(shift)), ints(first))
    period = graph("Add", total, total)
    places = graph("Mod", graph("Range", ints(first), end, ints(1)), period)
    mirrored = graph("Min", places, graph("Sub", graph("Sub", period, ints(1)), places))
    pieces = graph.rows(graph("Gather", samples, mirrored), shift)
    chosen = graph("Add", graph.rows(graph("Range", ints(0), count, ints(1)), 1), ints(range(shifts)))
    return graph.columns(graph.rows(graph("Gather", pieces, chosen), shifts * shift), 0, length)


def _window(settings: AudioSettings) -> NDArray[Any]:
    length = settings.window_samples
    return {
        "povey": np.hanning(length) ** 0.85,
        "hamming": np.hamming(length),
        "hanning": np.hanning(length),
        "rectangular": np.ones(length),
    }[settings.window_type]


def _mel_filters(settings: AudioSettings, size: int) -> NDArray[Any]:
    """Make a column for each bin: triangles that are evenly spaced on the mel scale."""

    def mel(hertz: Any) -> Any:
        return np.log1p(hertz / 700)

    lowest, highest = mel(settings.low_freq), mel(settings.highest_frequency)
    places = (mel(np.fft.rfftfreq(size, 1 / settings.sample_frequency)) - lowest) / (highest - lowest)
    peaks = np.arange(1, settings.num_mel_bins + 1)
    return floats((1 - np.abs(places[:, None] * (len(peaks) + 1) - peaks)).clip(0))


def _cepstra(bins: int, count: int) -> NDArray[Any]:
    """Make an orthonormal cosine transform, with the lifter."""
    orders = np.arange(count)
    cosines = np.cos(np.pi / bins * np.outer(np.arange(bins) + 0.5, orders))
    lifter = 1 + _LIFTER / 2 * np.sin(np.pi * orders / _LIFTER)
    return floats(cosines * np.sqrt(np.where(orders, 2, 1) / bins) * lifter)


def features(graph: Graph, samples: str, settings: AudioSettings) -> str:
    """Compute features, not yet normalised, from samples between -1 and 1."""

    def logarithm(energies: str) -> str:
        return graph("Log", graph("Max", energies, floats(_LEAST_ENERGY)))

    length = settings.window_samples
    size = 1 << (length - 1).bit_length()
    # Kaldi takes samples on the scale of 16-bit integers.
    x = _frames(graph, graph("Mul", samples, floats(2**15)), settings)
    x = graph("Sub", x, graph("ReduceMean", x, axes=[1]))
    before = graph.join([graph.columns(x, 0, 1), graph.columns(x, 0, length - 1)])
    y = graph("Mul", graph("Sub", x, graph("Mul", before, floats(_PREEMPHASIS))), floats(_window(settings)))
    padded = graph.rows(graph("Pad", y, ints([0, 0, 0, size - length])), size, 1)
    spectrum = graph("DFT", padded, axis=1, onesided=1)
    power = graph("ReduceSumSquare", spectrum, axes=[2], keepdims=0)
    y = logarithm(graph.exact_product(power, _mel_filters(settings, size)))
    if settings.num_ceps:
        y = graph.exact_product(y, _cepstra(settings.num_mel_bins, settings.num_ceps))
    if not settings.use_energy:
        return y
    # The energy comes first. Among cepstra, it takes the place of the lowest.
    rest = graph.columns(y, 1, settings.num_ceps) if settings.num_ceps else y
    return graph.join([logarithm(graph("ReduceSumSquare", x, axes=[1])), rest])
