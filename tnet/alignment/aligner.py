"""A trained aligner."""

import logging
from dataclasses import dataclass, replace

from tnet.alignment.acoustic_model import Calibration
from tnet.alignment.pronouncing import Lexicon
from tnet.base.errors import TnetError
from tnet.components.network import Network
from tnet.engine.hmm.gaussians import Gaussians
from tnet.engine.hmm.observations import Norm
from tnet.speech.features import AudioSettings
from tnet.speech.lexicon import LexiconEntries

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class AlignmentModel:
    """All that an aligner.h5 holds."""

    settings: AudioSettings
    norm: Norm
    lexicon: Lexicon
    network: Network
    gaussians: Gaussians | None  # if they measured better than the network
    usual: Calibration

    def with_entries(self, entries: LexiconEntries) -> "AlignmentModel":
        """Add pronunciations, which take the place of the model's own for the same words."""
        if self.lexicon.entries is None:
            raise TnetError(
                "the model was trained on letters, so it has no use for phones; leave out --lexicon"
            )
        used = Lexicon(entries).used(list(entries))
        strange = sorted(set(used) - set(self.lexicon.phones))
        if 2 * len(strange) > len(used):
            raise TnetError(
                f"the model knows few of these phones, and not {strange[0]!r}; use the model's own"
            )
        if strange:
            log.warning(
                "warning: the model never met the phones %s, so any speech fits them", " ".join(strange)
            )
        return replace(self, lexicon=Lexicon(self.lexicon.entries | entries, self.lexicon.phones))
