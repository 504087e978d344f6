"""Declaring options as annotated fields, and explaining what is wrong with the values given for them."""

from dataclasses import dataclass, field, fields, is_dataclass
from functools import cache
from typing import Annotated, Any, TypeVar, dataclass_transform, get_type_hints

from pydantic import BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError

from tnet.base.errors import TnetError, suggest

T = TypeVar("T")
Key = tuple[str | int, ...]

MAX_LAYERS = 10_000
MAX_WIDTH = 1 << 24
Width = Annotated[int, Field(ge=1, le=MAX_WIDTH)]
NonNegative = Annotated[float, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
AnyCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)


def one_or_more(item: Any) -> BeforeValidator:
    """Make a validator for a list whose only item may stand without brackets."""
    return BeforeValidator(
        lambda value: value if isinstance(value, list | tuple) else [value],
        json_schema_input_type=item | list[item],
    )


def one_or_pair(item: Any) -> BeforeValidator:
    """Make a validator for a pair whose two items, if they are equal, may be given as one."""
    return BeforeValidator(
        lambda value: value if isinstance(value, list | tuple) else (value, value),
        json_schema_input_type=item | tuple[item, item],
    )


class OptionError(TnetError):
    """A bad value, with the key that lets a caller find its line."""

    def __init__(self, key: Key, message: str) -> None:
        super().__init__(message)
        self.key = key


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field,))
def options(cls: type[T], frozen: bool = False) -> type[T]:
    """Make the annotated fields of a class its options. A string below a field describes it to users."""
    config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)
    cls.__pydantic_config__ = config  # type: ignore[attr-defined]
    return dataclass(kw_only=True, eq=False, frozen=frozen)(cls)


@dataclass_transform(kw_only_default=True, eq_default=False)
def fixed_options(cls: type[T]) -> type[T]:
    """Declare `options` that cannot change once they are validated."""
    return options(cls, frozen=True)


@cache
def _adapter(cls: type) -> TypeAdapter[Any]:
    return TypeAdapter(cls)


def validate(cls: type[T], values: object) -> T:
    """Make an instance of a class of options from a mapping, or raise an `OptionError`."""
    try:
        result: T = _adapter(cls).validate_python(values)  # type: ignore[arg-type]
    except ValidationError as error:
        # A misspelt key also makes the right one missing; the misspelling is the cause.
        problem = min(error.errors(), key=lambda found: found["type"] != "unexpected_keyword_argument")
        raise OptionError(problem["loc"], _explain(cls, problem)) from None
    return result


def as_plain(instance: object) -> Any:
    """Give the options of an object as values that JSON and YAML can hold."""
    return _adapter(type(instance)).dump_python(instance, mode="json", exclude_none=True, by_alias=True)  # type: ignore[arg-type]


def _keys(cls: Any) -> list[str]:
    """List the keys of a class. One that Python reserves, such as `from`, has a field that ends in `_`."""
    return [option.name.removesuffix("_") for option in fields(cls)] if is_dataclass(cls) else []


def _explain(cls: Any, problem: Any) -> str:
    """Word one of pydantic's errors for a user."""
    key, kind = problem["loc"], problem["type"]
    if kind == "unexpected_keyword_argument":
        for part in key[:-1]:
            cls = get_type_hints(cls)[part]
        homes = [name for name, inner in get_type_hints(cls).items() if key[-1] in _keys(inner)]
        remedy = f"it belongs in {homes[0]}.{key[-1]}" if homes else suggest(key[-1], _keys(cls))
        return f"unknown key '{key[-1]}'; {remedy}"
    if kind == "missing":
        return f"'{key[-1]}' is missing; add it"
    if kind == "value_error":
        return str(problem["ctx"]["error"])
    wanted = (
        "should be keys with values" if kind == "dataclass_type" else problem["msg"].removeprefix("Input ")
    )
    return f"the value {wanted[0].lower()}{wanted[1:]}, but is {problem['input']!r:.60}"
