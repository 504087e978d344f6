#!/usr/bin/env python3
"""Print docs/recipe-reference.md from the schema of recipes."""

import json
import re
from collections.abc import Iterator

from tnet.training.recipe.schema import Schema, recipe_schema

OPENING = """# Recipe reference

This page lists the keys and layers of [recipes](recipes.md), with defaults in brackets. It is generated from
`tnet-train --schema`, which also has each value's type and range."""
#: Layers that mostly come from TNet's and Kaldi's files. They get a row each, and the schema has the rest.
IMPORTED = (
    "block_transform copy identity ivector kl_hmm length_norm log log_softmax mixture parametric_relu "
    "repeat_edges scale shift sparse_linear transpose unclamped_splice utterance_mean"
)


def alternatives(option: Schema) -> list[Schema]:
    """Return the forms that an option's value may take."""
    return [form for inner in option.get("anyOf", []) for form in alternatives(inner)] or [option]


def quoted(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def item(schema: Schema, key: str, prefix: str = "") -> str:
    """Describe one option: its default, its meaning, and those choices that the meaning does not name."""
    option = schema["properties"][key]
    default, meaning = option.get("default"), option["description"]
    shown = "" if default is None else " (" + json.dumps(default).replace('"', "") + ")"
    if key in schema.get("required", []):
        shown = " (required)"
    choices = sorted(choice for form in alternatives(option) for choice in form.get("enum", []))
    if others := [choice for choice in choices if choice != default and f"`{choice}`" not in meaning]:
        meaning += f" Other choices: {quoted(others)}."
    return f"- `{prefix}{key}`{shown}: {meaning}"


def sections(schema: Schema, definitions: Schema, prefix: str = "") -> Iterator[str]:
    """Describe a section's plain keys, and then the sections within it."""
    inner = {
        key: definitions[form["$ref"].rpartition("/")[2]]
        for key, option in schema["properties"].items()
        for form in alternatives(option)
        if "$ref" in form
    }
    plain = [key for key in schema["properties"] if prefix or key not in inner]
    yield "\n".join(item(schema, key, prefix) for key in plain)
    for key, section in inner.items():
        yield from (f"## {prefix}{key}", section["description"])
        yield from sections(section, definitions, f"{prefix}{key}.")


def layer_items(layers: Schema, shared: Schema) -> Iterator[str]:
    """Describe each layer. An option that an earlier layer has too is only named."""
    first_owner: dict[str, str] = {}
    for kind, layer in layers.items():
        own, repeated = [], dict[str, list[str]]()
        for key in own_options(layer, shared):
            text = item(layer, key)
            if (owner := first_owner.setdefault(text, kind)) == kind:
                own.append(f"  {text}")
            else:
                repeated.setdefault(owner, []).append(key)
        also = "".join(f" It takes {quoted(keys)} as `{owner}` does." for owner, keys in repeated.items())
        yield from (f"- **`{kind}`**: {layer['description']}{also}", *own)


def own_options(layer: Schema, shared: Schema) -> list[str]:
    return [key for key, option in layer["properties"].items() if key != "type" and option != shared.get(key)]


def imported_rows(layers: Schema, shared: Schema) -> Iterator[str]:
    yield from ("| layer (options) | meaning |", "|---|---|")
    for kind, layer in layers.items():
        options = own_options(layer, shared)
        opening = re.split(r"[.:;] |, (?=which|whose)", layer["description"])[0]
        yield f"| **`{kind}`**{f' ({quoted(options)})' if options else ''} | {opening.removesuffix('.')}. |"


def paragraphs(schema: Schema) -> Iterator[str]:
    definitions = schema["$defs"]
    yield OPENING
    yield from sections(schema, definitions)

    layers = {case["then"]["title"]: case["then"] for case in definitions["layer"]["else"]["allOf"]}
    imported = {kind: layers.pop(kind) for kind in IMPORTED.split()}
    linear, initial = layers["linear"], definitions["Initial"]
    shared = {key: linear["properties"][key] for key in ("name", "learning_rate_factor", "init")}
    yield "## Layers"
    yield "A layer is its type alone, or `{type: ..., option: ...}`. Most with weights share these options:"
    common = [item(linear, key) for key in shared]
    yield "\n".join(common + [item(initial, key, "init.") for key in initial["properties"]])
    yield "These are the types:"
    yield "\n".join(layer_items(layers, shared))
    yield "### Layers from TNet's and Kaldi's files"
    yield "\n".join(imported_rows(imported, shared))


if __name__ == "__main__":
    print(*paragraphs(recipe_schema()), sep="\n\n")
