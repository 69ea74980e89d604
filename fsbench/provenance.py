"""A digest of the source that a method is built from, so that an edit never meets an old result."""

import ast
import importlib.util
import sys
import sysconfig
import uuid
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import NamedTuple

from fsbench.storage import digest

# The rest of fsbench is covered by the engine's version.
METHOD_PARTS = ("fsbench.method", "fsbench.nn")


class _Source(NamedTuple):
    spec: ModuleSpec
    code: str
    imports: list[str]


_sources: dict[str, _Source] = {}


def source_digest(cls: type) -> str:
    """Covers the files of the class and its bases, and all that they import except other installed packages.

    Comments, docstrings and layout do not count. A class without a file (in a notebook) gets a new digest each time.
    """
    home = cls.__module__.partition(".")[0]
    waiting, seen, codes = [base.__module__ for base in cls.__mro__], set[str](), set[str]()
    if any(_find(name) is None for name in waiting):
        return digest(uuid.uuid4().hex)
    while waiting:
        name = waiting.pop()
        if name not in seen and _counts(name, home) and (spec := _find(name)) and str(spec.origin).endswith(".py"):
            source = _read(spec)
            codes.add(source.code)
            waiting += source.imports
        seen.add(name)
    return digest(cls.__qualname__, sorted(codes))


def _counts(name: str, home: str) -> bool:
    package = name.partition(".")[0]
    if package == "fsbench":
        return name.startswith(METHOD_PARTS)
    if package == home or package.startswith("fsbench_"):
        return True
    spec = _find(package)
    if spec is None:
        return False
    place = Path(spec.origin or next(iter(spec.submodule_search_locations or []), ""))
    installed = {"site-packages", "dist-packages"} & set(place.parts)
    return not installed and not place.is_relative_to(sysconfig.get_path("stdlib"))


def _find(name: str) -> ModuleSpec | None:
    """Where a module is, without importing it or its parents."""
    if module := sys.modules.get(name):
        if spec := getattr(module, "__spec__", None):
            return spec  # type: ignore[no-any-return]
        file = getattr(module, "__file__", None)  # A script has a file, but no spec.
        return ModuleSpec(name, None, origin=file) if file and file.endswith(".py") else None
    parent = name.rpartition(".")[0]
    if not parent:
        return importlib.util.find_spec(name)
    above = _find(parent)
    places = list(above.submodule_search_locations or []) if above else []
    return PathFinder.find_spec(name, places) if places else None


def _read(spec: ModuleSpec) -> _Source:
    """A loaded module keeps its first reading: what runs is what was imported, even if the file changes later."""
    if spec.name not in _sources or _sources[spec.name].spec is not spec:
        tree = ast.parse(Path(str(spec.origin)).read_bytes())
        imports = list(_imports(tree, spec.parent))
        for node in ast.walk(tree):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
                del node.body[0]
        _sources[spec.name] = _Source(spec, ast.unparse(tree), imports)
    return _sources[spec.name]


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
