"""TRecurrentCu: an update after every frame, with the error taken a few frames back."""

import time
from collections import ChainMap
from typing import Annotated

import numpy as np
from pydantic import Field

from tnet.backends.arguments import Array
from tnet.base.errors import TnetError
from tnet.base.options import options
from tnet.compat.sgd import Variant, VariantSgd
from tnet.compat.tnet.program import Job, OnGpu
from tnet.compat.tnet.report import Tally, gpu_ending, objective_line
from tnet.compat.tnet.supervised import Supervised
from tnet.compat.tnet.train import LayerFactors
from tnet.components.base import Memory, Step
from tnet.components.sequence.recurrent import Recurrent
from tnet.engine.batching import Batching
from tnet.engine.objectives import OBJECTIVES
from tnet.engine.optimizers.base import Rule
from tnet.engine.weights import Weights
from tnet.formats.htk.config import Integer
from tnet.inference.forward import forward_batches
from tnet.training.loop.runner import Runner


class _FrameByFrame(Recurrent):
    """A recurrent layer for steps of one frame, which takes each error back through the last frames."""

    def __init__(self, layer: Recurrent, depth: int) -> None:
        vars(self).update(vars(layer))
        self._depth = depth
        weights = Variant(has_momentum=False, decays="before")
        self.variants = {
            self.input_weights: weights,
            self.recurrent_weights: weights,
            self.bias: Variant(damped=False),
        }

    def _history(self, step: Step, name: str) -> Array:
        """Give a table whose row i is what `name` was i frames back, or 0 before the utterance."""
        ops, now = step.ops, step.saved[name]
        past: Array = step.carried.setdefault(f"past {name}", ops.zeros((self._depth + 1, now.shape[1])))
        kept = ops.zeros((1, (self._depth + 1) * now.shape[1]))
        ops.copy(past, kept)
        ops.forget(kept, step.rows, kept)
        if self._depth:
            ops.copy(kept[:, : -now.shape[1]], past[1:])
        ops.copy(now, past[:1])
        return past

    def gradients(self, step: Step, x: Array, dy: Array) -> None:
        ops, inputs, previous = step.ops, self._history(step, "inputs"), self._history(step, "previous")
        errors = ops.zeros(previous.shape)
        ops.copy(self.errors(step, dy), errors[:1])
        for back in range(self._depth):
            error = errors[back + 1 : back + 2]
            ops.matmul(errors[back : back + 1], step[self.recurrent_weights].operand, error)
            ops.activation_gradient(self.function, previous[back : back + 1], error, error)
        self.add_up(step, errors, inputs, previous)


@options
class TRecurrentCu(Supervised, LayerFactors, OnGpu):
    """Trains for one pass, frame by frame in the order of the list, or cross-validates."""

    bptt: Annotated[Integer, Field(ge=0, le=1000)] = 4

    def run(self, job: Job) -> None:
        target = self.target(job)
        transform, network, _ = self.read_networks()
        self.set_factors(network)
        objective, tally = OBJECTIVES[self.objective_function](), Tally(self.source_mmf)
        if target:
            self.prepare_training(network)
            remembering = (layer for layer in network.layers if layer.memory)
            if not all(type(layer) is Recurrent and layer.function == "sigmoid" for layer in remembering):
                raise TnetError(
                    f"{self.source_mmf}: TRecurrentCu trains only <recurrent> layers; use a recipe"
                )
            if network.memory is Memory.PAST and any(sum(layer.context_frames) for layer in network.layers):
                raise TnetError(
                    f"{self.source_mmf}: a frame at a time has no context; move <expand> to FEATURETRANSFORM"
                )
            network.layers[:] = [
                _FrameByFrame(layer, self.bptt) if isinstance(layer, Recurrent) else layer
                for layer in network.layers
            ]
        print(f"===== TNET {self.activity} STARTED =====", flush=True)
        start = time.perf_counter()
        readers = iter(self.targets(job, network, *self.read_headers(job)))
        weights = Weights(job.ops, network)
        learns = target and any(layer.rate_factor for layer in network.layers)
        own = (layer.variants for layer in network.layers if isinstance(layer, _FrameByFrame))
        sgd = (
            VariantSgd(weights, Rule(1, self.momentum, self.weight_cost), ChainMap(*own)) if learns else None
        )
        groups = self.padded_batches(job)
        for padded in forward_batches(job.ops, transform, groups) if transform else groups:
            group = padded.trimmed(*self.padding)
            targets = np.concatenate([next(readers)() for _ in group.names])
            if not len(targets):
                continue
            frames = self.placed(job.ops, network, group, targets)
            batching = Batching.of(network, (1, 1)) if sgd else None
            runner = Runner(network, weights, frames, objective, batching, sgd)
            tally.add(runner.run("frames", rates=self.learning_rate, key=tally.frames))
        if not tally.frames:
            raise TnetError(f"{job.source}: the files have no frames; check how they were made")
        if target:
            self.save(network, weights, target)
        print(gpu_ending(f"TNET {self.activity}", time.perf_counter() - start, tally.frames))
        figures = objective_line(tally.loss, tally.frames, tally.correct if objective.probabilities else None)
        print(f"-- {'CV' if self.cross_validate else 'TR'}{figures}")
