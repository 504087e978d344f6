"""Loading and running networks from Python."""

import os
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.api.arguments import corpus_of, one_utterance, validated
from tnet.api.forwarding import Forwarding, OutputOptions, SegmentOptions
from tnet.api.listening import Listener, ListenOptions
from tnet.api.runtime import Runtime
from tnet.base.errors import TnetError
from tnet.base.files import File, as_path
from tnet.components.network import Network
from tnet.corpus.labelled import bad_ids
from tnet.formats.networks import read_network, write_network
from tnet.inference import windows
from tnet.inference.decoding.vocabulary import SearchOptions
from tnet.inference.live import LiveUtterance
from tnet.inference.results import hypothesis, with_hypothesis
from tnet.speech.features import is_encoder
from tnet.speech.frames import FrameBatch
from tnet.speech.stream import UtteranceStream
from tnet.speech.types import Utterance

_LARGEST = np.finfo(np.float32).max


def _is_cupy(features: Any) -> bool:
    return type(features).__module__.partition(".")[0] == "cupy"


def _on_its_gpu(features: Any) -> AbstractContextManager[object]:
    """Make the features' GPU the current one, on which CuPy works and allocates."""
    return features.device if _is_cupy(features) else nullcontext()


class Model:
    """A network ready to run, as `load` and `train` return it. Threads that share one take turns.

    The methods that take a `corpus` also take what `read_corpus` does, and then its keywords `sample_rate`,
    `channel`, `speakers`, `text`, `tier`, `skip_unreadable`, `htk_config` and `allow_commands`. A list of
    utterances, or of audio, will do as well. Short utterances are run together in batches.
    """

    def __init__(self, network: Network, device: str, precision: str, source: Path | None = None) -> None:
        self._network, self._device, self._precision, self._source = network, device, precision, source
        self._runtimes: dict[int, Runtime] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_runtimes": {}}

    @property
    def _runtime(self) -> Runtime:
        """This process's runtime. A fork can use neither its parent's GPU nor a lock that was held."""
        return self._runtimes.get(os.getpid()) or self._runtimes.setdefault(
            os.getpid(), Runtime(self._network, self._device, self._precision, self._source)
        )

    @property
    def input_width(self) -> int:
        return self._network.input_width

    @property
    def output_width(self) -> int:
        return self._network.output_width

    @property
    def layer_names(self) -> list[str]:
        return self._network.names

    @property
    def classes(self) -> list[str] | None:
        """The name of each output, if known."""
        return self._network.classes

    @property
    def priors(self) -> NDArray[np.float64] | None:
        """Each class's share of the training frames, if known."""
        return self._network.priors

    @property
    def parameters(self) -> dict[str, NDArray[np.float32]]:
        """The weights by `layer.parameter`, as arrays that cannot be changed."""
        return {
            f"{name}.{key}": np.asarray(parameter.value.data.toreadonly())
            for name, layer in zip(self._network.names, self._network.layers, strict=True)
            for key, parameter in layer.parameters.items()
        }

    def features(
        self, audio: Any, sample_rate: int | None = None, *, channel: int | str | None = None
    ) -> NDArray[np.float32]:
        """Compute the features that `forward` takes.

        Args:
            audio: A path, a file's bytes, an open file, an array of samples, or an iterator of such arrays.
            sample_rate: The rate of the samples in Hz. Files tell their own.
            channel: The channel to take, counted from 1, or "mean".

        Example:
            >>> model.features("hello.wav").shape
            (98, 23)
        """
        runtime = self._runtime
        with runtime.lock if is_encoder(self._network.audio) else nullcontext():
            (batch,) = runtime.extractor(self._network)(
                [one_utterance(audio, sample_rate, channel)]
            ).batches()
        return batch.features

    def transcribe(
        self, audio: Any, sample_rate: int | None = None, *, channel: int | str | None = None, **search: Any
    ) -> str:
        """Give a recogniser's words for one recording, as a string.

        Args:
            audio, sample_rate, channel: As for `features`.
            search: As for `recognize`.

        Example:
            >>> model.transcribe("hello.wav", boost=["Brno"])
            'hello brno'
        """
        runtime = self._runtime
        with runtime.lock:
            recognize = runtime.recognizer(validated(SearchOptions, search))
            (utterance,) = recognize(
                runtime.extractor(self._network)([one_utterance(audio, sample_rate, channel)])
            )
        return hypothesis(utterance)

    def recognize(self, corpus: Any, sample_rate: int | None = None, **options: Any) -> list[Utterance]:
        """Recognise utterances. Each comes back with its `text`, and with the tier `words`.

        Args:
            corpus: The utterances.
            sample_rate: The rate of arrays of samples, in Hz.
            options: The flags of the search: `lm`, `closed_vocabulary`, `lexicon`, `boost`, `lm_weight`,
                `word_bonus`, `boost_weight` and `beam`; or `commands` or `keywords`, with `threshold`.
                `boost`, `commands` and `keywords` are files or lists of phrases. The search is built again
                only when its options or files change.

        Example:
            >>> (utterance,) = model.recognize("hello.wav", lm="sentences.txt")
            >>> [(word.label, word.start, word.end, word.score) for word in utterance.tiers["words"]]
            [('hello', 0.12, 0.48, 0.97)]
        """
        corpus, rest = corpus_of(corpus, options | {"sample_rate": sample_rate})
        with self._runtime.recognized(corpus, validated(SearchOptions, rest)) as utterances:
            return list(map(with_hypothesis, utterances))

    def listen(self, sample_rate: int, **options: Any) -> Listener:
        """Make a listener, which recognises sound while it arrives. Each has a state of its own.

        Its `feed(samples)` and `finish()` give the lines of `tnet-transcribe MODEL -`, as dictionaries.

        Args:
            sample_rate: The rate of the samples, in Hz.
            options: Those of the search, as for `recognize`, and `pause`: the seconds that end an utterance.

        Example:
            >>> listener = model.listen(16000)
            >>> results = listener.feed(samples) + listener.finish()
            >>> [result["text"] for result in results if result["final"]]
            ['hello']
        """
        return Listener(self._runtime, sample_rate, validated(ListenOptions, options))

    def segment(self, corpus: Any, sample_rate: int | None = None, **options: Any) -> list[Utterance]:
        """Join a frame classifier's answers into segments. Each utterance comes back with the tier `classes`.

        Args:
            corpus: The utterances.
            sample_rate: The rate of arrays of samples, in Hz.
            options: `penalty`, `keep`, `min_duration` and `pad` as in `tnet-forward`, and those of `predict`.

        Example:
            >>> tnet.write(model.segment("talk.wav", keep=["speech"], pad=0.1), "talk.TextGrid")
        """
        corpus, rest = corpus_of(corpus, options | {"sample_rate": sample_rate})
        with Forwarding(self._runtime, corpus, validated(SegmentOptions, rest)).segments() as utterances:
            return list(utterances)

    def classify(self, corpus: Any, sample_rate: int | None = None, **options: Any) -> list[Utterance]:
        """Give each utterance a classifier's `label`, with its probability as the `score`.

        Args:
            corpus: The utterances.
            sample_rate: The rate of arrays of samples, in Hz.
            options: `transform` and `ivectors`, as in `tnet-forward`.

        Example:
            >>> [(utterance.id, utterance.label) for utterance in model.classify("clips/")]
            [('1', 'yes'), ('2', 'no')]
        """
        corpus, rest = corpus_of(corpus, options | {"sample_rate": sample_rate})
        with Forwarding(self._runtime, corpus, validated(OutputOptions, rest)).classes() as utterances:
            return list(utterances)

    def predict(
        self, corpus: Any, sample_rate: int | None = None, **options: Any
    ) -> dict[str, NDArray[np.float32]]:
        """Give each utterance's output rows by its name. A network that pools gives a vector for each.

        Args:
            corpus: The utterances. For more than fit in memory, use `tnet.forward`.
            sample_rate: The rate of arrays of samples, in Hz.
            options: `layer`, `subsample`, `transform`, `log`, `no_softmax`, `priors` and `ivectors`, as in
                `tnet-forward`.

        Example:
            >>> tnet.write(model.predict("clips/", layer="embedding"), "ark:xvector.ark")
        """
        corpus, rest = corpus_of(corpus, options | {"sample_rate": sample_rate})
        forwarding, found = Forwarding(self._runtime, corpus, validated(OutputOptions, rest)), {}
        with forwarding.rows() as stream:
            for utterance, blocks in stream:
                if utterance.id in found:
                    raise TnetError(f"{corpus.name}: two utterances are named {utterance.id!r}; rename one")
                rows = blocks.whole()["features"]
                found[utterance.id] = rows[0] if forwarding.network.timing.pools and len(rows) else rows
        return found

    def save(self, path: File, *, format: str | None = None) -> None:
        """Write the network. `tnet.convert` has more choices.

        Args:
            path: The file to write.
            format: As `tnet-convert --to` takes it. By default the suffix tells.

        Example:
            >>> model.save("model.onnx")
        """
        write_network(self._network, as_path(path), format)

    def forward(self, features: Any, *, layer: str | None = None) -> Any:
        """Run the features of one utterance, and give the output rows.

        Args:
            features: An array of shape (frames, input_width). NumPy in gives NumPy out. A CuPy array is
                worked on its own GPU, and gives a CuPy array.
            layer: The name of the layer to stop after.

        Example:
            >>> posteriors = model.forward(model.features("hello.wav"))
        """
        with self._runtime.lock, _on_its_gpu(features):
            features, device = self._checked(features)
            predictor, offsets = self._runtime.predictor(device, layer), np.array([0, len(features)])
            is_long = len(features) > windows.ENCODER_WINDOW.frames and is_encoder(self._network.audio)
            if not is_long or _is_cupy(features):
                return predictor.forwarder(features, offsets)
            batch = FrameBatch("the features", {"features": features}, offsets, [""])
            (outputs,) = predictor(UtteranceStream([batch])).batches()
            return outputs.features

    def stream(self, *, layer: str | None = None) -> "Stream":
        """Make a stream, which runs an utterance piece by piece as it arrives. Each has a state of its own.

        Args:
            layer: The name of the layer to stop after.

        Example:
            >>> stream = model.stream()
            >>> rows = [stream.forward(features[:50]), stream.forward(features[50:]), stream.finish()]
        """
        return Stream(self, layer)

    def _checked(self, features: Any) -> tuple[Any, str]:
        """Check the features, and give them as an array, with the device to work them on."""
        on_gpu = _is_cupy(features)
        features = features if on_gpu else np.asarray(features)
        if features.ndim != 2 or features.dtype.kind not in "fiu":
            raise TnetError(
                f"the features are {features.dtype} of shape {features.shape}; "
                f"give numbers of shape (frames, {self.input_width})"
            )
        self._network.check_input(features.shape[1])
        bad: Any = np.False_
        complaint = "the value {} is no finite float32; correct the features"
        # The extremes show any NaN or infinity without a mask the size of the features.
        if features.size and not (features.min() >= -_LARGEST and features.max() <= _LARGEST):
            bad = ~(np.abs(features) <= _LARGEST)
        elif self._network.vocabulary:
            bad, complaint = bad_ids(features, self._network.vocabulary)
        if bad.any():
            raise TnetError(f"frame {int(bad.any(axis=1).argmax())}: {complaint.format(features[bad][0])}")
        return features, f"cuda:{features.device.id}" if on_gpu else self._device


class Stream:
    """Runs one utterance as it arrives. What `forward` and `finish` give adds up to the whole's outputs."""

    def __init__(self, model: Model, layer: str | None) -> None:
        self._model, self._layer = model, layer
        self._live: LiveUtterance | None = None
        self._copied: tuple[Any, ...] | None = None  # the state that a copy goes on from
        self._none: Any = np.zeros((0, model.input_width))  # no frames, in the kind of array that was fed

    def __getstate__(self) -> dict[str, Any]:
        with self._model._runtime.lock, _on_its_gpu(self._none):
            return vars(self) | {"_live": None, "_copied": self._live.state() if self._live else self._copied}

    def _running(self, device: str) -> LiveUtterance:
        if self._live is None:
            predictor = self._model._runtime.predictor(device, self._layer)
            self._live = LiveUtterance(predictor.network, predictor.weights)
            if self._copied:
                self._live.restore(self._copied)
        return self._live

    def forward(self, features: Any) -> Any:
        """Take the next frames. A network that looks ahead holds that many output rows back."""
        with self._model._runtime.lock, _on_its_gpu(features):
            features, device = self._model._checked(features)
            self._none = features[:0].copy()
            return self._running(device).feed(features)

    def finish(self) -> Any:
        """End the utterance and give the rows held back. The stream is then ready for another."""
        with self._model._runtime.lock, _on_its_gpu(self._none):
            if not (self._live or self._copied):
                return self._model.forward(self._none, layer=self._layer)
            return self._running(self._model._checked(self._none)[1]).finish()


def load(path: File, *, device: str = "auto", precision: str = "auto") -> Model:
    """Read a network in any format.

    Args:
        path: A file, a model's folder, or `hf:OWNER/NAME`.
        device: "auto", "cpu", "cuda" or "cuda:N". It is opened when it is first needed.
        precision: That of the products: "fp32", "tf32", "bf16", or "auto", which is fp32 except that the CPU
            runs a pretrained encoder's in 8-bit integers.

    Example:
        >>> model = tnet.load("run/final.h5", device="cpu")
    """
    return Model(read_network(as_path(path)), device, precision, as_path(path))


def runtime_of(model: Model | File, device: str | None, precision: str | None) -> Runtime:
    """Give the runtime of a model, or of its file, with the device open."""
    if not isinstance(model, Model):
        model = load(model, device=device or "auto", precision=precision or "auto")
        model._runtime.ops()  # now, since the log begins with the device
    elif device or precision:
        raise TnetError("a model keeps its device and precision; give them to tnet.load")
    return model._runtime
