"""The scratch space that plans share."""

import numpy as np
import pytest

from tests.devices import open_ops
from tnet.backends.arena import Arena


def plan(arena, rows, extra=False):
    """Buffers of a few widths, one of them with padding on a GPU."""
    arena.begin()
    widths = [8] * extra + [64, 256, 64, 27] * 40
    return [arena.take((rows, width)) for width in widths]


@pytest.mark.parametrize("device", ["cpu", "host"])
def test_ever_larger_plans_take_little_more_than_the_largest_alone(device):
    alone, grown = Arena(open_ops(device)), Arena(open_ops(device))
    plan(alone, 320)
    for rows in range(256, 321, 8):
        plan(grown, rows, extra=rows % 16 > 0)
    assert grown.allocated <= 1.2 * alone.allocated


def test_a_plans_buffers_do_not_meet_and_padding_stays_zero(ops):
    arena = Arena(ops)
    for rows in (16, 8, 24):
        buffers = plan(arena, rows)[:12]
        for number, buffer in enumerate(buffers):
            ops.write(np.full(buffer.shape, number + 1, np.float32), buffer)
        assert [np.unique(ops.read(buffer)).tolist() for buffer in buffers] == [[n + 1] for n in range(12)]
    odd, product = buffers[3], ops.zeros((24, 24))
    ops.record(lambda: ops.matmul(odd, odd.mT, product))()  # which a GPU runs over the padding
    assert (ops.read(product) == 27 * 4**2).all()
