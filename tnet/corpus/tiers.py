"""Cutting recordings into the utterances that the TextGrids beside them mark."""

from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from tnet.base.errors import TnetError
from tnet.corpus.recordings import check_names
from tnet.formats.annotations.textgrid import read_tiers
from tnet.speech.text import composed, one_word
from tnet.speech.types import Corpus, Origin, Utterance


def _grid_beside(utterance: Utterance) -> Path:
    if utterance.is_segment or not utterance.path:
        raise TnetError(f"{utterance.id!r} is no whole sound file, so it has no TextGrid; leave out --tier")
    paths = [utterance.path.with_suffix(suffix) for suffix in (".TextGrid", ".textgrid", ".TEXTGRID")]
    found = next(filter(Path.is_file, paths), None)
    if not found:
        raise TnetError(
            f"{utterance.path}: there is no {paths[0].name} beside it; add one, or leave out --tier"
        )
    return found


def cut_by_tiers(corpus: Corpus, pattern: str) -> Corpus:
    """Make an utterance of each interval with text in the matching tiers. The tier names its speaker."""
    utterances, grids, wanted = [], [], composed(pattern).casefold()
    for whole in corpus:
        grids.append(grid := _grid_beside(whole))
        tiers = read_tiers(grid)
        names = {name: name.strip().casefold() for name in tiers}
        chosen = [name for name, plain in names.items() if plain == wanted or fnmatchcase(plain, wanted)]
        if not chosen:
            raise TnetError(f"{grid}: no interval tier matches {pattern!r}; choose among {list(tiers)}")
        marked = sorted(
            (interval[:3], interval.line, name.strip()) for name in chosen for interval in tiers[name]
        )
        utterances += [
            replace(
                whole.with_text(" ".join(text.split())),
                id=f"{whole.id}-{one_word(speaker)}-{round(1000 * start):07}-{round(1000 * end):07}",
                start=start,
                end=end,
                speaker=speaker,
                origin=Origin(grid, line),
            )
            for (start, end, text), line, speaker in marked
            if text.strip()
        ]
    if not utterances:
        raise TnetError(f"{corpus.name}: the tiers {pattern!r} have no text; choose others with --tier")
    return replace(corpus, utterances=check_names(utterances, corpus.name), files=(*corpus.files, *grids))
