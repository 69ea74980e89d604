"""Data sets by name: adding a user's copy, and finding or making the one that a run asks for."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory

from fsbench.data import glyphs, store
from fsbench.data.layouts import read_samples
from fsbench.data.prepare import prepare
from fsbench.data.sources import fingerprint, list_files
from fsbench.data.splits import arrange
from fsbench.data.splits.known import KNOWN
from fsbench.errors import UsageError, unknown

IMAGE_SIZE = 84


def add(name: str, source: Path, *, size: int = IMAGE_SIZE, note: str | None = None) -> store.Dataset:
    """Prepare a folder or an archive under `name`, in place of any earlier copy."""
    if not re.fullmatch(r"\w[\w.-]{0,63}", name) or name == glyphs.NAME:
        raise UsageError(f"'{name}' cannot name your data set. Use letters, digits and _ . - only, and not 'glyphs'.")
    if not source.exists():
        raise UsageError(f"{source} does not exist. Give the data set's folder or archive.")
    source = source.resolve()
    with store.new_copy(_folder(name)) as copy, TemporaryDirectory(dir=copy) as scratch:
        origin = store.Origin(path=str(source), fingerprint=fingerprint(source))
        samples = read_samples(list_files(source, Path(scratch)), Path(scratch))
        return prepare(arrange(name, samples), copy, size=size, crop=False, note=note, origin=origin)


def open_dataset(name: str) -> store.Dataset:
    if name == glyphs.NAME:
        return _glyphs()
    added = [path.parent.name for path in _folder("").glob(f"*/{store.MANIFEST}")]
    if name in added:
        return store.Dataset(_folder(name))
    if name in KNOWN:
        raise UsageError(f"{name} is not prepared yet. Add your copy with: fsbench data add {name} PATH")
    raise unknown("data set", name, {*KNOWN, *added, glyphs.NAME})


def _folder(name: str) -> Path:
    return store.home() / "data" / name


def _glyphs() -> store.Dataset:
    folder, origin = _folder(glyphs.NAME), store.Origin(path=None, fingerprint=glyphs.VERSION)
    if (folder / store.MANIFEST).exists() and store.read_manifest(folder).origin == origin:
        return store.Dataset(folder)
    with store.new_copy(folder) as copy:
        return prepare(glyphs.collect(), copy, size=IMAGE_SIZE, crop=False, note=None, origin=origin)
