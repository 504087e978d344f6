#!/usr/bin/env python3
"""Print docs/recipe-reference.md from the schema of recipes."""

import json
from collections.abc import Iterator

from tnet.training.recipe.schema import Schema, recipe_schema

OPENING = """# Recipe reference

Every key and layer type; [recipes](recipes.md) says how they work together. `scripts/make_reference.py`
prints this page from the schema of `tnet-train --schema`, which also has each number's range."""
SECTIONS = {
    "data": "DataOptions",
    "units": "UnitOptions",
    "augment": "AugmentOptions",
    "augment.spec_augment": "MaskOptions",
    "sgd": "SgdOptions",
    "optimizer": "OptimizerOptions",
    "schedule": "ScheduleOptions",
    "parallel": "ParallelOptions",
}
WORDS = {"boolean": "`true`, `false`", "string": "text", "array": "list", "null": ""}


def forms(schema: Schema) -> Iterator[str]:
    if "anyOf" in schema:
        yield from (form for each in schema["anyOf"] for form in forms(each))
    elif "enum" in schema:
        yield from (f"`{each}`" for each in sorted(schema["enum"]))
    elif "$ref" in schema:
        yield "keys"
    else:
        kind = "number" if "number" in schema["type"] else schema["type"]
        yield "path" if schema.get("format") == "path" else WORDS.get(kind, kind)


def table(schema: Schema, keys: list[str], prefix: str = "") -> str:
    lines = ["| key | value | default | meaning |", "|---|---|---|---|"]
    for key in keys:
        option = schema["properties"][key]
        value, default = ", ".join(filter(None, dict.fromkeys(forms(option)))), option.get("default")
        shown = "" if default is None else "`" + json.dumps(default).replace('"', "") + "`"
        shown = "required" if key in schema.get("required", []) else shown
        lines.append(f"| `{prefix}{key}` | {value} | {shown} | {option['description']} |")
    return "\n".join(lines)


def paragraphs(schema: Schema) -> Iterator[str]:
    definitions = schema["$defs"]
    yield OPENING
    yield table(schema, [key for key in schema["properties"] if key not in SECTIONS])
    for name, definition in SECTIONS.items():
        section = definitions[definition]
        yield from (f"## {name}", section["description"], table(section, section["properties"], f"{name}."))

    layers = {each["then"]["title"]: each["then"] for each in definitions["layer"]["else"]["allOf"]}
    common = {key: layers["linear"]["properties"][key] for key in ("name", "learning_rate_factor", "init")}
    yield "## Layers"
    yield ", ".join(f"[`{kind}`](#{kind})" for kind in layers)
    yield "A layer is its type alone, or `{type: ..., option: ...}`. Many types share these options:"
    yield table(layers["linear"], list(common))
    initial = definitions["Initial"]
    yield table(initial, initial["properties"], "init.")
    for kind, layer in layers.items():
        shared = [key for key, option in layer["properties"].items() if option == common.get(key)]
        yield f"### `{kind}`"
        yield layer["description"] + (f" Shared options: `{'`, `'.join(shared)}`." if shared else "")
        if own := [key for key in layer["properties"] if key not in ("type", *shared)]:
            yield table(layer, own)


if __name__ == "__main__":
    print(*paragraphs(recipe_schema()), sep="\n\n")
