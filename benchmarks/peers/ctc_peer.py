"""PyTorch on the recognisers.

A step masks a batch of utterances of like length, and does the forward pass, CTC, the backward
pass, clipping and fused AdamW.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from benchmarks.peers.torch_peer import prepare, products_of, waiter
from benchmarks.timing import seconds_per_call
from benchmarks.workloads import ADAMW, RECOGNIZERS, STRIDE, Recognizer

_DROPOUT, _HEADS = 0.1, 4


class Splice(nn.Module):
    """With a linear layer it is a convolution, which runs faster this way than as `Conv1d`."""

    def __init__(self, left: int, right: int, stride: int = 1) -> None:
        super().__init__()
        self.left, self.right, self.stride = left, right, stride

    def forward(self, x: Any) -> Any:
        padded = torch.cat([*[x[:, :1]] * self.left, x, *[x[:, -1:]] * self.right], 1)
        offsets = range(self.left + self.right + 1)
        return torch.cat([padded[:, offset : offset + x.shape[1] : self.stride] for offset in offsets], 2)


class BatchNorm(nn.BatchNorm1d):
    def forward(self, x: Any) -> Any:
        return super().forward(x.flatten(0, 1)).view_as(x)


class Depthwise(nn.Conv1d):
    def forward(self, x: Any) -> Any:
        if not torch.compiler.is_compiling():
            return super().forward(x.transpose(1, 2)).transpose(1, 2)
        # The compiler fuses this sum, whereas a convolution would make it start anew for each length.
        padded, taps = functional.pad(x, (0, 0, *self.padding * 2)), self.weight[:, 0].T.contiguous()
        return sum((padded[:, at : at + x.shape[1]] * tap for at, tap in enumerate(taps)), self.bias)


class Factorised(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            *(Splice(1, 0), nn.Linear(2 * width, 96, bias=False), Splice(0, 1), nn.Linear(2 * 96, width)),
            *(nn.ReLU(), BatchNorm(width), nn.Dropout(_DROPOUT)),
        )

    def forward(self, x: Any, inside: Any, turns: Any) -> Any:
        return torch.add(self.branch(x), x, alpha=0.66)


class Conformer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()

        def normed(outputs: int, *rest: Any) -> Any:
            return nn.Sequential(nn.LayerNorm(width), nn.Linear(width, outputs), *rest)

        def end(inputs: int) -> Any:
            return nn.Sequential(nn.Linear(inputs, width), nn.Dropout(_DROPOUT))

        self.first, self.second = (normed(4 * width, nn.SiLU(), end(4 * width)) for _ in range(2))
        self.qkv, self.mix = normed(3 * width), end(width)
        self.gate, self.norm = normed(2 * width, nn.GLU()), nn.LayerNorm(width)
        self.depth = Depthwise(width, width, 15, padding=7, groups=width)
        self.point = nn.Sequential(nn.LayerNorm(width), nn.SiLU(), end(width))

    def forward(self, x: Any, inside: Any, turns: Any) -> Any:
        x = torch.add(x, self.first(x), alpha=0.5)
        parts = self.qkv(x).unflatten(2, (3, _HEADS, -1)).permute(2, 0, 3, 1, 4)
        (a, b), (cos, sin) = parts[:2].chunk(2, -1), turns
        q, k = torch.cat([a * cos - b * sin, a * sin + b * cos], -1).to(parts.dtype)
        mixed = functional.scaled_dot_product_attention(q, k, parts[2], inside[:, None, None])
        x = x + self.mix(mixed.transpose(1, 2).flatten(2))
        x = x + self.point(self.depth(self.gate(x) * inside[..., None]))
        return self.norm(torch.add(x, self.second(x), alpha=0.5))


class Network(nn.Module):
    def __init__(self, workload: Recognizer) -> None:
        super().__init__()
        width, spliced = workload.units, 5 * workload.width
        if workload.block == "tdnnf":
            block, front = Factorised, [nn.Linear(spliced, width), nn.ReLU(), BatchNorm(width)]
        else:
            block, front = Conformer, [nn.Linear(spliced, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)]
        self.front, self.top = nn.Sequential(Splice(2, 2, STRIDE), *front), nn.Linear(width, workload.classes)
        self.blocks = nn.ModuleList(block(width) for _ in range(workload.blocks))
        half = width // _HEADS // 2
        angles = torch.arange(1024)[:, None] * 1e4 ** (-torch.arange(half) / half)
        self.register_buffer("turns", torch.stack([angles.cos(), angles.sin()]))

    def forward(self, x: Any, lengths: Any = None) -> Any:
        """Without `lengths`, x is one utterance."""
        y = self.front(x[None] if lengths is None else x)
        times = torch.arange(y.shape[1], device=y.device)[None]
        inside, turns = (
            times >= 0 if lengths is None else times < lengths[:, None],
            self.turns[:, : y.shape[1]],
        )
        turns = turns.contiguous()
        for block in self.blocks:
            y = block(y, inside, turns)
        return self.top(y[0] if lengths is None else y)


@dataclass(frozen=True)
class Batch:
    """Utterances of like length. They are padded once and stay on the device."""

    features: Any
    frames: Any  # of each utterance
    letters: Any
    output_lengths: list[int]  # on the host, where CTC wants them
    letter_counts: list[int]


def padded_batches(utterances: list[tuple[Any, Any]], most: int, device: str) -> list[Batch]:
    """Group pairs of frames and letters into batches of at `most` frames, with their padding."""
    groups: list[list[tuple[Any, Any]]] = [[]]
    for frames, letters in sorted(utterances, key=lambda pair: len(pair[0])):
        if (len(groups[-1]) + 1) * len(frames) > most and groups[-1]:
            groups.append([])
        groups[-1].append((torch.from_numpy(frames), torch.from_numpy(letters + 1)))
    return [
        Batch(
            nn.utils.rnn.pad_sequence([frames for frames, _ in group], batch_first=True).to(device),
            torch.tensor([len(frames) for frames, _ in group], device=device),
            torch.cat([letters for _, letters in group]).to(device),
            [-(-len(frames) // STRIDE) for frames, _ in group],
            [len(letters) for _, letters in group],
        )
        for group in groups
    ]


def spec_augment(features: Any, frames: Any) -> Any:
    """Zero two stretches of bands and two of time in each utterance, with no work for the host."""

    def stretches(axis: int, length: Any, most: Any) -> Any:
        draws = torch.rand((2, 2, len(features), 1), device=features.device)
        size = (draws[0] * (most + 1)).floor()
        start = (draws[1] * (length - size + 1)).floor()
        places = torch.arange(features.shape[axis], device=features.device)
        return ((places >= start) & (places < start + size)).any(0)

    times = stretches(1, frames[:, None], (frames[:, None] // 10).clamp(max=20))
    return features.masked_fill(times[:, :, None] | stretches(2, features.shape[2], 7)[:, None], 0)


class Trainer:
    """A step in three parts. CTC copies its lengths from the host, so only the other two can be graphs."""

    def __init__(self, workload: Recognizer, mode: str, device: str, precision: str) -> None:
        self.model, self._device, self._bf16 = Network(workload).to(device), device, precision == "bf16"
        self.graphed = device == "cuda" and mode != "eager"
        self.adam = torch.optim.AdamW(
            self.model.parameters(),
            ADAMW["learning_rate"],
            (0.9, 0.98),
            weight_decay=ADAMW["weight_decay"],
            fused=True,
            capturable=self.graphed,
        )
        self.total_loss = torch.zeros((), device=device)
        # The blocks share one compilation. The front stays eager: the compiler fails on a varying length
        # that has been divided by the stride.
        for block in self.model.blocks if mode == "compiled" else []:
            block.compile(dynamic=True)

    def _forward(self, batch: Batch) -> Any:
        features = spec_augment(batch.features, batch.frames)
        with torch.autocast(self._device, torch.bfloat16, enabled=self._bf16, cache_enabled=False):
            logits = self.model(features, (batch.frames + STRIDE - 1) // STRIDE)
        return logits.float().log_softmax(2).transpose(0, 1)

    def _ctc_gradient(self, scores: Any, batch: Batch) -> Any:
        scores, lengths = scores.detach().requires_grad_(), (batch.output_lengths, batch.letter_counts)
        loss = functional.ctc_loss(scores, batch.letters, *lengths, reduction="sum", zero_infinity=True)
        self.total_loss.add_(loss.detach())
        return torch.autograd.grad(loss / sum(batch.output_lengths), scores)[0]

    def _update(self, scores: Any, gradient: Any) -> None:
        self.adam.zero_grad()
        scores.backward(gradient)
        nn.utils.clip_grad_norm_(self.model.parameters(), ADAMW["clip_norm"], foreach=True)
        self.adam.step()

    def step(self, batch: Batch) -> None:
        scores = self._forward(batch)
        self._update(scores, self._ctc_gradient(scores, batch))

    def _captured(self, batch: Batch, pool: Any) -> Callable[[], None]:
        """Return `step` for one batch, as two graphs around the eager CTC."""
        self.step(batch)  # whatever this shape must compile or set up
        before, after = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        with _capturing(before, pool):
            scores = self._forward(batch)
        outputs, gradient = scores.detach(), torch.zeros_like(scores)
        with _capturing(after, pool):
            self._update(scores, gradient)

        def replay() -> None:
            before.replay()
            gradient.copy_(self._ctc_gradient(outputs, batch))
            after.replay()

        return replay

    def steps(self, batches: list[Batch]) -> list[Callable[[], None]]:
        """Return a call for each batch that trains on it."""
        if not self.graphed:
            return [partial(self.step, batch) for batch in batches]
        # The graphs can share their memory, because nothing in it must outlast a step.
        pool = torch.cuda.graph_pool_handle()
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            steps = [self._captured(batch, pool) for batch in batches]
        torch.cuda.synchronize()
        return steps


@contextmanager
def _capturing(graph: Any, pool: Any) -> Iterator[None]:
    """Capture on the current stream. `torch.cuda.graph` would empty the allocator's cache for each graph."""
    torch.cuda.synchronize()
    graph.capture_begin(pool)
    try:
        yield
    finally:
        graph.capture_end()


def frames_per_second(name: str, mode: str, device: str, precision: str) -> float:
    frames, epoch = _training_epoch(name, mode, device, precision)
    with products_of(mode):
        return frames / seconds_per_call(epoch, waiter(device), 1)


@lru_cache(3)  # the modes of one workload, so that later rounds do not compile again
def _training_epoch(name: str, mode: str, device: str, precision: str) -> tuple[int, Callable[[], None]]:
    prepare(mode, precision)
    torch.backends.cudnn.benchmark = False  # it would search anew for each length
    workload, random = RECOGNIZERS[name].on(device), np.random.default_rng(0)
    # They are the same in each epoch, so that compiled and graphed shapes return.
    batches = padded_batches(workload.utterances(device), workload.batch, device)
    steps = Trainer(workload, mode, device, precision).steps(batches)

    def epoch() -> None:
        for index in random.permutation(len(steps)):
            steps[index]()

    return sum(int(batch.frames.sum()) for batch in batches), epoch


def fill_compiler_cache(name: str, device: str, precision: str) -> None:
    """Compile a recogniser, so that a later process finds it in PyTorch's cache."""
    _training_epoch(name, "compiled", device, precision)[1]()


if __name__ == "__main__":
    fill_compiler_cache(*sys.argv[1:])
