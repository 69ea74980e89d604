"""A mistake in a method, told with the line of its own code where it lies."""

import inspect
import re
from collections.abc import Iterator
from contextlib import contextmanager

from fsbench.blame import definition_of, describe, locate, place
from fsbench.errors import MethodError, UsageError
from fsbench.provenance import is_built_in, is_users
from fsbench.registry import MethodSpec


class Fault(Exception):
    """What a check found wrong with a member of the method, such as `score` or `backbone`."""

    def __init__(self, member: str, message: str) -> None:
        super().__init__(message)
        self.member = member


@contextmanager
def blaming(spec: MethodSpec, circumstances: str = "", mend: str = "") -> Iterator[None]:
    subject = spec.label + circumstances
    try:
        yield
    except Fault as fault:
        raise MethodError(f"{subject}: {_place_of(spec, fault.member)}: {fault}{mend}") from fault
    except UsageError as error:
        raise MethodError(f"{subject}: {error}{mend}") from error
    except Exception as error:
        homes = [spec.entry.cls.__module__, *(each.module for each in spec.registrations)]
        own = [home for home in homes if not is_built_in(home)]
        # A call with the wrong arguments never enters the function. Inherited code fails on what `embed` gave it.
        called = re.search(r"\.(\w+)\(\) ", str(error))
        member = "backbone" if own and is_built_in(homes[0]) else called[1] if called else "embed"
        reason = locate(error, own or homes) or f"{_place_of(spec, member)}: {describe(error)}"
        raise MethodError(f"{subject}: {reason}{mend}") from error


def _place_of(spec: MethodSpec, member: str) -> str:
    """A member that the method inherits from fsbench is blamed on the line that registers the method."""
    cls, names = spec.entry.cls, {"backbone": [], "score": ["score", "score_each_k"]}.get(member, [member])
    found = (vars(base)[name] for base in cls.__mro__ for name in names if inspect.isfunction(vars(base).get(name)))
    if own := next((each for each in found if is_users(each.__module__, cls.__module__)), None):
        return definition_of(own)
    registration = spec.registrations[-1 if member == "backbone" else 0]
    return place(registration.code.co_filename, registration.line)
