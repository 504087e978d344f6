"""Kaldi's filterbank energies and MFCCs as the first nodes of a graph."""

from tnet.formats.onnx.graph import Graph, floats, ints
from tnet.speech.features import AudioSettings
from tnet.speech.filterbank import LEAST_ENERGY, PREEMPHASIS, cosine_transform, mel_filters, window_of


def windows(graph: Graph, samples: str, shift: int, length: int, first: int, spare: int, twice: bool) -> str:
    """Cut the samples into a row for each window. The first begins at the sample `first`.

    There is one for each shift in the samples and `spare` more, and at least one. The audio is mirrored at
    its ends as often as a window needs, with the outermost samples `twice` or once.
    """
    total = graph("Size", samples)
    count = graph("Div", graph("Add", total, ints(spare)), ints(shift))
    # Windows are put together from whole shifts, so that there is no index for each of their samples.
    shifts = -(-length // shift)
    needed = graph("Add", count, ints(shifts - 1))
    end = graph("Add", graph("Mul", needed, ints(shift)), ints(first))
    period = graph("Sub", graph("Add", total, total), ints(0 if twice else 2))
    places = graph("Mod", graph("Range", ints(first), end, ints(1)), period)
    mirrored = graph("Min", places, graph("Sub", graph("Sub", period, ints(int(twice))), places))
    pieces = graph.rows(graph("Gather", samples, mirrored), shift)
    chosen = graph("Add", graph.rows(graph("Range", ints(0), count, ints(1)), 1), ints(range(shifts)))
    return graph.columns(graph.rows(graph("Gather", pieces, chosen), shifts * shift), 0, length)


def features(graph: Graph, samples: str, settings: AudioSettings) -> str:
    """Compute features, not yet normalised, from samples between -1 and 1."""

    def logarithm(energies: str) -> str:
        return graph("Log", graph("Max", energies, floats(LEAST_ENERGY)))

    shift, length = settings.shift_samples, settings.window_samples
    first, spare = (0, shift - length) if settings.snip_edges else (shift // 2 - length // 2, shift // 2)
    size = settings.transform_size
    # Kaldi takes samples on the scale of 16-bit integers.
    x = windows(graph, graph("Mul", samples, floats(2**15)), shift, length, first, spare, twice=True)
    x = graph("Sub", x, graph("ReduceMean", x, axes=[1]))
    before = graph.join([graph.columns(x, 0, 1), graph.columns(x, 0, length - 1)])
    y = graph("Mul", graph("Sub", x, graph("Mul", before, floats(PREEMPHASIS))), floats(window_of(settings)))
    padded = graph.rows(graph("Pad", y, ints([0, 0, 0, size - length])), size, 1)
    spectrum = graph("DFT", padded, axis=1, onesided=1)
    power = graph("ReduceSumSquare", spectrum, axes=[2], keepdims=0)
    y = logarithm(graph.exact_product(power, floats(mel_filters(settings, size))))
    if settings.num_ceps:
        y = graph.exact_product(y, floats(cosine_transform(settings.num_mel_bins, settings.num_ceps)))
    if not settings.use_energy:
        return y
    # The energy comes first. Among cepstra, it takes the place of the lowest.
    rest = graph.columns(y, 1, settings.num_ceps) if settings.num_ceps else y
    return graph.join([logarithm(graph("ReduceSumSquare", x, axes=[1])), rest])
