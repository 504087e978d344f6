"""What a run is said to need, against what it allocates on the GPU's stand-in."""

import gc
import re

import numpy as np
import pytest

from tests.helpers import layer, train, write_archive
from tests.host_gpu import cupy, host_gpu, memory
from tnet import TnetError, pack
from tnet.backends.cuda.ops import CudaOps
from tnet.training.data.source import Source

NETWORKS = {
    "conformer": [layer("linear", units=64), layer("conformer", blocks=1)],
    "tdnnf": [layer("linear", units=256), layer("tdnnf", blocks=2)],
    "lstm": [layer("subsample", factor=30), layer("lstm", cells=256, bidirectional=True)],
}
pytestmark = pytest.mark.posix  # as the stand-in for a GPU is


@pytest.fixture
def idle_gpu(monkeypatch):
    """A GPU that allocates as ever but runs no step, so that a run may be large."""
    ops = CudaOps(host_gpu(), "fp32")
    monkeypatch.setattr(cupy.Graph, "launch", lambda graph: None)
    monkeypatch.setattr("tnet.training.mpi.open_device", lambda *arguments, **named: ops)
    return ops


def recogniser(network):
    random = np.random.default_rng(0)
    features = {str(n): random.normal(size=(random.integers(200, 500), 13)) for n in range(30)}
    pack("train.h5", features, transcripts=dict.fromkeys(features, "ab"))
    return {
        "data": {"train": "train.h5", "valid": 0.1},
        "objective": "ctc",
        "aligned_loss": 0,
        "network": [*NETWORKS[network], "linear", "softmax"],
        "augment": {"speed": [0.7, 1, 1.3]},
        "optimizer": "adamw",
        "sgd": {"batch_frames": 4000, "clip_norm": 5},
        "schedule": {"type": "constant", "epochs": 4},
        "export": [],
    }


@pytest.mark.parametrize("network", NETWORKS)
def test_check_is_within_a_tenth_of_all_epochs(folder, idle_gpu, command, network):
    recipe = recogniser(network)
    (folder / "r.yaml").write_text(str(recipe))
    printed = command("train", "r.yaml", "--check", "--device", "cuda", "--precision", "fp32")[1]
    # Without the back end's own memory, which is known and would hide any error.
    said = 1e6 * float(re.search(r"([\d,.]+) MB for", printed)[1].replace(",", "")) - idle_gpu.overhead
    gc.collect()
    memory.device.peak = before = memory.device.used
    train(idle_gpu, recipe, folder / "run")
    assert said == pytest.approx(memory.device.peak - before, rel=0.1) and said > 20e6


def test_later_epochs_neither_read_nor_pin_the_corpus_nor_capture_a_graph_again(
    folder, idle_gpu, monkeypatch
):
    recipe, shapes, opened = recogniser("tdnnf"), [], []
    capture, open_source = cupy.Stream.end_capture, Source.opened

    def noting(stream):
        shapes.append(tuple(node.work.grid for node in stream.nodes if node.work.kernel != "cublas"))
        return capture(stream)

    monkeypatch.setattr(cupy.Stream, "end_capture", noting)
    monkeypatch.setattr(Source, "opened", lambda source: opened.append(source) or open_source(source))
    monkeypatch.setattr(cupy.cuda, "PinnedMemory", lambda size: pytest.fail("frames were staged"))
    train(idle_gpu, recipe, folder / "short", "schedule.epochs=1")
    reads, shapes[:], opened[:] = len(opened), [], []
    train(idle_gpu, recipe, folder / "long", "schedule.epochs=8")
    assert len(set(shapes)) == len(shapes) > 12 and len(opened) < reads + 8 * 2  # the report reads a sample


def test_shards_that_the_host_cannot_pin_are_refused(folder, idle_gpu, monkeypatch):
    write_archive(folder / "a.h5", features=np.zeros((9000, 40)), labels=np.arange(9000) % 3)
    recipe = {"data": {"train": "a.h5", "valid": 0, "memory": "1MB"}, "network": ["linear", "softmax"]}
    monkeypatch.setattr("tnet.training.budget.free_host_memory", lambda: 100_000)
    with pytest.raises(TnetError, match=r"of the host's memory .* lower data\.memory"):
        train(idle_gpu, recipe | {"schedule": {"type": "constant"}}, folder / "run")
