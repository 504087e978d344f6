"""Audio through tnet-pack and tnet-forward."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
import soundfile
from scipy.signal import resample_poly

from tests.helpers import ROOT, layer, make_network, reference_forward
from tests.htk_files import snapshot
from tests.sounds import model_for, packed, read, record, voice
from tnet.corpus.samples import mono_samples
from tnet.formats.audio.sources import AudioFile
from tnet.formats.kaldi.primitives import Reader
from tnet.formats.kaldi.tables import Table
from tnet.formats.networks import write_network
from tnet.speech import audio

pytestmark = pytest.mark.usefixtures("folder")


@pytest.mark.skipif(not shutil.which("compute-fbank-feats"), reason="Kaldi is not on the PATH")
@pytest.mark.parametrize(
    ("rate", "settings"),
    [
        (16_000, "fbank"),
        (8000, "mfcc"),
        (22_050, "fbank,sample-frequency=22050,num-mel-bins=40,use-energy=true,snip-edges=false"),
        (16_000, "mfcc,num-ceps=40,num-mel-bins=40,low-freq=40,high-freq=-400,use-energy=false"),
        (16_000, "fbank,frame-length=32,frame-shift=7.5,window-type=hamming"),
    ],
)
def test_features_are_those_of_live_kaldi(command, rate, settings):
    record("a.wav", np.random.default_rng(0).normal(0, 0.1, 140_000), rate)
    Path("wav.scp").write_text("a a.wav\n")
    kind, *options = settings.split(",")
    flags = [f"--{each}" for each in ("dither=0", f"sample-frequency={rate}", *options)]
    subprocess.run([f"compute-{kind}-feats", *flags, "scp:wav.scp", "ark:k.ark"], check=True)
    expected = Table("ark:k.ark").by_key(Reader.matrix)["a"]
    np.testing.assert_allclose(
        packed(command, "wav.scp", "--features", settings).features, expected, atol=2e-3
    )


def test_a_tone_lands_in_its_mel_bin_and_the_settings_are_recorded(command):
    record("a.wav", 0.5 * np.sin(2 * np.pi * 1000 * np.arange(16_000) / 16_000))
    data, mel = packed(command, "a.wav"), lambda hertz: np.log(1 + hertz / 700)
    centres = np.linspace(mel(20), mel(8000), 25)[1:-1]
    assert data.features.shape == (98, 23) and data.frame_shift == 0.01
    assert set(data.features.argmax(1)) == {np.abs(centres - mel(1000)).argmin()}
    assert data.audio.as_dict()["frame_shift"] == 10
    assert data.audio == read(ROOT / "data/demo_valid.h5").audio


@pytest.mark.parametrize(
    ("name", "rate", "channels", "how", "tolerance"),
    [
        ("b.FLAC", 16_000, 1, {"format": "FLAC"}, 0.01),
        ("b.wav", 16_000, 2, {"subtype": "PCM_24"}, 0.01),
        ("b.wav", 16_000, 1, {"subtype": "PCM_32"}, 0.01),
        ("b.wav", 16_000, 1, {"subtype": "FLOAT"}, 0.01),
        ("b.wav", 16_000, 1, {"subtype": "PCM_U8"}, 0.7),
        ("B.WAV", 16_000, 1, {"format": "NIST", "endian": "BIG"}, 0.01),
        ("b.wav", 44_100, 2, {}, 0.15),
        ("b.wav", 48_000, 1, {}, 0.15),
    ],
)
def test_every_storage_gives_the_same_features(command, name, rate, channels, how, tolerance):
    record("in/A.wav")
    record(f"in/{name}", np.outer(voice(rate=rate), [0.5, 1.5] if channels == 2 else [1]), rate, **how)
    (_, expected), (_, got) = packed(command, "in").each()
    np.testing.assert_allclose(got[1:], expected[1:], atol=tolerance)


@pytest.mark.parametrize("rate", [12_000, 22_050, 48_000])
def test_resampling_in_blocks_leaves_no_seams(monkeypatch, rate):
    record("a.wav", rate=rate)
    results = []
    for block in (1 << 20, 1000):
        monkeypatch.setattr(audio, "BLOCK_SAMPLES", block)
        with AudioFile(Path("a.wav")).opened() as file:
            results.append(np.concatenate(list(mono_samples(file, 16_000))))
    np.testing.assert_allclose(results[1], results[0], atol=0.05)
    assert np.corrcoef(results[0], resample_poly(voice(rate=rate), 16_000, rate))[0, 1] > 0.98


@pytest.mark.parametrize(
    ("source", "text", "names"),
    [
        ("in", "", "a/x b/x b/y_z"),
        ("list.txt", "\ufeff# all\r\nin/a/x.wav\r\n\r\n in/b/x.flac\t\r\nin/b/y z.WAV", "a/x b/x b/y_z"),
        ("wav.scp", "3 in/a/x.wav\n2\tin/b/x.flac\n1 in/b/y z.WAV\n", "3 2 1"),
        ("scp:wav.scp", "3 in/a/x.wav\n2\tin/b/x.flac\n1 in/b/y z.WAV\n", "3 2 1"),
        ("wav.scp", "3 cat in/a/x.wav |\n2 cat in/b/x.flac|\n1 in/b/y z.WAV\n", "3 2 1"),
        ("scp:wav.scp", "3 cat in/a/x.wav |\n2 cat in/b/x.flac|\n1 in/b/y z.WAV\n", "3 2 1"),
    ],
)
def test_folders_and_lists(command, refusal, source, text, names):
    paths = ["in/a/x.wav", "in/b/x.flac", "in/b/y z.WAV"]
    for seed, path in enumerate(paths):
        record(path, voice(0.3 - seed / 10, seed=seed))
    Path("in/a/._x.wav").write_bytes(b"\0\5")
    Path("in/a/loop").symlink_to("..")
    if text:
        Path(source.removeprefix("scp:")).write_bytes(text.encode())
    if "|" in text:
        assert re.search("line 1: .* give --allow-commands", refusal("pack", source, "out.h5"))
    data = packed(command, source, "--allow-commands")
    assert [name.replace(" ", "_") for name in data.names] == names.split() and data.speakers is None
    np.testing.assert_array_equal(
        data.features, np.vstack([packed(command, path).features for path in paths])
    )
    assert "overwrite an input" in refusal("pack", source, paths[2], "--allow-commands")


@pytest.mark.parametrize(
    ("how", "spoil", "message"),
    [
        ({}, lambda data: b"", "this is empty"),
        ({}, lambda data: data[:30], "cannot be read as sound"),
        ({}, lambda data: data[:9000], "ends before its header says"),
        ({}, lambda data: data[:44], "ends before its header says"),
        ({}, lambda data: b"words\n" * 99, "cannot be read as sound"),
        ({"format": "NIST"}, lambda data: data[:9000], "ends before its header says"),
        ({"format": "NIST"}, lambda data: data.replace(b"pcm", b"pcm,embedded-shorten-v2.00"), "sph2pipe"),
        ({"format": "FLAC"}, lambda data: data[:9000], "intact"),
        ({"samples": voice() * 32768, "subtype": "FLOAT"}, bytes, "between -1 and 1"),
        ({"samples": voice() * np.nan, "subtype": "FLOAT"}, bytes, "a sample is nan"),
        ({"rate": 8000}, bytes, "sound at 8000 Hz lacks .*sample-frequency=8000"),
    ],
)
def test_a_bad_recording_is_named(refusal, how, spoil, message):
    record("in/a.wav")
    record("in/b.wav", **how)
    Path("in/b.wav").write_bytes(spoil(Path("in/b.wav").read_bytes()))
    assert re.match(
        f"in/b.wav: .*{message}", refusal("pack", "in", "out.h5", "--features=sample-frequency=16000")
    )
    assert not Path("out.h5").exists()


def test_a_header_that_was_written_to_a_pipe_and_a_recording_without_a_frame(command):
    record("in/a.wav")
    whole = Path("in/a.wav").read_bytes()
    Path("in/b.wav").write_bytes(whole[:4] + b"\xff" * 4 + whole[8:40] + b"\xff" * 4 + whole[44:])
    record("in/c.wav", voice(0.02))
    record("in/d.wav", voice(0), 44_100)
    status, _, log = command("pack", "in", "out.h5", "--normalize", "utterance")
    assert status == 0 and "in/c.wav: shorter than one frame" in log
    assert np.diff(read().offsets).tolist() == [98, 98, 0, 0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.wav --features plp", "kind: the value should be 'fbank' or 'mfcc'"),
        ("a.wav --features hf:OWNER/NAME", "or encoder,model=hf:OWNER/NAME,layer=5"),
        ("a.wav --features fbank,num-mel-bin=4", "did you mean 'num_mel_bins'"),
        ("a.wav --features mfcc,num-ceps=30", "as many num_mel_bins"),
        ("a.wav --features high-freq=9000", "within 0 to 8000 Hz"),
        ("a.wav --features frame-length=0.025", "in ms"),
        ("a.wav --features num-mel-bins=190", "num_mel_bins"),
        ("a.wav --like first.h5 --features mfcc", "leave out --features"),
        ("a.wav --gaps sil", "there are no --labels"),
        ("a.wav --speakers list", "list: there is no line for 'a'"),
        ("first.h5 --normalize speaker", "this is not audio"),
        ("empty", "no .wav, .flac or .sph files"),
        ("list", "list, line 2: absent.wav: No such file"),
        ("in", "in/a.flac and in/a.wav are both named 'a'"),
        ("wav.scp --allow-commands", "line 1: the command 'exit 3' failed with status 3"),
    ],
)
def test_pack_refuses(command, refusal, arguments, message):
    record("a.wav")
    record("in/a.wav")
    record("in/a.flac")
    Path("empty").mkdir()
    Path("list").write_text("x a.wav\ny absent.wav")
    Path("wav.scp").write_text("x exit 3 |")
    packed(command, "a.wav", target="first.h5")
    assert message in refusal("pack", *arguments.split(), "out.h5")


@pytest.mark.parametrize(
    ("source", "flags", "sets", "speakers"),
    [
        ("in", "--normalize utterance", [[0], [1], [2]], None),
        ("in", "--normalize speaker", [[0, 1], [2]], ["ann", "ann", "bo"]),
        ("wav.scp", "--normalize speaker", [[0], [1, 2]], ["s", "t", "t"]),
        ("wav.scp", "--speakers folders", [], ["ann", "ann", "bo"]),
    ],
)
def test_normalisation_and_speakers_hold_in_forward_too(command, source, flags, sets, speakers):
    for seed, name in enumerate(["ann/1", "ann/2", "bo/1"]):
        record(f"in/{name}.wav", np.random.default_rng(seed).normal(0, 0.02 * (1 + seed), 4000))
    Path("wav.scp").write_text("a in/ann/1.wav\nb in/ann/2.wav\nc in/bo/1.wav")
    Path("utt2spk").write_bytes(b"\xef\xbb\xbfc\tt\r\nb t\r\n\r\na s\r\n")
    expected = packed(command, source).features.reshape(3, -1, 23)
    for own in sets:
        expected[own] = (expected[own] - expected[own].mean((0, 1))) / expected[own].std((0, 1))
    data = packed(command, source, *flags.split())
    np.testing.assert_allclose(data.features, expected.reshape(-1, 23), atol=1e-4)
    assert data.speakers == speakers
    network = model_for(data)
    assert command("forward", "net.h5", source, "y.h5")[0] == 0
    outputs = read("y.h5")
    np.testing.assert_allclose(outputs.features, reference_forward(network, data.features, [69]), atol=1e-5)
    assert outputs.audio is None and outputs.frame_shift == 0.01


def test_settings_are_shared_checked_and_needed(command, refusal):
    record("a.wav")
    Path("a.phn").write_text("0 16000 a")
    first = packed(command, "a.wav", "--features", "MFCC, num-ceps=23, frame_shift=20", target="first.h5")
    network = model_for(first)
    for like in ("first.h5", "net.h5"):
        second = packed(command, "a.wav", "--like", like)
        assert second.audio == first.audio and np.array_equal(second.features, first.features)
    packed(command, "a.wav", "--labels", "a.phn")
    message = (
        "are fbank,sample-frequency=16000, but .* mfcc,sample-frequency=16000,frame-shift=20.0,num-ceps=23"
    )
    assert re.search(message, refusal("forward", "net.h5", "out.h5", "y.npz"))
    assert re.search(message, refusal("score", "net.h5", "out.h5"))
    assert re.search(message, refusal("pack", "out.h5", "again.h5", "--like", "net.h5"))
    write_network(network, Path("net.nnet"))
    assert " features.h5 --features" in refusal("forward", "net.nnet", "a.wav", "y.npz")


@pytest.mark.parametrize("text", ["{", "[]", '{"dither": 1}', '{"frame_shift": 0}'])
def test_stored_settings_are_validated(command, refusal, text):
    record("a.wav")
    model_for(packed(command, "a.wav", target="first.h5"))
    with h5py.File("first.h5", "r+") as archive, h5py.File("net.h5", "r+") as model:
        archive.attrs["audio"] = model.attrs["audio"] = text
    assert refusal("pack", "first.h5", "again.h5").startswith("first.h5: the feature settings")
    assert refusal("forward", "net.h5", "a.wav", "y.npz").startswith("net.h5: the feature settings")


def test_a_forgotten_or_swapped_target_destroys_nothing(command, refusal):
    record("a.wav")
    record("b.wav")
    packed(command, "a.wav")
    write_network(make_network(23, [layer("linear", units=2)]), Path("net.h5"))
    write_network(make_network(23, [layer("linear", units=2)]), Path("other.h5"))
    before = snapshot(Path())
    for line in [
        "pack a.wav b.wav",
        "pack a.wav net.h5",
        "forward net.h5 out.h5 other.h5",
        "convert net.h5 out.h5",
    ]:
        assert "would replace this" in refusal(*line.split())
    assert snapshot(Path()) == before


def test_info_shows_the_feature_settings(command):
    record("a.wav")
    packed(command, "a.wav", "--features", "mfcc,num-ceps=20")
    assert "kind=mfcc, sample_frequency=16000" in command("info", "out.h5")[1]
    assert json.loads(command("info", "out.h5", "--json")[1])["audio"]["num_ceps"] == 20


def test_the_log_counts_recordings_and_not_their_segments(command):
    Path("data").mkdir()
    soundfile.write("a.wav", np.tile(np.sin(np.arange(44_100))[:, None], 2) / 4, 44_100)
    Path("data/wav.scp").write_text("a a.wav\n")
    Path("data/segments").write_text("one a 0 0.5\ntwo a 0.5 1\n")
    log = command("pack", "data", "a.h5", "--features", "fbank,sample-frequency=16000")[2]
    assert "1 recording(s) were resampled" in log and "1 recording(s) are the mean" in log
