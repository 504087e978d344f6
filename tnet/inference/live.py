"""Running one utterance piece by piece as it arrives, with the recurrent state and the caches carried."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tnet.backends.arguments import Program
from tnet.base.errors import TnetError
from tnet.components.base import Memory
from tnet.components.network import Network
from tnet.components.sequence.caches import with_caches
from tnet.corpus.frames import reach_of
from tnet.engine.batching import power_of_two
from tnet.engine.plan import Plan
from tnet.engine.weights import Weights
from tnet.inference.batched import frame_buffers
from tnet.speech.frames import offsets_of

_LONGEST_STEP = 64
#: A step of up to so many outputs may have any length. Longer ones are powers of two, to need few plans.
SHORT_STEP = 4


def _mapped(carried: dict[Any, Any], change: Callable[[Any], Any]) -> dict[Any, Any]:
    """Change every carried buffer. The layers in a container have dictionaries of their own."""
    return {
        key: _mapped(value, change) if isinstance(value, dict) else change(value)
        for key, value in carried.items()
    }


class LiveUtterance:
    """Runs one utterance piece by piece, with exactly the outputs that the whole would give.

    With `fills_steps`, frames wait until they fill the longest step, which is faster where nobody is waiting.
    """

    def __init__(
        self, network: Network, weights: Weights, longest_step: int = _LONGEST_STEP, fills_steps: bool = False
    ) -> None:
        self._history = network.timing.left + 1  # or the oldest frame would look like an utterance's start
        network = with_caches(network)
        if network.memory is Memory.WHOLE:
            raise TnetError("this network needs whole utterances; use forward")
        self._network, self._weights, self._ops = network, weights, weights.ops
        self._longest_step, self._shortest_step = longest_step, longest_step if fills_steps else 1
        self._timing = network.timing
        self._right, stride = self._timing.right, self._timing.stride
        # An output need not wait for the frames that subsampling drops, unless a layer below remembers them.
        below = max((index for index, layer in enumerate(network.layers) if layer.stride > 1), default=0)
        remembers = self._timing.gap or any(layer.memory for layer in network.layers[:below])
        self._awaited = self._right - (0 if remembers else min(self._right, stride - 1))
        self._frames = frame_buffers(
            self._ops, self._history + longest_step * stride + self._right, network.input_width
        )
        self._carried: dict[str, Any] = {}
        self._plans: dict[int, tuple[Plan, Program]] = {}
        self._held: Any = None
        self._done = 0  # of the frames held, those whose outputs were given

    def feed(self, features: Any) -> Any:
        """Take the next frames, and give the outputs of those whose right context has now arrived."""
        self._held = features.copy() if self._held is None else np.concatenate([self._held, features])
        ready = (len(self._held) - self._awaited - self._done) // self._timing.stride
        return self._run(ready - ready % self._shortest_step)

    def finish(self) -> Any:
        """Give the remaining outputs. What is fed next begins a new utterance."""
        if self._held is None:
            return np.zeros((0, self._network.output_width), np.float32)
        outputs = self._run(self._timing.strides(len(self._held) - self._done), is_last=True)
        self._held, self._done = None, 0
        _mapped(self._carried, lambda buffer: self._ops.write(np.full(buffer.shape, -1), buffer))
        return outputs

    def state(self) -> tuple[Any, ...]:
        """Take the state off the device, to be copied or pickled."""
        return (
            self._held,
            self._done,
            _mapped(self._carried, lambda buffer: (self._ops.read(buffer), buffer.dtype)),
        )

    def restore(self, state: tuple[Any, ...]) -> None:
        """Go on from a `state`. Nothing may have been fed yet."""

        def placed(saved: tuple[Any, Any]) -> Any:
            values, dtype = saved
            self._ops.write(values, buffer := self._ops.zeros(values.shape, dtype))
            return buffer

        self._held, self._done, carried = state
        self._carried.update(_mapped(carried, placed))

    def _run(self, count: int, is_last: bool = False) -> Any:
        """Compute the next `count` outputs."""
        ops, stride, given = self._ops, self._timing.stride, 0
        result = np.empty_like(self._held, np.float32, "C", shape=(max(0, count), self._network.output_width))
        while given < count:
            length = min(self._longest_step, count - given)
            if SHORT_STEP < length < self._longest_step:  # padding runs the state on, so only the end has any
                length = min(self._longest_step, power_of_two(length if is_last else length // 2 + 1))
            if length not in self._plans:
                plan = Plan(self._network, self._weights, self._frames, (1, length), 1, carried=self._carried)
                self._plans[length] = plan, ops.record(plan.forward)
            (plan, step), first = self._plans[length], max(0, self._done - self._history)
            window = self._held[first : self._done + length * stride + self._right]
            ops.write(window, self._frames.features[: len(window)])
            ops.write(reach_of(offsets_of([len(window)])), self._frames.reach[: len(window)])
            if is_last and (unused := self._frames.reach[len(window) :]).shape[0]:
                ops.write(np.full(unused.shape, -1, np.int32), unused)
            plan.continue_from(self._done - first)
            step()
            result[given : given + length] = ops.read(plan.output, like=window)[: count - given]
            self._done, given = self._done + length * stride, given + length
        dropped = max(0, self._done - self._history)
        self._held, self._done = self._held[dropped:], self._done - dropped
        return result
