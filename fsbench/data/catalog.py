"""Data sets by name or path: adding a user's copy, and finding or making the one that a run asks for."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from fsbench import progress
from fsbench.data import downloads, glyphs, store
from fsbench.data.identity import Identity
from fsbench.data.layouts import read_samples
from fsbench.data.prepare import Recipe, prepare
from fsbench.data.sources import clean_name, fingerprint, list_files
from fsbench.data.splits import arrange
from fsbench.data.splits.known import KNOWN, class_key
from fsbench.errors import UsageError, unknown
from fsbench.storage import digest

RESERVED = {class_key(name): name for name in [*KNOWN, glyphs.NAME]}


class NeedsDownload(UsageError):
    """The data set could be downloaded, but the caller asked for no downloads."""


def add(name: str, source: Path, recipe: Recipe) -> store.Dataset:
    """Prepare a folder or an archive under `name`, in place of any earlier copy."""
    name = canonical(name)
    if not re.fullmatch(r"\w[\w.-]{0,63}", name) or name == glyphs.NAME:
        raise UsageError(f"'{name}' cannot name your data set. Use letters, digits and _ . - only, and not 'glyphs'.")
    if not source.exists():
        raise UsageError(f"{source} does not exist. Give the data set's folder or archive.")
    return _prepare_source(folder_of(name), name, source.resolve(), recipe)


def download(name: str, recipe: Recipe) -> store.Dataset:
    name = canonical(name)
    if name not in downloads.DOWNLOADS:
        raise unknown("download", name, downloads.DOWNLOADS)
    if recipe.crop and not downloads.DOWNLOADS[name].has_boxes:
        raise UsageError(f"The download of {name} has no boxes. Leave out --crop.")
    return add(name, downloads.fetch(name), recipe)


def open_dataset(wanted: str, *, may_download: bool = False) -> store.Dataset:
    return locate(wanted, may_download=may_download)()


def locate(wanted: str, *, may_download: bool) -> Callable[[], store.Dataset]:
    """Check the name at once, and return what opens the data set, which may take minutes. A name wins over a path."""
    name, path = canonical(wanted), Path(wanted).expanduser()
    if name == glyphs.NAME:
        return _glyphs
    if name in added_names():
        return partial(_up_to_date, folder_of(name))
    if name in KNOWN:
        _check_download(name, may_download, lookalike=path)
        return partial(store.open_current, folder_of(name), lambda _: True, partial(download, name, Recipe()))
    if wanted and path.exists():
        return partial(_by_path, path.resolve())
    if path.name != wanted:
        raise UsageError(f"The data set's path '{wanted}' does not exist.")
    raise unknown("data set", wanted, {*RESERVED.values(), *added_names()})


def added_names() -> list[str]:
    return sorted(path.parent.name for path in (store.home() / "data").glob(f"*/{store.MANIFEST}"))


def stored_folders() -> list[Path]:
    """Those added by name, then those opened by path."""
    return sorted(path.parent for path in store.home().glob(f"*/*/{store.MANIFEST}"))


def find(identity: Identity) -> store.Dataset | None:
    """The stored copy with exactly this identity."""
    for folder in stored_folders():
        with suppress(UsageError):  # Another data set's damage is no concern here.
            if store.read_manifest(folder).info.identity == identity:
                return store.Dataset(folder)
    return None


def folder_of(name: str) -> Path:
    return store.home() / "data" / name


def canonical(name: str) -> str:
    """CUB and mini_imagenet mean the known data sets, and must not get a split of their own."""
    return RESERVED.get(class_key(name), name) if re.fullmatch(r"[\w-]+", name) else name


def _check_download(name: str, may_download: bool, lookalike: Path) -> None:
    offer = downloads.DOWNLOADS[name]
    if lookalike.exists():
        raise UsageError(
            f"{name} is not prepared yet. If ./{lookalike} is your copy: fsbench data add {name} ./{lookalike}\n"
            f"If it is not: fsbench data download {name}"
        )
    if offer.only_on_request:
        raise UsageError(
            f"{name} is not prepared yet. Add your copy with: fsbench data add {name} PATH\n"
            f"{offer.terms} To accept that and download it: fsbench data download {name}"
        )
    if not may_download:
        raise NeedsDownload(
            f"{name} is not prepared yet, so a run would first download {offer.summary}. "
            f"To use your own copy: fsbench data add {name} PATH"
        )


def _prepare_source(folder: Path, name: str, source: Path, recipe: Recipe) -> store.Dataset:
    with store.new_copy(folder) as copy, TemporaryDirectory(dir=copy) as scratch:
        origin = store.Origin(path=os.fsdecode(source), fingerprint=fingerprint(source))
        collection = arrange(name, read_samples(list_files(source, Path(scratch)), Path(scratch)))
        progress.say(f"Split of {name}: {collection.split_rule}")
        return prepare(collection, copy, recipe, origin)


def _up_to_date(folder: Path) -> store.Dataset:
    """Prepared again if its files have changed. If they are gone, the stored copy serves."""

    def is_current(manifest: store.Manifest) -> bool:
        origin = manifest.origin
        return not origin.path or fingerprint(Path(origin.path)) in ("", origin.fingerprint)

    def prepare_again() -> store.Dataset:
        manifest = store.read_manifest(folder)
        info, source = manifest.info, Path(manifest.origin.path or "")
        progress.say(f"The files of {info.identity.name} in {source} have changed. Preparing it again.")
        recipe = Recipe(size=info.identity.image_size, crop=info.identity.crop, note=info.note)
        return _prepare_source(folder, info.identity.name, source, recipe)

    return store.open_current(folder, is_current, prepare_again)


def _by_path(source: Path) -> store.Dataset:
    folder = store.home() / "paths" / digest(os.fsencode(source).hex())
    name = clean_name(source.name) if source.is_dir() else re.sub(r"(\.tar)?\.\w+$", "", clean_name(source.name))
    # A folder that is merely called cub must not pass for CUB in a table.
    make = partial(_prepare_source, folder, f"own-{name}" if class_key(name) in RESERVED else name, source, Recipe())
    return store.open_current(folder, lambda manifest: manifest.origin.fingerprint == fingerprint(source), make)


def _glyphs() -> store.Dataset:
    folder, origin = folder_of(glyphs.NAME), store.Origin(path=None, fingerprint=glyphs.VERSION)

    def draw() -> store.Dataset:
        with store.new_copy(folder) as copy:
            return prepare(glyphs.collect(), copy, Recipe(), origin)

    return store.open_current(folder, lambda manifest: manifest.origin == origin, draw)
