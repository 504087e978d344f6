"""Holding data out for validation."""

import logging
from dataclasses import replace

import numpy as np

from tnet.errors import TnetError
from tnet.formats.utterances import Utterances

log = logging.getLogger(__name__)


def hold_out(data: Utterances, fraction: float, random: np.random.Generator) -> tuple[Utterances, Utterances]:
    """Split off about `fraction` of the utterances, by whole speakers if there are several."""
    data = data.select(np.diff(data.offsets) > 0) if 0 in np.diff(data.offsets) else data
    count, frames = len(data.names), len(data.features)
    if frames < 2:
        raise TnetError(f"{data.source}: one frame cannot be split for validation; set data.valid to 0")
    if count == 1:
        log.info("the data is one utterance, so its end is held out")
        cut = min(max(1, round(frames * (1 - fraction))), frames - 1)
        data = replace(data, offsets=np.array([0, cut, frames]), names=data.names * 2, speakers=None)
        held = np.array([False, True])
    else:
        by_speaker = len(set(data.speakers or [])) > 1
        groups = np.unique(data.speakers or [], return_inverse=True)[1] if by_speaker else np.arange(count)
        order = random.permutation(groups.max() + 1)
        # Take the number of groups that comes nearest to the fraction, leaving one at least on each side.
        taken = np.abs(np.cumsum(np.bincount(groups)[order])[:-1] - fraction * count).argmin() + 1
        held = np.isin(groups, order[:taken])
    return data.select(~held), data.select(held)
