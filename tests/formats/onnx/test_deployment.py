"""tnet-convert's --waveform, --int8 and --layer."""

import logging
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import tnet
from tests.components.cases import build, inputs
from tests.helpers import layer, make_network, reference_forward
from tests.sounds import noise, record, voice
from tnet.formats.networks import write_network
from tnet.speech import filterbank
from tnet.speech.features import from_flag

pytestmark = pytest.mark.usefixtures("folder")
CLASSIFIER = [layer("splice", context=1), layer("linear", units=40, name="hidden"), "tanh"]
CLASSIFIER += [layer("linear", units=5), "softmax"]
SPEECH = np.concatenate([voice(0.3) + noise(0.3) / 2**20 + 0.01, np.zeros(900), noise(0.2) / 2**15])


def saved(features, entries=CLASSIFIER):
    settings = from_flag(features, {})
    network = make_network(settings.width, entries)
    network.audio = settings
    write_network(network, Path("net.h5"))
    return network, settings


def converted(command, *flags):
    status, _, log = command("convert", "net.h5", "net.onnx", *flags)
    assert status == 0, log
    onnx.checker.check_model("net.onnx", full_check=True)
    session = onnxruntime.InferenceSession("net.onnx", providers=["CPUExecutionProvider"])
    (only,) = session.get_inputs()
    dtype = np.int64 if "int" in only.type else np.float32
    return (lambda values: session.run(None, {only.name: values.astype(dtype)})[0]), log


@pytest.mark.parametrize(
    "features",
    [
        "fbank",
        "fbank,use-energy=true,window-type=hamming,num-mel-bins=80,high-freq=-400,snip-edges=false",
        "fbank,sample-frequency=22050,snip-edges=false,frame-shift=7.3,low-freq=0,window-type=hanning",
        "fbank,sample-frequency=8000,frame-length=32,frame-shift=32,low-freq=300,high-freq=3400",
        "mfcc",
        "mfcc,use-energy=false,num-mel-bins=40,num-ceps=40,window-type=rectangular,frame-length=100",
        "mfcc,num-ceps=1,sample-frequency=48000",
    ],
)
def test_the_graph_computes_kaldis_features(command, features):
    _, settings = saved(features, ["dropout"])
    run, _ = converted(command, "--waveform")
    window, shift = settings.window_samples, settings.shift_samples
    for length in (
        0,
        1,
        (shift + 1) // 2,
        window - 1,
        window,
        window + shift - 1,
        window + shift,
        len(SPEECH),
    ):
        samples = SPEECH[len(SPEECH) - length :].astype(np.float32)
        wanted = filterbank.compute([samples * 2**15], settings)
        np.testing.assert_allclose(run(samples), wanted, rtol=0, atol=2e-3, err_msg=f"{length} samples")


@pytest.mark.parametrize("normalize", ["none", "utterance", "speaker"])
def test_samples_give_the_posteriors_of_the_command(command, normalize):
    saved(f"mfcc,normalize={normalize}")
    record("a.wav", SPEECH, subtype="FLOAT")
    assert command("forward", "net.h5", "a.wav", "out.npz")[0] == 0
    run, log = converted(command, "--waveform")
    np.testing.assert_allclose(run(SPEECH), np.load("out.npz")["a"], rtol=0, atol=1e-3)
    assert run(SPEECH[:10]).shape == (0, 5)
    assert ("each recording by itself" in log) == (normalize == "speaker")


def test_an_extractor_keeps_its_feature_settings(command):
    network, _ = saved("fbank,normalize=utterance")
    assert command("convert", "net.h5", "front.h5", "--layer", "hidden")[0] == 0
    front = tnet.load("front.h5", device="cpu")
    assert front.layer_names == ["splice1", "hidden"]
    wanted = reference_forward(
        network.up_to("hidden"), features := front.features(SPEECH, 16_000), [len(features)]
    )
    np.testing.assert_allclose(
        converted(command, "--layer", "hidden", "--waveform")[0](SPEECH), wanted, atol=2e-3
    )


def test_int8_shrinks_the_weights_and_spares_the_front_end(command, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    saved("mfcc,normalize=utterance", [layer("splice", context=5), layer("linear", units=999)])
    wanted, size = converted(command, "--waveform")[0](SPEECH), Path("net.onnx").stat().st_size
    run, log = converted(command, "--waveform", "--int8")
    assert np.std(run(SPEECH) - wanted) < 0.03 * np.std(wanted) and not log and not logging.root.handlers
    model = onnx.load("net.onnx")
    assert Path("net.onnx").stat().st_size < 0.33 * size and "audio" in {
        each.key for each in model.metadata_props
    }
    assert [each.op_type for each in model.graph.node if "MatMul" in each.op_type] == [
        "MatMul",
        "MatMul",
        "MatMulInteger",
    ]


@pytest.mark.parametrize(
    "name",
    [
        "equal blocks",
        "unequal blocks",
        "shared",
        "conv",
        "bidirectional lstm",
        "recurrent",
        "summed embedding",
        "columns",
        "parallel",
        "batch norm",
    ],
)
def test_each_form_of_weights_in_int8(command, name):
    write_network(network := build(name), Path("net.h5"))
    wanted = reference_forward(network, features := inputs(name), [len(features)])
    assert np.abs(converted(command, "--int8")[0](features) - wanted).mean() < 0.02


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["a.onnx", "--waveform"], "does not say how its features are computed"),
        (["a.h5", "--int8"], "--int8 is for the format onnx"),
        (["a.onnx", "--layer", "hiden"], "net.h5: there is no layer 'hiden'; did you mean 'hidden'"),
    ],
)
def test_refusals(refusal, words, message):
    write_network(make_network(3, CLASSIFIER), Path("net.h5"))
    assert message in refusal("convert", "net.h5", *words) and not Path(words[0]).exists()
