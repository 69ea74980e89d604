"""A method's options: the typed arguments of its constructor, and their values as the user writes them."""

import inspect
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple, get_type_hints

from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError

from fsbench.errors import UsageError, explain, unknown

REQUIRED = inspect.Parameter.empty


class Option(NamedTuple):
    kind: TypeAdapter[Any]
    default: Any


def options_of(cls: type) -> dict[str, Option]:
    """A constructor that takes **options also has those of its base."""
    found: dict[str, Option] = {}
    for constructor in (vars(base)["__init__"] for base in cls.__mro__ if "__init__" in vars(base)):
        hints = get_type_hints(constructor, include_extras=True)
        arguments = list(inspect.signature(constructor).parameters.values())[1:]
        for argument in arguments:
            if argument.kind in (argument.POSITIONAL_OR_KEYWORD, argument.KEYWORD_ONLY):
                kind = _adapter(hints.get(argument.name, Any), f"Option '{argument.name}' of {cls.__name__}")
                found.setdefault(argument.name, Option(kind, argument.default))
        if not any(argument.kind is argument.VAR_KEYWORD for argument in arguments):
            break
    return found


def complete(cls: type, name: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Every option's checked value."""
    options = options_of(cls)
    for key in given:
        if key not in options:
            raise unknown(f"{name} option", key, options)
    values = {}
    for key, option in options.items():
        if key not in given and option.default is REQUIRED:
            raise UsageError(f"Option '{key}' has no default. Give it as {name}:{key}=VALUE.")
        try:
            values[key] = _convert(option.kind, given[key]) if key in given else option.default
        except ValidationError as error:
            raise UsageError(f"{name}:{key}={given[key]} is not valid. {explain(error)}.") from error
    return values


def spell(value: Any) -> str:
    """A value as it is written after a method's name."""
    if isinstance(value, bool):
        return "on" if value else "off"
    return value if isinstance(value, str) else json.dumps(value, default=str, separators=(",", ":"))


def _adapter(hint: Any, subject: str) -> TypeAdapter[Any]:
    try:
        return TypeAdapter(hint, config=ConfigDict(allow_inf_nan=False))
    except PydanticUserError as error:
        raise UsageError(f"{subject} cannot be stored. Make it a number, text, a flag or a list of those.") from error


def _convert(kind: TypeAdapter[Any], value: Any) -> Any:
    if isinstance(value, str):
        with suppress(ValidationError):
            return kind.validate_json(value)
    return kind.validate_python(value)
