"""Point at the line of a user's own code that is at fault."""

import inspect
import os
import traceback
from collections.abc import Callable, Collection
from pathlib import Path

from fsbench.errors import UsageError
from fsbench.provenance import is_users


def describe(error: BaseException) -> str:
    if isinstance(error, UsageError):
        return str(error)
    return f"{type(error).__name__}: {error.msg if isinstance(error, SyntaxError) else error}"


def locate(error: BaseException, homes: Collection[str]) -> str | None:
    """The error, after the last line that it passed in these modules or their helpers. None if it passed none."""
    if isinstance(error, SyntaxError) and error.filename:
        return f"{place(error.filename, error.lineno)}: {describe(error)}"
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        file = frame.f_code.co_filename
        if any(is_users(frame.f_globals.get("__name__", ""), home) for home in homes) and "<frozen" not in file:
            return f"{place(file, line)}: {describe(error)}"
    return None


def definition_of(function: Callable[..., object]) -> str:
    code = inspect.unwrap(function).__code__
    return place(code.co_filename, code.co_firstlineno)


def place(file: str, line: int | None) -> str:
    return f"{os.path.relpath(file) if Path(file).is_relative_to(Path.cwd()) else file}, line {line}"
