"""sherpa-onnx itself, from samples, must give tnet's words."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import sherpa_onnx
import soundfile

import tnet
from tests.helpers import layer, make_network
from tests.inference.decoding.tones import RATE, recognizer, speech
from tests.sounds import record, write
from tnet.formats.networks import write_network
from tnet.speech.units import SPACE

pytestmark = pytest.mark.usefixtures("folder")

FILES = {"model": "out/model.onnx", "tokens": "out/tokens.txt"}
TEXTS = ["AB BAD CAB ADD", "DAD", "A CAB"]
OWN = "num-mel-bins=80,snip-edges=false,high-freq=-400"


def exported(command, network, *flags):
    """sherpa-onnx's recogniser, loaded as the command says."""
    write_network(network, Path("final.h5"))
    status, _, log = command("convert", "final.h5", "out", "--to", "sherpa-onnx", *flags)
    assert status == 0, log
    kind, rate, width = re.search(r"onnx's (\w+), with sample_rate=(\d+) and feature_dim=(\d+)", log).groups()
    if kind == "zipformer_ctc":
        return sherpa_onnx.OfflineRecognizer.from_zipformer_ctc(
            **FILES, sample_rate=int(rate), feature_dim=int(width)
        )
    loaded = sherpa_onnx.OfflineRecognizer.from_fire_red_asr_ctc(**FILES)
    loaded.config.feat_config = sherpa_onnx.FeatureExtractorConfig(int(rate), int(width))
    loaded.recognizer = type(loaded.recognizer)(loaded.config)
    return loaded


def both(loaded, texts, rate=RATE):
    """The words of sherpa-onnx, which gets one padded batch, and those of tnet."""
    streams, model, own = [], tnet.load("final.h5", device="cpu"), []
    for text in texts:
        record("said.wav", speech(text, rate), rate)
        streams.append(loaded.create_stream())
        streams[-1].accept_waveform(rate, soundfile.read("said.wav", dtype="float32")[0])
        own.append(model.transcribe("said.wav"))
    loaded.decode_streams(streams)
    return [" ".join(each.result.text.split()) for each in streams], own


@pytest.mark.parametrize(
    ("features", "rate", "flags"),
    [("", RATE, []), ("sample-frequency=11025", 11025, []), (OWN, RATE, []), (OWN, RATE, ["--int8"])],
)
def test_the_words_are_the_same_although_the_blank_is_the_last_unit(command, features, rate, flags):
    loaded = exported(command, recognizer(features, rate), *flags)
    assert both(loaded, TEXTS, rate) == (TEXTS, TEXTS)
    assert both(loaded, TEXTS[:1], rate)[0] == TEXTS[:1]


def test_a_pause_ends_a_word_in_sherpa_onnx_too(command):
    texts = ["AB....CD.A", "....A.... ....B....", "A..B...C", "....", "D"]
    words = ["AB CDA", "A B", "AB C", "", "D"]
    assert both(exported(command, recognizer()), texts) == (words, words)


@pytest.mark.parametrize("normalize", ["none", "utterance"])
def test_a_random_network_that_sees_whole_utterances_gives_the_same_letters(command, normalize):
    layers = [
        layer("splice", context=1),
        layer("lstm", cells=8, bidirectional=True),
        layer("linear", units=6),
    ]
    network = replace(
        recognizer(f"normalize={normalize}"), layers=make_network(23, [*layers, "softmax"]).layers
    )
    for each in network.layers[1].parameters.values():
        each.value[...] *= 0.05 if normalize == "none" else 1
    network.layers[2].bias.value[:] = 0
    theirs, own = both(exported(command, network), TEXTS)
    assert theirs == own and len(set(own)) == len(TEXTS)


@pytest.mark.parametrize(
    ("symbols", "expected"),
    [
        ((SPACE + "fos", "sil", SPACE, "c", "d"), "FOSSIL CD"),
        (("\u025b", "\u0254", SPACE, "c", "d"), "\u0190\u0186 CD"),
    ],
)
def test_tokens_that_sherpa_onnx_would_take_for_something_else(command, symbols, expected):
    assert both(exported(command, recognizer(symbols=symbols)), ["AB CD"]) == ([expected], [expected])


@pytest.mark.parametrize("lengths", [[0], [0, 3]])
def test_a_clip_of_no_frames_gives_no_outputs(command, lengths):
    network = replace(recognizer(), layers=make_network(23, [layer("lstm", cells=6), "softmax"]).layers)
    exported(command, network)
    given = {"features": np.zeros((len(lengths), max(lengths), 23), np.float32), "lengths": np.array(lengths)}
    scores, counts = onnxruntime.InferenceSession(FILES["model"]).run(None, given)
    assert scores.shape == (len(lengths), max(lengths), 6) and counts.tolist() == lengths


def test_a_fixed_transform_stays_in_float32(command):
    layers = [layer("block_transform", blocks=1, units=13), layer("linear", units=6), "softmax"]
    exported(command, replace(recognizer(), layers=make_network(23, layers).layers), "--int8")
    (scan,) = (node for node in onnx.load(FILES["model"]).graph.node if node.op_type == "Scan")
    body = onnx.helper.get_node_attr_value(scan, "body")
    assert [node.op_type for node in body.node if "MatMul" in node.op_type] == ["MatMul", "MatMulInteger"]


def test_phones_are_written_apart(command):
    network = recognizer()
    network.units = replace(network.units, type="lexicon", lexicon={"abbey": ["a b"], "seedy": ["c d"]})
    assert both(exported(command, network), ["AB CD"]) == (["a b | c d"], ["ABBEY SEEDY"])


def test_other_features_are_refused_with_some_that_will_do(command, refusal):
    write_network(recognizer("window-type=hamming"), Path("final.h5"))
    message = refusal("convert", "final.h5", "out", "--to", "sherpa-onnx")
    assert not Path("out").exists()
    loaded = exported(command, recognizer(re.search(r"--features (\S+)", message)[1]))
    assert both(loaded, TEXTS)[0] == TEXTS
    exported(command, recognizer())  # into a folder that is there

    write("taken", "notes")
    assert "cannot be made a folder" in refusal("convert", "final.h5", "taken", "--to", "sherpa-onnx")
    write_network(replace(recognizer(), units=None), Path("plain.h5"))
    assert "this network is none" in refusal("convert", "plain.h5", "out", "--to", "sherpa-onnx")


def test_other_exports_keep_the_blank_or_name_it(command):
    write_network(recognizer(), Path("final.h5"))
    assert "the blank is output 5" in command("convert", "final.h5", "final.nnet")[2]
    command("convert", "final.h5", "final.onnx")
    (units,) = (each.value for each in onnx.load("final.onnx").metadata_props if each.key == "units")
    assert json.loads(units)["blank"] == 5
