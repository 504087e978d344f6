"""Train a network from a recipe."""

import json
from argparse import Namespace
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from tnet.api.training import train_together
from tnet.cli.common import ExitingAction, execute, new_parser
from tnet.training.recipe import bundled
from tnet.training.recipe.schema import recipe_schema


def _list(arguments: Namespace) -> None:
    recipes = bundled.recipes_in(bundled.BUNDLED)
    for name, path in recipes.items():
        print(f"{name:{max(map(len, recipes))}}  {bundled.summary(path)}")


def _copy(arguments: Namespace) -> None:
    target = bundled.copy_recipe(arguments.copy.lower())
    print(f"wrote {target}; edit it, then run: tnet-train {target}")


def _schema(arguments: Namespace) -> None:
    print(json.dumps(recipe_schema(), indent=1))


def run(arguments: Namespace) -> None:
    for line in train_together(**vars(arguments)):
        print(line)


def main(argv: Sequence[str] | None = None) -> int:
    parser = new_parser("tnet-train", __doc__, "tnet-train demo sgd.momentum=0.5 --output run", "auto")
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
    add_job = partial(parser.add_argument, action=ExitingAction)
    add_job("--list", const=_list, nargs=0, help="show the bundled recipes")
    add_job("--copy", const=_copy, metavar="NAME", help="write a bundled recipe to NAME.yaml, to edit")
    add_job("--schema", const=_schema, nargs=0, help="print the JSON schema of recipes, for editors")
    return execute(parser, argv, run)
