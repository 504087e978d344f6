"""The graph of one utterance, CTC's among them, and many graphs laid out for the graph ops."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tnet.backends.arguments import Array
from tnet.backends.ops import Ops
from tnet.backends.ops.graphs import Arcs, Graphs


@dataclass(frozen=True)
class StateGraph:
    """States that each stand for a unit, and arcs between them. Weights are logarithms; -inf forbids."""

    units: NDArray[np.integer[Any]]
    start: NDArray[np.floating[Any]]  # for each state, like `final`
    final: NDArray[np.floating[Any]]
    sources: NDArray[np.integer[Any]]  # for each arc, like `targets` and `weights`
    targets: NDArray[np.integer[Any]]
    weights: NDArray[np.floating[Any]]
    fewest_frames: int  # the length of the shortest path


def ctc_graph(labels: ArrayLike, blank: int) -> StateGraph:
    """The paths that spell `labels` once repeats are merged and blanks dropped. Label i is state 2i + 1."""
    spelt = np.asarray(labels, np.int32)
    if (spelt == blank).any():
        raise ValueError(f"the blank, unit {blank}, cannot be a label")
    units = np.full(2 * len(spelt) + 1, blank, np.int32)
    units[1::2] = spelt
    states = np.arange(len(units), dtype=np.int32)
    skips = states[1:-2:2][spelt[:-1] != spelt[1:]]  # equal neighbours need the blank between them
    sources = np.concatenate([states, states[:-1], skips])
    targets = np.concatenate([states, states[1:], skips + 2])
    start, final = np.full((2, len(units)), -np.inf, np.float32)
    start[:2] = final[-2:] = 0
    fewest = max(1, 2 * len(spelt) - 1 - len(skips))
    return StateGraph(units, start, final, sources, targets, np.zeros(len(sources), np.float32), fewest)


def _joined(parts: Iterable[NDArray[Any]], dtype: type) -> NDArray[Any]:
    return np.concatenate([np.zeros(0, dtype), *parts], dtype=dtype)


def flattened(graphs: Sequence[StateGraph]) -> Graphs:
    """The graphs end to end, in host memory."""
    bounds = np.cumulative_sum([len(graph.units) for graph in graphs], dtype=np.int64, include_initial=True)
    units, sources, targets = (
        _joined((getattr(graph, name) for graph in graphs), np.int32)
        for name in ("units", "sources", "targets")
    )
    start, final, weights = (
        _joined((getattr(graph, name) for graph in graphs), np.float32)
        for name in ("start", "final", "weights")
    )
    bases = np.repeat(bounds[:-1], [len(graph.sources) for graph in graphs])

    def grouped(own: NDArray[Any], others: NDArray[Any]) -> Arcs:
        order, counts = np.argsort(bases + own, kind="stable"), np.bincount(bases + own, minlength=len(units))
        return Arcs(np.cumulative_sum(counts, include_initial=True), others[order], weights[order])

    return Graphs(bounds, units, start, final, grouped(targets, sources), grouped(sources, targets))


def _each_vector(function: Callable[..., Array], *several: Any) -> Any:
    """`function` of the matching vectors of some `Graphs`, in a record of the same shape."""
    if not isinstance(several[0], Graphs | Arcs):
        return function(*several)
    fields = zip(*(vars(each).values() for each in several), strict=True)
    return type(several[0])(*(_each_vector(function, *matching) for matching in fields))


def upload_graphs(ops: Ops, graphs: Sequence[StateGraph]) -> Graphs:
    """The graphs on the device, for reading only."""
    uploaded: Graphs = _each_vector(ops.constant, flattened(graphs))
    return uploaded


def graph_buffers(ops: Ops, graphs: int, states: int, arcs: int) -> Graphs:
    """Room for this many graphs, states and arcs in all, so that one recorded step serves every window."""

    def room_for_arcs() -> Arcs:
        bounds = ops.zeros((states + 1,), np.int64)
        return Arcs(bounds, ops.zeros((arcs,), np.int32), ops.zeros((arcs,), np.float32))

    start, final = (ops.zeros((states,), np.float32) for _ in range(2))
    bounds, units = ops.zeros((graphs + 1,), np.int64), ops.zeros((states,), np.int32)
    return Graphs(bounds, units, start, final, room_for_arcs(), room_for_arcs())


def write_graphs(ops: Ops, graphs: Graphs, out: Graphs) -> None:
    """Put `flattened` graphs at the start of `graph_buffers`."""

    def write(values: NDArray[Any], buffer: Array) -> None:
        if len(values) > buffer.shape[0]:
            raise ValueError(f"the graphs need {len(values)} places in a buffer of {buffer.shape[0]}")
        if len(values):
            ops.write(values, buffer[: len(values)])

    _each_vector(write, graphs, out)
