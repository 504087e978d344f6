"""Train a network from a recipe."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from tnet.api.summaries import layer_table
from tnet.backends.ops import Ops
from tnet.cli.bundled import add_flags
from tnet.cli.common import execute, new_parser
from tnet.training.assembly import assemble
from tnet.training.mpi import together
from tnet.training.recipe.settings import Recipe, load_recipe
from tnet.training.trainer import Trainer, run_recipe


def _check(recipe: Recipe, ops: Ops) -> None:
    assembly = assemble(recipe, ops.ranks)
    trainer = Trainer(assembly, ops)
    plan = trainer.plans[0][0]
    if ops.ranks.rank:
        return
    print(layer_table(assembly.network))
    for title, corpus in zip(("training", "validation"), assembly.datasets, strict=False):
        print(f"{title}: {len(corpus.places):,} utterances, {corpus.frames:,} frames")
    print(
        "plan (+ joins what is fused):",
        *plan.describe(assembly.objective.describe(assembly.network)),
        sep="\n  ",
    )
    print(
        f"memory on {ops.description}: {trainer.device_bytes() / 1e6:,.1f} MB for data, weights and buffers"
    )
    print("the recipe, the network and the data fit together")


def run(arguments: Namespace) -> None:
    with together(arguments.device, arguments.precision) as ops:
        recipe = load_recipe(arguments.recipe, arguments.overrides)
        if arguments.check:
            _check(recipe, ops)
        else:
            run_recipe(recipe, arguments.output, ops, arguments.resume)


def main(argv: Sequence[str] | None = None) -> int:
    parser = new_parser("tnet-train", __doc__, "tnet-train demo sgd.momentum=0.5 --output run", "tf32")
    parser.add_argument(
        "recipe", metavar="RECIPE", help="a YAML file, or the name of a bundled recipe (see --list)"
    )
    parser.add_argument(
        "overrides", metavar="KEY=VALUE", nargs="*", default=[], help="replaces a value of the recipe"
    )
    parser.add_argument(
        "--output", metavar="DIR", type=Path, help="the run's folder (default: a new one in runs/)"
    )
    parser.add_argument(
        "--resume", action="store_true", help="go on from the folder's checkpoint, or start if it has none"
    )
    parser.add_argument(
        "--check", action="store_true", help="validate recipe, network and data; train nothing"
    )
    add_flags(parser)
    return execute(parser, argv, run)
