import numpy as np
import pytest

from tnet.inference.windows import WindowedUtterance, WindowSize


def through(windows, pieces):
    return np.concatenate([*map(windows.feed, pieces), windows.finish()])


@pytest.mark.parametrize("blank", [0, None])
@pytest.mark.parametrize("stride", [1, 4])
@pytest.mark.parametrize("frames", [0, 5, 159, 160, 161, 256, 257, 999])
def test_every_output_comes_once(stride, frames, blank):
    features = np.arange(frames, dtype=np.float32)[:, None]
    windows = WindowedUtterance(
        lambda rows: rows[::stride].copy(), 1, WindowSize(160, 32), stride, 1, stride, blank
    )
    for _ in range(2):
        np.testing.assert_array_equal(through(windows, np.array_split(features, 7)), features[::stride])


@pytest.mark.parametrize("seed", range(5))
def test_no_unit_is_lost_or_doubled_where_windows_disagree_on_its_time(seed):
    random, path = np.random.default_rng(seed), np.zeros(3000, int)
    places = np.cumsum(random.integers(4, 12, 250))
    path[places] = units = random.integers(1, 4, 250)
    shifts = iter([-1, 1] * 99)

    def run(window):
        return np.eye(4, dtype=np.float32)[np.roll(window, next(shifts))] * 9 - 9

    heard = through(WindowedUtterance(run, 4, WindowSize(80, 20), 1, blank=0), [path]).argmax(1)
    assert heard[heard > 0].tolist() == units.tolist()
