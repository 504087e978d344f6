"""Checkpoints give what `transformers` gives, or are refused with the reason."""

import json
import re
import shutil
from pathlib import Path

import huggingface_hub.errors
import numpy as np
import onnxruntime
import pytest

import tnet
from tests.formats.pretrained.tiny import (
    GOLDEN,
    MODELS,
    SOUNDS,
    change_json,
    change_tensors,
    features,
    recorded,
    set_up,
)
from tests.sounds import packed
from tnet.formats.networks import read_network
from tnet.formats.pretrained.encoders import read_encoder
from tnet.formats.pretrained.vocabularies import units_of_vocabulary
from tnet.inference.encoder import EncoderRunner
from tnet.speech.features import EncoderChoice
from tnet.speech.frames import no_frames
from tnet.speech.stream import Blocks
from tnet.speech.tokenizer import Tokenizer

pytestmark = pytest.mark.usefixtures("folder")


def extracted(ops, model, layer, names=SOUNDS):
    extractor = EncoderRunner(ops, read_encoder(EncoderChoice(model=str(GOLDEN / model), layer=layer)))
    stream = [
        (name, Blocks.of(no_frames("", 1), [SOUNDS[name][:, None].astype(np.float32)])) for name in names
    ]
    return [blocks.whole()["features"] for _, blocks in extractor(stream)]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("layer", [0, 2, 3])
def test_a_packed_layer_is_that_hidden_state(command, spoilt_scratch, model, layer):
    set_up(model)
    archive = packed(command, "clips", *features(layer))
    assert archive.frame_shift == 0.02 and archive.names == list(SOUNDS)
    for name, found in archive.each():
        np.testing.assert_allclose(found, recorded(model)[name][layer], atol=1e-4)


@pytest.mark.parametrize("model", ["wav2vec2", "xls_r", "whisper", "w2v_bert"])
def test_every_device_gives_the_hidden_states(ops, model):
    for name, found in zip(SOUNDS, extracted(ops, model, 1), strict=True):
        np.testing.assert_allclose(found, recorded(model)[name][1], atol=1e-4)


@pytest.mark.parametrize("cuda_ops", ["cuda-bf16"], indirect=True)
@pytest.mark.parametrize(("model", "layer"), [("xls_r", 0), ("whisper", 1), ("w2v_bert", 1)])
def test_bf16_comes_near(cuda_ops, model, layer):
    (found,), wanted = extracted(cuda_ops, model, layer, ["short"]), recorded(model)["short"][layer]
    assert np.linalg.norm(found - wanted) < 0.03 * np.linalg.norm(wanted)


@pytest.mark.parametrize("model", MODELS)
def test_a_checkpoint_is_a_network_that_takes_sound(command, model):
    loaded = tnet.load(set_up(model), device="cpu")
    assert command("convert", "Model", "whole.onnx", "--waveform")[0] == 0
    session = onnxruntime.InferenceSession("whole.onnx")
    for name, samples in SOUNDS.items():
        wanted = recorded(model)[f"{name}.output"]
        np.testing.assert_allclose(loaded.forward(loaded.features(samples, 16_000)), wanted, atol=1e-4)
        (exported,) = session.run(None, {"waveform": samples.astype(np.float32) / 32768})
        np.testing.assert_allclose(exported, wanted, atol=1e-4)
    for count in (0, {"whisper": 159, "w2v_bert": 559}.get(model, 399)):
        assert session.run(None, {"waveform": np.zeros(count, np.float32)})[0].shape == (0, wanted.shape[1])


def test_a_ctc_head_is_a_recogniser(command):
    set_up()
    path = recorded("wav2vec2")["long.output"].argmax(axis=1)
    letters = [["", "", " ", *"ABCDE", "", ""][each] for each in path[np.diff(path, prepend=-1) != 0]]
    status, text, _ = command("transcribe", "Model", "clips/long.wav")
    assert status == 0 and text.split()[1:] == "".join(letters).split() != []
    Path("lm.txt").write_text("a b\nc d e\n")
    status, text, _ = command("transcribe", "Model", "clips/long.wav", "--lm", "lm.txt")
    assert status == 0 and set(text.split()[1:]) <= set("ABCDE")


@pytest.mark.parametrize("blank", ["[PAD]", {"__type": "AddedToken", "content": "[PAD]"}])
def test_the_tokeniser_names_the_blank_and_the_space(blank):
    wanted, vocabulary = read_network(set_up()).units.as_json(), Path("Model/vocab.json")
    change_json("Model/config.json", pad_token_id=0)
    assert read_network(Path("Model")).units.as_json() == wanted
    vocabulary.write_text(vocabulary.read_text().replace("<pad>", "[PAD]").replace("|", "_"))
    tokens = json.dumps({"pad_token": blank, "word_delimiter_token": "_"}, indent=2)
    Path("Model/tokenizer_config.json").write_text(tokens, "utf-8-sig", newline="\r\n")
    assert read_network(Path("Model")).units.as_json() == wanted


@pytest.mark.parametrize(
    "files",
    [
        {
            "tokenizer_config": {
                "do_lower_case": True,
                "pad_token": "_",
                "unk_token": "UNK",
                "added_tokens_decoder": {
                    "7": {"content": "NG"},
                    "8": {"content": "_"},
                    "3": {"content": "X"},
                },
            }
        },
        {
            "tokenizer_config": {"do_lower_case": True},
            "special_tokens_map": {"pad_token": {"content": "_"}, "unk_token": "UNK"},
            "added_tokens": {"NG": 7, "_": 8},
        },
    ],
)
def test_case_and_added_tokens_are_the_tokeniser_s(files):
    set_up()
    vocabulary = {token: number for number, token in enumerate(["<s>", "UNK", *"|ABCD"])}
    for name, content in (files | {"vocab": vocabulary}).items():
        Path(f"Model/{name}.json").write_text(json.dumps(content))
    assert Tokenizer(read_network(Path("Model")).units).text(np.array([3, 8, 3, 1, 7, 2, 4])) == "aang b"


def test_any_token_that_writes_nothing_may_be_the_true_blank():
    tokenizer = Tokenizer(units_of_vocabulary({"<s>": 0, "<pad>": 1, "|": 2, "a": 3}, blank=1))
    assert tokenizer.with_one_blank(np.float32([[-1, -9, -5, -4]])).tolist() == [[-1, -1, -5, -4]]


@pytest.mark.parametrize(
    ("tokens", "word", "written"),
    [("|L\u2019A", "l'a", "L\u2019A"), ("|I\u0130\u015e", "\u0130\u015fI", "\u0130\u015eI")],
)
def test_words_are_encoded_in_the_vocabulary_s_own_signs(tokens, word, written):
    tokenizer = Tokenizer(units_of_vocabulary({token: n for n, token in enumerate(tokens, 1)}, blank=0))
    assert tokenizer.text(tokenizer.encode(word)) == written


def test_units_without_a_space_are_words():
    assert units_of_vocabulary({"<pad>": 0, "aa": 1}, 0, 3).symbols == ["<blk>", "\u2581aa", "<unk>"]


def test_no_layer_above_the_chosen_one_is_read(command, refusal):
    set_up()
    change_tensors(lambda tensors: tensors.pop("wav2vec2.encoder.layers.2.attention.q_proj.bias"))
    packed(command, "clips", *features(2))
    assert "lack encoder.layers.2.attention.q_proj.bias" in refusal("pack", "clips", "a.h5", *features(3))


@pytest.mark.parametrize("model", ["whisper", "w2v_bert"])
def test_a_bare_model_cut_off_above_two_thirds_gives_the_default_layer(command, model):
    def cut(tensors):
        for name in list(tensors):
            values = tensors.pop(name)
            if not re.search(r"decoder|lm_head|encoder\.(layers\.2|layer_norm)", name):
                tensors[name.partition(".")[2]] = values

    set_up(model)
    change_tensors(cut)
    found = dict(packed(command, "clips", "--features", "encoder,model=Model").each())
    np.testing.assert_allclose(found["long"], recorded(model)["long"][2], atol=1e-4)


@pytest.mark.parametrize("model", ["whisper", "w2v_bert"])
def test_an_export_agrees_on_silence_and_on_the_fewest_samples(command, model):
    loaded = tnet.load(set_up(model), device="cpu")
    assert command("convert", "Model", "whole.onnx", "--waveform")[0] == 0
    session, least = onnxruntime.InferenceSession("whole.onnx"), {"whisper": 160, "w2v_bert": 560}[model]
    for samples in (np.zeros(5000, np.int16), np.pad(SOUNDS["short"], 900), SOUNDS["long"][:least]):
        (exported,) = session.run(None, {"waveform": samples.astype(np.float32) / 32768})
        assert len(exported) and np.isfinite(exported).all()
        np.testing.assert_allclose(exported, loaded.forward(loaded.features(samples, 16_000)), atol=1e-4)


def test_the_older_names_of_the_weight_norm_are_the_same_weights(command):
    set_up()
    before, conv = packed(command, "clips", *features(0)), "wav2vec2.encoder.pos_conv_embed.conv"

    def rename(tensors):
        for index, old in enumerate("gv"):
            tensors[f"{conv}.weight_{old}"] = tensors.pop(f"{conv}.parametrizations.weight.original{index}")

    change_tensors(rename)
    after = packed(command, "clips", *features(0))
    assert after.audio == before.audio and np.array_equal(after.features, before.features)


@pytest.mark.parametrize(
    ("model", "checksum"), [("wav2vec2", "ec52f2f2"), ("whisper", "de814154"), ("w2v_bert", "4fad7bb9")]
)
def test_the_checksum_is_the_one_that_stored_networks_have(model, checksum):
    assert read_encoder(EncoderChoice(model=str(GOLDEN / model), layer=2)).settings.checksum == checksum


def test_the_processor_of_later_versions_is_heeded(command):
    given = set_up("hubert") / "preprocessor_config.json"
    Path("Model/processor_config.json").write_text(f'{{"feature_extractor": {given.read_text()}}}')
    given.unlink()
    found = dict(packed(command, "clips", *features(0)).each())
    np.testing.assert_allclose(found["short"], recorded("hubert")["short"][0], atol=1e-4)


WEIGHTS, CONFIG = Path("Model/model.safetensors"), Path("Model/config.json")
BIAS = "wav2vec2.encoder.layer_norm.bias"
FAULTS = {
    "reads no pytorch_model.bin": lambda: WEIGHTS.rename("Model/pytorch_model.bin"),
    "the architecture is 'wavlm'": lambda: change_json(CONFIG, model_type="wavlm"),
    "adapter_attn_dim": lambda: change_json(CONFIG, adapter_attn_dim=16),
    "config.json, hidden_act": lambda: change_json(CONFIG, hidden_act="mish"),
    "does not divide": lambda: change_json(CONFIG, num_attention_heads=3),
    "but config.json implies (32, 16)": lambda: change_json(CONFIG, intermediate_size=32),
    "no layer 1; choose one from 0 to 0": lambda: change_json(CONFIG, num_hidden_layers=0),
    "config.json is not JSON": lambda: CONFIG.write_text("{"),
    "there is no config.json": CONFIG.unlink,
    "this is no folder": lambda: shutil.rmtree("Model"),
    "model.safetensors cannot be read": lambda: WEIGHTS.write_bytes(WEIGHTS.read_bytes()[:-100]),
    "git lfs pull": lambda: WEIGHTS.write_text("version https://git-lfs.github.com/spec/v1\n"),
    "NaN": lambda: change_tensors(lambda tensors: tensors[BIAS].fill(np.nan)),
    "quantised": lambda: change_tensors(lambda tensors: tensors.update({BIAS: np.zeros(16, np.int8)})),
}


@pytest.mark.parametrize("reason", FAULTS)
def test_a_bad_checkpoint_is_refused(refusal, reason):
    set_up()
    FAULTS[reason]()
    message = refusal("pack", "clips", "out.h5", *features(1))
    assert message.startswith("Model: ") and reason in message and not Path("out.h5").exists()


@pytest.mark.parametrize(
    ("model", "file", "change"),
    [
        ("whisper", "config.json", {"activation_function": "mish"}),
        ("whisper", "preprocessor_config.json", {"hop_length": 80}),
        ("w2v_bert", "config.json", {"position_embeddings_type": "rotary"}),
        ("w2v_bert", "config.json", {"add_adapter": True}),
        ("w2v_bert", "preprocessor_config.json", {"stride": 4}),
    ],
)
def test_a_variant_that_would_give_other_features_is_refused(refusal, model, file, change):
    change_json(set_up(model) / file, **change)
    assert next(iter(change)) in refusal("pack", "clips", "out.h5", *features(1))


@pytest.mark.parametrize("stored", [False, True])
def test_no_output_replaces_a_file_of_the_model(command, refusal, stored):
    model, before = set_up(), CONFIG.read_bytes()
    if stored:
        assert command("convert", model, model := "model.h5")[0] == 0
    assert "would overwrite an input" in refusal("transcribe", model, "clips", CONFIG)
    assert "would overwrite an input" in refusal("forward", model, "clips", f"ark:{CONFIG}")
    assert CONFIG.read_bytes() == before


def test_a_missing_shard_is_named(refusal):
    (set_up("xls_r") / "model-00002-of-00002.safetensors").unlink()
    assert "00002.safetensors, which model.safetensors.index.json lists" in refusal("info", "Model")


@pytest.mark.parametrize("file", [WEIGHTS, CONFIG])
def test_a_file_is_not_taken_for_its_folder(refusal, file):
    set_up()
    assert "this is no folder" in refusal("transcribe", file, "clips")


@pytest.mark.parametrize(
    ("flag", "reason"),
    [("encoder,layer=1", "'model' is missing"), ("encoder,model=Model,num-mel-bins=3", "unknown key")],
)
def test_a_bad_setting_is_refused(refusal, flag, reason):
    set_up()
    assert reason in refusal("pack", "clips", "out.h5", "--features", flag)


@pytest.fixture
def hub(monkeypatch):
    """Serves the folder `Model` as Owner/Name, and lists the files that were fetched."""
    fetched = []

    def snapshot_download(repository, revision, allow_patterns, local_files_only):
        cache = Path("cache", revision or "main").absolute()
        if repository != "Owner/Name" or (local_files_only and not cache.exists()):
            raise FileNotFoundError("not found")
        for name in () if local_files_only else allow_patterns:
            cache.mkdir(parents=True, exist_ok=True)
            if Path("Model", name).exists():
                fetched.append(Path(shutil.copy(Path("Model", name), cache)).name)
        return str(cache)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot_download)
    return fetched


def test_only_the_hub_s_names_are_fetched_and_only_once(command, refusal, hub):
    (set_up("xls_r") / "pytorch_model.bin").touch()
    local = packed(command, "clips", *features(1))
    assert "no folder" in refusal("pack", "clips", "a.h5", *features(1, "Owner/Name")) and not hub
    assert "cannot be fetched" in refusal("pack", "clips", "a.h5", *features(1, "hf:Owner/Other"))
    remote = packed(command, "clips", *features(1, "hf:Owner/Name@v2"))
    assert np.array_equal(remote.features, local.features) and "pytorch_model.bin" not in hub
    assert remote.audio.as_dict()["model"] == "hf:Owner/Name@v2"
    hub.clear()
    assert "layer3" in command("info", "hf:Owner/Name@v2")[1] and not hub


def test_features_keep_the_commit_when_the_branch_moves_on(command, monkeypatch):
    branch = {"main": "a" * 40}
    set_up("wav2vec2", "a" * 40)
    set_up("hubert", "b" * 40)
    monkeypatch.setattr(
        huggingface_hub, "snapshot_download", lambda name, revision, **_: revision or branch["main"]
    )
    before = packed(command, "clips", *features(1, "hf:Owner/Name"), target="first.h5")
    branch["main"] = "b" * 40
    assert np.array_equal(packed(command, "clips", "--like", "first.h5").features, before.features)


def test_a_gated_model_asks_for_a_login(refusal, monkeypatch):
    class Gated(huggingface_hub.errors.GatedRepoError):
        def __init__(self):
            OSError.__init__(self, "401 " * 200)

    def refuse(*_, **__):
        raise Gated

    monkeypatch.setattr(huggingface_hub, "snapshot_download", refuse)
    assert "hf auth login" in refusal("info", "hf:Owner/Name")


def test_a_name_on_the_hub_without_its_prefix_gets_a_hint(refusal, hub):
    set_up()
    assert "write hf:Owner/Name" in refusal("transcribe", "Owner/Name", "clips") and not hub
    assert "hf:" not in refusal("transcribe", "clips/Name", "clips")


@pytest.mark.parametrize("missing", ["vocab.json", "preprocessor_config.json", "model.safetensors"])
def test_a_file_that_another_program_left_out_of_the_cache_is_fetched(hub, missing):
    shutil.copytree(set_up(), "cache/main", ignore=shutil.ignore_patterns(missing))
    assert read_network(Path("hf:Owner/Name")).units and missing in hub


def test_another_architecture_is_refused_before_its_weights_are_fetched(refusal, hub):
    change_json(set_up() / "config.json", model_type="wavlm")
    assert "'wavlm'" in refusal("transcribe", "hf:Owner/Name", "clips") and "model.safetensors" not in hub
