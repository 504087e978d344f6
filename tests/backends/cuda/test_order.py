"""The order within a step's graph: all that the data needs, and little more."""

import re
from collections import Counter

import numpy as np
import pytest

from tests.devices import open_ops
from tests.helpers import ROOT, layer, make_network, one_pass, utterances
from tests.host_gpu import cupy, graph_of
from tnet.backends.arguments import Rows
from tnet.backends.cuda.grids import ONE_THREAD
from tnet.backends.cuda.kernel import Launch
from tnet.backends.cuda.scheduling.lanes import schedule
from tnet.backends.cuda.scheduling.work import Work
from tnet.backends.ops.graphs import Trellis
from tnet.engine.graphs import ctc_graph, upload_graphs
from tnet.engine.optimizers.adamw import AdamW
from tnet.engine.optimizers.base import Rule


def test_an_array_counts_as_written_unless_the_kernel_declares_it_const():
    step, rates, rate = (open_ops("host").zeros((1,), kind) for kind in (np.int64, np.float32, np.float32))
    launch = Launch("update.advance", (rate, rate), ONE_THREAD, step, rates, rate)
    assert (launch.reads, launch.writes) == ([rates], [step, rate])


def test_no_other_code_hands_out_addresses():
    """An array that a kernel reaches by a bare address must be added to its launch's `reads` or `writes`."""
    found = {
        path.stem
        for path in ROOT.glob("tnet/backends/cuda/**/*.py")
        if re.search(r"\.(address|as_matrix|as_stack|data\.ptr)\b", path.read_text())
    }
    assert found == {"array", "cublas", "gpu", "kernel", "nccl", "products"}


@pytest.mark.parametrize("seed", range(20))
def test_work_that_shares_an_element_keeps_its_order(seed):
    random, buffer, recorded, masks = np.random.default_rng(seed), open_ops("host").zeros((9, 11)), [], []
    for _ in range(40):
        parts = [
            tuple(slice(at, at + random.integers(1, 4)) for at in random.integers(9, size=2)) for _ in "rw"
        ]
        recorded.append(Work([buffer[parts[0]]], [buffer[parts[1]]]))
        recorded[-1].background = random.random() < 0.3
        masks.append(np.zeros((2, 9, 11), bool))
        masks[-1][0][parts[0]] = masks[-1][1][parts[1]] = True
    scheduled, last, earlier = schedule(recorded), {}, {}
    for work, lane, waits in scheduled:
        awaited = {scheduled[place].work for place in waits} | last.get(lane, set())
        earlier[work], last[lane] = awaited.union(*map(earlier.get, awaited)), {work}
    for index, (read, written) in enumerate(masks):
        for before, (was_read, was_written) in enumerate(masks[:index]):
            if ((read | written) & was_written | written & was_read).any():
                assert recorded[before] in earlier[recorded[index]]


def training_graph(monkeypatch, entries, shape):
    ops, graphs, frames = open_ops("host"), [], shape[0] * shape[1]
    monkeypatch.setattr(cupy.Graph, "launch", lambda graph: graphs.append(graph))
    network = make_network(4, [*entries, layer("linear", units=3), "softmax"])
    data = utterances([shape[1]] * shape[0], features=np.zeros((frames, 4)), labels=np.zeros(frames, int))
    one_pass(ops, network, data, shape, Rule(1, momentum=0.9))
    return max(graphs, key=lambda graph: len(graph.nodes))


def test_a_second_lstm_or_direction_adds_little_to_the_longest_chain(monkeypatch):
    one, both = layer("lstm", cells=8), layer("lstm", cells=8, bidirectional=True)
    alone, stacked, two_way = (
        training_graph(monkeypatch, entries, (8, 20)).longest_chain()
        for entries in ([one], [one, one], [both])
    )
    assert max(stacked, two_way) < 1.35 * alone  # one after the other, they would double it


def kernels_of(graph):
    return Counter(node.work.kernel for node in graph.nodes)


def test_small_layers_share_one_launch_for_their_sums_and_one_for_their_updates(monkeypatch):
    kernels = kernels_of(training_graph(monkeypatch, [layer("linear", units=5), "sigmoid"] * 3, (32, 1)))
    assert (kernels["column_sums_jobs"], kernels["update_jobs"]) == (1, 1)


@pytest.mark.parametrize(("block", "launches", "chain"), [("conformer", 56, 43), ("tdnnf", 22, 18)])
def test_launches_of_one_more_block(monkeypatch, folder, block, launches, chain):
    """With AdamW and clipping, whose launches must not grow with the parameters."""
    graphs = []
    monkeypatch.setattr(cupy.Graph, "launch", lambda graph: graphs.append(graph))

    def largest_graph(blocks):
        network = make_network(16, [layer(block, blocks=blocks), layer("linear", units=3), "softmax"])
        data = utterances([16] * 2, features=np.zeros((32, 16)), labels=np.zeros(32, int))
        one_pass(open_ops("host"), network, data, (2, 16), Rule(1, clip_norm=5), optimizer=AdamW)
        return max(graphs, key=lambda graph: len(graph.nodes))

    few, more = largest_graph(2), largest_graph(3)
    assert len(more.nodes) - len(few.nodes) <= launches
    assert more.longest_chain() - few.longest_chain() <= chain
    assert [kernels_of(more)[name] for name in ("sum_squares_jobs", "clip_factor", "adam_update_jobs")] == [
        1
    ] * 3


def test_ctcs_two_recursions_run_side_by_side():
    ops = open_ops("host")
    rows = Rows(ops.zeros((1, 4), np.int64), ops.zeros((4, 2), np.int32))
    cells, results = ops.zeros((4, 3), np.float64), ops.zeros((1,), np.float64)
    trellis = Trellis(
        upload_graphs(ops, [ctc_graph([1], 0)]), ops.zeros((1,), np.int64), rows, cells, results
    )
    graph = graph_of(ops.record(lambda: ops.forward_backward(ops.zeros((4, 2)), trellis, ops.zeros((4, 2)))))
    assert (len(graph.nodes), graph.longest_chain()) == (3, 2)


@pytest.mark.parametrize("wrong", [{"rates": np.float64}, {"step": np.int32}])
def test_an_array_of_the_wrong_type_is_refused(wrong):
    kinds = {"step": np.int64, "rates": np.float32, "rate": np.float32} | wrong
    step, rates, rate = (open_ops("host").zeros((1,), kind) for kind in kinds.values())
    with pytest.raises(TypeError, match=r"of update\.advance is no Matrix"):
        Launch("update.advance", (rate, rate), ONE_THREAD, step, rates, rate)


def test_a_whole_number_is_refused_for_a_real_one():
    x = open_ops("host").zeros((1,))
    with pytest.raises(TypeError, match=r"argument 2 of elementwise\.clamp is no double"):
        Launch("elementwise.clamp", (x, x), ONE_THREAD, x, x, 0, 1.0)
