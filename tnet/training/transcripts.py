"""From a data set's transcripts to what CTC learns from: units, and a quick aligner's labels."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.backends.ops import Ops
from tnet.base.errors import TnetError
from tnet.components.network import Network
from tnet.engine.hmm.flat_start import frame_labels
from tnet.engine.objectives.base import Score
from tnet.speech.frames import USUAL_SHIFT
from tnet.speech.tokenizer import Tokenizer, frames_needed
from tnet.training.data.dataset import Dataset
from tnet.training.data.spelling import Ids, Spelling

log = logging.getLogger(__name__)

#: Of a larger data set only a part is aligned. That bounds time and memory, and is enough to get CTC started.
MOST_ALIGNED_FRAMES = 2_000_000
#: An utterance is one step, whose memory grows with the square of its length.
_LONGEST_SECONDS = 120
_NAMED = 5
_STUCK = 0.85  # a character error rate that blanks and guessing reach


def transcripts_of(dataset: Dataset) -> list[str]:
    for source in dataset.sources:
        if not source.listed("transcripts"):
            raise TnetError(f"{source.path}: the archive has no transcripts; pack it with tnet-pack --text")
    return dataset.listed("transcripts")


def _some(items: Sequence[str]) -> str:
    return ", ".join(items[:_NAMED]) + f" and {len(items) - _NAMED} more" * (len(items) > _NAMED)


def _refuse_long(dataset: Dataset) -> None:
    seconds = np.diff(dataset.offsets) * (dataset.head.frame_shift or USUAL_SHIFT)
    if len(long := np.flatnonzero(seconds > _LONGEST_SECONDS)):
        names = dataset.listed("names")
        listed = _some([f"{names[index]} lasts {seconds[index] / 60:.1f} minutes" for index in long])
        raise TnetError(
            f"{dataset.name}: a recogniser learns from utterances of up to {_LONGEST_SECONDS // 60} minutes, "
            f"but {listed}. Cut the recordings into sentences with 'tnet-align RECORDINGS out --clips', and "
            "pack those with 'tnet-pack out/clips train.h5'"
        )


def encoded(dataset: Dataset, network: Network, purpose: str) -> Dataset:
    """An utterance that the units cannot spell, or that is too short for them, adds nothing to the loss."""
    assert network.units
    _refuse_long(dataset)
    tokenizer, timing, transcripts = Tokenizer(network.units), network.timing, transcripts_of(dataset)
    spellings, unknown, ids = cache(tokenizer.spellings), list[list[str]](), list[Ids | None]()
    for said in map(tokenizer.split, transcripts):
        unknown.append([word for word in said if not spellings(word)])
        spelt = None if unknown[-1] else tokenizer.joined(spellings(word)[0] for word in said)
        ids.append(None if spelt is None else np.array(spelt, np.int32))
    needed = np.array([1 if each is None else max(1, frames_needed(each)) for each in ids])
    outputs, problems = timing.strides(np.diff(dataset.offsets)), []
    if words := Counter(word for own in unknown for word in own):
        in_lexicon = "add them to the lexicon, and give that as units.path"
        remedy = in_lexicon if network.units.lexicon else "the units lack some of their characters"
        listed = _some([f"{word!r:.60}" for word, _ in words.most_common()])
        problems.append((sum(map(bool, unknown)), f"words that cannot be spelt ({listed}); {remedy}"))
    if len(short := np.flatnonzero(outputs < needed)):
        names = dataset.listed("names")
        listed = _some([f"{names[index]} needs {needed[index]} and has {outputs[index]}" for index in short])
        remedy = "check those transcripts" + ", or subsample less" * (timing.stride > 1)
        problems.append((len(short), f"too few output frames for their text ({listed}); {remedy}"))
    for index in short:
        ids[index] = None
    if all(each is None for each in ids):
        raise TnetError(f"{dataset.name}: no {purpose} utterance can be used; they have {problems[-1][1]}")
    for count, problem in problems:
        log.warning("%d of %d %s utterances add no loss, for they have %s", count, len(ids), purpose, problem)
    fewest = (needed - 1) * timing.stride + 1
    space = [] if tokenizer.space is None else [tokenizer.space]
    return replace(dataset, spelling=Spelling(network.units.blank, transcripts, ids, fewest, space))


@dataclass(frozen=True)
class _Features(Sequence[NDArray[Any]]):
    """Chosen utterances, read as they are asked for."""

    dataset: Dataset
    chosen: list[int]

    def __len__(self) -> int:
        return len(self.chosen)

    def __getitem__(self, place: Any) -> Any:
        first, end = self.dataset.offsets[self.chosen[place] :][:2]
        return np.concatenate([piece.features for piece, _ in self.dataset.read([(first, end)])])


def aligned(dataset: Dataset, network: Network, ops: Ops) -> Dataset:
    """With a unit for each frame, and the blank for pauses."""
    spelling = dataset.spelling
    assert spelling and network.units
    usable = [index for index, each in enumerate(spelling.ids) if each is not None]
    chosen = usable[:: -(-dataset.frames // MOST_ALIGNED_FRAMES)]
    tokenizer, speakers = Tokenizer(network.units), dataset.listed("speakers")
    words = [tokenizer.by_word(spelling.transcripts[index]) for index in chosen]
    owners = [speakers[index] for index in chosen] if speakers else None
    log.info("aligning the transcripts, for the second loss")
    found = ops.ranks.broadcast(
        lambda: frame_labels(ops, _Features(dataset, chosen), words, spelling.blank, owners)
    )
    labels: dict[int, Ids | None] = dict(zip(chosen, found, strict=True))
    return replace(dataset, spelling=replace(spelling, aligned=[*map(labels.get, range(len(spelling.ids)))]))


def warn_if_stuck(score: Score, epoch: int, epochs: int) -> None:
    """Half way through the run, and at its end."""
    if epoch in (max(epochs // 2, 3), epochs) and (score.character_error_rate or 0) > _STUCK:
        log.warning(
            "the run seems stuck: after epoch %d the recogniser still gives little but blanks. Check with "
            "tnet-align that the transcripts match the recordings; then try more epochs, a lower "
            "sgd.learning_rate, aligned_loss=1, or the features of a pretrained encoder",
            epoch,
        )
