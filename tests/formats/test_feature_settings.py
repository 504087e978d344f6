"""Feature settings travel with a network, or their loss is said."""

from pathlib import Path

import h5py
import numpy as np
import onnxruntime
import pytest

import tnet
from tests.helpers import layer, make_network, reference_forward, toy_archive
from tnet.formats.networks import write_network
from tnet.speech.features import AudioSettings

pytestmark = pytest.mark.usefixtures("folder")


def saved(normalize, name="net.h5"):
    network = make_network(4, [layer("splice", context=1), layer("linear", units=3)])
    network.audio = AudioSettings(num_mel_bins=4, normalize=normalize)
    write_network(network, Path(name))
    return network


@pytest.mark.parametrize("frames", [1, 2, 3000])
def test_onnx_normalizes_an_utterance_once(frames):
    network = saved("utterance", "net.onnx")
    session = onnxruntime.InferenceSession("net.onnx", providers=["CPUExecutionProvider"])
    # Among the columns, one is digital silence and one is nearly constant.
    raw = (
        np.random.default_rng(0)
        .normal([15, -3, -15.94, 1], [4, 0.5, 0, 3e-4], (frames, 4))
        .astype(np.float32)
    )
    exact = raw.astype(np.float64)
    normal = ((exact - exact.mean(0)) / np.maximum(exact.std(0), 1e-3)).astype(np.float32)
    for features in (raw, normal):
        (found,) = session.run(["outputs"], {"features": features})
        np.testing.assert_allclose(found, reference_forward(network, normal, [frames]), atol=1e-4)


@pytest.mark.parametrize(
    ("normalize", "target", "warnings"),
    [
        ("speaker", "a.h5", []),
        ("utterance", "a.onnx", []),
        ("speaker", "a.onnx", ["normalise by speaker"]),
        ("none", "a.nnet", ["cannot hold the feature settings (fbank"]),
        ("utterance", "a.kaldi", ["cannot hold the feature settings", "normalise by utterance"]),
    ],
)
def test_what_a_format_cannot_hold_is_said(command, normalize, target, warnings):
    saved(normalize)
    status, _, log = command("convert", "net.h5", target)
    assert status == 0 and all(each in line for each, line in zip(warnings, log.splitlines(), strict=True))


@pytest.mark.parametrize("program", ["nnet-copy", "tnet2snet"])
def test_the_old_programs_say_so_too(command, program):
    saved("utterance")
    assert "out: this format cannot normalise" in command("compat", program, "net.h5", "out")[2]


def test_a_file_layer_refuses_other_features():
    saved("utterance")
    with h5py.File(toy_archive("a.h5"), "r+") as file:
        file.attrs["audio"] = AudioSettings(num_mel_bins=4).as_json()
    layers = [layer("file", path="net.h5"), "softmax"]
    recipe = {"data": {"train": "a.h5"}, "network": layers, "schedule": {"epochs": 1}}
    with pytest.raises(
        tnet.TnetError, match=r"a\.h5: the features are .* those of .*net\.h5 are .*utterance"
    ):
        tnet.train(recipe, device="cpu")
    assert not Path("runs").exists()
    tnet.train(
        recipe | {"network": [layer("linear", units=4), *layers]}, device="cpu"
    )  # which may adapt them
    saved("none")
    tnet.train(recipe, device="cpu")
