"""Puts a network on a device for training."""

from collections.abc import Callable, Mapping
from typing import Any

from numpy.typing import NDArray

from tnet.backends.arena import Arena
from tnet.backends.arguments import Array
from tnet.backends.ops import Ops
from tnet.engine.objectives.base import Objective, Score
from tnet.engine.optimizers.accumulation import Accumulation
from tnet.engine.optimizers.averaging import Averaging, local_rule
from tnet.engine.optimizers.base import Optimizer, Rule
from tnet.engine.weights import Weights
from tnet.inference.batched import Forwarder
from tnet.training.assembly import Assembly
from tnet.training.average import WeightAverage
from tnet.training.data.loader import Loader
from tnet.training.loop.best_paths import BestPaths
from tnet.training.loop.epoch import EpochLoop
from tnet.training.loop.runner import Runner


class Learner:
    """Holds a network's weights on a device, its optimiser, and its training and validation loops."""

    def __init__(self, assembly: Assembly, ops: Ops, train: Loader, validated: Loader | None) -> None:
        recipe, network, objective = assembly.recipe, assembly.network, assembly.objective
        settings, options, parallel = recipe.settings, recipe.settings.sgd, recipe.settings.parallel
        self.weights, (chunks, length) = Weights(ops, network), train.shards.shape
        outputs = chunks if network.timing.pools else chunks * length
        divisor = outputs * options.accumulate if options.gradient == "mean" else 1
        rule = Rule(
            divisor,
            options.momentum,
            options.weight_decay,
            options.clip_norm,
            options.l1,
            batches=options.accumulate,
        )
        averages = parallel.type == "bmuf" and ops.ranks.size > 1
        momentum = 1 - 1 / ops.ranks.size if parallel.block_momentum is None else parallel.block_momentum
        averaging = None
        rule = local_rule(rule, ops.ranks.size, momentum) if averages else rule
        self.optimizer = settings.make_optimizer(self.weights, rule)
        if averages:
            with recipe.document.at("parallel", "type"):
                averaging = Averaging(self.weights, self.optimizer, parallel.block_steps, momentum)

        self.arena = Arena(ops)
        self.forwarder = Forwarder(network, self.weights, self.arena)  # for the report
        accumulation = None
        if options.accumulate > 1:
            with recipe.document.at("sgd", "accumulate"):
                accumulation = Accumulation(self.optimizer, self.arena)

        def runner(loader: Loader, objective: Objective, optimizer: Optimizer | None = None) -> Runner:
            return Runner(
                network,
                self.weights,
                loader.frames,
                objective,
                loader.shards.batching,
                optimizer,
                arena=self.arena,
            )

        self.training = EpochLoop(
            train, runner(train, objective, accumulation or self.optimizer), averaging, accumulation
        )
        self.validation = EpochLoop(validated, runner(validated, objective.validation)) if validated else None
        self.best_paths = BestPaths(ops, network, validated) if validated and validated.spelling else None
        if self.validation and self.best_paths:
            self.validation.after_window = self.best_paths.read
        self.average = WeightAverage(network)

    def validate(self, pause: Callable[[], object] = object) -> Score:
        """Score the validation data. `pause` is called between steps."""
        assert self.validation
        if self.best_paths:
            self.best_paths.clear()
        score = self.validation.run("validation", pause=pause)
        return self.best_paths.added_to(score) if self.best_paths else score

    @property
    def loops(self) -> list[EpochLoop]:
        return [self.training, self.validation] if self.validation else [self.training]

    def optimizer_buffers(self) -> dict[str, Array]:
        """Return the optimiser's state on the device, by the names that a checkpoint gives it."""
        return {
            f"{index}/{name}/{part}": buffer
            for index, layer in enumerate(self.weights.layers)
            for name, parameter in layer.parameters.items()
            for part, buffer in self.optimizer.state.get(parameter, {}).items()
        }

    def restore_optimizer(self, saved: Mapping[str, NDArray[Any]]) -> None:
        """Write a checkpoint's optimiser state to the device."""
        for name, buffer in self.optimizer_buffers().items():
            if name in saved:  # those of model averaging exist only with several ranks
                self.weights.ops.write(saved[name], buffer)
