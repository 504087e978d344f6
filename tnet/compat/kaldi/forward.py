"""nnet-forward."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from tnet.base.errors import TnetError
from tnet.base.files import Inputs
from tnet.base.options import NonNegative, options
from tnet.compat.kaldi.program import Computing, files_of, read_model
from tnet.corpus.extractor import feature_stream
from tnet.corpus.reading import open_corpus
from tnet.formats.features import choose_writer
from tnet.formats.kaldi.primitives import Reader
from tnet.formats.kaldi.streams import read_object
from tnet.inference.forward import forward_batches
from tnet.speech.frames import FrameBatch
from tnet.speech.stream import UtteranceStream

_FLOOR, _DISABLED = 1e-20, float(np.finfo(np.float32).max) ** 0.5


@options
class Forward(Computing):
    """Runs a network over a table of features."""

    name, usage, takes = "nnet-forward", "<nnet1-in> <feature-rspecifier> <feature-wspecifier>", range(3, 4)

    apply_log: bool = False
    no_softmax: bool = False
    class_frame_counts: str = ""
    prior_scale: float = 1.0
    prior_floor: NonNegative = 1e-10

    def _log_priors(self, outputs: int) -> Any:
        counts = read_object(self.class_frame_counts, lambda reader: Reader.vector(reader, np.float64))
        if len(counts) != outputs or not (counts.min() >= 0 and 0 < counts.sum() < np.inf):
            raise TnetError(
                f"{self.class_frame_counts}: these {len(counts)} numbers are not the counts of {outputs} "
                "outputs; give one of 0 or more for each"
            )
        priors = counts / counts.sum()
        return self.prior_scale * np.where(priors < self.prior_floor, _DISABLED, np.log(priors + _FLOOR))

    def run(self, *arguments: str) -> None:
        if self.apply_log and self.no_softmax:
            raise TnetError("--apply-log and --no-softmax exclude each other; give one")
        network, features = read_model(arguments[0]), open_corpus(arguments[1], allow_commands=True)
        transform = self.read_transform(network)
        if transform:
            network = network.after(transform)
        log_priors = self._log_priors(network.output_width) if self.class_frame_counts else None
        read = files_of(arguments[0], self.feature_transform, self.class_frame_counts)
        write = choose_writer(arguments[2], Inputs([*read, *features.files]), commands=True)
        start, lengths = time.perf_counter(), list[int]()

        def outputs() -> Iterator[FrameBatch]:
            groups = feature_stream(features)
            for group in forward_batches(
                self.ops, network, groups, logarithm=self.apply_log, softmax=not self.no_softmax
            ):
                if self.apply_log and network.softmax:
                    np.logaddexp(group.features, np.float32(np.log(_FLOOR)), out=group.features)
                if log_priors is not None:
                    group.features[...] -= log_priors
                lengths.extend(np.diff(group.offsets))
                yield group

        write(UtteranceStream(outputs()))
        seconds = time.perf_counter() - start
        self.log(f"Done {len(lengths)} files in {seconds / 60:g}min, (fps {sum(lengths) / seconds:g})")
