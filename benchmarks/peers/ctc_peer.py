"""PyTorch on the recognisers.

A step masks and pads a batch of utterances of like length, and does the forward pass, CTC, the backward
pass, clipping and fused AdamW.
"""

from collections.abc import Callable
from functools import lru_cache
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
        self.encode = self.through_blocks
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
        y = self.encode(y, inside, turns.contiguous())
        return self.top(y[0] if lengths is None else y)

    def through_blocks(self, y: Any, inside: Any, turns: Any) -> Any:
        for block in self.blocks:
            y = block(y, inside, turns)
        return y


def _masked(frames: Any, random: np.random.Generator) -> Any:
    """SpecAugment: two stretches of bands and two of time."""
    frames = frames.clone()
    for view, most in [(frames.T, 7), (frames, min(20, len(frames) // 10))] * 2:
        size = random.integers(most + 1)
        start = random.integers(len(view) - size + 1)
        view[start : start + size] = 0
    return frames


def _batches(workload: Recognizer, device: str) -> list[list[tuple[Any, Any]]]:
    """The same in each epoch, so that compiled and graphed shapes return."""
    groups: list[list[tuple[Any, Any]]] = [[]]
    for frames, letters in sorted(workload.utterances(device), key=lambda pair: len(pair[0])):
        if (len(groups[-1]) + 1) * len(frames) > workload.batch:
            groups.append([])
        groups[-1].append((torch.from_numpy(frames), torch.from_numpy(letters + 1)))
    return groups


def frames_per_second(name: str, mode: str, device: str, precision: str) -> float:
    frames, epoch = _training_epoch(name, mode, device, precision)
    with products_of(mode):
        return frames / seconds_per_call(epoch, waiter(device), 1)


@lru_cache(3)  # the modes of one workload, so that later rounds do not compile again
def _training_epoch(name: str, mode: str, device: str, precision: str) -> tuple[int, Callable[[], None]]:
    prepare(mode, precision)
    torch.backends.cudnn.benchmark = False  # it would search anew for each length
    workload, random = RECOGNIZERS[name].on(device), np.random.default_rng(0)
    model, batches = Network(workload).to(device), _batches(workload, device)
    rate, decay = ADAMW["learning_rate"], ADAMW["weight_decay"]
    adam = torch.optim.AdamW(model.parameters(), rate, (0.9, 0.98), weight_decay=decay, fused=True)
    total = torch.zeros((), device=device)
    # The front stays eager: the compiler fails on a varying length that has been divided by the stride.
    if mode == "graphed":
        model.encode = torch.compile(model.through_blocks, dynamic=True, mode="reduce-overhead")
    for block in model.blocks if mode == "compiled" else []:
        block.compile(dynamic=True)

    def epoch() -> None:
        for index in random.permutation(len(batches)):
            utterances, letters = zip(*batches[index], strict=True)
            padded = nn.utils.rnn.pad_sequence([_masked(frames, random) for frames in utterances], True)
            lengths = torch.tensor([-(-len(frames) // STRIDE) for frames in utterances])
            adam.zero_grad()
            with torch.autocast(device, torch.bfloat16, enabled=precision == "bf16", cache_enabled=False):
                logits = model(padded.to(device, non_blocking=True), lengths.to(device, non_blocking=True))
            rows, counts = logits.float().log_softmax(2).transpose(0, 1), torch.tensor([*map(len, letters)])
            targets = torch.cat(letters).to(device, non_blocking=True)
            loss = functional.ctc_loss(rows, targets, lengths, counts, reduction="sum", zero_infinity=True)
            (loss / int(lengths.sum())).backward()
            nn.utils.clip_grad_norm_(model.parameters(), ADAMW["clip_norm"], foreach=True)
            adam.step()
            total.add_(loss.detach())

    return sum(len(frames) for batch in batches for frames, _ in batch), epoch
