"""How a method is found: by its name, among installed packages and plug-in files."""

import os
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

from fsbench.errors import UsageError, unknown
from fsbench.method import Method
from fsbench.options import complete, options_of, parse_method, spell
from fsbench.plugins import import_installed
from fsbench.provenance import read_source, source_digest

MethodClass = TypeVar("MethodClass", bound=type[Method])


@dataclass(frozen=True)
class Entry:
    name: str
    cls: type[Method]
    registered_in: str
    """The module's name."""
    file: str | None


_entries: dict[str, Entry] = {}


def register(name: str) -> Callable[[MethodClass], MethodClass]:
    """Class decorator: make a method available under `name`."""
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w.+-]*", name):
        raise UsageError('Write @fsbench.register("name"), with a name of letters, digits and _ . + - only.')

    def add(cls: MethodClass) -> MethodClass:
        if not (isinstance(cls, type) and issubclass(cls, Method)):
            raise UsageError(f"'{name}' must be a subclass of fsbench.Method.")
        caller = sys._getframe(1).f_globals
        module = caller.get("__name__", "__main__")
        file = os.path.realpath(caller["__file__"]) if "__file__" in caller else None
        # One file may register a name again: a reload, a plug-in that is imported too, or a notebook cell run twice.
        if (earlier := entries().get(name)) and earlier.file != file:
            raise UsageError(f"The name '{name}' is taken by {earlier.cls.__qualname__}. Choose another.")
        read_source(module, just_imported=True)
        _entries[name] = Entry(name, cls, module, file)
        return cls

    return add


def entries() -> dict[str, Entry]:
    """Every method, those of installed packages included."""
    import_installed()
    return _entries


def find_entry(name: str) -> Entry:
    if name not in entries():
        raise UsageError(f"{unknown('method', name, entries())} A method of your own needs --plugin FILE.")
    return entries()[name]


@dataclass(frozen=True)
class MethodSpec:
    """A registered method with a value for every option."""

    entry: Entry
    options: Mapping[str, Any]
    source_digest: str = field(compare=False)

    @classmethod
    def of(cls, name: str, options: Mapping[str, Any]) -> Self:
        entry = find_entry(name)
        return cls(entry, complete(entry.cls, name, options), source_digest(entry.cls, entry.registered_in))

    @property
    def k(self) -> int | None:
        k = self.options.get("k")
        return k if type(k) is int else None

    @property
    def label(self) -> str:
        """The name, with the options that the user chose away from their defaults."""
        known, tied = options_of(self.entry.cls), self.entry.cls.traits.tied_options(way=0, shot=0)
        chosen = {key: value for key, value in self.options.items() if value != known[key].default and key not in tied}
        return ":".join([self.entry.name, *(f"{key}={spell(value)}" for key, value in chosen.items())])

    def changed(self, **options: Any) -> Self:
        return replace(self, options={**self.options, **options})

    def build(self) -> Method:
        return self.entry.cls(**self.options)


def create_method(name: str, /, **options: Any) -> Method:
    """An untrained method: create_method("dn4", k=3), or create_method("dn4:k=3")."""
    name, written = parse_method(name)
    return MethodSpec.of(name, written | options).build()
