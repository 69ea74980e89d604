"""A digest of the source that a method is built from, so that an edit never meets an old result.

What runs is what was imported, which in a long-lived process may not be what the file says now. Where that cannot be
known, the digest is random: the work is then done again, and never mistaken for other work.
"""

import ast
import importlib.util
import inspect
import os
import re
import sys
import sysconfig
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import CodeType, FrameType, LazyImportType
from typing import NamedTuple, Self, cast

from fsbench.errors import UsageError
from fsbench.options import NAME
from fsbench.storage import digest

# The rest of fsbench is covered by the engine's version.
METHOD_PARTS = ("fsbench.method", "fsbench.backbones", "fsbench.nn")
PLUGIN_PREFIX = "fsbench_plugin_"
STARTED = time.time()


class Source(NamedTuple):
    spec: ModuleSpec
    code: str
    """Without comments, docstrings or layout."""
    imports: tuple[str, ...]


class Registration(NamedTuple):
    """Where a method or a backbone was given its name."""

    module: str
    file: str | None
    code: CodeType
    line: int

    @classmethod
    def of(cls, caller: FrameType) -> Self:
        module, file = caller.f_globals.get("__name__", "__main__"), caller.f_globals.get("__file__")
        read_source(module, just_imported=True)
        return cls(module, file and os.path.realpath(file), caller.f_code, caller.f_lineno)

    @staticmethod
    def check_name(name: object, decorator: str) -> None:
        if not isinstance(name, str) or not re.fullmatch(NAME, name):
            raise UsageError(f'Write @fsbench.{decorator}("name"), with a name of letters, digits and _ . + - only.')

    def repeats(self, earlier: Registration | None) -> bool:
        """Whether it is the same file run again, as after a reload or in a notebook, and not a second use in it."""
        if earlier is None or earlier.file != self.file:
            return False
        return earlier.code is not self.code or earlier.line == self.line


_sources: dict[str, Source] = {}


def source_digest(made_by: Callable[..., object], registered_in: str) -> str:
    """Covers the files of a class or function, its bases and its registration, and the plain values that it uses."""
    if isinstance(made_by, partial):
        return digest(source_digest(made_by.func, registered_in), repr(made_by.args), repr(made_by.keywords))
    parts = made_by.__mro__ if isinstance(made_by, type) else [made_by]
    modules = [registered_in, *(part.__module__ for part in parts)]
    # A notebook has no file, and what another kind of callable holds cannot be read.
    if any(_find(name) is None for name in modules) or not (isinstance(made_by, type) or inspect.isfunction(made_by)):
        return digest(uuid.uuid4().hex)
    codes = {source.code for source in sources_of(modules, home=made_by.__module__)}
    values = {value for part in parts if _counts(part.__module__, made_by.__module__) for value in _plain_values(part)}
    return digest(made_by.__qualname__, sorted(codes), sorted(values))


def sources_of(modules: Iterable[str], home: str, just_imported: bool = False) -> list[Source]:
    """These modules and all that they import, except installed packages other than `home`'s."""
    waiting, seen, found = list(modules), set[str](), []
    while waiting:
        name = waiting.pop()
        if name not in seen and _counts(name, home) and (source := read_source(name, just_imported)):
            found.append(source)
            waiting += source.imports
        seen.add(name)
    return found


def read_source(name: str, just_imported: bool) -> Source | None:
    """A loaded module keeps its first reading, until it is loaded again."""
    spec = _find(name)
    if spec is None or not (path := Path(str(spec.origin))).is_file() or path.suffix != ".py":
        return None
    known = _sources.get(name)
    # A script's spec is made anew each time, and the script is read again when it registers a method.
    if known is None or (known.spec is not spec if spec.loader else just_imported or known.spec != spec):
        code, imports = _parse(path.read_bytes(), path, spec.parent)
        in_doubt = name in sys.modules and not just_imported and STARTED < path.stat().st_mtime <= time.time()
        _sources[name] = Source(spec, uuid.uuid4().hex if in_doubt else code, imports)
    return _sources[name]


@cache  # A module that is not loaded is read again at each use.
def _parse(content: bytes, path: Path, package: str | None) -> tuple[str, tuple[str, ...]]:
    tree = ast.parse(content, path)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    return _spell(tree), tuple(_imports(tree, package))


def _spell(node: object) -> str:
    """The same text in every Python, unlike `ast.unparse`, whose quotes change, and `ast.dump`, which gains fields."""
    if isinstance(node, ast.AST):
        fields = (f"{name}={_spell(value)}" for name, value in ast.iter_fields(node) if value or name == "value")
        return f"{type(node).__name__}({','.join(fields)})"
    return f"[{','.join(map(_spell, node))}]" if isinstance(node, list) else ascii(node)


def _counts(name: str, home: str) -> bool:
    return name.startswith((*METHOD_PARTS, "fsbench_")) or is_users(name, home)


def is_built_in(name: str) -> bool:
    return name.startswith("fsbench_") and not name.startswith(PLUGIN_PREFIX)


def is_users(name: str, home: str) -> bool:
    """Whether a module is a method's own: in the package of the module `home`, or not installed at all."""
    package = name.partition(".")[0]
    if package in ("fsbench", ""):
        return False
    if package == home.partition(".")[0]:
        return True
    if is_built_in(package) or (spec := _find(package)) is None:
        return False
    place = Path(spec.origin or next(iter(spec.submodule_search_locations or []), ""))
    installed = {"site-packages", "dist-packages"} & set(place.parts)
    return not installed and not place.is_relative_to(sysconfig.get_path("stdlib"))


def _find(name: str) -> ModuleSpec | None:
    """Where a module is, without importing it or its parents."""
    if module := sys.modules.get(name):
        if spec := getattr(module, "__spec__", None):
            return cast(ModuleSpec, spec)
        file = getattr(module, "__file__", None)  # A script has a file, but no spec.
        if not (file and file.endswith(".py")):
            return None
        return ModuleSpec(name, None, origin=file)
    parent = name.rpartition(".")[0]
    if not parent:
        return importlib.util.find_spec(name)
    above = _find(parent)
    places = list(above.submodule_search_locations or []) if above else []
    return PathFinder.find_spec(name, places) if places else None


def _imports(tree: ast.Module, package: str | None) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{base}.{alias.name}" for alias in node.names]
        else:
            continue
        for name in names:
            parts = name.split(".")
            yield from (".".join(parts[: length + 1]) for length in range(len(parts)))


def _plain_values(part: Callable[..., object]) -> Iterator[str]:
    """Class attributes, globals and closures: one source makes many methods in a loop, or from a script's arguments."""
    values: list[tuple[object, object]] = list(vars(part).items())
    for function in filter(inspect.isfunction, [part, *vars(part).values()]):
        with suppress(ValueError):  # A closure's cell may still be empty.
            used = inspect.getclosurevars(function)
            values += [*used.nonlocals.items(), *used.globals.items(), *enumerate(function.__defaults__ or ())]
    for name, value in values:
        with suppress(ImportError):  # Or the digest would change when the method first uses the name.
            value = value.resolve() if isinstance(value, LazyImportType) else value
        if isinstance(value, int | float | str) and not str(name).startswith("__"):
            yield f"{name}={value!r}"
