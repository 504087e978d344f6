"""What each layer computes, straight from its definition and in float64."""

import functools
from itertools import pairwise

import numpy as np
import scipy.linalg
import scipy.special
from numpy.lib.stride_tricks import sliding_window_view

from tnet.components.sequence.edges import layers_beyond_edges
from tnet.components.timing import Timing
from tnet.speech.frames import offsets_of

MARGIN = 12  # rows around an utterance above a `repeat_edges`; a multiple of every stride


def windows_of(x, windows):
    images = np.pad(x.reshape(len(x), *windows.shape), [(each, each) for each in (0, *windows.padding)])
    return sliding_window_view(images, windows.size, (1, 2, 3))[
        :, *(slice(None, None, step) for step in windows.step)
    ]


def batch_norm(layer, x, training):
    gain, bias, mean, variance = (each.value.astype(np.float64) for each in layer.parameters.values())
    columns = x.reshape(-1, layer.channels)
    if training and layer.learning_rate_factor:
        mean, variance = columns.mean(axis=0), columns.var(axis=0)
    return ((columns - mean) / np.sqrt(variance + 1e-5) * gain + bias).reshape(x.shape)


def lstm(x, given, prefix, clip):
    own = {name.removeprefix(prefix): value for name, value in given.items() if name.startswith(prefix)}
    cells, sigmoid = len(own["bias"]) // 4, scipy.special.expit
    peep_i, peep_f, peep_o = own.get("peepholes", np.zeros(3 * cells)).reshape(3, cells)
    projection = own.get("projection", np.eye(cells))
    c, outputs = np.zeros(cells), np.zeros((len(x) + 1, len(projection)))
    for time, frame in enumerate(x):
        g, i, f, o = (
            own["input_weights"] @ frame + own["recurrent_weights"] @ outputs[time] + own["bias"]
        ).reshape(4, cells)
        c = np.clip(np.tanh(g) * sigmoid(i + peep_i * c) + sigmoid(f + peep_f * c) * c, -clip, clip)
        outputs[time + 1] = projection @ (sigmoid(o + peep_o * c) * np.tanh(c))
    return outputs[1:]


def attention(layer, x, given):
    times, size = np.arange(len(x)), x.shape[1] // layer.heads
    projected = x @ given["input_weights"].T + given["input_bias"]
    q, k, v = projected.reshape(len(x), 3, layer.heads, size).transpose(1, 2, 0, 3)
    if layer.rotary:
        turns = np.exp(1j * np.outer(times, 1e4 ** (-np.arange(0, size, 2) / size)))
        q, k = ((each[..., : size // 2] + 1j * each[..., size // 2 :]) * turns for each in (q, k))
    (before, after), ahead = layer.window or (np.inf, np.inf), times - times[:, None]
    scores = (q @ k.conj().mT).real
    if layer.distances:
        places = (ahead + layer.distances[0]).clip(0, sum(layer.distances))
        scores += np.einsum("hqd,qkd->hqk", q, given["distance_table"][places])
    scores = np.where((-before <= ahead) & (ahead <= after), scores / size**0.5, -np.inf)
    mixed = scipy.special.softmax(scores, axis=2) @ v if len(x) else v
    return mixed.swapaxes(0, 1).reshape(x.shape) @ given["weights"].T + given["bias"]


def reference_layer(layer, x):
    """One layer on one utterance, from its definition."""
    given = {name: parameter.value.astype(np.float64) for name, parameter in layer.parameters.items()}
    match layer.kind:
        case "linear" | "discrete_linear" | "sparse_linear":
            return x @ scipy.linalg.block_diag(*layer.matrices()).T + given["bias"]
        case "shared_linear":
            return x @ np.kron(np.eye(layer.instances), given["weights"]).T + np.tile(
                given["bias"], layer.instances
            )
        case "softmax" | "block_softmax":
            parts = np.split(x, np.cumsum(layer.blocks)[:-1], axis=1)
            return np.hstack([scipy.special.softmax(part, axis=1) for part in parts])
        case "splice" | "unclamped_splice":
            return np.hstack(
                [x[np.clip(np.arange(len(x)) + offset, 0, len(x) - 1)] for offset in layer.times]
            )
        case "subsample":
            return x[:: layer.factor]
        case "swish":
            return x * scipy.special.expit(x)
        case "gelu":
            return x * scipy.special.ndtr(x)
        case "glu":
            return x[:, : x.shape[1] // 2] * scipy.special.expit(x[:, x.shape[1] // 2 :])
        case "layer_norm":
            deviation = np.sqrt(x.var(axis=1, keepdims=True) + layer.epsilon)
            return (x - x.mean(axis=1, keepdims=True)) / deviation * given["gain"] + given["bias"]
        case "residual":
            inner = functools.reduce(lambda y, each: reference_layer(each, y), layer.chains[0], x)
            return layer.bypass * x + layer.scale * inner
        case "attention":
            return attention(layer, x, given)
        case "depthwise_conv":
            padded = np.pad(x, (layer.context_frames, (0, 0)))
            return sum(padded[k : k + len(x)] * tap for k, tap in enumerate(given["weights"])) + given["bias"]
        case "tdnnf" | "conformer":
            return functools.reduce(lambda y, each: reference_layer(each, y), layer.chains[0], x)
        case "batch_norm":
            return batch_norm(layer, x, training=False)
        case "repeat_edges":
            return np.pad(x, ((MARGIN, MARGIN), (0, 0)), "edge") if len(x) else x
        case "ivector":
            return np.pad(x, ((0, 0), (0, layer.size)))
        case "reshape" | "dropout" | "identity":
            return x
        case "lstm":
            clip = layer.cell_clip or np.inf
            backwards = [lstm(x[::-1], given, "reverse_", clip)[::-1]] if layer.bidirectional else []
            return np.hstack([lstm(x, given, "", clip), *backwards])
        case "embedding":
            sums = (given["table"][x.astype(int)] * (x >= 0)[..., None]).sum(axis=1)
            return (
                sums / np.maximum((x >= 0).sum(axis=1, keepdims=True), 1) if layer.combine == "mean" else sums
            )
        case "copy":
            return x[:, layer.columns]
        case "transpose":
            return (
                x.reshape(len(x), layer.frames, layer.input_width // layer.frames)
                .swapaxes(1, 2)
                .reshape(x.shape)
            )
        case "block_transform":
            return x @ np.kron(np.eye(layer.blocks), given["matrix"]).T
        case "log":
            return np.log(x)
        case "parametric_relu":
            return x * np.where(x >= 0, given["alpha"], given["beta"])
        case "length_norm":
            return x / np.linalg.norm(x, axis=1, keepdims=True)
        case "log_softmax":
            return x - np.log(np.exp(x).sum(axis=1, keepdims=True))
        case "kl_hmm":
            shares = given["counts"] / given["counts"].sum(axis=1, keepdims=True)
            return -scipy.special.rel_entr(x[:, None], shares).sum(axis=2)
        case "utterance_mean":
            return 0 * x + x.sum(axis=0) / (len(x) + layer.shrinkage if layer.divide else 1)
        case "statistics_pool":
            if not len(x):
                return np.zeros((0, layer.output_width))
            deviations = np.sqrt(np.maximum(x.var(axis=0), layer.variance_floor))
            return np.hstack([x.mean(axis=0), deviations])[None, : layer.output_width]
        case "mixture":
            bases, weights = np.hsplit(x, [-layer.bases])
            bases = bases.reshape(len(x), layer.bases, layer.output_width)
            return np.einsum("nk,nkj->nj", weights * (weights.sum(axis=0) > 0.1), bases)
        case "rbm":
            y = x @ given["weights"].T + given["bias"]
            return scipy.special.expit(y) if layer.hidden == "bern" else y
        case "recurrent":
            y, function = (
                np.zeros((len(x) + 1, layer.units)),
                np.tanh if layer.function == "tanh" else scipy.special.expit,
            )
            for time, frame in enumerate(x):
                y[time + 1] = function(
                    given["input_weights"] @ frame + given["recurrent_weights"] @ y[time] + given["bias"]
                )
            return y[1:]
        case "parallel":
            parts = zip(layer.chains, np.split(x, np.cumsum(layer.inputs)[:-1], axis=1), strict=True)
            return np.hstack(
                [functools.reduce(lambda y, each: reference_layer(each, y), *pair) for pair in parts]
            )
        case "conv":
            filters = given["weights"].reshape(-1, *layer.windows.size)
            y = np.einsum("nuvwijz,kijz->nuvk", windows_of(x, layer.windows), filters) + given["bias"]
            return y.reshape(len(x), layer.output_width)
        case "max_pool" | "avg_pool":
            reduce = np.max if layer.kind == "max_pool" else np.mean
            return reduce(windows_of(x, layer.pooling.windows), axis=(4, 5, 6)).reshape(
                len(x), layer.output_width
            )
        case "normalize" | "shift" | "scale":
            return (x + given.get("shift", 0)) * given.get("scale", 1)
    return {"sigmoid": scipy.special.expit, "tanh": np.tanh, "relu": lambda z: np.maximum(z, 0)}[layer.kind](
        x
    )


def reference_forward(network, features, lengths, training=False):
    x = np.array(features, np.float64)
    for layer in network.layers:
        if layer.kind == "batch_norm":
            x = batch_norm(layer, x, training)
        else:
            each = [reference_layer(layer, x[start:end]) for start, end in pairwise(offsets_of(lengths))]
            if (count := layers_beyond_edges(network.layers)) and layer is network.layers[count - 1]:
                margin = MARGIN // Timing.of(network.layers[:count]).stride
                each = [rows[margin:-margin] for rows in each]
            x, lengths = np.vstack(each), list(map(len, each))
    return x
