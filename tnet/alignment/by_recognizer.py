"""Aligning a corpus with any recogniser, and judging its transcripts by what that hears."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from tnet.alignment.cutting import loose_cuts
from tnet.alignment.loose import Found, Matcher, Role, find
from tnet.alignment.preparation import PreparedCorpus, PreparedUtterance
from tnet.alignment.quality import LEAST_SCORE, Quality, Status, worst_span
from tnet.alignment.refining import Heard, Refiner
from tnet.alignment.results import Aligned, Stretch, assembled
from tnet.alignment.script import Pronouncer, Way
from tnet.backends.ops import Ops
from tnet.base.spill import Spill
from tnet.components.network import Network
from tnet.corpus.extractor import feature_stream
from tnet.engine.hmm.search import Search
from tnet.engine.hmm.topology import BREAK, FILLER, FIRST_PHONE, PAUSE, SILENT, UNKNOWN, Topology
from tnet.inference.encoder import open_extractor
from tnet.inference.forward import ForwardPass
from tnet.inference.results import lead_of, units_of
from tnet.speech.frames import Matrix
from tnet.speech.text import is_tag
from tnet.speech.tokenizer import Tokenizer
from tnet.speech.types import Interval
from tnet.speech.units import SPACE

TIERS = ("words",)
_KEPT_UNITS = 12  # of each output. The others are simply wrong.
#: A unit is wholly wrong once it lies this share of the way from an output's best unit to its median one.
_WRONG_SHARE = 0.7
_OTHER_COST = 0.5  # of a unit that is heard in speech without text
_LETTER_FRAMES = 5.0  # the wrong frames of an aligner that a wrong letter counts for
_MOST_COST, _SPAN_COST, _WRONG_UNITS = 0.3, 0.3, 5.0

#: For each output: 0 under right words, 1 under wrong ones, -1 for speech without text, and NaN for blanks.
Costs = NDArray[np.float32]


def _unaccented(word: str) -> str:
    return "".join(sign for sign in unicodedata.normalize("NFD", word) if not unicodedata.combining(sign))


class CtcUnits:
    """A recogniser's units as the phones of an HMM with one state each. Blanks and spaces are its pause."""

    def __init__(self, network: Network) -> None:
        self.tokenizer = Tokenizer(units := units_of(network))
        spaces = {unit for unit, symbol in enumerate(units.symbols) if symbol == SPACE}
        self._mute = sorted(self.tokenizer.silent | spaces)
        self.topology = Topology(len(units.symbols), states=1)
        lengths = [len(symbol.removeprefix(SPACE)) for symbol in units.symbols]
        self.weight = _LETTER_FRAMES * (float(np.mean(lengths)) if units.pieces else 1)

    def look_up(self, word: str) -> list[Way]:
        """Give a word's units with the blanks that may stand between them, and must between equal ones."""
        spellings = self.tokenizer.spellings
        found = [] if is_tag(word) else spellings(word) or spellings(_unaccented(word))
        ways = []
        for units in filter(None, ([unit for unit in way if unit not in self._mute] for way in found)):
            later = (((SILENT if unit == last else BREAK), unit) for last, unit in pairwise(units))
            ways.append(Way((word,), (), [units[0], *(phone for pair in later for phone in pair)]))
        return ways or [Way((word,), (), [UNKNOWN])]

    def missing(self, words: Counter[str]) -> Counter[str]:
        lacks = (word for word in words if not is_tag(word) and self.look_up(word)[0].phones == [UNKNOWN])
        return Counter({word: words[word] for word in lacks})

    def condensed(self, outputs: Matrix) -> Matrix:
        """Keep of each output the pause's cost, and the best units with theirs, to spare memory."""
        best = outputs.max(1, keepdims=True)
        spread = np.maximum(best - np.median(outputs, 1, keepdims=True), 1e-3)
        costs = np.minimum((best - outputs) / (_WRONG_SHARE * spread), 1)
        pause, costs[:, self._mute] = costs[:, self._mute].min(1), 1
        units = costs.argsort(1)[:, :_KEPT_UNITS]
        return np.column_stack([pause, units, np.take_along_axis(costs, units, 1)]).astype(np.float32)

    def scores(self, condensed: Matrix) -> Matrix:
        found = np.ones((len(condensed), self.topology.units), np.float32)
        units, costs = np.split(condensed[:, 1:], 2, axis=1)
        np.put_along_axis(found, FIRST_PHONE + units.astype(int), costs, 1)
        found[:, PAUSE], found[:, FILLER] = condensed[:, 0], _OTHER_COST * condensed[:, 0]
        return found * np.float32(-self.weight)


def _outputs(
    ops: Ops, network: Network, spelling: CtcUnits, prepared: PreparedCorpus, shift: float
) -> Spill[int, Matrix]:
    assert network.audio
    found, features = (
        Spill[int, Matrix](),
        feature_stream(prepared.corpus, open_extractor(ops, network.audio)),
    )
    forward = ForwardPass(ops, network, True, blank=sorted(spelling.tokenizer.silent))
    with prepared.progress("listening") as bar:
        for _, blocks in forward(features.batched()):
            rows = [spelling.condensed(np.zeros((0, network.output_width), np.float32))]
            for block in blocks:
                rows.append(spelling.condensed(block))
                bar.update(len(block) * shift)
            found[len(found)] = np.concatenate(rows)
    return found


def _judge(evidence: Sequence[Costs], unplaced: int) -> Quality:
    costs = np.concatenate(evidence)
    outputs = np.flatnonzero(np.isfinite(costs))
    is_other, costs = costs[outputs] < 0, abs(costs[outputs])
    if is_other.all():
        return Quality(0, Status.MISMATCH if unplaced else Status.UNCHECKED)
    gathered, span = worst_span(costs.astype(float) - _SPAN_COST)
    allowed = _WRONG_UNITS * (1 + np.log10(max(1, len(costs) / 200)))
    score = min(
        np.interp(costs.mean(), [0, _MOST_COST, 1], [1, LEAST_SCORE, 0]),
        allowed / (allowed + gathered),
        LEAST_SCORE / (1 + unplaced) if unplaced else 1,
    )
    if score >= LEAST_SCORE:
        status = Status.OK
    elif costs[~is_other].mean() > _MOST_COST / 2:
        status = Status.MISMATCH
    elif unplaced:
        status = Status.EXCESS
    else:
        status = Status.PARTIAL if 4 * is_other[span].sum() > len(is_other[span]) else Status.MISMATCH
    return Quality(float(score), status)


class _Listener:
    """Finds the words of utterances among a recogniser's outputs."""

    def __init__(self, ops: Ops, network: Network, prepared: PreparedCorpus) -> None:
        assert network.audio
        self._spelling = spelling = CtcUnits(network)
        self._prepared, self._lead = prepared, lead_of(network)
        shift = network.audio.frame_shift * network.timing.stride
        self._matcher = Matcher(spelling.topology, Search(ops), spelling.scores, shift)
        self._outputs = _outputs(ops, network, spelling, prepared, shift)
        self._pronouncer = Pronouncer(
            spelling.look_up, lambda word: bool(spelling.tokenizer.spellings(word)), prepared.language
        )

    def _costs(self, found: Found, pause: Matrix) -> Costs:
        costs = np.minimum(found.scores / -self._spelling.weight, 1)
        costs[(found.roles != Role.PHONE) & (pause == 0)] = np.nan
        costs[found.roles == Role.UNKNOWN] = np.nan
        is_other = (found.roles == Role.OTHER) & (pause < 0)
        return np.where(is_other, pause / self._spelling.weight, costs)

    def __call__(
        self, item: PreparedUtterance, progress: Callable[[float], object]
    ) -> tuple[list[Stretch], list[Heard]]:
        """Give an utterance's parts, still without times for their words, and all that was heard in it."""
        script, matcher = self._prepared.script(item.utterance), self._matcher
        parts, heard = list[Stretch](), list[Heard]()
        if not script.words or item.is_silent:
            return parts, heard
        whole = self._pronouncer.passage(self._outputs[item.key], script)
        for cut in loose_cuts(matcher, whole, progress):
            scores = matcher.window(cut.of(whole).observations)
            if not (found := find(matcher, scores, whole, cut.words, None)):
                continue
            frames = np.arange(cut.frames.start, cut.frames.stop + 1)
            times = np.minimum(self._lead + matcher.shift * frames, item.seconds).tolist()
            costs = self._costs(found, scores[:, PAUSE])
            parts.append(Stretch(times[0], times[-1], cut.words, {}, costs))
            is_good = _judge([costs], 0).score > LEAST_SCORE / 2
            heard += [Heard(times[at], times[at + 1], (), False) for at in np.flatnonzero(costs < 0).tolist()]
            for number, start, end in zip(*found.words(), strict=True):
                way = self._pronouncer.ways(script.words[number].spelling)[found.places[start, 1]]
                heard.append(Heard(times[start], times[end], way.spoken, is_good))
        return parts, sorted(heard)


def align(ops: Ops, network: Network, prepared: PreparedCorpus) -> Iterator[Aligned]:
    """Give every utterance in order, with the tier `words`, and how well they fit."""
    listen, parts, heard = (
        _Listener(ops, network, prepared),
        Spill[int, list[Stretch]](),
        Spill[int, list[Heard]](),
    )
    with prepared.progress("aligning") as bar:
        for item in prepared.items:
            parts[item.key], heard[item.key] = listen(item, bar.update)
    refine = Refiner(ops, prepared, heard)
    with prepared.progress("refining") as bar:
        for item in prepared.items:
            script, own = prepared.script(item.utterance), parts[item.key]
            times = iter(refine(item, bar.update))
            for part in own:
                part.tiers["words"] = [Interval(*next(times), script.words[at].written) for at in part.words]
            yield assembled(item, script, own, TIERS, _judge)
