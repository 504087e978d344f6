"""Aligning a corpus with any recogniser, and judging its transcripts by what that hears."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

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
#: An error is a cost as a share of the units that are written and heard. Wrong text has about 0.45, and
#: words with less than this are taken to be said.
_EVEN = 0.27
_LETTER_FRAMES = 8.0  # the wrong frames of an aligner that a wrong letter counts for
#: The error that is allowed: this much more than is usual in the corpus, but no more than even.
_LEAST_ERROR = 0.18
#: A span is wrong once it has gathered so many wrong units beyond that. As many come on top for each tenfold
#: of the usual sentence's units.
_WRONG_UNITS, _SENTENCE_UNITS = 2.0, 200


class _Fit(NamedTuple):
    """How a stretch fits, output by output."""

    costs: Matrix
    units: Matrix  # that are written there, and that are heard
    is_other: NDArray[np.bool_]

    @property
    def error(self) -> float:
        return float(self.costs.sum() / max(self.units.sum(), 1e-3))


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
        kind = np.float16 if outputs.shape[1] <= 2048 else np.float32  # whichever holds the units' numbers
        return np.column_stack([pause, units, np.take_along_axis(costs, units, 1)]).astype(kind)

    def scores(self, condensed: Matrix) -> Matrix:
        found = np.ones((len(condensed), self.topology.units), np.float32)
        units, costs = np.split(condensed[:, 1:], 2, axis=1)
        np.put_along_axis(found, FIRST_PHONE + units.astype(int), costs, 1)
        found[:, PAUSE], found[:, FILLER] = condensed[:, 0], _EVEN * condensed[:, 0]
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


def _judge(most: float, fits: Sequence[_Fit], unplaced: int) -> Quality:
    """Score some stretches, whose error may be so much at `most`."""
    fit = _Fit(*map(np.concatenate, zip(*fits, strict=True)))
    words = fit._replace(costs=fit.costs[~fit.is_other], units=fit.units[~fit.is_other])
    if words.units.sum() < 1:
        return Quality(0, Status.MISMATCH if unplaced else Status.UNCHECKED)
    gathered, span = worst_span(fit.costs.astype(float) - most * fit.units)
    allowed = _WRONG_UNITS * (1 + np.log10(max(1, fit.units.sum() / _SENTENCE_UNITS)))
    score = min(
        np.interp(fit.error, [0, most, 1], [1, LEAST_SCORE, 0]),
        allowed / (allowed + gathered),
        LEAST_SCORE / (1 + unplaced) if unplaced else 1,
    )
    if score >= LEAST_SCORE:
        status = Status.OK
    elif words.error > most:
        status = Status.MISMATCH
    elif unplaced:
        status = Status.EXCESS
    else:
        is_partial = 2 * fit.costs[span][fit.is_other[span]].sum() > fit.costs[span].sum()
        status = Status.PARTIAL if is_partial else Status.MISMATCH
    return Quality(float(score), status)


class _Listener:
    """Finds the words of utterances among a recogniser's outputs."""

    def __init__(self, ops: Ops, network: Network, prepared: PreparedCorpus) -> None:
        assert network.audio
        self._spelling = spelling = CtcUnits(network)
        self._prepared, self._lead = prepared, lead_of(network)
        shift = network.audio.frame_shift * network.timing.stride
        self._matcher = Matcher(
            spelling.topology, Search(ops), spelling.scores, shift, _EVEN * spelling.weight
        )
        self._outputs = _outputs(ops, network, spelling, prepared, shift)
        self._pronouncer = Pronouncer(
            spelling.look_up, lambda word: bool(spelling.tokenizer.spellings(word)), prepared.language
        )

    def _fit(self, found: Found, pause: Matrix) -> _Fit:
        is_other, weight = found.roles == Role.OTHER, -self._spelling.weight
        is_known, heard = found.roles != Role.UNKNOWN, pause / weight
        costs = np.where((found.roles == Role.PHONE), found.scores / weight, heard)
        return _Fit(costs * is_known, (heard + found.entered) * is_known, is_other & (heard > 0))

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
            fit = self._fit(found, scores[:, PAUSE])
            parts.append(Stretch(times[0], times[-1], cut.words, {}, fit))
            is_good = fit.error < _EVEN
            heard += [
                Heard(times[at], times[at + 1], (), False) for at in np.flatnonzero(fit.is_other).tolist()
            ]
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
    errors = [part.evidence.error for own in parts.values() for part in own if part.words]
    judge = partial(_judge, min(_EVEN, _LEAST_ERROR + float(np.median(errors or [0]))))
    refine = Refiner(ops, prepared, heard)
    with prepared.progress("refining") as bar:
        for item in prepared.items:
            script, own = prepared.script(item.utterance), parts[item.key]
            times = iter(refine(item, bar.update))
            for part in own:
                part.tiers["words"] = [Interval(*next(times), script.words[at].written) for at in part.words]
            yield assembled(item, script, own, TIERS, judge)
