"""Computes attention on a GPU.

Each head of each chunk is a matrix in a stack, so cuBLAS does the products.
"""

from collections.abc import Iterator

import numpy as np

from tnet.backends.cuda.array import ALIGNMENT, DeviceArray, padded
from tnet.backends.cuda.grids import over_elements, over_rows
from tnet.backends.cuda.kernel import Argument, Launch, Stack
from tnet.backends.cuda.recorder import Recorder
from tnet.backends.ops.attention import Distances, Heads


class CudaAttention(Recorder):
    """Implements `AttentionOps` on a GPU."""

    def _stacks(self, heads: Heads, width: int, count: int) -> DeviceArray:
        """Allocate `count` stacks in one, padded to whole tiles."""
        chunks, length = heads.rows.frames.shape
        stacks: DeviceArray = heads.scratch(
            (count * chunks * heads.count, padded(length), padded(width // heads.count))
        )
        return stacks

    def _move(
        self, kernel: str, rows: DeviceArray, stacks: DeviceArray, heads: Heads, *rest: Argument
    ) -> None:
        """Copy between rows of one or three parts and their stacks. Only the queries and keys are rotated."""
        parts = stacks.shape[0] // (heads.rows.frames.shape[0] * heads.count)
        batch = (heads.rows.frames, heads.rotations if parts == 3 else None, heads.count)
        geometry = over_elements(stacks.shape if kernel == "split_heads" else rows.shape)
        self._add(Launch(f"attention.{kernel}", (rows, stacks), geometry, rows, Stack(stacks), *batch, *rest))

    def _blocks(self, heads: Heads, stack: DeviceArray) -> list[tuple[slice, slice]]:
        """Return runs of queries whose scores fit in a slice, each with the keys in its window."""
        (count, length, _), (left, right) = stack.shape, map(padded, heads.window)
        height = length
        while (
            height > ALIGNMENT and 4 * count * height * min(length, left + height + right) > self.slice_bytes
        ):
            height = padded(height // 2)
        return [
            (
                slice(low, min(length, low + height)),
                slice(max(0, low - left), min(length, low + height + right)),
            )
            for low in range(0, length, height)
        ]

    def _biases(self, heads: Heads, q: DeviceArray) -> tuple[DeviceArray | None, int]:
        """Return each query's product with the vector of each distance, and how far back those begin."""
        if not (given := heads.distances):
            return None, 0
        rows = _as_rows(q, given)
        biases = heads.scratch((rows.shape[0], given.table.shape[0]), np.float32)
        self.matmul(rows, given.table.mT, biases)
        return biases, given.before

    def _weights(
        self, heads: Heads, q: DeviceArray, k: DeviceArray, again: bool = False
    ) -> Iterator[tuple[slice, slice, DeviceArray, DeviceArray]]:
        """Yield each block's queries, keys and weights, and float32 space for as many scores.

        If there is only one, the backward pass finds its weights still there.
        """
        blocks = self._blocks(heads, q)
        if not again:
            most = (
                q.shape[0],
                *(max(span.stop - span.start for span in axis) for axis in zip(*blocks, strict=True)),
            )
            heads.saved.update(weights=heads.scratch(most), scores=heads.scratch(most, np.float32))
            heads.saved["biases"] = self._biases(heads, q)
        for queries, keys in blocks:
            weights, scores = (
                heads.saved[name][:, : queries.stop - queries.start, : keys.stop - keys.start]
                for name in ("weights", "scores")
            )
            if not again or len(blocks) > 1:
                self.matmul(q[:, queries], k[:, keys].mT, scores)
                seen = (heads.rows.frames, queries.start, keys.start, *heads.window)
                self._by_query("weigh", scores, weights, *seen, *heads.saved["biases"])
            yield queries, keys, weights, scores

    def _by_query(self, kernel: str, scores: DeviceArray, weights: DeviceArray, *rest: Argument) -> None:
        """Launch a kernel with a block of threads for each query."""
        count, queries, keys = scores.shape
        geometry = over_rows(count * queries, keys, scores)
        self._add(
            Launch(f"attention.{kernel}", (scores, weights), geometry, Stack(scores), Stack(weights), *rest)
        )

    def attend(self, x: DeviceArray, bias: DeviceArray, heads: Heads, out: DeviceArray) -> None:
        inputs, mixed = (self._stacks(heads, out.shape[1], count) for count in (3, 1))
        self._move("split_heads", x, inputs, heads, bias)
        q, k, v = heads.saved["inputs"] = _thirds(inputs)
        for queries, keys, weights, _ in self._weights(heads, q, k):
            self.matmul(weights, v[:, keys], mixed[:, queries])
        self._move("join_heads", out, mixed, heads)

    def attention_gradient(
        self, x: DeviceArray, y: DeviceArray, dy: DeviceArray, heads: Heads, out: DeviceArray
    ) -> None:
        error, errors = (self._stacks(heads, y.shape[1], count) for count in (1, 3))
        (q, k, v), (dq, dk, dv) = heads.saved["inputs"], _thirds(errors)
        self._move("split_heads", dy, error, heads, None)
        keep = len(self._blocks(heads, q)) > 1
        if keep:
            self._add(Launch("attention.clear", (errors, errors), over_elements(errors.shape), Stack(errors)))
        if given := heads.distances:
            bias_slopes = heads.scratch(heads.saved["biases"][0].shape)
        for queries, keys, weights, slopes in self._weights(heads, q, k, again=True):
            self.matmul(weights.mT, error[:, queries], dv[:, keys], keep)
            self.matmul(error[:, queries], v[:, keys].mT, slopes)
            self._by_query("weigh_back", slopes, weights)
            self.matmul(weights, k[:, keys], dq[:, queries])
            self.matmul(weights.mT, q[:, queries], dk[:, keys], keep)
            if given:
                geometry = over_rows(weights.shape[0] * weights.shape[1], weights.shape[2], slopes)
                arguments = Stack(weights), bias_slopes, queries.start, keys.start, given.before
                self._add(Launch("attention.by_distance", (slopes, weights), geometry, *arguments))
        if given:
            self.matmul(bias_slopes, given.table, _as_rows(dq, given), 1.0)
            if given.gradient is not None:
                self.matmul(bias_slopes.mT, _as_rows(q, given), given.gradient)
        self._move("join_heads", out, errors, heads)


def _as_rows(stack: DeviceArray, distances: Distances) -> DeviceArray:
    """View a stack of queries as one matrix, as wide as the table of distances."""
    count, length, width = stack.shape
    return stack.reshape((count * length, width))[:, : distances.table.shape[1]]


def _thirds(stacks: DeviceArray) -> list[DeviceArray]:
    count = stacks.shape[0] // 3
    return [stacks[start : start + count] for start in range(0, 3 * count, count)]
