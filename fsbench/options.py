"""A method's options: the typed arguments of its constructor, and their values as the user writes them."""

import inspect
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple, get_type_hints

from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from fsbench.errors import UsageError, explain, unknown

REQUIRED = inspect.Parameter.empty
NAME = r"\w[\w.+-]*"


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
                found.setdefault(argument.name, _option(cls, argument, hints.get(argument.name, Any)))
        if not any(argument.kind is argument.VAR_KEYWORD for argument in arguments):
            break
    return found


def complete(options: Mapping[str, Option], name: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Every option's checked value."""
    for key in given:
        if key not in options:
            raise unknown(f"{name} option", key, options)
    values = {}
    for key, option in options.items():
        if key not in given and option.default is REQUIRED:
            raise UsageError(f"Option '{key}' has no default. Give it as {name}:{key}=VALUE.")
        try:
            values[key] = _convert(option.kind, given[key]) if key in given else option.default
        except ValueError as error:
            reason = explain(error) if isinstance(error, ValidationError) else "It cannot be stored as JSON"
            raise UsageError(f"{name}:{key}={given[key]} is not valid. {reason}.") from error
    return values


def parse_method(text: str) -> tuple[str, dict[str, str]]:
    """'ldca:pool=32:k=1' -> the name and the options given."""
    name, *parts = (part.strip() for part in text.split(":"))
    options: dict[str, str] = {}
    for part in parts:
        key, equals, value = (piece.strip() for piece in part.partition("="))
        if not equals or key in options:
            raise UsageError(f"Cannot read '{text}'. Give each option once, as in {name}:k=3.")
        options[key] = value
    return name, options


def shortest_backbone_name(name: str) -> str:
    """conv4-64-64-64-64, conv4-64 and conv4 are one backbone."""
    return re.sub(r"^conv4-64$", "conv4", re.sub(r"^conv4(-\d+)\1{3}$", r"conv4\1", name))


def spell(value: Any) -> str:
    """A value as it is written after a method's name."""
    if isinstance(value, bool):
        return "on" if value else "off"
    return value if isinstance(value, str) else json.dumps(value, default=str, separators=(",", ":"))


def _option(cls: type, argument: inspect.Parameter, hint: Any) -> Option:
    try:
        kind = TypeAdapter(hint | None if argument.default is None else hint, config=ConfigDict(allow_inf_nan=False))
        return Option(kind, REQUIRED if argument.default is REQUIRED else _as_stored(kind, argument.default))
    except (TypeError, ValueError, PydanticUserError) as error:
        raise UsageError(
            f"Option '{argument.name}' of {cls.__name__} cannot be stored. "
            "Make it a finite number, text, a flag or a list of those, with a default of its type."
        ) from error


def _convert(kind: TypeAdapter[Any], value: Any) -> Any:
    if isinstance(value, str):
        with suppress(ValidationError):
            value = kind.validate_json(value)
    return _as_stored(kind, value)


def _as_stored(kind: TypeAdapter[Any], value: Any) -> Any:
    """The value that a checkpoint would give back, so that a model is the same before and after saving."""
    return kind.validate_json(json.dumps(to_jsonable_python(kind.validate_python(value)), allow_nan=False))
