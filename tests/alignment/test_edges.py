"""The silence and the echo at a word's edges belong to the pause."""

import numpy as np
import pytest

from tnet.alignment.edges import true_edges, with_true_pauses

#: In nats above the room's noise: none, a faint sound and a loud one.
LEVELS = {".": 0, "-": 3, "#": 12}


def energies(drawn):
    return np.array([[LEVELS[sign]] * 4 for sign in drawn], np.float32)


@pytest.mark.parametrize(
    ("labels", "drawn", "expected"),
    [
        ("00222334455677700", "....##########...", "....aaaaabbbbb..."),
        ("0022222222223400", "..........####..", "..........aaaa.."),
        ("2222223400000", "....####.....", "....aaaa....."),  # no pause was found at the start
        ("00223400", "........", "...aaa.."),  # the phone stays
        ("0023455566700", "..###...###..", "..aaabbbbbb.."),  # a closure inside a word
        ("0023423444400", "..######.....", "..aaaaaa....."),  # the same phone twice
        ("222334", "...###", "aaaaaa"),  # without a pause, nothing tells what is quiet
        ("00223344444400", "..--#####---..", "..aaaaaaa....."),  # a soft start is speech, and an echo is not
        ("00234556677700", "..###-------..", "..aaabbbbbbb.."),  # a faint phone is no echo
        ("0234440000055567", ".###.........###", ".aaaaa.....bbbbb"),  # perhaps the closure of a stop
    ],
)
def test_faint_frames_beside_a_pause_join_it(labels, drawn, expected):
    found = with_true_pauses(np.array(list(labels), np.int32), energies(drawn))
    assert "".join("..aaabbb"[unit] for unit in found) == expected


def test_a_hum_hides_no_fricative():
    heard = energies("." * 20)
    heard[:, 0], heard[8:12, 3] = 15, 5
    found = true_edges(np.array([0, 4.4, 15.7, 20]), np.array([True, False, True]), heard)
    assert found.tolist() == [0, 8, 12, 20]
