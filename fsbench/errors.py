"""The ways in which a request fails, and the wording that their messages share."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class UsageError(ValueError):
    """A mistake in the request or its input. The message gives the cause and the mend."""


class MethodError(UsageError):
    """A mistake in a method's code, found before any training."""


class JobError(RuntimeError):
    """A sound request whose training or test went wrong."""


def unknown(kind: str, name: str, known: Iterable[str]) -> UsageError:
    """An error for a name that is not among `known`, with the nearest one."""
    choices = sorted(known)
    if close := get_close_matches(name.lower(), choices, n=1):
        return UsageError(f"Unknown {kind} '{name}'. Did you mean '{close[0]}'?")
    return UsageError(f"Unknown {kind} '{name}'. Choose from: {', '.join(choices) or 'there are none'}.")


def explain(error: ValidationError, depth: int | None = None) -> str:
    """Pydantic's first complaint, on one line, with the first `depth` parts of its place."""
    first = error.errors()[0]
    place = ".".join(map(str, first["loc"][:depth]))
    return f"{place}: {first['msg']}" if place else first["msg"]


def some(names: Sequence[str], limit: int = 5, separator: str = ", ") -> str:
    """The first few names, and how many follow."""
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return separator.join(names[:limit]) + rest
