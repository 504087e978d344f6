"""`transformers` on PyTorch, doing what `tnet-pack --features encoder` does."""

import json
import time
from pathlib import Path
from typing import Any

import h5py
import soundfile
import torch
import transformers

from benchmarks.peers.torch_peer import products_of

# `transformers` imports these on first use, which must not count as a call's time.
for _family in ("Wav2Vec2", "Whisper", "Wav2Vec2Bert"):
    getattr(transformers, f"{_family}Model")
for _family in ("Auto", "Wav2Vec2", "Whisper", "SeamlessM4T"):
    getattr(transformers, f"{_family}FeatureExtractor")
transformers.logging.disable_progress_bar()
transformers.logging.set_verbosity_error()


def save_model(folder: Path, layers: int) -> None:
    """wav2vec 2.0 base with random weights, and no more layers than are packed."""
    torch.manual_seed(0)
    transformers.Wav2Vec2Model(transformers.Wav2Vec2Config(num_hidden_layers=layers)).save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(folder)


def _whisper_states(encoder: Any, spectrum: Any) -> Any:
    """Run a clip at its own length, where `transformers` would pad it to 30 s."""
    x = torch.nn.functional.gelu(encoder.conv2(torch.nn.functional.gelu(encoder.conv1(spectrum)))).mT
    x = x + encoder.embed_positions.weight[: x.shape[1]]
    for layer in encoder.layers:
        x = layer(x, None)
    return x


def pack(clips: str, target: str, name: str, layers: str, mode: str, device: str = "cpu") -> None:
    """Pack one recording at a time, since padding would change wav2vec 2.0's group normalisation.

    Only the layers in use are made. The mode is `eager`, `oneDNN` or `bf16`.
    """
    config, dtype = (
        transformers.AutoConfig.from_pretrained(name),
        torch.bfloat16 if mode == "bf16" else torch.float32,
    )
    config.num_hidden_layers, is_whisper = int(layers), config.model_type == "whisper"
    config.decoder_layers = 0
    model = transformers.AutoModel.from_pretrained(name, config=config, dtype=dtype).to(device)
    extractor = transformers.AutoFeatureExtractor.from_pretrained(name)
    # The weight normalisation is then worked out once.
    with (
        torch.inference_mode(),
        torch.nn.utils.parametrize.cached(),
        products_of(mode),
        h5py.File(target, "w") as file,
    ):
        for path in sorted(Path(clips).iterdir()):
            samples, rate = soundfile.read(path, dtype="float32")
            given = extractor(samples, sampling_rate=rate, return_tensors="pt", padding="longest")
            x = given[extractor.model_input_names[0]].to(device, dtype)
            states = _whisper_states(model.encoder, x) if is_whisper else model(x).last_hidden_state
            file[path.stem] = states[0].float().cpu().numpy()


def packing_seconds(
    folder: Path, layers: int, clips: Path, target: Path, mode: str, device: str, precision: str
) -> float:
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = precision != "fp32"
    start = time.perf_counter()
    pack(str(clips), str(target), str(folder), str(layers), "bf16" if precision == "bf16" else mode, device)
    return time.perf_counter() - start


def export_int8(name: str, folder: Path) -> None:
    """Export a wav2vec 2.0 recogniser, with ONNX Runtime's fusions for transformers and its 8-bit weights."""
    from onnxruntime import quantization
    from onnxruntime.transformers import optimizer

    folder.mkdir()
    model, graph = transformers.Wav2Vec2ForCTC.from_pretrained(name), folder / "fp32.onnx"
    torch.nn.utils.parametrize.remove_parametrizations(model.wav2vec2.encoder.pos_conv_embed.conv, "weight")
    torch.onnx.export(
        model,
        (torch.zeros(1, 16_000),),
        graph,
        input_names=["x"],
        dynamic_axes={"x": {1: "time"}},
        dynamo=False,
    )
    heads, width = model.config.num_attention_heads, model.config.hidden_size
    optimizer.optimize_model(str(graph), "bert", heads, width, opt_level=0).save_model_to_file(str(graph))
    quantization.quantize_dynamic(
        graph,
        folder / "model.onnx",
        ["MatMul", "Attention"],
        weight_type=quantization.QuantType.QInt8,
        extra_options={"DefaultTensorType": 1},
    )
    numbers = transformers.AutoTokenizer.from_pretrained(name).get_vocab()
    (folder / "letters.json").write_text(json.dumps(sorted(numbers, key=numbers.get)), "utf-8")
