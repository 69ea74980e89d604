"""What the user asked for, from the command line or from Python."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, ValidationError

from fsbench.errors import UsageError
from fsbench.storage import Model


def _as_list(value: Any) -> Any:
    if isinstance(value, str):  # Commas inside [ ] belong to an option's value.
        return [part.strip() for part in re.split(r",(?![^\[\]]*\])", value) if part.strip()]
    return list(value) if isinstance(value, Iterable) else [value]


def _as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


Item = TypeVar("Item")
Several = Annotated[list[Item], BeforeValidator(_as_list), AfterValidator(lambda items: list(dict.fromkeys(items)))]
Text = Annotated[str, BeforeValidator(_as_text)]
UserPath = Annotated[Path, AfterValidator(Path.expanduser)]


class Request(Model):
    methods: Several[str] = Field(default=[])
    dataset: Text
    shots: Several[PositiveInt] = Field(default=[1, 5], min_length=1)
    way: int = Field(default=5, ge=2)
    k: Several[PositiveInt] = Field(default=[])
    test_on: Several[Text] = Field(default=[])
    seeds: Several[Annotated[int, Field(ge=0, lt=2**32)]] = Field(default=[0], min_length=1)
    protocol: Text = "fast"
    settings: dict[str, Any] = Field(default={})
    plugins: Several[UserPath] = Field(default=[])
    weights: UserPath | None = None
    device: str = "auto"
    out: UserPath = Path("runs")
    dry_run: bool = False

    @classmethod
    def of(cls, **arguments: Any) -> Self:
        """None stands for an argument that was not given."""
        try:
            request = cls.model_validate({name: value for name, value in arguments.items() if value is not None})
        except ValidationError as error:
            first = error.errors()[0]
            given = "" if first["type"] == "missing" else f" ({first['input']!r})"
            raise UsageError(f"Bad value for {first['loc'][0]}{given}: {first['msg']}.") from error
        if not request.methods and not request.weights:
            raise UsageError("Name the methods, as in --methods dn4,ldca, or give --weights FILE.")
        if request.weights and "seeds" in request.model_fields_set:
            raise UsageError(
                "--seeds is for training, and --weights trains nothing. For other episodes, set test.seed."
            )
        return request
