"""Gives a resumed run the values that tnet chose for it when it began, whatever it would choose now."""

from dataclasses import replace
from typing import Any

from tnet.training.recipe.settings import SETUP_VERSION, Recipe, load_recipe


def as_begun(recipe: Recipe, state: dict[str, Any]) -> Recipe:
    """Return the recipe for a run that resumes from a checkpoint's `state`."""
    stored, version = load_recipe(state["recipe"]).settings, state.get("setup", 1)
    for section, key in recipe.inferred:
        recipe = recipe.changed(**{section: {key: getattr(getattr(stored, section), key)}})
    recipe = recipe.changed(cpu_precision=stored.cpu_precision)
    if version < SETUP_VERSION and recipe.document.is_bundled:
        former = load_recipe(state["recipe"], recipe.document.overrides)
        recipe = replace(former, name=recipe.name).changed(data=recipe.settings.data)
    return replace(recipe, inferred=(), setup_version=version)
