"""`ok` means that a transcript is right, also where there is little to learn from."""

from pathlib import Path

import numpy as np
import pytest

from tests.alignment.corpora import LEXICON, scores, sentences, write_corpus
from tests.helpers import ROOT
from tnet.alignment.acoustic_model import Calibration
from tnet.alignment.placing import Placement
from tnet.alignment.quality import LEAST_SCORE, Status, validate

SAID = sentences(16, 5, seed=7)


@pytest.fixture
def run(command, folder):
    def statuses(said, written, *flags):
        write_corpus(Path("corpus"), said, written, rate=16_000 if "--model" in flags else 8000)
        status, _, log = command("align", "corpus", "out", *flags)
        found = scores("out")
        assert status == 0 and all((score >= LEAST_SCORE) == (own == "ok") for score, own in found.values())
        return [found[str(at)][1] for at in range(len(said))], log

    return statuses


@pytest.mark.parametrize(
    ("said", "written"),
    [(SAID, SAID[1:] + SAID[:1]), (SAID, [text.split()[0] for text in SAID]), (SAID[:1], SAID[1:2])],
    ids=["off by a row", "only the first word", "one recording"],
)
def test_nothing_is_ok_if_nothing_was_learnt(run, said, written):
    statuses, log = run(said, written)
    assert Status.OK not in statuses and Status.UNSURE in statuses
    assert "hardly better than random" in log


def test_a_small_corpus_does_not_learn_its_wrong_transcripts_though_most_words_are_missing(run):
    Path("few.txt").write_text("".join(LEXICON.splitlines(keepends=True)[:3]))
    written = [SAID[at - 1] if at % 4 == 0 else text for at, text in enumerate(SAID)]
    statuses, _ = run(SAID, written, "--lexicon", "few.txt")
    assert [status == Status.OK for status in statuses] == [at % 4 != 0 for at in range(len(SAID))]


def test_one_known_word_does_not_vouch_for_many_that_any_speech_fits(run):
    written = ["bad xyz zyx xyzz", "bad cab ace xyzz"]
    statuses, _ = run(["bad cab ace deca"] * 2, written, "--model", ROOT / "tests/stored/aligner_v1.h5")
    assert statuses == [Status.UNSURE, Status.OK]


@pytest.mark.parametrize(
    ("frames", "contrast", "expected"), [(10, 0.5, Status.OK), (60, 0.5, Status.UNSURE), (60, 0.9, Status.OK)]
)
def test_only_a_keen_model_vouches_for_drawn_out_phones(frames, contrast, expected):
    places, cost = np.array([(0, 0, at) for at in range(4)]), np.full(4 * frames, 0.1, np.float32)
    placement = Placement(places, frames * np.arange(5.0), cost, np.zeros(len(cost), bool))
    assert validate([placement], Calibration(1 - contrast, 1, 10), 0).status == expected
