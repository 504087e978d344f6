"""`transformers` on PyTorch, doing what `tnet-pack --features encoder` does."""

import time
from pathlib import Path

import h5py
import soundfile
import torch
import transformers

from benchmarks.peers.torch_peer import products_of

transformers.logging.disable_progress_bar()


def save_model(folder: Path, layers: int) -> None:
    """wav2vec 2.0 base with random weights, and no more layers than are packed."""
    torch.manual_seed(0)
    transformers.Wav2Vec2Model(transformers.Wav2Vec2Config(num_hidden_layers=layers)).save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(folder)


def packing_seconds(folder: Path, clips: Path, target: Path, mode: str, device: str, precision: str) -> float:
    """One recording at a time, since padding would change this model's group normalisation."""
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = precision != "fp32"
    dtype, start = torch.bfloat16 if precision == "bf16" else torch.float32, time.perf_counter()
    model = transformers.Wav2Vec2Model.from_pretrained(folder, dtype=dtype).to(device)
    extractor = transformers.Wav2Vec2FeatureExtractor.from_pretrained(folder)
    # The weight normalisation is then worked out once.
    with (
        torch.inference_mode(),
        torch.nn.utils.parametrize.cached(),
        products_of(mode),
        h5py.File(target, "w") as file,
    ):
        for path in sorted(clips.iterdir()):
            samples, rate = soundfile.read(path, dtype="float32")
            given = extractor(samples, sampling_rate=rate, return_tensors="pt").input_values
            file[path.stem] = model(given.to(device, dtype)).last_hidden_state[0].float().cpu().numpy()
    return time.perf_counter() - start
