"""The tiny random checkpoints of tests/golden/encoders, and what `transformers` gave for them."""

import json
import shutil
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from tests.helpers import ROOT
from tests.sounds import record

GOLDEN = ROOT / "tests/golden/encoders"
MODELS = ["wav2vec2", "xls_r", "hubert", "hubert_large", "whisper", "w2v_bert"]
SOUNDS = dict(sorted(np.load(GOLDEN / "sounds.npz").items()))


def recorded(model):
    """Under a sound's name, its hidden states; and under `NAME.output`, what the whole model gives."""
    return dict(np.load(GOLDEN / f"{model}.npz"))


def set_up(model="wav2vec2", folder="Model"):
    """A copy of a checkpoint, and the sounds in `clips`."""
    for name, samples in SOUNDS.items():
        record(f"clips/{name}.wav", samples)
    return Path(shutil.copytree(GOLDEN / model, folder))


def change_json(path, **changes):
    Path(path).write_text(json.dumps(json.loads(Path(path).read_text()) | changes))


def change_tensors(change, path="Model/model.safetensors"):
    change(tensors := {name: each.copy() for name, each in load_file(path).items()})
    save_file(tensors, path)


def nudge(name):
    change_tensors(lambda tensors: tensors[f"wav2vec2.{name}"].__iadd__(0.01))


def features(layer, model="Model"):
    return "--features", f"encoder,model={model},layer={layer}", "--device", "cpu"
