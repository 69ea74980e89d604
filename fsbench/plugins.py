"""Import the code that registers methods: installed packages, and a user's own files."""

import importlib.util
import pkgutil
import sys
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path

from fsbench import progress
from fsbench.blame import describe, locate
from fsbench.errors import UsageError
from fsbench.provenance import PLUGIN_PREFIX, Source, sources_of
from fsbench.storage import digest

_started: set[str] = set()


def import_installed() -> None:
    for package in _installed():
        _import_package(package)


def import_built_in(for_module: str) -> None:
    """So that a name they have is seen to be taken. Other packages wait: they may need the module being imported."""
    built_in = [package for package, is_ours in _installed().items() if is_ours]
    for package in built_in if for_module.partition(".")[0] not in built_in else []:
        _import_package(package)


def load_plugin(path: Path) -> None:
    """Run a user's file and the helpers that it imports, as they are on disk now."""
    if not path.is_file() or path.suffix != ".py":
        raise UsageError(f"The plug-in {path} is not a Python file. Give the path of a .py file.")
    import_installed()
    file = path.resolve()
    spec = importlib.util.spec_from_file_location(PLUGIN_PREFIX + digest(str(file)), file)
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
        raise UsageError(locate(error, [spec.name]) or f"{path}: {describe(error)}") from error


@cache
def _installed() -> dict[str, bool]:
    """The modules that entry points name, and whether each is fsbench's. Those come first."""
    found = {p.module: bool(p.dist and p.dist.name == "fsbench") for p in entry_points(group="fsbench.methods")}
    return dict(sorted(found.items(), key=lambda item: not item[1]))


def _import_package(name: str) -> None:
    if name not in _started:
        _started.add(name)
        for module in pkgutil.iter_modules(getattr(_try_import(name), "__path__", []), f"{name}."):
            _try_import(module.name)


def _try_import(name: str) -> object:
    try:
        return import_module(name)
    except Exception as error:  # One broken package must not take the other methods with it.
        reason = locate(error, [name]) or describe(error)
        progress.say(f"The methods in {name} are missing, as it cannot be imported. {reason}")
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
