"""sherpa-onnx's online recogniser, from samples, must give tnet's words at tnet's times."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import sherpa_onnx

import tnet
from tests.helpers import layer, make_network
from tests.inference.decoding.tones import RATE, speech, streaming_recognizer
from tnet.formats.networks import write_network
from tnet.formats.onnx.sherpa_online import SCALE

pytestmark = pytest.mark.usefixtures("folder")

OWN = "snip-edges=false,high-freq=-400"


def exported(command, network, *flags):
    write_network(network, Path("final.h5"))
    status, _, log = command("convert", "final.h5", "out", "--to", "sherpa-onnx", *flags)
    assert status == 0, log
    return log


@pytest.mark.parametrize(("features", "flags"), [(OWN, []), (OWN, ["--int8"]), ("", [])])
def test_streams_side_by_side_give_the_same_words_and_times(command, features, flags):
    log = exported(command, streaming_recognizer(features), *flags)
    assert ("a few words will differ" in log) == (features != OWN)
    width = int(re.search(r"zipformer2_ctc, with sample_rate=16000 and feature_dim=(\d+)", log)[1])
    loaded = sherpa_onnx.OnlineRecognizer.from_zipformer2_ctc(
        "out/tokens.txt", "out/model.onnx", feature_dim=width
    )
    silence = np.zeros(RATE)
    sounds = [
        np.hstack([speech("AB BAD"), silence, speech("ADD"), silence]),
        np.hstack([speech("CAB"), silence]),
    ]
    streams = [loaded.create_stream() for _ in sounds]
    for stream, sound in zip(streams, sounds, strict=True):
        stream.accept_waveform(RATE, np.float32(sound))
    while ready := list(filter(loaded.is_ready, streams)):
        loaded.decode_streams(ready)
    own = tnet.load("final.h5", device="cpu").recognize(sounds, RATE)
    assert (
        list(map(loaded.get_result, streams))
        == [utterance.text for utterance in own]
        == ["AB BAD ADD", "CAB"]
    )
    times = loaded.timestamps(streams[0])
    assert [times[0], times[3], times[7]] == pytest.approx([word.start for word in own[0].tiers["words"]])


def test_the_chunks_of_a_random_network_add_up_to_the_whole(command):
    block = layer("conformer", heads=2, hidden=8, size=5, ahead=1, window=[7, 1], blocks=2)
    layers = [layer("splice", context=2), layer("subsample", factor=3), layer("linear", units=8), block]
    network = make_network(23, [*layers, layer("linear", units=6), "softmax"])
    assert "multiply its times by 0.75" in exported(
        command, replace(streaming_recognizer(OWN), layers=network.layers)
    )
    session, features = (
        onnxruntime.InferenceSession("out/model.onnx"),
        np.random.default_rng(0).normal(size=(90, 23)),
    )
    sizes, (_, *ports) = session.get_modelmeta().custom_metadata_map, session.get_inputs()
    shapes = [[1 if size == "batch" else size for size in port.shape] for port in ports]
    states, rows = [*(np.zeros(shape, np.float32) for shape in shapes[:-1]), np.zeros(1, np.int64)], []
    for first in range(0, len(features) - int(sizes["T"]), int(sizes["decode_chunk_len"])):
        given = {port.name: state for port, state in zip(ports, states, strict=True)}
        chunk = np.float32(features[None, first : first + int(sizes["T"])] + 10 - SCALE)
        scores, *states = session.run(None, {"features": chunk} | given)
        rows.extend(scores[0])
    np.testing.assert_allclose(np.exp(rows), tnet.load("final.h5").forward(features + 10)[:24], atol=1e-4)
