"""What the paths of published corpora say: who speaks, and which folders are splits."""

import logging
import re
from collections.abc import Sequence

from tnet.base.errors import TnetError
from tnet.corpus.names import absolute
from tnet.speech.types import Utterance

log = logging.getLogger(__name__)

#: The ends of the paths, in which the first group is the speaker.
_PATHS = {
    "LibriSpeech": r"/(\d+)/(\d+)/\1[-_]\2[-_][\d_]+",  # and LibriTTS and MLS
    "VCTK": r"/([ps]\d+)/\1_\d+(_mic\d)?",
    "TIMIT": r"(?i)/dr\d/([fm][a-z]{3}\d)/s[aix]\d+",
    "VoxCeleb": r"/(id\d{5})/[\w-]{11}/\d{5}",
    "Speech Commands": r"/(\w+)_nohash_\d+",
}
_NOISE = "_background_noise_/"  # of Speech Commands
_SPLIT = re.compile(
    r"(train(ing)?|dev|val(id(ation)?)?|test(ing)?|eval(uation)?|fold(?=.?\d))"
    r"([-_ ]?(set|data|clean|other|\d+))*",
    re.IGNORECASE,
)


def speakers_in_paths(utterances: Sequence[Utterance]) -> tuple[str, list[str]] | None:
    """Give the corpus that all these files are named after, and the speaker of each."""
    for corpus, pattern in _PATHS.items():
        ending, speakers = re.compile(pattern + r"(\.\w+)+$"), []
        for utterance in utterances:
            if not (match := utterance.path and ending.search(absolute(utterance.path))):
                break
            speakers.append(match[1])
        else:
            return corpus, speakers
    return None


def without_noise(utterances: list[Utterance]) -> list[Utterance]:
    """Leave out the long noises that Speech Commands has beside its words."""
    words = [utterance for utterance in utterances if _NOISE not in utterance.id]
    if not (0 < len(words) < len(utterances) and speakers_in_paths(words)):
        return utterances
    log.warning("%d file(s) in %s are no words, and are left out", len(utterances) - len(words), _NOISE)
    return words


def below_splits(folders: list[str], noun: str) -> list[str]:
    """Take a first folder such as `train` or `test` off each path, since it tells no class or speaker."""
    tops = sorted({folder.partition("/")[0] for folder in folders} - {""})
    splits = list(filter(_SPLIT.fullmatch, tops))
    if len(splits) < 2:
        return folders
    below = [folder.partition("/")[2] for folder in folders]
    if splits != tops or not any(below):
        raise TnetError(
            f"the folders {', '.join(splits)} seem to be parts of a data set, and to tell no {noun}; "
            f"give one of them as INPUT, or a file of 'name {noun}' lines"
        )
    log.warning("%s are taken together; give one of them as INPUT to keep them apart", " and ".join(splits))
    return below
