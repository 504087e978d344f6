"""Shows single utterances with the network's answers."""

from collections.abc import Sequence

from tnet.inference.scoring.breakdown import Mistake
from tnet.inference.scoring.error_rates import word_pairs
from tnet.speech.tokenizer import scored_words
from tnet.training.report.drawing import table, text

_WORDS_SHOWN = 40


def worst_recordings(worst: Sequence[Mistake]) -> str:
    """Return the section that lists a classifier's worst mistakes."""
    rows = [
        (
            mistake.name,
            mistake.label,
            f"{mistake.label_probability:.1%}",
            mistake.answer,
            f"{mistake.probability:.1%}",
        )
        for mistake in worst
    ]
    heads = ("recording", "label", "its probability", "taken for", "its probability")
    return (
        "<section><h2>The worst recordings</h2><p>Listen to these: a wrong label is a common cause.</p>"
        f'<div class="scroll">{table(heads, rows, "worst")}</div></section>'
    )


def _marked(reference: str, hypothesis: str) -> list[str]:
    """Return both texts as HTML, with the words in which they differ marked."""
    pairs = word_pairs(*scored_words(reference, hypothesis))
    sides: list[list[str]] = [[], []]
    for pair in pairs[:_WORDS_SHOWN]:
        for words, word in zip(sides, pair, strict=True):
            if word:
                words.append(text(word, 60) if pair[0] == pair[1] else f"<mark>{text(word, 60)}</mark>")
    ending = " …" if len(pairs) > _WORDS_SHOWN else ""
    return [" ".join(words) + ending for words in sides]


def transcriptions(answers: Sequence[tuple[str, str]]) -> str:
    """Return the section that shows references beside a recogniser's hypotheses."""
    rows = "".join("<tr><td>{}</td><td>{}</td></tr>".format(*_marked(*pair)) for pair in answers)
    return (
        "<section><h2>Some answers</h2><p>These are the best network's own guesses, without a language "
        "model. Words that differ are marked. Whoever gets this page can read these transcripts.</p>"
        '<table class="answers">'
        f"<tr><th>transcript</th><th>answer</th></tr>{rows}</table></section>"
    )
