"""Inference beside PyTorch and ONNX Runtime."""

from functools import partial
from statistics import median
from typing import Any

from benchmarks.sections.base import Measured, Rows, Run, Section
from benchmarks.tables import markdown
from benchmarks.timing import alternate, worker
from benchmarks.workloads import INFERENCE_BATCH, WORKLOADS

_NETWORKS = ("mlp", "dnn", "cnn", "conformer")
_EPOCHS = {"cpu": 8, "cuda": 1}  # of training data in the archive, so that loading the network counts little
_MODES = {"cpu": ("eager", "compiled", "oneDNN"), "cuda": ("eager", "compiled")}


def measure(run: Run) -> Measured:
    archive = run.folder / "data.h5"
    with worker() as ours, worker() as torch, worker() as onnx:
        for name in (chosen for chosen in run.workloads if chosen in _NETWORKS):
            workload, device = WORKLOADS[name], run.device
            # Each has its own file, since tnet refuses to replace a network with one that lacks its priors.
            network, graph = run.folder / f"{name}.h5", run.folder / f"{name}.onnx"
            workload.write_archive(archive, device)
            ours("tnet_side.save_untrained", workload, archive, network)
            epoch = workload.batch * workload.steps(device)
            workload.write_frames(archive, _EPOCHS[device] * epoch)
            batches = max(1, epoch // INFERENCE_BATCH)
            # The model comes first, so that the command finds the kernels loaded.
            sides: dict[str, Any] = {
                "model": partial(ours, "tnet_side.model_speed", network, device, batches),
                "command": partial(
                    ours, "tnet_side.forward_speed", network, archive, _EPOCHS[device] * epoch, device
                ),
            }
            for mode in _MODES[device]:
                sides[mode] = partial(torch, "peers.torch_peer.inference_speed", name, mode, device, batches)
            if onnx("peers.onnx_peer.supports", device):
                torch("peers.torch_peer.export_onnx", name, graph)
                sides["onnx"] = partial(onnx, "peers.onnx_peer.inference_speed", graph, device, batches)
            yield f"`{name}`", alternate(run.rounds, **sides)


def table(rows: Rows) -> str:
    lines = []
    for name, row in rows.items():
        speeds = {side: median(rounds) for side, rounds in row.items()}
        ours, onnx = (speeds.pop("command"), speeds.pop("model")), speeds.pop("onnx", 0)
        peers = max(speeds.values()), onnx
        figures = (f"{speed:,.0f}" if speed else "" for speed in (*ours, *peers))
        lines.append([name, *figures, *(f"{speed / max(peers):.2f}" for speed in ours)])
    header = [
        "frames/s",
        "`tnet-forward`",
        "`Model.forward`",
        "PyTorch's best",
        "ONNX Runtime",
        "command / best peer",
        "model / best peer",
    ]
    return markdown(header, lines)


INFERENCE = Section(
    "Inference",
    ("cpu", "cuda"),
    measure,
    table,
)
