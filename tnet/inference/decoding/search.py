"""The beam search for a recogniser's words, with a language model, a lexicon and boosted phrases."""

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise
from operator import itemgetter
from typing import Any

import numpy as np

from tnet.inference.decoding.best_path import BestPath, Ending, Ids
from tnet.inference.decoding.decoder import DecodedTiers, Decoder
from tnet.inference.decoding.phrases import choose_phrases
from tnet.inference.decoding.prefixes import PAUSE, PrefixTree, TreeNode
from tnet.inference.decoding.vocabulary import SearchOptions, Vocabulary
from tnet.speech.frames import Matrix
from tnet.speech.ngrams import OTHER, History
from tnet.speech.tokenizer import PAUSE_SECONDS, Tokenizer, WordSpan
from tnet.speech.units import Units

#: A change on a path: the step before, the frame, the unit from then on, and the word that it ends, if any.
Step = list[Any]
Hypothesis = tuple[float, History, TreeNode, Step]

#: An open vocabulary tries no unit this far behind a frame's best, so it writes what is heard clearly.
_CLEAR = 7.0
_FLOOR = -50.0  # so that a path always exists, whatever the vocabulary lacks
#: For each point of the beam, so many hypotheses are kept, and so many units are tried in a frame.
_HYPOTHESES, _UNITS = 3, 3
#: In an open vocabulary, the words before can lower a word's score by no more than this.
_MOST_SURPRISE = 8.0
#: When there are too many hypotheses, the beam narrows to where the last one is, and this much more.
_SLACK = 1.0
#: The path is decided for good once it is so many frames old. That bounds the memory.
_UNDECIDED = 1000


def _steps(step: Step | None) -> Iterator[Step]:
    """Go back along a path."""
    while step:
        yield step
        step = step[0]


class BeamSearch(BestPath):
    """Finds the path that is best by the network's scores and the vocabulary's together."""

    def __init__(self, units: Units, chosen: SearchOptions) -> None:
        self._vocabulary, self._beam = Vocabulary(units, chosen), chosen.beam
        self._tree = PrefixTree(self._vocabulary, chosen)
        self._most = math.ceil(_HYPOTHESES * chosen.beam)
        #: How far behind a frame's best a unit is still tried, if that best is a blank and if it is not.
        self._reach = (_CLEAR, _CLEAR) if self._vocabulary.is_open else (0.75 * chosen.beam, 2 * chosen.beam)
        # Without probabilities of words, a sum would favour whatever can be cut into words in more ways.
        self._adds = bool(chosen.lm or units.lexicon)
        self._in_context = lru_cache(1 << 16)(self._score_in_context)
        super().__init__(self._vocabulary.tokenizer)

    def reset(self) -> None:
        super().reset()
        root = self._tree.root()
        self._hypotheses: list[Hypothesis] = [
            (0.0, self._vocabulary.model.begin, root, [None, 0, root.unit, None])
        ]
        self._heard = bytearray()  # for each frame, whether its likeliest unit writes anything
        self._undecided = np.zeros((0, len(self._is_spoken)), np.float32)  # the scores of the latest frames

    def _score_in_context(self, history: History, numbers: tuple[int, ...]) -> tuple[float, History]:
        """Give what the history adds to a term's own score. A new sentence may begin before any word."""
        vocabulary, model = self._vocabulary, self._vocabulary.model
        score, after = vocabulary.score(history, numbers)
        if history != model.begin:
            anew, other = vocabulary.score(model.begin, numbers)
            score, after = max((score, after), (anew + vocabulary.score(history, [model.end])[0], other))
        score -= vocabulary.score_alone(numbers)
        return max(score, -_MOST_SURPRISE) if vocabulary.is_open else score, after

    def _choices(self, scores: Matrix) -> list[list[tuple[int, float]]]:
        """List the units that are worth trying in each frame with their scores, the best first."""
        blank, count = self._tokenizer.units.blank, min(math.ceil(_UNITS * self._beam), scores.shape[1])
        scores = np.maximum(scores - scores.max(1, keepdims=True), _FLOOR)
        scores[:, list(self._tokenizer.silent - {blank})] = -np.inf
        reach = np.where(scores[:, [blank]] == 0, *self._reach)
        is_tried = scores >= np.maximum(np.partition(scores, -count)[:, [-count]], -reach)
        is_tried[:, blank] |= not self._vocabulary.is_open
        frames, units = np.nonzero(is_tried)
        units = units[np.lexsort((-scores[frames, units], frames))]
        choices = list(zip(units.tolist(), scores[frames, units].tolist(), strict=True))
        return [choices[first:end] for first, end in pairwise([0, *is_tried.sum(1).cumsum().tolist()])]

    def _advanced(self, choices: list[tuple[int, float]], frame: int) -> list[Hypothesis]:
        """Extend the hypotheses by one frame. They come and go sorted, so each loop can stop early."""
        hypotheses, beam, limit = self._hypotheses, self._beam, -math.inf
        if len(hypotheses) == self._most:
            beam = min(beam, hypotheses[0][0] - hypotheses[-1][0] + _SLACK)
        found: dict[tuple[History, TreeNode], Hypothesis] = {}
        for score, history, node, step in hypotheses:
            for unit, heard in choices:
                if score + heard < limit:
                    break
                arcs = node.arcs.get(unit)
                for target, gain, ending in self._tree.arcs(node, unit) if arcs is None else arcs:
                    total, after = score + heard + gain, history
                    if ending:
                        numbers = ending.term.numbers if ending.term else (OTHER,)
                        gain, after = self._in_context(history, numbers)
                        total += gain
                    if total <= limit:
                        continue
                    rival = found.get(key := (after, target))
                    if rival and rival[0] >= total:
                        last = rival[3]
                    else:
                        last = step if target is node and not ending else [step, frame, target.unit, ending]
                    if rival:  # paths that meet add up, and the likelier one stands for both
                        lesser = math.exp(-abs(total - rival[0])) if self._adds else 0
                        total = max(total, rival[0]) + math.log1p(lesser)
                    found[key] = total, after, target, last
                    if total - beam > limit:
                        limit = total - beam
        best = sorted(found.values(), key=itemgetter(0), reverse=True)[: self._most]
        while best[-1][0] < limit:
            best.pop()
        return best

    def feed(self, scores: Matrix) -> None:
        for start in range(0, len(scores), _UNDECIDED):
            block, first = self._tokenizer.with_one_blank(scores[start : start + _UNDECIDED]), self._frames
            best = block.argmax(1)
            self._heard.extend(self._is_spoken[best].tobytes())
            pauses, before = set(self._pauses(best)), None
            for frame, choices in enumerate(self._choices(block), first):
                if frame in pauses:
                    self._hypotheses = self._advanced([(PAUSE, 0.0)], frame)
                if len(choices) > 1 or choices != before:  # repeating a sure unit changes nothing
                    self._hypotheses = self._advanced(choices, frame)
                before = choices
            self._undecided = np.concatenate([self._undecided, block])
            if len(self._undecided) >= 2 * _UNDECIDED:
                self._decide(self._frames - _UNDECIDED)

    def _traced(self, last: Step, end: int) -> tuple[tuple[Ids, Matrix], list[tuple[int, Ending]]]:
        """Give the undecided part of a path up to the frame `end`: units with their scores, and endings."""
        _, frames, units, endings = zip(*reversed(list(_steps(last))), strict=True)
        path = np.repeat(units, np.diff(frames, append=end))
        scores = self._undecided[np.arange(len(path)), path]
        return (path, scores), [pair for pair in zip(frames, endings, strict=True) if pair[1]]

    def _decide(self, frame: int) -> None:
        """Take the best path as final up to a frame, and drop the hypotheses that left it before."""
        roots = [next(step for step in _steps(last) if step[1] < frame) for *_, last in self._hypotheses]
        self._hypotheses = [
            own for own, root in zip(self._hypotheses, roots, strict=True) if root is roots[0]
        ]
        block, endings = self._traced(roots[0], frame)
        self._path.append(block)
        self._endings += endings
        self._undecided = self._undecided[len(block[0]) :]
        roots[0][:] = None, frame, roots[0][2], None

    def _words(self, path: Ids, endings: Iterable[tuple[int, Ending]]) -> list[WordSpan]:
        """Leave out words in the middle of a pause. In minutes of noise, faint chances add up to a word."""
        near = round(PAUSE_SECONDS / self.shift)
        words = super()._words(path, endings)
        return [word for word in words if any(self._heard[max(word.first - near, 0) : word.end + near])]

    def _result(self, is_final: bool) -> DecodedTiers:
        def total(hypothesis: Hypothesis) -> float:
            end = self._in_context(hypothesis[1], (self._vocabulary.model.end,))[0] if is_final else 0
            return hypothesis[0] + end

        *_, last = max(self._advanced([(PAUSE, 0.0)], self._frames), key=total)
        block, endings = self._traced(last, self._frames)
        return self._tiers([*self._path, block], self._endings + endings)

    def partial(self) -> DecodedTiers:
        return self._result(is_final=False)

    def finish(self) -> DecodedTiers:
        tiers = self._result(is_final=True)
        self.reset()
        return tiers


def choose_search(units: Units, chosen: SearchOptions) -> Decoder:
    """Make the decoder that the options ask for. Phones always take a search, or they would form no words."""
    if (chosen.commands, chosen.keywords, chosen.threshold) != (None, None, None):
        return choose_phrases(units, chosen)
    if chosen.lm or chosen.lexicon or chosen.boost or chosen.closed_vocabulary or units.lexicon:
        return BeamSearch(units, chosen)
    return BestPath(Tokenizer(units))
