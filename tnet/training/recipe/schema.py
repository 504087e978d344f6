"""Makes the JSON schema of recipes from the declarations of the options.

A class is described by the first paragraph of its docstring, and an option by the string below it.
"""

import ast
import inspect
import textwrap
from contextlib import suppress
from dataclasses import MISSING, fields
from importlib.metadata import entry_points
from itertools import pairwise, starmap
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from tnet.components.base import registered
from tnet.training.recipe.settings import GROUPS, Settings

Schema = dict[str, Any]

_LAYERS = {"type": "array", "minItems": 1, "items": {"$ref": "#/$defs/layer"}}


def _prose(docstring: str | None) -> str:
    """Return the first paragraph of a docstring on one line."""
    return " ".join((docstring or "").partition("\n\n")[0].split())


def _descriptions(cls: type) -> dict[str, str]:
    """Return the string below each annotated field of a class and its bases."""
    found = {}
    for base in reversed(cls.__mro__):
        with suppress(OSError, TypeError):  # a class whose source is not at hand
            (declaration,) = ast.parse(textwrap.dedent(inspect.getsource(base))).body
            for pair in pairwise(ast.iter_child_nodes(declaration)):
                match pair:
                    case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(
                        value=ast.Constant(value=str(text))
                    ):
                        found[name] = _prose(text)
    return found


def _describe_owned(option: str, owners: dict[str, type]) -> str:
    """Describe an option of some objectives or optimisers, after their names."""
    text = _descriptions(next(iter(owners.values())))[option]
    return f"For `{'`, `'.join(owners)}`: {text[0].lower()}{text[1:]}"


def _describe_choice(name: str, kind: type) -> str:
    """Describe a registered objective or optimiser."""
    rate = f" Its default rate is {kind.default_rate}." if hasattr(kind, "default_rate") else ""
    return f"`{name}`: {_prose(kind.__doc__)}{rate}"


class _Generator(GenerateJsonSchema):
    """Generates schemas that keep the order of the options, and have their descriptions."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def sort(self, value: Schema, parent_key: str | None = None) -> Schema:
        return value

    def float_schema(self, schema: Any) -> Schema:
        """Allow text such as 1e-6 too, since readers of YAML 1.1 do not take that for a number."""
        exponent = r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)[eE][-+]?[0-9]+$"
        return super().float_schema(schema) | {"type": ["number", "string"], "pattern": exponent}

    def dataclass_schema(self, schema: Any) -> Schema:
        cls, result = schema["cls"], super().dataclass_schema(schema)
        descriptions = _descriptions(cls)
        for field in fields(cls):
            own = result["properties"][field.name.removesuffix("_")]
            if "owners" in field.metadata:
                own["description"] = _describe_owned(field.name, field.metadata["owners"])
            elif field.name in descriptions:
                choices = starmap(_describe_choice, field.metadata.get("choices", {}).items())
                own["description"] = " ".join([descriptions[field.name], *choices])
            if field.default_factory is not MISSING and isinstance(field.default_factory(), list):
                own["default"] = field.default_factory()
        return result | {"description": _prose(cls.__doc__), "additionalProperties": False}


def _generated(cls: type, definitions: Schema) -> Schema:
    """Return the schema of a class, and add those that it refers to to `definitions`."""
    schema = TypeAdapter(cls).json_schema(schema_generator=_Generator)
    definitions.update(schema.pop("$defs", {}))
    return schema


def recipe_schema() -> Schema:
    """Return the schema, with other packages' layer types too. Keys and choices are in lower case only."""
    for plugin in entry_points(group="tnet.components"):
        plugin.load()
    definitions: Schema = {}
    root = _generated(Settings, definitions)
    layers = {kind: _generated(cls, definitions) for kind, cls in sorted({**registered(), **GROUPS}.items())}
    for kind, layer in layers.items():
        layer.update(title=kind, properties={"type": {"const": kind}} | layer["properties"])
    network = root["properties"]["network"]
    root["properties"]["network"] = {
        "description": network["description"],
        "anyOf": [_LAYERS, {"type": "string"}],
    }
    layers["parallel"]["properties"]["branches"]["items"] = _LAYERS
    layers["residual"]["properties"]["layers"] |= _LAYERS
    # Conditions, not alternatives, so that an editor complains of the wrong option and not of every type.
    definitions["layer"] = {
        "if": {"type": "string"},
        "then": {"enum": [kind for kind, layer in layers.items() if not layer.get("required")]},
        "else": {
            "type": "object",
            "required": ["type"],
            "properties": {"type": {"enum": list(layers)}},
            "allOf": [
                {"if": {"required": ["type"], "properties": {"type": {"const": kind}}}, "then": layer}
                for kind, layer in layers.items()
            ],
        },
    }
    return {"$schema": _Generator.schema_dialect, **root, "title": "tnet recipe", "$defs": definitions}
