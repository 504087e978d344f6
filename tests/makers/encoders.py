"""Make the tiny random checkpoints of tests/golden/encoders, and record what `transformers` gives."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

FOLDER = Path(__file__).parents[1] / "golden/encoders"
SYMBOLS = ["<s>", "<unk>", "|", *"ABCDE", "<pad>"]
_TINY = {
    "conv_dim": [8, 8, 6, 8, 8, 8, 12],
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 3,
    "num_attention_heads": 2,
    "num_conv_pos_embeddings": 16,
    "num_conv_pos_embedding_groups": 2,
    "vocab_size": len(SYMBOLS) + 1,  # for a token that the tokeniser adds
    "pad_token_id": len(SYMBOLS) - 1,
}
_LARGE = {"do_stable_layer_norm": True, "feat_extract_norm": "layer", "conv_bias": True}
_QUANTIZER = {"num_codevectors_per_group": 2, "codevector_dim": 4, "proj_codevector_dim": 4}
_ODD = {
    "feat_proj_layer_norm": False,
    "num_conv_pos_embeddings": 11,
    "num_conv_pos_embedding_groups": 4,
    "conv_bias": True,
    "hidden_act": "relu",
}
#: The class, its settings, whether samples are normalised, the weights' type, and the largest file.
CASES: dict[str, tuple[str, dict[str, Any], bool, Any, str]] = {
    "wav2vec2": ("Wav2Vec2ForCTC", {}, True, torch.float32, "1MB"),
    "xls_r": ("Wav2Vec2ForPreTraining", _LARGE | _QUANTIZER, True, torch.float16, "12KB"),
    "hubert": ("HubertModel", _ODD, False, torch.bfloat16, "1MB"),
    "hubert_large": ("HubertForCTC", _LARGE, True, torch.float16, "1MB"),
}


def sounds() -> dict[str, Any]:
    """One frame exactly, and two lengths that leave samples over. One ends in a click, and has an offset."""
    random = np.random.default_rng(0)
    made = {
        name: random.normal(0, 2000, length) * np.sin(np.arange(length) / 300 + 1)
        for name, length in (("least", 400), ("short", 3270), ("long", 7001))
    }
    made["short"][-200:] *= 4
    made["short"] += 1000
    return {name: each.clip(-32768, 32767).astype(np.int16) for name, each in made.items()}


def _randomize(model: Any) -> None:
    for key, each in model.named_parameters():  # as they start, biases and gains would hide mistakes
        gain = key.endswith("layer_norm.weight")
        each.data.normal_(float(gain), 0.1 if each.ndim == 1 else 1.2 * each[0].numel() ** -0.5)


def whisper_states(model: Any, extractor: Any, samples: Any) -> Any:
    """Run Whisper's encoder on a clip's own length. `transformers` itself insists on a whole window."""
    given = extractor(samples, sampling_rate=16_000, padding="longest", return_tensors="pt").input_features
    encoder, table = model.base_model.encoder, model.base_model.encoder.embed_positions
    window, table.num_embeddings = model.config.max_source_positions, (given.shape[2] + 1) // 2
    whole = given.new_zeros(1, given.shape[1], 2 * window)
    with encoder.conv1.register_forward_pre_hook(lambda *_: given):
        outputs = encoder(whole, output_hidden_states=True)
    return torch.cat(outputs.hidden_states), outputs.last_hidden_state[0]


def w2v_bert_states(model: Any, extractor: Any, samples: Any) -> Any:
    """Run w2v-BERT, and leave out the masked row that the extractor makes of an odd last frame."""
    given = extractor(samples, sampling_rate=16_000, return_tensors="pt")
    outputs, frames = model(**given, output_hidden_states=True), int(given.attention_mask.sum())
    last = outputs.logits.softmax(-1) if "logits" in outputs else outputs.last_hidden_state
    return torch.cat(outputs.hidden_states)[:, :frames], last[0, :frames]


def record_on_spectra(name: str, config: Any, kind: str, extractor: Any, states: Any) -> None:
    torch.manual_seed(0)
    cls, folder, found = getattr(transformers, kind), FOLDER / name, dict[str, Any]()
    _randomize(model := cls(config))
    model.half().save_pretrained(folder)
    (folder / "generation_config.json").unlink(missing_ok=True)
    extractor.save_pretrained(folder)
    model = cls.from_pretrained(folder, dtype=torch.float32)
    for key, samples in sounds().items():
        with torch.inference_mode():
            hidden, last = states(model, extractor, samples.astype(np.float32) / 32768)
        found |= {key: hidden.numpy(), f"{key}.output": last.numpy()}
    if "CTC" in kind:
        (folder / "vocab.json").write_text(json.dumps({each: n for n, each in enumerate(SYMBOLS)}) + "\n")
    np.savez(FOLDER / f"{name}.npz", **found)


def record_whisper() -> None:
    sizes = {"d_model": 16, "encoder_layers": 3, "encoder_attention_heads": 2, "encoder_ffn_dim": 24}
    decoder = {"decoder_layers": 0, "max_target_positions": 2, "vocab_size": 2, "begin_suppress_tokens": None}
    tokens = dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"), 0)
    config = transformers.WhisperConfig(max_source_positions=22, **sizes, **decoder, **tokens)
    extractor = transformers.WhisperFeatureExtractor()
    record_on_spectra("whisper", config, "WhisperForConditionalGeneration", extractor, whisper_states)


def record_w2v_bert() -> None:
    sizes = {key: value for key, value in _TINY.items() if "conv" not in key}
    reaches = {"left_max_position_embeddings": 6, "right_max_position_embeddings": 2}
    config = transformers.Wav2Vec2BertConfig(conv_depthwise_kernel_size=5, **sizes, **reaches)
    extractor = transformers.SeamlessM4TFeatureExtractor()
    record_on_spectra("w2v_bert", config, "Wav2Vec2BertForCTC", extractor, w2v_bert_states)


def record(name: str) -> None:
    kind, settings, normalizes, dtype, largest = CASES[name]
    torch.manual_seed(0)
    cls, folder = getattr(transformers, kind), FOLDER / name
    model = cls(cls.config_class(**_TINY | settings))
    _randomize(model)
    model.to(dtype).save_pretrained(folder, max_shard_size=largest)
    extractor = transformers.Wav2Vec2FeatureExtractor(do_normalize=normalizes)
    extractor.save_pretrained(folder)
    model, found = cls.from_pretrained(folder, dtype=torch.float32), {}
    for key, samples in sounds().items():
        given = extractor(samples.astype(np.float32) / 32768, sampling_rate=16_000, return_tensors="pt")
        with torch.inference_mode():
            outputs = model.base_model(given.input_values, output_hidden_states=True)
            found[key] = torch.cat(outputs.hidden_states).numpy()
            last = (
                model(given.input_values).logits.softmax(-1) if "CTC" in kind else outputs.last_hidden_state
            )
            found[f"{key}.output"] = last[0].numpy()
    if "CTC" in kind:
        (folder / "vocab.json").write_text(json.dumps({each: n for n, each in enumerate(SYMBOLS)}) + "\n")
    np.savez(FOLDER / f"{name}.npz", **found)


if __name__ == "__main__":
    for case in CASES:
        record(case)
    record_whisper()
    record_w2v_bert()
    np.savez(FOLDER / "sounds.npz", **sounds())
