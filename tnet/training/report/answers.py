"""Single utterances with what the network made of them."""

from collections.abc import Sequence

from tnet.inference.scoring.breakdown import Mistake
from tnet.inference.scoring.error_rates import word_pairs
from tnet.speech.tokenizer import scored_words
from tnet.training.report.drawing import table, text

_WORDS_SHOWN = 40


def worst_recordings(worst: Sequence[Mistake]) -> str:
    rows = [
        (each.name, each.label, f"{each.label_probability:.1%}", each.answer, f"{each.probability:.1%}")
        for each in worst
    ]
    heads = ("recording", "label", "its probability", "taken for", "its probability")
    return (
        "<section><h2>The worst recordings</h2><p>Listen to these: a wrong label is a common cause.</p>"
        f'<div class="scroll">{table(heads, rows, "worst")}</div></section>'
    )


def _marked(reference: str, hypothesis: str) -> list[str]:
    """Both texts, with the words in which they differ marked."""
    pairs = word_pairs(*scored_words(reference, hypothesis))
    return [
        " ".join(
            text(word, 60) if pair[0] == pair[1] else f"<mark>{text(word, 60)}</mark>"
            for pair in pairs[:_WORDS_SHOWN]
            if (word := pair[side])
        )
        + " …" * (len(pairs) > _WORDS_SHOWN)
        for side in (0, 1)
    ]


def transcriptions(answers: Sequence[tuple[str, str]]) -> str:
    rows = "".join("<tr><td>{}</td><td>{}</td></tr>".format(*_marked(*each)) for each in answers)
    return (
        "<section><h2>Some answers</h2><p>These are the best network's own guesses, without a language "
        "model. Words that differ are marked. Whoever gets this page can read these transcripts.</p>"
        '<table class="answers">'
        f"<tr><th>transcript</th><th>answer</th></tr>{rows}</table></section>"
    )
