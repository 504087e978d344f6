"""The flags of tnet-train that are about recipes and train nothing."""

import json
from argparse import ArgumentParser, Namespace
from functools import partial

from tnet.cli.common import ExitingAction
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


def add_flags(parser: ArgumentParser) -> None:
    add_job = partial(parser.add_argument, action=ExitingAction)
    add_job("--list", const=_list, nargs=0, help="show the bundled recipes")
    add_job("--copy", const=_copy, metavar="NAME", help="write a bundled recipe to NAME.yaml, to edit")
    add_job("--schema", const=_schema, nargs=0, help="print the JSON schema of recipes, for editors")
