"""Putting together a recording's file of tiers: those that it was read with, and then the results."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from tnet.formats.annotations import drafts, timeline
from tnet.formats.annotations.document import Output, Tier, with_distinct_names
from tnet.formats.annotations.table import load
from tnet.speech.types import Interval, Utterance


def source_of(utterances: Sequence[Utterance]) -> Path | None:
    """Give the annotation file that the utterances of one recording were read from, if there is one."""
    return next(filter(None, (utterance.annotation_file for utterance in utterances)), None)


def output_of(path: Path, utterances: Sequence[Utterance]) -> Output:
    first, source = utterances[0] if utterances else Utterance(""), source_of(utterances)
    document = load(source, first.path) if source else None
    tiers: list[Tier] = []
    drafted: list[tuple[Tier, int | None]] = []
    for lane, own in timeline.lanes(utterances, document).items():
        joined = defaultdict[str, list[Interval]](list)
        for utterance in own:
            found = drafts.tiers(utterance) if drafts.is_draft(utterance) else utterance.tiers
            for name, more in found.items():
                joined[name] += more
        for name, intervals in joined.items():
            tier = Tier(f"{lane} - {name}" if lane else name, intervals, lane if document else "")
            tiers += with_distinct_names([tier], [*(document.tiers if document else ()), *tiers])
            if name == drafts.TEXT and any(map(drafts.is_draft, own)):
                drafted.append((tiers[-1], own[0].source_channel))
    ends = (interval.end for tier in tiers for interval in tier.intervals)
    duration = timeline.duration(first.recording) if first.recording else first.end or max(ends, default=0)
    return Output(path, first.path, duration, document, tiers, drafts.note(drafted) if drafted else "")
