"""Forward-backward and Viterbi, against every path spelt out and against PyTorch's CTC."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.special import log_softmax, logsumexp

from tests.devices import open_ops
from tnet.backends.arguments import Rows
from tnet.backends.cpu.ops import CpuOps
from tnet.backends.ops.graphs import Trellis
from tnet.engine.graphs import StateGraph, ctc_graph, flattened, graph_buffers, upload_graphs, write_graphs


class Batch:
    """Each utterance's scores in a chunk, after `lead` rows of padding. Padding holds NaN."""

    def __init__(self, ops, scores, graphs, chosen=None, lead=0, states=None, dtype=np.float32):
        self.ops, self.spans = ops, [slice(lead, lead + len(each)) for each in scores]
        chunks, length, units = len(scores), lead + max(map(len, scores)) + 1, scores[0].shape[1]
        frames, padded = np.full((chunks, length), -1), np.full((chunks, length, units), np.nan, np.float32)
        for chunk, span in enumerate(self.spans):
            frames[chunk, span], padded[chunk, span] = 3 * np.arange(len(scores[chunk])), scores[chunk]
        self.padding, rows = frames < 0, chunks * length
        self.scores, self.occupancy = ops.zeros((rows, units), dtype), ops.zeros((rows, units), np.float32)
        ops.write(padded.reshape(rows, units), self.scores)
        ops.write(np.ones((rows, units), np.float32), self.occupancy)
        self.path = ops.zeros((rows,), np.int32)
        self.trellis = Trellis(
            upload_graphs(ops, graphs),
            ops.constant(np.array(range(chunks) if chosen is None else chosen)),
            Rows(ops.constant(frames), None),
            ops.zeros((rows, states or max(len(graph.units) for graph in graphs)), np.float64),
            ops.zeros((chunks,), np.float64),
        )

    def _run(self, op, out, on_padding):
        self.ops.record(lambda: op(self.scores, self.trellis, out))()
        values = self.ops.read(out).reshape(*self.padding.shape, *out.shape[1:])
        assert (values[self.padding] == on_padding).all()
        parts = [each[span] for each, span in zip(values, self.spans, strict=True)]
        return self.ops.read(self.trellis.log_likelihoods), parts

    def summed(self):
        return self._run(self.ops.forward_backward, self.occupancy, 0)

    def best(self):
        return self._run(self.ops.viterbi, self.path, -1)


def noise(seed, lengths, units, spread=2):
    random = np.random.default_rng(seed)
    return [log_softmax(spread * random.normal(size=(n, units)), 1).astype(np.float32) for n in lengths]


def random_graph(random, states=4):
    sources, targets = np.nonzero(random.random((states, states)) < 0.6)
    start, final = np.where(random.random((2, states)) < 0.7, random.normal(size=(2, states)), -np.inf)
    weights = random.normal(size=len(sources))
    return StateGraph(random.integers(3, size=states), start, final, sources, targets, weights, 1)


def every_path(graph, scores):
    arcs = np.full((len(graph.units),) * 2, -np.inf)
    arcs[graph.sources, graph.targets] = graph.weights
    paths = np.array(list(product(range(len(graph.units)), repeat=len(scores))))
    along = arcs[paths[:, :-1], paths[:, 1:]].sum(1) + scores[np.arange(len(scores)), graph.units[paths]].sum(
        1
    )
    return paths, graph.start[paths[:, 0]] + along + graph.final[paths[:, -1]]


def test_any_graph_agrees_with_every_path_spelt_out(ops):
    random, scores = np.random.default_rng(1), noise(0, [5, 1, 6, 2, 4, 6], 3)
    graphs, chosen = [random_graph(random) for _ in range(4)], [2, 0, 3, 3, 1, 0]
    batch = Batch(ops, scores, graphs, chosen, lead=2)
    totals, occupancies = batch.summed()
    cells = ops.read(batch.trellis.cells).reshape(len(scores), -1, 4)
    bests, found = batch.best()
    for chunk, graph in enumerate(graphs[index] for index in chosen):
        paths, weights = every_path(graph, scores[chunk])
        shares = np.exp(weights - logsumexp(weights))
        of_states = np.tensordot(shares, np.eye(4)[paths], 1)
        np.testing.assert_allclose(
            [totals[chunk], bests[chunk]], [logsumexp(weights), weights.max()], atol=1e-5
        )
        np.testing.assert_allclose(cells[chunk, batch.spans[chunk]], of_states, atol=1e-5)
        np.testing.assert_allclose(occupancies[chunk], of_states @ np.eye(3)[graph.units], atol=1e-5)
        assert found[chunk].tolist() == paths[weights.argmax()].tolist()


@pytest.mark.parametrize("blank", [0, 17, 39])
def test_ctc_agrees_with_pytorch(ops, blank):
    torch = pytest.importorskip("torch")
    random, letters = np.random.default_rng(blank), np.delete(np.arange(40), blank)
    labels = [random.choice(letters[:size], count) for size, count in [(39, 45), (2, 9), (1, 0), (39, 1)]]
    logits = noise(blank, [600, 30, 7, 1], 40, spread=4)
    totals, occupancies = Batch(ops, logits, [ctc_graph(each, blank) for each in labels]).summed()
    for own, spelt, total, occupancy in zip(logits, labels, totals, occupancies, strict=True):
        x = torch.tensor(own, dtype=torch.float64, requires_grad=True)
        loss = torch.nn.functional.ctc_loss(x, torch.tensor(spelt), [len(x)], [len(spelt)], blank, "sum")
        loss.backward()
        assert -total == pytest.approx(loss.item(), abs=1e-4)
        np.testing.assert_allclose(np.exp(own) - occupancy, x.grad, atol=1e-4)


@pytest.mark.parametrize(("labels", "frames"), [([1, 1, 2], 4), ([1, 2, 1], 3), ([2, 2, 2], 5), ([], 1)])
def test_ctc_needs_a_blank_between_equal_units(ops, labels, frames):
    graph = ctc_graph(labels, 0)
    totals, _ = Batch(ops, noise(0, [frames - 1, frames], 3), [graph], [0, 0]).summed()
    assert graph.fewest_frames == frames and np.isfinite(totals).tolist() == [False, True]


def test_an_empty_transcript_is_all_blanks(ops):
    scores = noise(0, [9], 3)
    totals, occupancies = Batch(ops, scores, [ctc_graph([], 2)]).summed()
    assert totals[0] == pytest.approx(scores[0][:, 2].sum())
    np.testing.assert_allclose(occupancies[0], [[0, 0, 1]] * 9, atol=1e-6)


def test_the_blank_is_no_label():
    with pytest.raises(ValueError, match="cannot be a label"):
        ctc_graph([1, 2], 2)


def test_chunks_with_no_path_or_no_graph_count_for_nothing_and_leave_the_others_alone(ops):
    scores, graphs = noise(0, [3, 8, 8, 8], 3), [ctc_graph([1, 1, 2], 0), ctc_graph([1, 2] * 2, 0)]
    batch = Batch(ops, scores, graphs, [0, -1, 1, 0], states=7)  # the second graph has 9 states
    alone = Batch(ops, scores[3:], graphs[:1])
    for run, nothing in ((Batch.summed, 0), (Batch.best, -1)):
        (totals, rows), (total, own) = run(batch), run(alone)
        assert totals.tolist() == [-np.inf, 0, -np.inf, total[0]] and np.isfinite(total[0])
        assert (np.concatenate(rows[:3]) == nothing).all() and (rows[3] == own[0]).all()


def test_scores_that_have_diverged_are_not_taken_for_a_missing_path(ops):
    scores = noise(0, [8], 3)
    scores[0][4] = np.nan
    assert np.isnan(Batch(ops, scores, [ctc_graph([1, 2], 0)]).summed()[0][0])


@pytest.mark.parametrize("device", ["host", "cuda"])
def test_more_states_than_threads_and_scores_in_bfloat16(device):
    ops, graphs = open_ops(f"{device}-bf16"), [ctc_graph([1, 2] * 135, 0)]
    scores = [np.round(4 * each) / 4 for each in noise(0, [280], 3)]  # bfloat16 holds these exactly
    on_gpu, on_cpu = Batch(ops, scores, graphs, dtype=ops.dtype), Batch(CpuOps(), scores, graphs)
    for run in (Batch.summed, Batch.best):
        for got, expected in zip(run(on_gpu), run(on_cpu), strict=True):
            np.testing.assert_allclose(got, expected, atol=1e-4)


def test_any_number_of_threads_gives_the_same_bits():
    scores, graphs = noise(0, [200] * 9, 5), [ctc_graph([1, 2, 3, 4] * n, 0) for n in range(9)]
    one, three = (Batch(CpuOps(threads), scores, graphs).summed() for threads in (1, 3))
    assert (one[0] == three[0]).all() and np.array_equal(one[1], three[1])


def test_one_program_serves_graphs_that_are_written_later(ops):
    scores, windows = noise(0, [8, 6], 3), [[[1, 2, 1], [2]], [[], [1, 1]]]
    batch = Batch(ops, scores, [ctc_graph([], 0)], states=7)
    trellis = replace(batch.trellis, graphs=graph_buffers(ops, 2, 10, 22))
    program = ops.record(lambda: ops.forward_backward(batch.scores, trellis, None))
    for window in windows:
        graphs = [ctc_graph(labels, 0) for labels in window]
        write_graphs(ops, flattened(graphs), trellis.graphs)
        program()
        assert (ops.read(trellis.log_likelihoods) == Batch(ops, scores, graphs).summed()[0]).all()
    with pytest.raises(ValueError, match="in a buffer of 10"):
        write_graphs(ops, flattened([ctc_graph([1] * 5, 0)]), trellis.graphs)


def test_buffers_of_the_wrong_shape_are_refused(ops):
    batch = Batch(ops, noise(0, [4], 3), [ctc_graph([1], 0)])
    with pytest.raises(ValueError, match="occupancy must be"):
        ops.record(lambda: ops.forward_backward(batch.scores, batch.trellis, ops.zeros((5, 2), np.float32)))
