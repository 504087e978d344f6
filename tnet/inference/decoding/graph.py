"""The graph that the beam search walks: CTC's topology, a lexicon and an n-gram model, joined by OpenFst.

Label 0 is OpenFst's empty one, so a unit's label is its number plus 1. Marks follow the units: for backing
off, for starting another sentence, and one for each homophone at the end of a word. They keep all paths
distinct, which determinisation needs, and the topology takes them out again.
"""

import io
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise, product
from typing import Any, NamedTuple

from tnet.base.extras import import_extra
from tnet.formats.arpa import BEGIN, END, NEVER, Ngram, NgramModel
from tnet.speech.tokenizer import Tokenizer
from tnet.speech.units import SPACE

#: From a state to a state, with the labels in and out and the cost; or a final state and its cost.
Row = tuple[int, int, int, int, float] | tuple[int, float]
_BACK_OFF, _RESTART, _FIRST_WORD = 1, 2, 3  # among the words' labels
_MOST_PAIRS = 1 << 16


class Term(NamedTuple):
    """A word of the language model, or a phrase that stands in it as one."""

    words: list[str]  # none stands for any word, as the units spell it
    spellings: list[list[int]]
    bonus: float
    needs_space: bool = True  # or else the next term may follow it at once


def import_kaldi(name: str) -> Any:
    return import_extra(name, "a beam search", "'tnet[speech]'")


def _compiled(rows: Iterable[Row], sorted_by: str) -> Any:
    """Compile a graph. The first row's state is its start."""
    fst, text = import_kaldi("kaldifst"), io.StringIO()
    text.writelines(("%d %d %d %d %.5f\n" if len(row) > 2 else "%d %.5f\n") % row for row in rows)
    compiled = fst.compile(text.getvalue())
    fst.arcsort(compiled, sort_type=sorted_by)
    return compiled


def _grammar(model: NgramModel, terms: dict[str, Term], weight: float) -> Iterator[Row]:
    """Make a state for each history. Sentences may follow each other, as in a long recording."""
    labels = {name: label for label, name in enumerate(terms, _FIRST_WORD)}
    histories = dict.fromkeys(chain([(BEGIN,), ()], (ngram[:-1] for ngram in model)))
    states = {history: number for number, history in enumerate(histories)}

    def backoff(history: Ngram) -> float:
        return -weight * max(model.get(history, (0, 0))[1], NEVER)

    def reached(history: Ngram) -> tuple[int, float]:
        cost = 0.0
        while history not in states:
            history, cost = history[1:], cost + backoff(history)
        return states[history], cost

    for history, state in states.items():
        if history:
            target, cost = reached(history[1:])
            yield state, target, _BACK_OFF, 0, cost + backoff(history)
    for ngram, (probability, _) in chain(model.items(), [] if (END,) in model else [((END,), (0, 0))]):
        state, name, cost = states[ngram[:-1]], ngram[-1], -weight * probability
        if probability > NEVER and name == END:
            yield state, cost
            # Empty sentences must cost something, or the search would add them for ever.
            yield state, 0, _RESTART, 0, max(cost, 0.01, 0.01 - backoff((BEGIN,)))
        elif probability > NEVER and name in terms:
            target, skipped = reached(ngram)
            yield state, target, labels[name], labels[name], cost + skipped - terms[name].bonus


def _any_word(tokenizer: Tokenizer, label: int, opened: int) -> Iterator[Row]:
    """Spell any word, in three states: after a piece that is only a space, within it, and after it."""
    symbols, within, after = tokenizer.units.symbols, opened + 1, opened + 2
    for unit in set(range(len(symbols))) - tokenizer.silent - {tokenizer.space}:
        if symbols[unit].startswith(SPACE) or tokenizer.space is not None:
            yield 0, opened if symbols[unit] == SPACE else within, unit + 1, label, 0
        if not symbols[unit].startswith(SPACE):
            yield from ((state, within, unit + 1, 0, 0) for state in (opened, within))
    yield within, after, 0 if tokenizer.space is None else tokenizer.space + 1, 0, 0
    yield after, 0, len(symbols) + _FIRST_WORD, 0, 0


def _lexicon(tokenizer: Tokenizer, terms: dict[str, Term], marks: list[int]) -> Iterator[Row]:
    """Spell each term, with the space at its end if there is one. Add the marks in use to `marks`."""
    count, ending = len(tokenizer.units.symbols), [] if tokenizer.space is None else [tokenizer.space + 1]
    for mark in (_BACK_OFF, _RESTART):
        marks.append(count + mark)
        yield 0, 0, count + mark, mark, 0
    yield 0, 0
    homophones, last = Counter[tuple[int, ...]](), 0
    for label, term in enumerate(terms.values(), _FIRST_WORD):
        for spelling, end in product(term.spellings, [ending] if term.needs_space else [ending, []]):
            homophones[key := tuple(spelling)] += 1
            labels = [*(number + 1 for number in spelling), *end, count + _FIRST_WORD + homophones[key]]
            states = [0, *range(last + 1, last + len(labels)), 0]
            for (source, target), unit in zip(pairwise(states), labels, strict=True):
                yield source, target, unit, 0 if source else label, 0
            last = states[-2]
        if not term.words:
            yield from _any_word(tokenizer, label, last + 1)
            last += 3
    marks += range(count + _FIRST_WORD, count + _FIRST_WORD + max(homophones.values(), default=0) + 1)


def _neighbours(tokenizer: Tokenizer, terms: dict[str, Term]) -> Iterable[tuple[int, int]]:
    """List the units that can follow each other. All pairs would be millions for a large inventory."""
    if not all(term.words for term in terms.values()):
        spoken = set(range(len(tokenizer.units.symbols))) - tokenizer.silent
        return product(spoken, spoken)
    spellings = [spelling for term in terms.values() for spelling in term.spellings]
    firsts, lasts = ({spelling[end] for spelling in spellings} for end in (0, -1))
    between = [] if tokenizer.space is None else [{tokenizer.space}]
    across = [pair for sides in pairwise([lasts, *between, firsts]) for pair in product(*sides)]
    # In a large inventory, terms without a space between them must have a blank there.
    if len(lasts) * len(firsts) <= _MOST_PAIRS and not all(term.needs_space for term in terms.values()):
        across += product(lasts, firsts)
    return {*across, *(pair for spelling in spellings for pair in pairwise(spelling))}


def _topology(tokenizer: Tokenizer, neighbours: Iterable[tuple[int, int]], marks: list[int]) -> Iterator[Row]:
    """Make CTC's topology, whose state is the last frame's unit. Spare spaces count for nothing."""
    blank, space, units = tokenizer.units.blank, tokenizer.space, range(len(tokenizer.units.symbols))
    yield blank if space is None else space, 0
    for unit in units:
        yield unit, 0
        yield unit, unit, unit + 1, 0, 0
        yield from ((unit, unit, 0, mark, 0) for mark in marks)
        if unit != blank:
            yield blank, unit, unit + 1, unit + 1, 0
            yield unit, unit if unit == space else blank, blank + 1, 0, 0
    yield from ((one, other, other + 1, other + 1, 0) for one, other in neighbours if one != other)


def build_graph(tokenizer: Tokenizer, model: NgramModel, terms: dict[str, Term], weight: float) -> Any:
    """Compose the graph for the terms. `weight` multiplies the language model's log probabilities."""
    fst, marks = import_kaldi("kaldifst"), list[int]()
    lexicon = _compiled(_lexicon(tokenizer, terms, marks), "olabel")
    words = fst.compose(lexicon, _compiled(_grammar(model, terms, weight), "ilabel"))
    fst.determinize_star(words)
    fst.arcsort(words, sort_type="ilabel")
    return fst.compose(_compiled(_topology(tokenizer, _neighbours(tokenizer, terms), marks), "olabel"), words)


def terms_of(labels: Iterable[int], terms: list[Term]) -> list[Term]:
    """Give the terms that the labels on a path through the graph stand for."""
    return [terms[label - _FIRST_WORD] for label in labels]
