"""Aligning a corpus with a trained aligner."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from tnet.alignment.acoustic_model import AcousticModel
from tnet.alignment.aligner import AlignmentModel
from tnet.alignment.cutting import LONGEST, Cut, cuts
from tnet.alignment.placing import Placement, place
from tnet.alignment.preparation import PreparedCorpus, PreparedUtterance
from tnet.alignment.pronouncing import NOISE
from tnet.alignment.quality import Quality, validate
from tnet.alignment.results import Aligned, Stretch, assembled
from tnet.alignment.script import Pronouncer, Script
from tnet.backends.ops import Ops
from tnet.engine.hmm.topology import Topology
from tnet.speech.frames import offsets_of, runs
from tnet.speech.types import Interval

TIERS = ("words", "phones")
_GROUP_FRAMES = 4 * LONGEST
_CUTTING_SHARE = 0.7  # of the work, for the progress bar


def _part(
    item: PreparedUtterance,
    script: Script,
    pronouncer: Pronouncer,
    cut: Cut,
    placement: Placement,
    shift: float,
) -> Stretch:
    times = ((cut.frames.start + placement.bounds) * shift).round(3).tolist()
    times[-1] = item.seconds if cut.frames.stop == item.frames else times[-1]
    words, phones = list[Interval](), list[Interval]()
    for (number, choice), run in groupby(enumerate(placement.places.tolist()), lambda row: row[1][:2]):
        if choice >= 0:
            word = script.words[cut.words[number]]
            labels = pronouncer.ways(word.spelling)[choice].labels
            own = [Interval(times[at], times[at + 1], labels[row[2]]) for at, row in run if labels[row[2]]]
            words.append(Interval(own[0].start, own[-1].end, word.written))
            is_noise = all(phone.label == NOISE for phone in own)
            phones += [words[-1]._replace(label=NOISE)] if is_noise else own
    return Stretch(times[0], times[-1], cut.words, {"words": words, "phones": phones}, placement)


def align(ops: Ops, model: AlignmentModel, prepared: PreparedCorpus) -> Iterator[Aligned]:
    """Give every utterance in order, with the tiers `words` and `phones`, and how well they fit."""
    topology, shift = Topology(len(model.lexicon.phones)), model.settings.frame_shift
    acoustic_model = AcousticModel(ops, topology, model.gaussians or model.network, model.usual)
    pronouncer = Pronouncer.of(model.lexicon, prepared.language)

    def judge(placements: Sequence[Placement], unplaced: int) -> Quality:
        return validate(placements, model.usual, unplaced)

    with prepared.progress("aligning") as bar:
        for first, end in runs(offsets_of([item.frames for item in prepared.items]), _GROUP_FRAMES):
            results, passages = [], []
            for item in prepared.items[first:end]:
                script, parts = prepared.script(item.utterance), list[Stretch]()
                results.append((item, script, parts))
                if script.words and not item.is_silent:
                    whole = pronouncer.passage(prepared.observations(item, model.norm), script)
                    found = cuts(acoustic_model, whole, lambda seconds: bar.update(_CUTTING_SHARE * seconds))
                    passages += [(cut.of(whole), cut, results[-1]) for cut in found]
            for start, stop in runs(offsets_of([len(cut.frames) for _, cut, _ in passages]), _GROUP_FRAMES):
                group = [passage for passage, _, _ in passages[start:stop]]
                placements = place(acoustic_model, group, model.norm)
                for (_, cut, (item, script, parts)), placement in zip(
                    passages[start:stop], placements, strict=True
                ):
                    parts += [_part(item, script, pronouncer, cut, placement, shift)] if placement else []
                    bar.update((1 - _CUTTING_SHARE) * len(cut.frames) * shift)
            yield from (assembled(*result, TIERS, judge) for result in results)
