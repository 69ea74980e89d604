"""Import the code that registers methods: installed packages, and a user's own files."""

import importlib.util
import pkgutil
import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

from fsbench import progress
from fsbench.errors import UsageError
from fsbench.provenance import Source, sources_of
from fsbench.storage import digest


def import_installed() -> None:
    for point in _unread_entry_points():
        package = _try_import(point.module)
        for module in pkgutil.iter_modules(getattr(package, "__path__", []), f"{point.module}."):
            _try_import(module.name)


def load_plugin(path: Path) -> None:
    """Run a user's file and the helpers that it imports, as they are on disk now."""
    if not path.is_file() or path.suffix != ".py":
        raise UsageError(f"The plug-in {path} is not a Python file. Give the path of a .py file.")
    file = path.resolve()
    spec = importlib.util.spec_from_file_location(f"fsbench_plugin_{digest(str(file))}", file)
    assert spec is not None
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    importlib.invalidate_caches()
    try:
        for source in sources_of([spec.name], spec.name, just_imported=True):
            _refuse_shadowed(source)
            if not source.spec.name.startswith(("fsbench", "__main__")):
                _forget(source)
        # Not through the loader, whose bytecode cache misses an edit of equal length within a second.
        exec(compile(file.read_bytes(), file, "exec"), vars(module))
        sources_of([spec.name], spec.name, just_imported=True)
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
        place = f"{path}, line {lines[-1]}" if lines else str(path)
        kind = "" if isinstance(error, UsageError) else f"{type(error).__name__}: "
        raise UsageError(f"{place}: {kind}{error}") from error


@cache
def _unread_entry_points() -> Iterator[EntryPoint]:
    """One shared iterator, as the modules that it leads to call `register`, which reads it again."""
    return iter(entry_points(group="fsbench.methods"))


def _try_import(name: str) -> object:
    try:
        return import_module(name)
    except Exception as error:  # One broken package must not take the other methods with it.
        progress.say(f"The methods in {name} are missing, as it cannot be imported: {type(error).__name__}: {error}")
        return None


def _forget(source: Source) -> None:
    sys.modules.pop(source.spec.name, None)
    if source.spec.cached:
        with suppress(OSError):
            Path(source.spec.cached).unlink()


def _refuse_shadowed(source: Source) -> None:
    """A file's `import utils` must reach the utils.py beside it, and not another plug-in's."""
    folder = Path(str(source.spec.origin)).parent
    for name in source.imports if not source.spec.parent else []:
        for beside in (folder / f"{name}.py", folder / name / "__init__.py"):
            if beside.is_file() and not name.startswith("fsbench"):
                found = importlib.util.find_spec(name)
                if found and Path(str(found.origin)).resolve() != beside.resolve():
                    raise UsageError(f"`import {name}` would find {found.origin}, and not {beside}. Rename one.")
