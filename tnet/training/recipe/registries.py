"""Makes recipe keys of the options that objectives and optimisers declare.

A recipe has the options of every registered class, whichever it chooses, so an override can change the choice
and leave the rest. Classes that have an option in common inherit it from one of them.
"""

from collections.abc import Callable, Mapping
from dataclasses import Field, field, fields
from typing import Annotated, Any, Literal, TypeVar, get_type_hints

from pydantic import GetPydanticSchema

from tnet.base.errors import TnetError
from tnet.base.options import AnyCase
from tnet.engine.objectives import OBJECTIVES
from tnet.engine.optimizers import OPTIMIZERS

T = TypeVar("T")
_REGISTERED: list[tuple[str, Any]] = [*OBJECTIVES.items(), *OPTIMIZERS.items()]


def one_of(registry: Mapping[str, type]) -> GetPydanticSchema:
    """Return the annotation that allows the names of a registry, in any case."""
    choices = Annotated[Literal[tuple(registry)], AnyCase]  # type: ignore[valid-type]
    return GetPydanticSchema(lambda _, handler: handler.generate_schema(choices))


def _options_of(kind: Any) -> list[Field[Any]]:
    """Return the options of a class. Its positional fields come from the trainer, and are none."""
    return [option for option in fields(kind) if option.kw_only]


def with_registered_options(section: str) -> Callable[[type[T]], type[T]]:
    """Return a class decorator that adds the options which belong in a section of the recipe.

    A new field's metadata has `owners`: the classes that take the option, by their registered names.
    """

    def extend(cls: type[T]) -> type[T]:
        owners: dict[Field[Any], dict[str, type]] = {}
        for name, kind in _REGISTERED:
            if kind.section == section:
                for option in _options_of(kind):
                    owners.setdefault(option, {})[name] = kind
        for option, kinds in owners.items():
            if option.name in cls.__annotations__:
                raise TypeError(f"the option '{option.name}' is declared twice; inherit it, or rename one")
            hints = get_type_hints(next(iter(kinds.values())), include_extras=True)
            cls.__annotations__[option.name] = hints[option.name]
            defaults: dict[str, Any] = {"default": option.default, "default_factory": option.default_factory}
            setattr(cls, option.name, field(**defaults, metadata={"owners": kinds}))
        return cls

    return extend


def chosen_options(kind: Any, settings: Any) -> dict[str, Any]:
    """Return the values that a recipe's settings give the options of an objective or an optimiser."""
    section = getattr(settings, kind.section) if kind.section else settings
    return {option.name: getattr(section, option.name) for option in _options_of(kind)}


def refuse_foreign_options(settings: Any, objective: str) -> None:
    """Refuse an option that is off by default, if it is turned on for an objective that would ignore it."""
    for option in fields(settings):
        owners = option.metadata.get("owners")
        if owners and objective not in owners and getattr(settings, option.name) and not option.default:
            raise TnetError(
                f"{option.name} is for 'objective: {next(iter(owners))}', not {objective}; leave it out"
            )
