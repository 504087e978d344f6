"""An encoder's features on their way through packing, training and use."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import tnet
from tests.formats.pretrained.tiny import change_json, features, nudge, recorded, set_up
from tests.helpers import layer, make_network, train
from tests.sounds import noise, packed, read, record, write
from tnet.backends.cpu.ops import CpuOps, is_faster
from tnet.backends.ops.augmentation import NOISE_PERIOD
from tnet.base.errors import TnetError
from tnet.base.options import validate
from tnet.engine.weights import Weights
from tnet.formats.networks import read_network, write_network
from tnet.inference.batched import Forwarder
from tnet.inference.windows import WindowSize
from tnet.training.data.augment_options import AugmentOptions
from tnet.training.data.augmentation import Augmentation
from tnet.training.data.noise import noise_bank

pytestmark = pytest.mark.usefixtures("folder")
LABELS = "long 1 0 0.2 a\nlong 1 0.2 0.22 b\nshort 1 0 0.1 b\nshort 1 0.1 0.1 a\nleast 1 0 0.02 a\n"


def recipe_on(command, hidden_state, *layers, epochs=1):
    write("labels.ctm", LABELS)
    packed(command, "clips", *features(hidden_state), "--labels", "labels.ctm", target="train.h5")
    return {
        "data": {"train": "train.h5", "valid": 0},
        "network": [*layers, "linear", "softmax"],
        "optimizer": "adamw",
        "sgd": {"learning_rate": 0.004},
        "schedule": {"type": "constant", "epochs": epochs},
    }


@pytest.fixture
def trained(command):
    set_up()
    return train(CpuOps(), recipe_on(command, 2), Path("run"))[0]


def outputs(command, network, source):
    status, _, log = command("forward", network, source, "out.h5")
    assert status == 0, log
    return read().features


def test_the_setting_travels_with_the_network(command, trained, monkeypatch):
    wanted = outputs(command, "run/final.h5", "train.h5")
    monkeypatch.chdir("run")
    np.testing.assert_allclose(outputs(command, "final.h5", "../clips"), wanted, atol=1e-5)
    alike = packed(command, "../clips", "--like", "final.h5", "--device", "cpu")
    assert np.array_equal(alike.features, read("../train.h5").features)


CHANGES = {
    "convolution": lambda: nudge("feature_extractor.conv_layers.0.layer_norm.bias"),
    "transformer": lambda: nudge("encoder.layers.1.attention.v_proj.weight"),
    "heads": lambda: change_json("Model/config.json", num_attention_heads=4),
    "samples": lambda: change_json("Model/preprocessor_config.json", do_normalize=False),
}


@pytest.mark.parametrize("what", CHANGES)
def test_a_changed_encoder_is_noticed(command, refusal, trained, what):
    CHANGES[what]()
    assert "has changed" in refusal("forward", "run/final.h5", "clips", "out.h5")
    assert "has changed" in refusal("convert", "run/final.h5", "out.onnx", "--waveform")
    packed(command, "clips", *features(2), target="new.h5")
    assert "other weights of that encoder" in refusal("forward", "run/final.h5", "new.h5", "out.h5")


def test_a_moved_encoder_is_known_by_the_weights_in_use(command, refusal, trained):
    wanted = outputs(command, "run/final.h5", "clips")
    nudge("encoder.layers.2.attention.v_proj.weight")
    Path("Model").rename("moved")
    assert "--encoder" in refusal("forward", "run/final.h5", "clips", "out.h5")
    assert command("convert", "run/final.h5", "new.h5", "--encoder", "moved")[0] == 0
    for source in ("clips", "train.h5"):
        np.testing.assert_allclose(outputs(command, "new.h5", source), wanted, atol=1e-5)
    set_up("hubert", "other")
    assert "other: this is not the encoder" in refusal(
        "convert", "run/final.h5", "new.h5", "--encoder", "other"
    )
    assert "typo: this is no folder" in refusal("convert", "run/final.h5", "new.h5", "--encoder", "typo")


def test_the_encoder_s_path_does_not_lead_through_the_working_folder(command, monkeypatch):
    model = set_up().resolve()
    monkeypatch.chdir("clips")
    assert packed(command, "short.wav", *features(0, "../Model")).audio.as_dict()["model"] == str(model)


def test_shared_files_name_no_user_and_a_project_may_move(command, monkeypatch, tmp_path):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home/alice"))
    (project := tmp_path / "home/alice/project").mkdir(parents=True)
    monkeypatch.chdir(project)
    set_up()
    train(CpuOps(), recipe_on(command, 1), Path("run"))
    assert command("convert", "run/final.h5", "model.onnx")[0] == 0
    outside = tmp_path / "outside.h5"
    assert command("convert", "run/final.h5", outside)[0] == 0
    for path in ("train.h5", "run/final.h5", "run/report.html", "model.onnx", outside):
        assert b"alice" not in Path(path).read_bytes()
    monkeypatch.chdir(tmp_path)
    wanted = outputs(command, outside, project / "clips")
    project.rename("moved")
    assert np.array_equal(outputs(command, "moved/run/final.h5", "moved/clips"), wanted)


def test_sound_of_any_rate_and_length_is_normalised_as_asked(command):
    set_up()
    record("clips/slow.wav", noise(0.25), 8000)
    record("clips/void.wav", noise(0.02))
    found = dict(packed(command, "clips", *features(1), "--normalize", "utterance").each())
    wanted = recorded("wav2vec2")["long"][1]
    np.testing.assert_allclose(found["long"], (wanted - wanted.mean(0)) / wanted.std(0), atol=1e-3)
    assert (len(found["slow"]), len(found["void"])) == (24, 0)


def test_augmentation_hides_scattered_columns_and_no_bands(command):
    set_up()
    asked = {"spec_augment": {"time_masks": 0, "frequency_masks": 1, "frequency_share": 0.5}}
    augmentation = Augmentation.of(validate(AugmentOptions, asked), packed(command, "clips", *features(1)))
    random = np.random.default_rng(0)
    drawn = augmentation.draw_changes(augmentation.draw_layout(np.full(20, 100), 1, random), random).hidden
    assert 0.1 < drawn.mean() < 0.5 and max(np.diff(np.flatnonzero(row)).max(initial=1) for row in drawn) > 1


@pytest.fixture
def short_windows(monkeypatch):
    monkeypatch.setattr("tnet.inference.windows.ENCODER_WINDOW", WindowSize(40, 8))


@pytest.mark.parametrize(("stride", "starts"), [(1, [0, 24, 48, 51]), (2, [0, 24, 48, 52])])
def test_the_layers_above_an_encoder_take_windows_too(command, short_windows, stride, starts):
    model = tnet.load(set_up(), device="cpu")
    record("clips/many.wav", noise(91 / 50 + 0.005))
    given = dict(packed(command, "clips", *features(0), target="given.h5").each())
    assert command("forward", "Model", "given.h5", "out.h5", "--log", "--subsample", str(stride))[0] == 0
    found, cuts = dict(read().each()), [0, *(start + 32 for start in starts[:-1]), 91]
    wanted = [
        model.forward(given["many"][at : at + 40])[a - at : b - at : stride]
        for at, a, b in zip(starts, cuts, cuts[1:], strict=False)
    ]
    np.testing.assert_allclose(np.exp(found["many"]), np.concatenate(wanted), atol=1e-5)
    np.testing.assert_allclose(np.exp(found["short"]), model.forward(given["short"])[::stride], atol=1e-5)


SPLICED = [layer("splice", context=2), layer("subsample", factor=3), layer("linear", units=5), "relu"]


def classifier_on(command, *layers):
    set_up()
    record("kinds/a/many.wav", noise(91 / 50 + 0.005))
    record("kinds/b/more.wav", noise(1.7) // 3)
    record("kinds/b/some.wav", noise(0.3))
    recipe = recipe_on(command, 0, *layers)
    packed(command, "kinds", *features(0), "--utterance-labels", "folders", target="train.h5")
    return train(CpuOps(), recipe, Path("run"))[0]


@pytest.mark.parametrize(
    ("layers", "most_rows"),
    [
        (["statistics_pool"], 14),
        ([*SPLICED, "statistics_pool"], 14),
        ([layer("lstm", cells=4), layer("statistics_pool", deviation=False)], 14),
        ([layer("statistics_pool", margins=[3, 5])], 189),
    ],
)
def test_a_classifier_gives_the_same_in_pieces(command, monkeypatch, short_windows, layers, most_rows):
    classifier_on(command, *layers)
    network, given = read_network(Path("run/final.h5")), read("train.h5")
    wanted = Forwarder(network, Weights(CpuOps(), network))(given.features, given.offsets)
    lengths, call = [], Forwarder.__call__
    monkeypatch.setattr(
        Forwarder, "__call__", lambda own, rows, at: lengths.append(len(rows)) or call(own, rows, at)
    )
    np.testing.assert_allclose(outputs(command, "run/final.h5", "train.h5"), wanted, atol=1e-5)
    found = tnet.load("run/final.h5", device="cpu").forward(next(given.each())[1])
    np.testing.assert_allclose(found, wanted[:1], atol=1e-5)
    assert max(lengths) == most_rows
    assert json.loads(command("score", "run/final.h5", "train.h5", "--json")[1])["utterances"] == 3


def test_a_classifier_pools_the_windows_of_its_attention(command, short_windows):
    classifier_on(command, layer("file", path="Model", up_to="layer1"), "statistics_pool")
    assert command("forward", "run/final.h5", "train.h5", "out.h5", "--layer", "layer1")[0] == 0
    wanted = [np.r_[each.mean(0), each.std(0)] for _, each in read().each()]
    assert command("forward", "run/final.h5", "train.h5", "out.h5", "--layer", "statistics_pool1")[0] == 0
    np.testing.assert_allclose(read().features, wanted, atol=1e-5)


@pytest.mark.parametrize(("frames", "starts"), [(40, [0]), (41, [0, 1]), (90, [0, 24, 48, 50])])
def test_a_long_recording_is_the_middles_of_overlapping_windows(
    command, monkeypatch, short_windows, frames, starts
):
    monkeypatch.setattr("tnet.speech.audio.BLOCK_SAMPLES", 301)  # so that the samples wait on disk
    set_up()
    record("talk.wav", samples := noise(frames / 50 + 0.005))
    for start in starts:
        record(f"windows/{start:02}.wav", samples[start * 320 : (start + 40) * 320 + 80])
    windows = [each for _, each in packed(command, "windows", *features(1)).each()]
    cuts = [0, *(start + 32 for start in starts[:-1]), frames]
    wanted = [own[a - at : b - at] for own, at, a, b in zip(windows, starts, cuts, cuts[1:], strict=False)]
    found = packed(command, "talk.wav", *features(1))
    assert found.offsets.tolist() == [0, frames]
    np.testing.assert_allclose(found.features, np.concatenate(wanted), atol=1e-4)
    normalized = packed(command, "talk.wav", *features(1), "--normalize", "utterance").features
    np.testing.assert_allclose(
        normalized * found.features.std(0), found.features - found.features.mean(0), atol=1e-4
    )


@pytest.mark.parametrize(("model", "frames", "spare"), [("whisper", 22, 0), ("w2v_bert", 40, 240)])
def test_windows_suit_the_family(command, short_windows, model, frames, spare):
    """This Whisper has positions for fewer frames than the usual window."""
    set_up(model)
    record("talk.wav", samples := noise(2.5)[: 120 * 320 + spare])
    record("ends/first.wav", samples[: frames * 320 + spare])
    record("ends/last.wav", samples[-frames * 320 - spare :])
    ends = dict(packed(command, "ends", *features(1)).each())
    found = packed(command, "talk.wav", *features(1)).features
    assert len(found) == 120 and len(ends["first"]) == frames
    np.testing.assert_allclose(found[:15], ends["first"][:15], atol=1e-4)
    np.testing.assert_allclose(found[-5:], ends["last"][-5:], atol=1e-4)


@pytest.mark.parametrize("model", ["whisper", "w2v_bert"])
def test_noise_goes_through_the_encoder(command, model):
    set_up(model)
    frames = noise_bank(packed(command, "clips", *features(1)).audio).frames
    assert frames.shape == (16 * NOISE_PERIOD, 16) and np.isfinite(frames).all()


@pytest.mark.parametrize(
    ("model", "frozen"), [("wav2vec2", 0), ("wav2vec2", 1), ("whisper", 0), ("w2v_bert", 1)]
)
def test_fine_tuning_trains_the_layers_above_the_archive_s(command, model, frozen):
    before = tnet.load(set_up(model)).parameters
    if model == "w2v_bert":  # which would have no frame of it
        record("clips/least.wav", noise(0.04))
    change_json("Model/config.json", hidden_dropout=0.01, activation_dropout=0.01)
    recipe = recipe_on(command, frozen, layer("file", path="Model", up_to=f"layer{frozen + 2}"), epochs=40)
    recipe["network"][1] = layer("linear", learning_rate_factor=0)  # so that only the encoder can learn
    recipe["sgd"]["batch_frames"] = 8
    network, metrics = train(CpuOps(), recipe, Path("run"))
    assert metrics[-1]["train_loss"] < metrics[0]["train_loss"] / 3
    assert [int(name[5:]) - frozen for name in network.names if name[5:].isdigit()] == [0, 1, 2]
    after = tnet.load("run/final.h5").parameters
    tuned = [name for name in after if name.startswith("layer2.")]
    assert tuned and all(0 < np.abs(after[name] - before[name]).max() < 1 for name in tuned)
    assert read_network(Path("run/final.h5")).audio.as_dict()["layer"] == frozen
    found = outputs(command, "run/final.h5", "clips").argmax(axis=1)
    assert (found == read("train.h5").columns["labels"]).mean() > 0.9


def test_fine_tuning_needs_the_model_s_own_features(command):
    set_up()
    set_up("hubert", "other")
    recipe = recipe_on(command, 0, layer("file", path="other"))
    with pytest.raises(TnetError, match=r"the features are encoder,model=.*Model,layer=0, but"):
        train(CpuOps(), recipe, Path("run"))
    packed(command, "clips", "--labels", "labels.ctm", target="train.h5")
    with pytest.raises(TnetError, match=r"--features encoder,model=.*other,layer=0"):
        train(CpuOps(), recipe, Path("run"))


@pytest.mark.skipif(not is_faster("int8"), reason="the processor has no integer products")
def test_only_an_encoder_and_the_layers_above_it_run_in_8_bits_unless_asked(command):
    set_up()
    assert "cpu (int8)" in command("pack", "clips", "out.h5", *features(2))[2]
    assert "cpu (fp32)" in command("pack", "clips", "out.h5", *features(2), "--precision", "fp32")[2]
    frames = read().features
    network = make_network(frames.shape[1], [layer("linear", units=384), layer("linear", units=384)])
    write_network(network, Path("plain.h5"))
    write_network(replace(network, audio=read().audio), Path("above.h5"))
    exact = tnet.load("plain.h5", device="cpu").forward(frames)
    np.testing.assert_array_equal(
        tnet.load("above.h5", device="cpu", precision="fp32").forward(frames), exact
    )
    assert 0 < np.std(tnet.load("above.h5", device="cpu").forward(frames) - exact) < 0.02 * exact.std()
