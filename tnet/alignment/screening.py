"""Which transcripts to learn from, and whether anything can be learnt from them.

A model learns a small corpus by heart, wrong transcripts included. So each passage is judged by Gaussians
that were fitted to the others.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from tnet.alignment.acoustic_model import AcousticModel, Calibration, Passage, decoys
from tnet.backends.ops import Ops
from tnet.engine.hmm.flat_start import Labels
from tnet.engine.hmm.gaussians import Gaussians, moments
from tnet.engine.hmm.topology import Pronunciations, Topology

_FOLDS, _DECOYS_A_FOLD = 5, 16
_NEAR = 3  # words to either side, in the order of length
_CHANCE = 0.3  # by how much one passage's fit may stray
#: A passage is learnt if it has this share of a good fit. The fewer the frames, the more is learnt by heart.
_FRAMES, _LEAST_SHARES = (20_000, 50_000, 200_000), (0.65, 0.45, 0.3)
#: About one wrong transcript in so many has less than this share. Where such abound, the bar is raised.
_WRONG_FOR_EACH, _PLAINLY_WRONG = 3, 0.25


def _least_fit(fits: NDArray[np.float64], frames: int) -> float:
    good = np.quantile(fits, 0.75)
    wrong = min(1.0, _WRONG_FOR_EACH * float(np.mean(fits < _PLAINLY_WRONG * good)))
    above_wrong = np.quantile(fits, wrong)
    return float(
        np.clip(above_wrong, np.interp(frames, _FRAMES, _LEAST_SHARES) * good, _LEAST_SHARES[0] * good)
    )


def _with_other_words(passages: Sequence[Passage], words: Sequence[Pronunciations]) -> list[Passage]:
    """Replace each word by another of about its length. The `words` differ, and are sorted by length."""
    random, lengths = np.random.default_rng(0), [len(word[0][0]) for word in words]

    def other(word: Pronunciations) -> Pronunciations:
        length = len(word[0][0])
        at = int(random.integers(bisect_left(lengths, length), bisect_right(lengths, length)))
        near = [found for found in words[max(0, at - _NEAR) : at + _NEAR + 1] if found[0] != word[0]]
        return near[random.integers(len(near))] if near else [(word[0][0][::-1], 0.0)]

    return [passage._replace(words=list(map(other, passage.words))) for passage in passages]


def screened(
    ops: Ops, topology: Topology, passages: Sequence[Passage], labels: Mapping[int, Labels]
) -> tuple[list[int], float]:
    """Choose among the labelled passages. Also give a cautious `Calibration.contrast` of all passages."""
    statistics = np.zeros((_FOLDS, topology.units, 2 * passages[0].observations.shape[1] + 1))
    for at, own in labels.items():
        units, places = np.unique(own, return_inverse=True)
        shares = np.eye(len(units), dtype=np.float32)[:, places]
        statistics[at % _FOLDS, units] += shares @ moments(passages[at].observations)
    distinct = {tuple(word[0][0]): word for passage in passages for word in passage.words}
    words = [distinct[phones] for phones in sorted(distinct, key=len)]
    right, wrong, others = np.empty((len(passages), 2)), [], []
    for fold, unseen in enumerate(statistics[: len(passages)]):
        model = AcousticModel(ops, topology, Gaussians.single(statistics.sum(0) - unseen), Calibration())
        judged = passages[fold::_FOLDS]
        right[fold::_FOLDS] = model.losses(judged)
        some = judged[:: len(judged) // _DECOYS_A_FOLD + 1]
        wrong.append(model.losses(decoys(some)))
        others.append(model.losses(_with_other_words(some, words)))
    usual = Calibration.of(right, np.concatenate(wrong))
    fits = 1 - right[:, 0] / usual.wrong
    judged_fits = fits[np.isfinite(fits)]
    least = _least_fit(judged_fits, sum(map(len, labels.values()))) if len(judged_fits) else 0
    kept = [at for at in sorted(labels) if not fits[at] < least]
    # Under wrong transcripts, a model may still learn what words in general sound like, and beat the decoys.
    contrast = min(usual.contrast, Calibration.of(right, np.concatenate(others)).contrast)
    return kept or sorted(labels), contrast - _CHANCE / len(passages) ** 0.5
