"""Training networks from Python, and checking a recipe, a layer or a device before that."""

import gc
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tnet.api.summaries import layer_table
from tnet.backends import open_device
from tnet.backends.ops import Ops
from tnet.backends.ranks import ALONE
from tnet.base.errors import TnetError
from tnet.base.files import File, as_path
from tnet.components.base import Component
from tnet.training.assembly import assemble
from tnet.training.checkpointer import cpu_precision
from tnet.training.mpi import joined, open_own
from tnet.training.recipe.settings import Recipe, load_recipe
from tnet.training.trainer import Trainer, run_recipe

if TYPE_CHECKING:
    from tnet.api.model import Model


def train(
    recipe: File | Mapping[str, Any],
    overrides: Sequence[str] = (),
    *,
    output: File | None = None,
    device: str = "auto",
    precision: str = "auto",
    resume: bool = False,
) -> "Model":
    """Do what `tnet-train` does, and return the best network.

    Args:
        recipe: A YAML file, a bundled recipe's name, or a dictionary.
        overrides: `KEY=VALUE` strings, which replace values of the recipe.
        output: The run's folder. By default it is a new one in `runs/`.
        device: As in `load`.
        precision: "fp32", "tf32", "bf16", or "auto", which is tf32 on a GPU and the recipe's `cpu_precision`.
        resume: Whether to go on from the folder's checkpoint.

    Example:
        >>> model = tnet.train("recognizer", ["data.train=train.h5"], output="run")
    """
    from tnet.api.model import Model  # only here, to spare the start of the command

    folder = None if output is None else as_path(output)
    settings = load_recipe(recipe, overrides)
    ops = open_own(ALONE, device, precision, cpu_precision(settings, folder, resume))
    network = run_recipe(settings, folder, ops, resume)
    gc.collect()  # a step and what a layer saves in it may refer to each other, and they hold the buffers
    return Model(network, device, "auto")


def _checked(recipe: Recipe, ops: Ops) -> list[str]:
    """Build all that a run needs, and describe it."""
    assembly = assemble(recipe, ops.ranks)
    trainer = Trainer(assembly, ops)
    plan = trainer.plans[0][0]
    on_device, on_host = (
        max(peaks) / 1e6 for peaks in zip(*ops.ranks.allgather(trainer.peak_memory()), strict=True)
    )
    if ops.ranks.rank:
        return []
    buffers = f"{on_device:,.1f} MB for data, weights and buffers"
    peak = f"{on_host:,.0f} MB at the peak" + " in each process" * (ops.ranks.size > 1)
    memory = [f"memory on {ops.description}: {buffers}", f"memory on the host: {peak}"]
    if ops.shares_host_memory:
        memory = [f"memory on {ops.description}: {peak}, with {buffers}"]
    datasets = zip(("training", "validation"), assembly.datasets, strict=False)
    return [
        layer_table(assembly.network),
        *(f"{title}: {len(data.places):,} utterances, {data.frames:,} frames" for title, data in datasets),
        "plan (+ joins what is fused):",
        *(f"  {line}" for line in plan.describe(assembly.objective.describe(assembly.network))),
        *memory,
        "the recipe, the network and the data fit together",
    ]


def train_together(
    recipe: str,
    overrides: list[str],
    output: Path | None,
    resume: bool,
    check: bool,
    device: str,
    precision: str,
) -> list[str]:
    """Train, or only `check`, with all the processes of an MPI job. Give the lines to print."""
    with joined() as ranks:
        settings = load_recipe(recipe, overrides)
        on_cpu = ranks.broadcast(lambda: cpu_precision(settings, output, resume))
        ops = open_own(ranks, device, precision, on_cpu)
        if check:
            return _checked(settings, ops)
        run_recipe(settings, output, ops, resume)
    return []


def check_gradients(layer: Component, input_width: int) -> None:
    """Raise `TnetError` if a layer's derivatives differ from finite differences. It is left unchanged.

    Args:
        layer: An instance of a class that has `@tnet.component`.
        input_width: The width of the random frames that it is given.

    Example:
        >>> tnet.check_gradients(Gain(), 5)
    """
    from tnet.training.loop import derivatives

    if not (isinstance(layer, Component) and hasattr(layer, "kind")):
        raise TnetError(f"{layer!r} is no layer; give an instance of a class that has @tnet.component")
    derivatives.check(layer, input_width, open_device("cpu"))


def try_device(device: str) -> Iterator[str]:
    """Train and run small networks, with a line for each family. Fail at the end if any was wrong."""
    from tnet.training import self_test

    devices = {"fp32": open_device(device)}
    devices |= {name: open_device(device, name) for name in devices["fp32"].precisions if name != "fp32"}
    wrong = []
    for name, family in self_test.families().items():
        right, details = self_test.check(family, devices)
        yield f"{name:14} {'ok' if right else 'WRONG':5} {details}"
        wrong += [] if right else [name]
    if wrong:
        raise TnetError(
            f"the first family that is wrong is '{wrong[0]}'; do not train on this device, and please report "
            "the lines above"
        )
