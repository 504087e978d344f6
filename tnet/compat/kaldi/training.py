"""What the four trainers share: pairing features with targets, one epoch, and its report."""

import time
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from tnet.base.errors import TnetError, located
from tnet.base.files import Inputs, check_writable
from tnet.base.options import Fraction, NonNegative, options
from tnet.compat.frame_rate import check_frame_rate
from tnet.compat.kaldi.epoch import run_epoch
from tnet.compat.kaldi.losses import Loss, Steps, multitask_report, tasks_of
from tnet.compat.kaldi.program import Computing, Writing, files_of, read_model
from tnet.compat.kaldi.rules import follow_kaldi, freeze
from tnet.compat.sgd import VariantSgd
from tnet.components.network import Network
from tnet.components.timing import Timing
from tnet.corpus.extractor import feature_stream
from tnet.corpus.labelled import check_features, check_targets, join
from tnet.corpus.reading import open_corpus
from tnet.engine.batching import Random
from tnet.engine.optimizers.base import Rule
from tnet.engine.weights import Weights
from tnet.formats.kaldi import streams as kaldi_streams
from tnet.formats.kaldi.labels import Posterior, read_labels
from tnet.formats.kaldi.nnet1_export import records_of
from tnet.formats.kaldi.nnet1_import import layers_of
from tnet.formats.kaldi.primitives import Reader
from tnet.formats.kaldi.tables import Table
from tnet.inference.forward import forward_batches
from tnet.speech.frames import FrameBatch, Item, grouped
from tnet.speech.types import Corpus

Count = Annotated[int, Field(ge=1, lt=2**31)]


@options
class Learning(Computing, Writing):
    """The base of programs that hold a table of features in memory, and train on it."""

    loss_report_frames: int = 1_800_000

    def behind_transform(
        self, network: Network, groups: Iterator[FrameBatch]
    ) -> tuple[Network, Iterator[FrameBatch]]:
        """Put --feature-transform between the frames and the network.

        A usual transform joins the network, so that the frames stay unspliced.
        """
        transform = self.read_transform(network)
        if not transform:
            return network, groups
        check_frame_rate(transform, self.feature_transform)
        freeze(transform.layers)
        above_splice = transform.layers[1:] if transform.layers[0].kind == "splice" else transform.layers
        if transform.memory or Timing.of(above_splice) != Timing():
            return network, forward_batches(self.ops, transform, groups)
        return network.after(transform), groups


def check_target(location: str, inputs: Inputs) -> None:
    """Fail before the training as writing its result would."""
    if not kaldi_streams.is_stream(location):
        inputs.check_spared(Path(location))
        check_writable(Path(location))


def minibatches(
    frames: NDArray[np.int64], ends: NDArray[np.int64], size: int, room: int, random: Random
) -> Steps:
    """Cut frames into steps as Kaldi's randomizer does, and leave the unused ones at the end of `frames`.

    Utterances, which end at `ends`, join a buffer until it holds more than `room`; then it is shuffled.
    """
    steps, done = Steps(), 0
    for end in ends:
        if end - done > room or end == len(frames):
            if random:
                random.shuffle(frames[done:end])
            steps += (frames[None, first : first + size] for first in range(done, end - size + 1, size))
            done = len(steps) * size
    return steps


@options
class NnetTrainer(Learning):
    """The base of the trainers, which run one epoch of training or cross-validation."""

    usage, takes = "<feature-rspecifier> <targets-rspecifier> <model-in> [<model-out>]", range(3, 5)

    cross_validate: bool = False
    frame_weights: str = ""
    learn_rate: NonNegative = 0.008
    momentum: Fraction = 0.0
    l1_penalty: NonNegative = 0.0
    l2_penalty: NonNegative = 0.0
    length_tolerance: Annotated[int, Field(ge=0)] = 5
    objective_function: str = "xent"
    randomize: bool = False
    utt_weights = ""  # a flag only where a trainer declares it

    def steps(self, data: FrameBatch) -> Steps:
        """Cut the data into steps, each a matrix of frame numbers with a row for each stream."""
        raise NotImplementedError

    def check(self, network: Network) -> None:
        """Refuse a network that this program's steps do not suit."""

    def longest(self) -> float:
        """Give the number of frames above which an utterance is skipped."""
        return np.inf

    def _table(self, specifier: str) -> Table:
        table = Table(specifier, commands=True)
        self._files += table.files
        return table

    def _paired(self, features: Corpus, targets: str) -> Iterator[Item]:
        """Give each utterance with its targets and weights, and skip those that Kaldi skips."""
        labels = read_labels(self._table(targets))
        by_frame = self._table(self.frame_weights).by_key(Reader.vector) if self.frame_weights else None
        by_key = self._table(self.utt_weights).by_key(Reader.real) if self.utt_weights else None
        for key, values in (pair for group in feature_stream(features).batches() for pair in group.each()):
            if key not in labels:
                self._skip(key, "missing targets", "targets")
            elif any(table is not None and key not in table for table in (by_frame, by_key)):
                self._skip(key, "missing weights")
            elif len(values) > self.longest():
                self._skip(
                    key, f"too long, skipping (length {len(values)} frames, --max-frames {self.longest()})"
                )
            else:
                own = labels[key]
                if not isinstance(own, Posterior):
                    own = Posterior(own[:, None], np.ones((len(own), 1), np.float32))
                weights: NDArray[Any] = by_frame[key] if by_frame else np.ones(len(values), np.float32)
                columns = {
                    "features": values,
                    "target_ids": own.ids,
                    "target_weights": own.weights,
                    "weights": weights * (by_key[key] if by_key else 1),
                }
                shortest, *_, longest = sorted(map(len, columns.values()))
                if not shortest or longest - shortest >= max(1, self.length_tolerance):
                    lengths = f"Targets {len(own)}, features {len(values)}, weights {len(weights)}"
                    self._skip(key, f"empty, or length mismatch! {lengths}")
                else:
                    yield key, {name: column[:shortest] for name, column in columns.items()}

    def _skip(self, key: str, reason: str, kind: str = "other") -> None:
        self.log(f"{key}, {reason}", "WARNING")
        self._skipped[kind] += 1

    def _corpus(self, source: str, targets: str, network: Network) -> tuple[FrameBatch, Network]:
        """Read the frames, and give them with the network that takes them."""
        features = open_corpus(source, allow_commands=True)
        self._files += features.files
        groups = grouped(f"{source} with {targets}", self._paired(features, targets))
        network, groups = self.behind_transform(network, groups)
        self.check(network)
        parts = list(groups)
        if not parts:
            raise TnetError(
                f"no utterance of {source} has usable targets in {targets}; see the warnings above"
            )
        data = join(parts)
        data.check_finite()
        check_features(data, network)
        check_targets(data, [network.output_width], probabilities=False)
        data.refuse(data.columns["weights"] < 0, "weights", "the weight is {}; make it 0 or more")
        negative = (data.columns["target_ids"] < 0) & (data.columns["target_weights"] != 0)
        data.refuse(negative, "target_ids", "the label is {}; count from 0")
        return data, network

    def run(self, *arguments: str) -> None:
        source, targets, model, *target = arguments
        if bool(target) == self.cross_validate:
            raise TnetError("give <model-out> for training, and none with --cross-validate=true")
        self._files, self._skipped = files_of(model, self.feature_transform), Counter[str]()
        network = read_model(model)
        check_frame_rate(network, model)
        with located(model):
            # What is trained is what will be written.
            network = Network(layers_of(records_of(network.layers)))
            variants = follow_kaldi(network.layers, training=bool(target))
        tasks = tasks_of(self.objective_function, network.output_width)
        activity, start = "TRAINING" if target else "CROSS-VALIDATION", time.perf_counter()
        self.log(f"{activity} STARTED")
        data, whole = self._corpus(source, targets, network)
        if target:
            check_target(target[0], Inputs(self._files))
        # Scripts give each epoch the same seed, so the weights also decide the shuffle and the dropout.
        self.key = sum(zlib.crc32(parameter.value.tobytes()) for parameter in network.parameters()) % 2**31
        steps = self.steps(data)
        if not steps:
            raise TnetError(
                f"{source}: these {len(data.features)} frames do not fill one batch; "
                "use smaller batches or fewer streams"
            )
        alone = self.objective_function in ("xent", "mse")
        blocks = network.softmax.blocks if network.softmax else []
        losses = [Loss(task, data, alone, blocks) for task in tasks]
        weights, rule = Weights(self.ops, whole), Rule(1, self.momentum, self.l2_penalty, l1=self.l1_penalty)
        sgd = VariantSgd(weights, rule, variants) if target else None
        totals = run_epoch(whole, weights, data, losses, steps, sgd, self.learn_rate, self.key)
        if not np.isfinite(totals).all():
            raise TnetError(
                f"{model}: the loss is not finite; "
                "lower --learn-rate, and end the network in a softmax for xent"
            )
        if target:
            with located(target[0]):
                network.check_finite()
            self.write(records_of(network.layers), target[0], Inputs(self._files))
        seconds, frames = time.perf_counter() - start, sum(np.count_nonzero(step >= 0) for step in steps)
        self.log(
            f"Done {len(data.names)} files, {self._skipped['targets']} with no tgt_mats, "
            f"{self._skipped['other']} with other errors. [{activity}, "
            f"{'' if self.randomize else 'NOT-'}RANDOMIZED, {seconds / 60:g} min, "
            f"processing {frames / seconds:g} frames per sec; {frames} frames]"
        )
        reports = [loss.report(own, steps) for loss, own in zip(losses, totals, strict=True)]
        self.log(reports[0][1] if alone else multitask_report(tasks, reports))
