import kaldialign
import numpy as np

from tnet.inference.scoring.error_rates import ErrorCounts, word_pairs


def test_the_split_is_that_of_compute_wer():
    random = np.random.default_rng(1)
    for longest in [8] * 300 + [200] * 8:
        said, answered = (random.choice(list("abc"), random.integers(n, longest)).tolist() for n in (1, 0))
        counts = ErrorCounts.of(" ".join(said), " ".join(answered))
        kaldi = kaldialign.edit_distance(said, answered)
        assert (counts.substitutions, counts.deletions, counts.insertions) == tuple(
            kaldi[key] for key in ("sub", "del", "ins")
        )
        spelled = kaldialign.edit_distance(list(" ".join(said)), list(" ".join(answered)))
        assert counts.character_errors == spelled["total"]
        pairs = word_pairs(said, answered)
        assert [[each[side] for each in pairs if each[side]] for side in (0, 1)] == [said, answered]


def test_long_transcripts_with_few_errors_are_split_as_compute_wer_does():
    random = np.random.default_rng(2)
    for _ in range(20):
        reference = random.choice(list("abc"), 400).tolist()
        hypothesis = [word for word in reference for _ in range(random.choice(3, p=[0.02, 0.96, 0.02]))]
        counts = ErrorCounts.of(" ".join(reference), " ".join(hypothesis))
        kaldi = kaldialign.edit_distance(reference, hypothesis)
        assert (counts.substitutions, counts.deletions, counts.insertions) == (
            kaldi["sub"],
            kaldi["del"],
            kaldi["ins"],
        )


def test_totals_ignore_case_punctuation_and_tags():
    total = ErrorCounts()
    for pair in [("Hello, [noise] world!", "HELLO WORLD"), ("a cat", "a hat"), ("", "oh"), ("no", "")]:
        total += ErrorCounts.of(*pair)
    assert (total.utterances, total.wrong_utterances, total.word_error_rate) == (4, 3, 3 / 5)
    assert total.character_error_rate == 5 / 18
    assert total.confusions == {("cat", "hat"): 1, (None, "oh"): 1, ("no", None): 1}
