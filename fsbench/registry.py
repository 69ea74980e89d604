"""How a method is found: by its name, among installed packages and plug-in files."""

import importlib.util
import pkgutil
import re
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any, Self, TypeVar

from fsbench.errors import UsageError, unknown
from fsbench.method import Method
from fsbench.options import complete, options_of, spell
from fsbench.provenance import source_digest
from fsbench.storage import digest

MethodClass = TypeVar("MethodClass", bound=type[Method])


@dataclass(frozen=True)
class Entry:
    name: str
    cls: type[Method]
    source_digest: str


_entries: dict[str, Entry] = {}


def register(name: str) -> Callable[[MethodClass], MethodClass]:
    """Class decorator: make a method available under `name`."""
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w.+-]*", name):
        raise UsageError('Write @fsbench.register("name"), with a name of letters, digits and _ . + - only.')

    def add(cls: MethodClass) -> MethodClass:
        if not (isinstance(cls, type) and issubclass(cls, Method)):
            raise UsageError(f"'{name}' must be a subclass of fsbench.Method.")
        # The same module may register a name again: that is a reload, or a notebook cell run twice.
        if (earlier := entries().get(name)) and earlier.cls.__module__ != cls.__module__:
            raise UsageError(f"The name '{name}' is taken by {earlier.cls.__qualname__}. Choose another.")
        _entries[name] = Entry(name, cls, source_digest(cls))
        return cls

    return add


def entries() -> dict[str, Entry]:
    """Every method, those of installed packages included."""
    for point in _unread_entry_points():
        package = point.load()
        for module in pkgutil.iter_modules(getattr(package, "__path__", []), f"{package.__name__}."):
            import_module(module.name)
    return _entries


@cache
def _unread_entry_points() -> Iterator[EntryPoint]:
    """One shared iterator, as the modules that it leads to call `register`, which reads it again."""
    return iter(entry_points(group="fsbench.methods"))


def load_plugin(path: Path) -> None:
    """Run a user's file, which may import the files beside it."""
    if not path.is_file() or path.suffix != ".py":
        raise UsageError(f"The plug-in {path} is not a Python file. Give the path of a .py file.")
    file = path.resolve()
    spec = importlib.util.spec_from_file_location(f"fsbench_plugin_{digest(str(file))}", file)
    assert spec is not None
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    try:
        # Not through the loader, whose bytecode cache misses an edit of equal length within a second.
        exec(compile(file.read_bytes(), file, "exec"), vars(module))
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
        place = f"{path}, line {lines[-1]}" if lines else str(path)
        raise UsageError(f"{place}: {type(error).__name__}: {error}") from error


@dataclass(frozen=True)
class MethodSpec:
    """A registered method with a value for every option."""

    entry: Entry
    options: Mapping[str, Any]

    @classmethod
    def of(cls, name: str, options: Mapping[str, Any]) -> Self:
        if name not in entries():
            raise UsageError(f"{unknown('method', name, entries())} A method of your own needs --plugin FILE.")
        entry = entries()[name]
        return cls(entry, complete(entry.cls, name, options))

    @property
    def k(self) -> int | None:
        return self.options.get("k")

    @property
    def label(self) -> str:
        """The name, with the options that are not at their defaults."""
        defaults = options_of(self.entry.cls)
        changed = [f"{key}={spell(value)}" for key, value in self.options.items() if value != defaults[key].default]
        return ":".join([self.entry.name, *changed])

    def changed(self, **options: Any) -> Self:
        return type(self)(self.entry, {**self.options, **options})

    def build(self) -> Method:
        return self.entry.cls(**self.options)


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


def create_method(name: str, /, **options: Any) -> Method:
    """An untrained method: create_method("dn4", k=3), or create_method("dn4:k=3")."""
    name, written = parse_method(name)
    return MethodSpec.of(name, written | options).build()
