"""A recogniser as `model.onnx` and `tokens.txt`, for sherpa-onnx's CTC recognisers.

sherpa-onnx computes the features itself, and each kind of recogniser fixes how. `fire_red_asr_ctc` has
Kaldi's defaults, which are tnet's; `zipformer_ctc` has sherpa-onnx's own. Both are offline, and take the
same graph. A recogniser that streams gets that of `sherpa_online.py`.
"""

import logging
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from tnet.base.errors import TnetError
from tnet.base.files import atomic_write, replacing_together, write_text
from tnet.base.kinds import FileKind
from tnet.components.network import Network
from tnet.formats.onnx.export import add_network, check_size
from tnet.formats.onnx.graph import Graph, floats, ints
from tnet.formats.onnx.normalization import normalized
from tnet.formats.onnx.sherpa_online import ASSUMED_STRIDE, SCALE, online_graph, streams
from tnet.speech.features import AudioSettings
from tnet.speech.tokenizer import Tokenizer
from tnet.speech.units import BLANK, SPACE, Units

log = logging.getLogger(__name__)

MODEL, TOKENS = "model.onnx", "tokens.txt"
_ABOVE_ALL = 1e-6  # as a log probability
USUAL_FEATURES = "fbank,num-mel-bins=80,snip-edges=false,high-freq=-400"
_USUAL_FLAG = f"--features {USUAL_FEATURES}"


def _recognizer(settings: AudioSettings) -> str:
    """Name the recogniser of sherpa-onnx that computes these features."""
    own = replace(settings, normalize="none", high_freq=settings.highest_frequency)
    rate, half = settings.sample_frequency, settings.sample_frequency / 2
    for name, snip_edges, top in (("fire_red_asr_ctc", True, half), ("zipformer_ctc", False, half - 400)):
        fixed = AudioSettings(
            sample_frequency=rate, num_mel_bins=own.num_mel_bins, snip_edges=snip_edges, high_freq=top
        )
        if own.as_json() == fixed.as_json():
            return name
    raise TnetError(
        f"sherpa-onnx cannot compute the features {settings}; train on recordings that were packed with "
        + _USUAL_FLAG
    )


def _checked(network: Network) -> tuple[Units, AudioSettings]:
    """Give the units and feature settings of a network that sherpa-onnx can run, and refuse any other."""
    if not (network.units and network.softmax):
        raise TnetError("sherpa-onnx takes a recogniser, and this network is none; use --to onnx")
    if not network.audio:
        raise TnetError(
            "the network does not say how its features are computed from sound; train on recordings that "
            f"were packed with {_USUAL_FLAG}"
        )
    settings = network.audio
    if not isinstance(settings, AudioSettings):
        raise TnetError(
            "sherpa-onnx cannot compute an encoder's features; use --to onnx --waveform, or pack with "
            + _USUAL_FLAG
        )
    _recognizer(settings)
    check_size(network)
    return network.units, settings


def _tokens(units: Units) -> str:
    """Give the text of `tokens.txt`."""
    if units.lexicon:
        symbols = [SPACE + phone.replace(SPACE, "|") for phone in units.symbols]
    else:
        symbols = list(map(Tokenizer(units).cased, units.symbols))
    symbols[units.blank] = BLANK
    # Tokens that are never given keep two of sherpa-onnx's guesses from applying. It drops the first token
    # that is named SIL, and it takes the tokens for bytes if their highest byte is 0xC6, as that of Ɛ is.
    decoys = ["SIL"] if "SIL" in symbols else []
    if b"\xc6" in "".join(symbols).encode():
        decoys.append("<\u2026>")
    numbered = [*enumerate(decoys, len(symbols)), *enumerate(symbols)]
    return "".join(f"{symbol} {number}\n" for number, symbol in numbered)


def _with_pauses(graph: Graph, y: str, units: Units, shift: float) -> str:
    """Make the space the likeliest unit wherever tnet would end a word at a pause, and no space does."""
    if SPACE not in units.symbols:  # then each unit is a word
        return y
    tokenizer, best = Tokenizer(units), graph("ArgMax", y, axis=1, keepdims=0)
    frames = graph.rows(graph("NonZero", graph("Gather", tokenizer.is_spoken | tokenizer.begins_word, best)))
    earlier, later = graph.columns(frames, 0, -1), graph.columns(frames, 1, sys.maxsize)
    first, second = graph("Gather", best, earlier), graph("Gather", best, later)
    due = graph("Add", earlier, graph("Gather", tokenizer.pause_frames(shift), first))
    in_one_word = graph(
        "And", graph("Gather", tokenizer.is_spoken, first), graph("Gather", ~tokenizer.begins_word, second)
    )
    pauses = graph("Compress", due, graph("And", in_one_word, graph("Less", due, later)))
    places = graph("Pad", graph.rows(pauses, 1), ints([0, 0, 0, 1]), ints(units.symbols.index(SPACE)))
    return graph("ScatterND", y, places, graph("Expand", floats(_ABOVE_ALL), graph("Shape", pauses)))


def _graph(
    network: Network, units: Units, settings: AudioSettings, int8: bool
) -> tuple[Graph, dict[str, str]]:
    """Make the graph and its metadata.

    It runs a batch one utterance at a time, so that no padding reaches the network.
    """
    if streams(network, settings):
        return online_graph(network, units, settings, int8)
    graph = Graph(int8=int8)
    step = graph.subgraph("utterance", Graph)
    batch = graph.input("features", np.float32, "batch", "time", network.input_width)
    lengths = graph.input("lengths", np.int64, "batch")

    x = step("Slice", "padded", ints([0]), step("Reshape", "length", ints([1])), ints([0]))
    x, has_frames = step.padded(step("Add", x, floats(SCALE)), 1, rank=2)
    y = add_network(step, network, x if settings.normalize == "none" else normalized(step, x))
    y = step("Log", step("Max", step.rows_if(has_frames, y), floats(1e-30)))
    y = _with_pauses(step, y, units, settings.frame_shift * network.timing.stride)
    rows, room = (step("Shape", value, end=1) for value in (y, "padded"))
    padded = step("Pad", y, step("Concat", ints([0, 0]), step("Sub", room, rows), ints([0]), axis=0))
    body = step.finished(
        [("padded", np.float32, ["time", network.input_width]), ("length", np.int64, [])],
        [(padded, np.float32, ["time", network.output_width]), (step("Squeeze", rows), np.int64, [])],
    )

    # A Scan fails on an empty batch of frames, so every utterance gets one more row of padding.
    batch = graph("Pad", batch, ints([0, 0, 0, 0, 1, 0]))
    scores, counts = graph.several(2, "Scan", batch, lengths, body=body, num_scan_inputs=2)
    scores = graph("Slice", scores, ints([0]), graph("ReduceMax", counts), ints([1]))
    graph.output(scores, "log_probs", np.float32, "batch", "outputs", network.output_width)
    graph.output(counts, "output_lengths", np.int64, "batch")
    return graph, {
        "model_type": "fire-red-asr-2-ctc",
        "subsampling_factor": str(network.timing.stride),
        # That recogniser subtracts these, so the graph gets its features on the same scale from both.
        "cmvn_mean": ",".join([repr(SCALE)] * settings.width),
        "cmvn_inv_stddev": ",".join(["1"] * settings.width),
    }


def _log_use(folder: Path, network: Network, settings: AudioSettings) -> None:
    """Say how to load the model, and where sherpa-onnx will differ from tnet."""
    is_online, stride = streams(network, settings), network.timing.stride
    name = "zipformer2_ctc" if is_online else _recognizer(settings)
    log.info(
        "%s: load as sherpa-onnx's %s, with sample_rate=%d and feature_dim=%d (an %s recogniser). It gives "
        "the best path: no language model, commands or keywords are exported",
        *(folder, name, settings.sample_frequency, settings.width, "online" if is_online else "offline"),
    )
    if is_online and settings.snip_edges:
        log.warning(
            "%s: sherpa-onnx's features are close to this model's but not the same, so a few words will "
            "differ; for the very same, train on recordings that were packed with %s",
            *(folder, _USUAL_FLAG),
        )
    if is_online and stride != ASSUMED_STRIDE:
        log.warning(
            "%s: sherpa-onnx takes each output for 40 ms, so multiply its times by %g",
            *(folder, stride / ASSUMED_STRIDE),
        )


def check_writable(network: Network, int8: bool = False) -> None:
    """Refuse a network that `write` would refuse."""
    _graph(network, *_checked(network), int8)


def write(network: Network, folder: Path, int8: bool = False) -> None:
    """Export a recogniser into a folder, and log how to load it."""
    units, settings = _checked(network)
    graph, metadata = _graph(network, units, settings, int8)
    model = graph.serialized(metadata | {"audio": settings.as_json()})
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise TnetError(f"{folder}: cannot be made a folder ({error.strerror}); choose another") from None
    with replacing_together():
        with atomic_write(folder / MODEL, FileKind.NETWORK) as draft:
            draft.write_bytes(model)
        write_text(folder / TOKENS, _tokens(units), FileKind.TEXT)
    _log_use(folder, network, settings)
    if units.lexicon:
        log.warning("%s: sherpa-onnx has no lexicon, so it will write phones, with | between words", folder)
    elif any("\u1100" <= symbol <= "\u11ff" for symbol in units.symbols):
        log.warning("%s: this model spells Korean in jamo; normalise sherpa-onnx's text to NFC", folder)
