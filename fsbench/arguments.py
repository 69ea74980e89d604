"""What users write, on the command line, in Python or in a TOML file, as checked values."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import tomlkit
from pydantic import AfterValidator, BeforeValidator, Field, ValidationError
from tomlkit.exceptions import TOMLKitError

from fsbench.errors import UsageError, unknown
from fsbench.storage import Model


def _as_list(value: Any) -> Any:
    if isinstance(value, str):  # Commas inside [ ] belong to an option's value.
        return [part.strip() for part in re.split(r",(?![^\[\]]*\])", value) if part.strip()]
    return list(value) if isinstance(value, Iterable) else [value]


def _as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


type Several[Item] = Annotated[
    list[Item], BeforeValidator(_as_list), AfterValidator(lambda items: list(dict.fromkeys(items)))
]
Text = Annotated[str, BeforeValidator(_as_text)]
UserPath = Annotated[Path, AfterValidator(Path.expanduser)]
Paths = Annotated[list[UserPath], BeforeValidator(lambda value: _as_list([value] if isinstance(value, str) else value))]
"""A path is never split at its commas."""
Changes = Annotated[dict[str, Any], AfterValidator(lambda settings: flatten(settings))]
Place = str | os.PathLike[str]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


class Arguments(Model):
    @classmethod
    def checked(cls, values: dict[str, Any], source: str = "") -> Self:
        """None stands for a value that was not given. `source` starts an error's message."""
        for name in values.keys() - cls.model_fields.keys():
            raise UsageError(f"{source}{unknown('key', name, cls.model_fields)}")
        try:
            return cls.model_validate({name: value for name, value in values.items() if value is not None})
        except ValidationError as error:
            first = error.errors()[0]
            given = "" if first["type"] == "missing" else f" ({first['input']!r})"
            raise UsageError(f"{source}Bad value for {first['loc'][0]}{given}: {first['msg']}.") from error


def flatten(document: Mapping[str, Any]) -> dict[str, Any]:
    """{"train": {"steps": 5}} -> {"train.steps": 5}"""
    flat: dict[str, Any] = {}
    for section, content in document.items():
        inside = isinstance(content, dict)
        flat |= {f"{section}.{key}": value for key, value in content.items()} if inside else {section: content}
    return flat


def read_toml(path: Path, kind: str) -> tomlkit.TOMLDocument:
    try:
        return tomlkit.parse(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, TOMLKitError) as error:
        raise UsageError(f"Cannot read the {kind} {path} as UTF-8 TOML: {error}") from error
