"""PyTorch on the reference workloads.

A step gathers a shuffled batch from data on the device, and does the forward pass, cross-entropy and
accuracy, the backward pass, and fused momentum SGD with weight decay.
"""

import ctypes
import platform
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from torch import nn

from benchmarks.timing import seconds_per_call
from benchmarks.workloads import CALLS, INFERENCE_BATCH, POOLINGS, RECOGNIZERS, ROWS, SGD, WORKLOADS

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from malloc.h

torch.set_flush_denormal(True)
if platform.libc_ver()[0] == "glibc":
    # Freed tensors stay with the process, or every step would fault their pages in again.
    ctypes.CDLL(None).mallopt(_M_MMAP_MAX, 0)
    ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, -1)


def _sigmoid_layers(*widths: int) -> Any:
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.Sigmoid())]
    return nn.Sequential(*layers[:-1])


class Blocks(nn.Module):
    """Equal blocks as one batched product."""

    def __init__(self, blocks: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.randn(blocks, inputs, outputs) * inputs**-0.5)
        self.bias = nn.Parameter(torch.zeros(blocks, 1, outputs))

    def forward(self, x: Any) -> Any:
        return torch.baddbmm(self.bias, x, self.weights).sigmoid()


class SplitContext(nn.Module):
    """The two block layers pass their stack on without reordering it."""

    def __init__(self) -> None:
        super().__init__()
        self.blocks = nn.Sequential(Blocks(23, 51, 128), Blocks(23, 128, 40))
        self.top = _sigmoid_layers(920, 1024, 135)

    def forward(self, x: Any) -> Any:
        return self.top(self.blocks(x.view(len(x), 23, -1).transpose(0, 1)).transpose(0, 1).flatten(1))


class Cnn(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Conv2d(3, 64, 5).to(memory_format=torch.channels_last)
        self.second = nn.Conv2d(64, 128, 3).to(memory_format=torch.channels_last)
        self.top = nn.Sequential(nn.Linear(1280, 1024), nn.ReLU(), nn.Linear(1024, 2000))

    def forward(self, x: Any) -> Any:
        # ReLU commutes with the maximum, and is cheaper after it.
        x = nn.functional.max_pool2d(self.first(x.view(-1, 11, 40, 3).permute(0, 3, 1, 2)), (1, 3)).relu()
        x = nn.functional.max_pool3d(self.second(x).permute(0, 2, 3, 1)[:, None], 2, (1, 2, 2)).relu()
        return self.top(x.flatten(1))


class Recurrent(nn.Module):
    def __init__(self, inputs: int, cells: int, layers: int, projection: int, classes: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(inputs, cells, layers, proj_size=projection)
        self.top = nn.Linear(projection or cells, classes)

    def forward(self, x: Any) -> Any:
        return self.top(self.lstm(x.view(-1, 64, x.shape[1]))[0]).flatten(0, 1)


MODELS: dict[str, Callable[[], Any]] = {
    "mlp": lambda: _sigmoid_layers(598, 1024, 135),
    "dnn": lambda: _sigmoid_layers(440, *[2048] * 6, 3370),
    "blocks": SplitContext,
    "cnn": Cnn,
    "lstmp": lambda: Recurrent(40, 800, 2, 512, 3370),
    "words": lambda: Recurrent(200, 200, 1, 0, 1000),
}


def waiter(device: str) -> Callable[[], object]:
    return torch.cuda.synchronize if device == "cuda" else lambda: None


def graphed(step: Callable[[], object]) -> Callable[[], object]:
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return lambda: (graph.replay(), step)  # `step` owns the tensors that the graph points into


def prepare(mode: str, precision: str) -> None:
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = precision != "fp32"
    torch.backends.cudnn.benchmark = True
    if mode == "compiled":
        torch.compiler.reset()  # or it would take the earlier networks for changing shapes of one
        # Past this many variants for different lengths, the compiler would quietly leave a block eager.
        torch._dynamo.config.recompile_limit = 64
        # Kernels are tuned anew, since the cache may have been filled while other work shared the GPU.
        import_module("torch._inductor.config").autotune_local_cache = False  # type: ignore[attr-defined]


def _multiply(a: Any, b: Any, bias: Any = None) -> Any:
    return torch.ops.mkldnn._linear_pointwise(a, b.T, bias, "none", [], "")


@contextmanager
def products_of(mode: str) -> Iterator[None]:
    """The mode `oneDNN` is eager with oneDNN's products, since PyTorch's default, MKL, is slow on AMD."""
    library = torch.library.Library("aten", "IMPL")  # its kernels go when it does
    if mode == "oneDNN":
        with warnings.catch_warnings(action="ignore"):
            library.impl("mm", _multiply, "CPU")
            library.impl("addmm", lambda bias, a, b: _multiply(a, b, bias), "CPU")
    yield


def frames_per_second(name: str, mode: str, device: str, precision: str) -> float:
    workload, step = WORKLOADS[name], _training_step(name, mode, device, precision)
    with products_of(mode):
        return workload.batch / seconds_per_call(step, waiter(device), workload.steps(device))


@lru_cache(3)  # the modes of one workload, so that later rounds do not compile again
def _training_step(name: str, mode: str, device: str, precision: str) -> Callable[[], object]:
    prepare(mode, precision)
    workload, model = WORKLOADS[name], MODELS[name]().to(device)
    frames = workload.batch * workload.steps(device)
    shape, table = (frames, workload.width), torch.randn(workload.vocabulary, 200, device=device) / 10
    data = (
        torch.randint(workload.vocabulary, shape, device=device)
        if workload.vocabulary
        else torch.randn(shape, device=device)
    )
    labels = torch.randint(workload.classes, (frames,), device=device)
    order = torch.randperm(frames, device=device)[: workload.batch]
    # PyTorch's rate lacks the factor 1 - momentum.
    rate = SGD["learning_rate"] * (1 - SGD["momentum"])
    sgd = torch.optim.SGD(
        model.parameters(), rate, SGD["momentum"], weight_decay=SGD["weight_decay"], fused=True
    )
    totals = torch.zeros(2, device=device)

    def objective(x: Any, y: Any) -> Any:
        with torch.autocast(device, torch.bfloat16, enabled=precision == "bf16", cache_enabled=False):
            logits = model(x)
            return nn.functional.cross_entropy(logits, y), (logits.argmax(1) == y).sum()

    evaluate = torch.compile(objective) if mode == "compiled" else objective

    def step() -> None:
        sgd.zero_grad()
        batch = data[order]
        # The table stays out of autograd, so that only the rows in use are touched.
        x = (
            nn.functional.embedding_bag(batch, table, mode="sum").requires_grad_()
            if workload.vocabulary
            else batch
        )
        loss, correct = evaluate(x, labels[order])
        loss.backward()
        sgd.step()
        if workload.vocabulary:
            table.index_add_(0, batch.flatten(), x.grad.repeat_interleave(workload.width, 0), alpha=-rate)
        totals.add_(torch.stack([loss.detach(), correct]))

    return graphed(step) if device == "cuda" and mode != "eager" else step


def _classifier(name: str) -> Any:
    from benchmarks.peers.ctc_peer import Network  # which imports this module

    model = Network(RECOGNIZERS[name]) if name in RECOGNIZERS else MODELS[name]()
    return nn.Sequential(model, nn.Softmax(1)).eval()


@lru_cache(3)
def _forward(name: str, mode: str, device: str) -> Any:
    prepare(mode, "fp32")
    model = _classifier(name).to(device)
    return torch.compile(model, options={"freezing": True}) if mode == "compiled" else model


def inference_speed(name: str, mode: str, device: str, batches: int) -> float:
    """From features in the host's memory to posteriors there."""
    model, x = _forward(name, mode, device), torch.randn(INFERENCE_BATCH, WORKLOADS[name].width)
    with torch.no_grad(), products_of(mode):
        return INFERENCE_BATCH / seconds_per_call(lambda: model(x.to(device)).cpu(), waiter(device), batches)


def export_onnx(name: str, path: Path, any_rows: bool = False) -> None:
    """PyTorch's graph and not tnet's, so that ONNX Runtime gets what it is tuned for."""
    with warnings.catch_warnings(action="ignore"):
        x = torch.randn(INFERENCE_BATCH, WORKLOADS[name].width)
        axes = {"x": {0: "rows"}} if any_rows else {}
        torch.onnx.export(_classifier(name), (x,), path, input_names=["x"], dynamic_axes=axes, dynamo=False)


def pooling_seconds(name: str, device: str) -> float:
    """Forward and backward, channels last, through PyTorch's 2D pooling where the channels are not pooled."""
    windows = POOLINGS[name]
    x = torch.randn((ROWS, *windows.shape), device=device)
    if windows.size[2] == 1:
        x, pool = x.permute(0, 3, 1, 2), nn.MaxPool2d(windows.size[:2], windows.step[:2])
    else:
        x, pool = x[:, None], nn.MaxPool3d(windows.size, windows.step)
    error = torch.ones_like(pool(x.requires_grad_()))

    def step() -> None:
        torch.autograd.grad(pool(x), x, error)

    return seconds_per_call(graphed(step) if device == "cuda" else step, waiter(device), CALLS[device])


def copy_rate(device: str) -> float:
    """Bytes read and written in a second by a large copy, on all cores."""
    source = torch.ones(1 << 27, device=device)
    target = torch.empty_like(source)
    return 8 * (1 << 27) / seconds_per_call(lambda: target.copy_(source), waiter(device), 4)
