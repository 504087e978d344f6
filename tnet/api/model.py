"""Training, loading and running networks from Python."""

import gc
import os
import threading
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnet.backends import open_device
from tnet.backends.ops import Ops
from tnet.base.errors import TnetError as TnetError
from tnet.base.files import reading
from tnet.components.base import Component as Component
from tnet.components.base import Trainable as Trainable
from tnet.components.base import component as component
from tnet.components.network import Network
from tnet.corpus.extractor import FeatureExtractor
from tnet.corpus.labelled import bad_ids
from tnet.corpus.recordings import whole
from tnet.engine.weights import Weights
from tnet.formats.audio.sources import as_source
from tnet.formats.networks import read_network, write_network
from tnet.inference import windows
from tnet.inference.batched import Forwarder
from tnet.inference.decoding.search import Search, choose_search
from tnet.inference.decoding.vocabulary import SearchOptions
from tnet.inference.encoder import open_extractor
from tnet.inference.forward import run_stream
from tnet.inference.live import LiveUtterance
from tnet.inference.results import Recognizer, hypothesis, units_of
from tnet.speech.features import EncoderSettings, is_encoder
from tnet.speech.frames import FrameBatch
from tnet.speech.stream import UtteranceStream
from tnet.speech.types import Recording
from tnet.training.loop import derivatives
from tnet.training.recipe.settings import load_recipe
from tnet.training.trainer import run_recipe

_LARGEST = np.finfo(np.float32).max


def _is_cupy(features: Any) -> bool:
    return type(features).__module__.partition(".")[0] == "cupy"


def _on_its_gpu(features: Any) -> AbstractContextManager[object]:
    """CuPy works, and allocates, on whichever GPU is current."""
    return features.device if _is_cupy(features) else nullcontext()


def _state_of(path: Path) -> tuple[int, ...]:
    with reading(path):
        status = path.stat()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


class _Runtime:
    """What one process holds for a model. Its steps know their buffers by address, so it is never copied."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.devices: dict[str, Ops] = {}
        self.weights: dict[tuple[str, str | None], tuple[Network, Weights]] = {}
        self.forwarders: dict[tuple[str, str | None], Forwarder] = {}
        self.extractor: FeatureExtractor | None = None
        self.recognizer: Recognizer | None = None
        self.search: tuple[object, Search] | None = None  # the last, with the state of its files


class Model:
    """A network ready to run, as `load` and `train` return it. Threads that share one take turns."""

    def __init__(self, network: Network, device: str, precision: str) -> None:
        self._network, self._device, self._precision = network, device, precision
        self._runtimes: dict[int, _Runtime] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_runtimes": {}}

    @property
    def _runtime(self) -> _Runtime:
        """A forked process starts anew: it can use neither its parent's GPU nor a lock that was held."""
        return self._runtimes.get(os.getpid()) or self._runtimes.setdefault(os.getpid(), _Runtime())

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

    def _stream_of(self, audio: Any, sample_rate: int | None) -> UtteranceStream:
        settings, runtime = self._network.audio, self._runtime
        if not settings:
            raise TnetError(
                "this network does not say how its features are computed from sound; "
                "load the final.h5 of a run on packed audio"
            )
        utterance = whole(Recording("audio", as_source(audio, sample_rate, settings.sample_frequency)))
        if not isinstance(settings, EncoderSettings):
            return FeatureExtractor(settings)([utterance])
        runtime.extractor = runtime.extractor or open_extractor(self._opened(self._device), settings)
        return runtime.extractor([utterance])

    def features(self, audio: Any, sample_rate: int | None = None) -> NDArray[np.float32]:
        """Compute what `forward` takes from a path, bytes, an open file, or samples.

        Samples have the model's own rate unless `sample_rate` gives another.
        """
        with self._runtime.lock if is_encoder(self._network.audio) else nullcontext():
            (batch,) = self._stream_of(audio, sample_rate).batches()
        return batch.features

    def transcribe(
        self,
        audio: Any,
        sample_rate: int | None = None,
        *,
        lm: str | PathLike[str] | None = None,
        lexicon: str | PathLike[str] | None = None,
        boost: str | PathLike[str] | None = None,
    ) -> str:
        """A recogniser's words for `audio` as `features` takes it. The files are `tnet-transcribe`'s."""
        units, runtime = units_of(self._network), self._runtime
        lm, lexicon, boost = paths = [None if each is None else Path(each) for each in (lm, lexicon, boost)]
        state = [each and _state_of(each) for each in paths]
        with runtime.lock:
            if not runtime.search or runtime.search[0] != state:
                runtime.search = state, choose_search(units, SearchOptions(lm, lexicon, boost))
            runtime.recognizer = runtime.recognizer or Recognizer(self._opened(self._device), self._network)
            (utterance,) = runtime.recognizer.recognize(
                self._stream_of(audio, sample_rate), runtime.search[1]
            )
            return hypothesis(utterance)

    def save(self, path: str | PathLike[str], *, format: str | None = None) -> None:
        """Write the network in `format` (as `tnet-convert --to`), by default as the suffix says."""
        write_network(self._network, Path(path), format)

    def forward(self, features: Any, *, layer: str | None = None) -> Any:
        """Run one utterance of shape (frames, input_width), up to `layer` if that is given.

        NumPy in gives NumPy out. A CuPy array is worked on its own GPU, and gives a CuPy array.
        """
        with self._runtime.lock, _on_its_gpu(features):
            (features, device), forwarders = self._checked(features), self._runtime.forwarders
            offsets = np.array([0, len(features)])
            if len(features) > windows.WINDOW and is_encoder(self._network.audio) and not _is_cupy(features):
                group = FrameBatch("the features", {"features": features}, offsets, [""])
                (outputs,) = run_stream(*self._placed(device, layer), UtteranceStream([group])).batches()
                return outputs.features
            if (device, layer) not in forwarders:
                forwarders[device, layer] = Forwarder(*self._placed(device, layer))
            return forwarders[device, layer](features, offsets)

    def stream(self, *, layer: str | None = None) -> "Stream":
        """A way to run an utterance piece by piece as it arrives. Each stream has a state of its own."""
        return Stream(self, layer)

    def _checked(self, features: Any) -> tuple[Any, str]:
        """The features as an array, and the device to work them on."""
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

    def _opened(self, device: str) -> Ops:
        if device not in self._runtime.devices:
            self._runtime.devices[device] = open_device(device, self._precision)
        return self._runtime.devices[device]

    def _placed(self, device: str, layer: str | None) -> tuple[Network, Weights]:
        weights = self._runtime.weights
        if (device, layer) not in weights:
            network = (self._network if layer is None else self._network.up_to(layer)).for_inference()
            weights[device, layer] = network, Weights.frozen(self._opened(device), network)
        return weights[device, layer]


class Stream:
    """The pieces that `forward` and then `finish` give add up to what the whole utterance gives."""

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
            self._live = LiveUtterance(*self._model._placed(device, self._layer))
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


def load(path: str | PathLike[str], *, device: str = "auto", precision: str = "fp32") -> Model:
    """Read a network in any format. The device is opened when it is first needed."""
    return Model(read_network(Path(path)), device, precision)


def train(
    recipe: str | PathLike[str] | Mapping[str, Any],
    overrides: Sequence[str] = (),
    *,
    output: str | PathLike[str] | None = None,
    device: str = "auto",
    precision: str = "tf32",
    resume: bool = False,
) -> Model:
    """Do what `tnet-train` does, and return the best network.

    `recipe` is a YAML file, a bundled recipe's name, or a dictionary; `overrides` are `KEY=VALUE` strings.
    """
    folder = None if output is None else Path(output)
    network = run_recipe(load_recipe(recipe, overrides), folder, open_device(device, precision), resume)
    gc.collect()  # a step and what a layer saves in it may refer to each other, and they hold the buffers
    return Model(network, device, "fp32")


def check_gradients(layer: Component, input_width: int) -> None:
    """Raise `TnetError` if a layer's derivatives differ from finite differences. It is left unchanged."""
    if not (isinstance(layer, Component) and hasattr(layer, "kind")):
        raise TnetError(f"{layer!r} is no layer; give an instance of a class that has @tnet.component")
    derivatives.check(layer, input_width, open_device("cpu"))
