"""Going on without the utterances that have no labels."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from tnet.base.errors import TnetError
from tnet.corpus.recordings import Recording
from tnet.speech.frames import FrameBatch

log = logging.getLogger(__name__)


def _report(skipped: list[str], kept: bool, source: object) -> None:
    if not kept:
        raise TnetError(
            f"{source}: no utterance has labels here, so none is left; name the labels after the "
            f"utterances, such as {skipped[0]!r}"
        )
    if skipped:
        log.warning(
            "%d utterance(s) have no labels and are skipped:\n  %s", len(skipped), "\n  ".join(skipped)
        )


def labelled_recordings(
    recordings: Sequence[Recording], has: Callable[[str], bool], source: object
) -> list[Recording]:
    """Chosen before any sound is read, so that the others cost nothing and set no sample rate."""
    skipped = dict.fromkeys(each.name for each in recordings if not has(each.name))
    _report(list(skipped), len(skipped) < len(recordings), source)
    return [each for each in recordings if each.name not in skipped]


def labelled_groups(
    groups: Iterable[FrameBatch], has: Callable[[str], bool], source: object
) -> Iterator[FrameBatch]:
    skipped, kept = [], False
    for group in groups:
        if not group.skipped:  # the later pieces of an utterance share its fate
            chosen = np.array([has(name) for name in group.names], bool)
            skipped += [name for name, each in zip(group.names, chosen, strict=True) if not each]
        if chosen.any():
            kept = True
            yield group if chosen.all() else group.select(chosen)
    _report(skipped, kept, source)
