"""A model's folder as Vosk lays it out, with the features that it names."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import soundfile

from tests.helpers import ROOT
from tests.sounds import noise, packed, record, write
from tnet.formats.networks import read_network
from tnet.speech.features import from_flag

pytestmark = pytest.mark.usefixtures("folder")

GOLDEN = ROOT / "tests/golden/nnet3"
CONF = """# features
--use-energy=false   # a comment

--num-mel-bins=10
--num-ceps=4
--sample-frequency=16000.0
--high-freq=-400
--allow_downsample=true
--dither=1
--energy-floor=1.0
--cepstral-lifter=22.0
"""
FEATURES = "mfcc,use-energy=false,num-mel-bins=10,num-ceps=4,high-freq=-400"


def vosk(conf=CONF, name="conf/mfcc.conf", model="am/final.mdl", source="deltas/final.mdl"):
    write(f"vosk/{model}", (GOLDEN / source).read_bytes())
    write(f"vosk/{name}", conf)
    record("hello.wav", noise(0.4))


def test_audio_gets_the_features_of_the_folder(command):
    vosk()
    packed(command, "hello.wav", "--features", FEATURES)
    assert (
        command(
            "forward", "vosk/am/final.mdl", "out.h5", "expected.npz", "--subsample=3", "--ivectors=zeros"
        )[0]
        == 0
    )
    assert command("forward", "vosk", "hello.wav", "found.npz", "--subsample=3", "--ivectors=zeros")[0] == 0
    np.testing.assert_array_equal(np.load("found.npz")["hello"], expected := np.load("expected.npz")["hello"])
    assert command("convert", "vosk", "model.onnx", "--waveform", "--subsample=3")[0] == 0
    samples = soundfile.read("hello.wav", dtype="float32")[0]
    (found,) = onnxruntime.InferenceSession("model.onnx").run(None, {"waveform": samples})
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("files", "features"),
    [
        ({"name": "mfcc.conf", "model": "final.mdl"}, FEATURES),
        ({"conf": CONF.replace("\n", "\r\n").encode("utf-8-sig")}, FEATURES),
        ({"conf": "--num-mel-bins=4\n--htk-compat", "name": "conf/fbank.conf"}, "fbank,num-mel-bins=4"),
    ],
)
def test_layouts_and_spellings(files, features):
    vosk(**files)
    assert read_network(Path("vosk")).audio == from_flag(features, {})


@pytest.mark.parametrize(
    ("files", "further", "cause"),
    [
        ({}, "am/global_cmvn.stats", "does not apply global_cmvn.stats"),
        ({}, "conf/pitch.conf", "does not apply pitch.conf"),
        ({"conf": CONF + "--use-energy=true"}, "README", "only with --energy-floor=0"),
        ({"conf": CONF + "--htk-compat=true"}, "README", "only with --htk-compat=false"),
        ({"conf": CONF + "--num-ceps=5"}, "README", "5 values a frame, but the network takes 4"),
        ({"conf": CONF + "--colour=red"}, "README", "colour"),
        ({"source": "xvector/final.raw", "model": "final.ext.raw"}, "README", "sliding mean"),
    ],
)
def test_other_features_must_come_from_kaldi(command, files, further, cause):
    vosk(**files)
    write(f"vosk/{further}", "")
    status, _, log = command("forward", "vosk", "hello.wav", "out.npz", "--ivectors=zeros")
    assert status == 1 and cause in log
    assert (
        command("forward", "vosk", f"ark:{GOLDEN}/xvector/input.ark", "out.npz", "--ivectors=zeros")[0] == 0
    )


def test_the_model_is_not_written_over(refusal):
    vosk()
    refusal("convert", "vosk", "vosk/am/final.mdl", "--to=hdf5")
    assert Path("vosk/am/final.mdl").read_bytes() == (GOLDEN / "deltas/final.mdl").read_bytes()


def test_a_folder_without_a_model(refusal):
    write("vosk/vosk-model/README", "")
    assert "am/final.mdl" in refusal("forward", "vosk", f"ark:{GOLDEN}/xvector/input.ark", "out.npz")
