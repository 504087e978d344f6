"""What the network is given to learn from."""

from types import SimpleNamespace

import numpy as np

from tests.devices import open_ops
from tnet.alignment.gaussian_stage import trusted_labels
from tnet.engine.hmm.search import Search
from tnet.engine.hmm.topology import Topology


def test_a_passage_in_which_a_state_swallows_speech_is_not_learnt():
    def kept(*lengths):
        """The observations are the scores themselves: of a pause, the filler and one phone's states."""
        observations = [10 * np.eye(5, dtype=np.float32).repeat(stays, 0) for stays in lengths]
        graphs = [Topology(1).hmm([[([0], 0.0)]]).graph] * len(lengths)
        search, norm = Search(open_ops("cpu")), SimpleNamespace(energies=lambda scores: 10 - scores[:, :1])
        return sorted(trusted_labels(search, observations, graphs, lambda scores: scores, norm))

    usual, long_pause, slow = (5, 0, 4, 4, 4), (200, 0, 4, 4, 4), (5, 0, 4, 60, 4)
    assert kept(usual, slow, long_pause, usual) == [0, 2, 3]
    assert kept(slow, slow, slow, (5, 0, 4, 300, 4)) == [0, 1, 2]
