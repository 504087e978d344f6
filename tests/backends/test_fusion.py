"""Ops that are fused, or that share a launch, give what they give one by one."""

import numpy as np
import pytest

from tests.devices import open_ops
from tests.host_gpu import graph_of
from tnet.backends.arguments import LayerNormState, Rows, Update
from tnet.backends.cpu.fusion import fuse_rows
from tnet.backends.cpu.kernels import activations

ROWS, WIDTH = 300, 40


def filled(ops, random, *shape):
    buffer = ops.zeros(shape)
    ops.write(random.normal(size=shape).astype(np.float32), buffer)
    return buffer


def assert_same_together_and_apart(ops, make):
    """`make` gives some buffers, and the calls of ops on them."""
    results = []
    for together in (True, False):
        buffers, calls = make(np.random.default_rng(0))
        for group in [calls] if together else [[call] for call in calls]:
            ops.record(lambda group=group: [op(*arguments) for op, *arguments in group])()
        results.append([ops.read(buffer) for buffer in buffers])
    for fused, alone in zip(*results, strict=True):
        np.testing.assert_allclose(fused, alone, rtol=1e-5, atol=1e-5)


#: What a second op reads of the buffer whose middle a first has written, and whether they may be fused.
VIEWS = {
    "the same rows": (lambda x: x[1:-1, :WIDTH], True),
    "other columns of them": (lambda x: x[1:-1, 3 : WIDTH + 3], True),
    "the rows before": (lambda x: x[:-2, :WIDTH], False),
    "the rows after": (lambda x: x[2:, :WIDTH], False),
    "rows of another length": (lambda x: x.reshape((2 * ROWS + 4, WIDTH), copy=False)[:ROWS], False),
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("writes_first", [True, False])
def test_ops_on_overlapping_views(ops, view, writes_first):
    def make(random):
        shared, x, y = (
            filled(ops, random, ROWS + 2, 2 * WIDTH),
            *(filled(ops, random, ROWS, WIDTH) for _ in "xy"),
        )
        writing = ops.activate, "tanh", x, None, shared[1:-1, :WIDTH]
        reading = ops.activate, "sigmoid", VIEWS[view][0](shared), None, y
        return (shared, y), [writing, reading] if writes_first else [reading, writing]

    assert_same_together_and_apart(ops, make)


@pytest.mark.parametrize("view", VIEWS)
def test_only_ops_whose_rows_line_up_are_fused(view):
    (read, fusable), gpu, cpu = VIEWS[view], open_ops("host"), open_ops("cpu")

    def calls(ops, activate):
        shared, x = ops.zeros((ROWS + 2, 2 * WIDTH)), ops.zeros((ROWS, WIDTH))
        return [activate("tanh", x, None, shared[1:-1, :WIDTH]), activate("tanh", read(shared), None, x)]

    launches = graph_of(gpu.record(lambda: calls(gpu, gpu.activate))).nodes
    assert len(launches) == len(fuse_rows(calls(cpu, activations.activate))) == (1 if fusable else 2)


def test_a_splice_waits_for_all_rows_of_its_input(ops):
    def make(random):
        x, y = filled(ops, random, ROWS, WIDTH), filled(ops, random, ROWS, 2 * WIDTH)
        times = np.arange(ROWS)
        reach = ops.constant(np.stack([times, times[::-1]], axis=1).astype(np.int32))
        rows = Rows(ops.constant(times[None]), reach, whole=True)
        return (x, y), [(ops.activate, "tanh", x, None, x), (ops.splice, x, rows, [-70, 70], y)]

    assert_same_together_and_apart(ops, make)


@pytest.mark.parametrize("width", [5, 96, 600])
def test_a_row_is_normalised_between_two_other_ops(ops, width):
    def make(random):
        x, y, normalized = (filled(ops, random, 37, width) for _ in range(3))
        gain, bias, scales = (filled(ops, random, length) for length in (width, width, 37))
        norm = ops.layer_norm, x, LayerNormState(gain, normalized, scales), bias, 1e-5, y
        return (y, normalized, scales), [
            (ops.activate, "tanh", x, bias, x),
            norm,
            (ops.activate, "swish", y, None, y),
        ]

    assert_same_together_and_apart(ops, make)


@pytest.mark.parametrize("seed", range(8))
def test_sums_and_updates_keep_the_order_that_their_data_needs(ops, seed):
    def make(random):
        matrices = [filled(ops, random, rows, 16) for rows in (3, 9, 2500)]
        vectors, rate = [filled(ops, random, 16) for _ in range(5)], filled(ops, random, 1)
        choices, calls = np.random.default_rng(seed), []
        for kind in choices.integers(4, size=24):
            x, (a, b, c) = matrices[choices.integers(3)], (vectors[at] for at in choices.permutation(5)[:3])
            calls.append(
                [
                    (ops.column_sums, x, a, 0.5, None, 0.01),
                    (ops.update, a, a, b, c, Update(rate, 0.1, 0.01, 0.5)),
                    (ops.update, a, a, b, None, Update(rate, 0.1, 0, 0)),
                    (ops.activate, "tanh", x, a, x),
                ][kind]
            )
        return (*matrices, *vectors), calls

    assert_same_together_and_apart(ops, make)
