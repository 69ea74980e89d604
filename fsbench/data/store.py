"""The prepared store: decoded uint8 images, memory-mapped, with their classes and identity.

A data set's folder holds `dataset.json` and the subfolder that it names. A new copy is built beside the old one and
takes its place in one rename of that file.
"""

import os
import shutil
import uuid
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import accumulate
from pathlib import Path

import numpy as np
from filelock import BaseFileLock, FileLock
from numpy.typing import NDArray
from platformdirs import user_cache_path

from fsbench.data.identity import DataInfo, Split
from fsbench.errors import UsageError
from fsbench.storage import DamagedError, Model, Versioned, write_whole

MANIFEST, PIXELS, INDEX = "dataset.json", "pixels.npy", "index.npz"
COPY_PREFIX = "copy-"


class ClassEntry(Model):
    name: str
    split: Split
    size: int


class Origin(Model):
    """What a copy was prepared from, to notice a change."""

    path: str | None
    fingerprint: str


class Manifest(Versioned):
    info: DataInfo
    classes: list[ClassEntry]
    origin: Origin
    copy_folder: str


def home() -> Path:
    return Path(os.environ.get("FSBENCH_HOME") or user_cache_path("fsbench")).expanduser().absolute()


def read_manifest(folder: Path) -> Manifest:
    return Manifest.parse((folder / MANIFEST).read_bytes(), folder / MANIFEST)


class Dataset:
    """Images are numbered by class name, then by a hash of their pixels."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.manifest = folder, read_manifest(folder)
        self.info, self.classes = self.manifest.info, self.manifest.classes
        copy = folder / self.manifest.copy_folder
        try:
            self._pixels: NDArray[np.uint8] = np.load(copy / PIXELS, mmap_mode="r")
            with np.load(copy / INDEX) as index:
                self._rows: NDArray[np.int64] = index["rows"]
                self.hashes: NDArray[np.bytes_] = index["hashes"]
                self.file_names: NDArray[np.str_] = index["file_names"]
        except (FileNotFoundError, EOFError, ValueError, zipfile.BadZipFile) as error:
            raise DamagedError(folder, error) from error

    @property
    def name(self) -> str:
        return self.info.identity.name

    @property
    def image_size(self) -> int:
        return self.info.identity.image_size

    def members(self, split: Split) -> dict[str, range]:
        """Each of a split's classes, with the numbers of its images."""
        ends = accumulate(entry.size for entry in self.classes)
        pairs = zip(self.classes, ends, strict=True)
        return {entry.name: range(end - entry.size, end) for entry, end in pairs if entry.split == split}

    def classes_of(self, numbers: NDArray[np.int64]) -> list[str]:
        places = np.searchsorted(np.cumsum([entry.size for entry in self.classes]), numbers, side="right")
        return [self.classes[place].name for place in places]

    def check_size(self, trained_at: int) -> None:
        if self.image_size != trained_at:
            raise UsageError(
                f"The model is for images of {trained_at} pixels, but {self.name} is prepared at {self.image_size}. "
                f"Add it again with --size {trained_at}."
            )

    def images(self, numbers: NDArray[np.int64]) -> NDArray[np.uint8]:
        """A copy of the pixels [..., size, size, 3]."""
        return np.asarray(self._pixels[self._rows[numbers]])


def lock(folder: Path) -> BaseFileLock:
    """For one preparing process at a time. Its holder may take it again."""
    folder.mkdir(parents=True, exist_ok=True)
    return FileLock(folder / ".lock", is_singleton=True)


def open_current(folder: Path, is_current: Callable[[Manifest], bool], prepare: Callable[[], Dataset]) -> Dataset:
    """The stored copy, which is prepared first unless it is current. Runs that meet here prepare it once."""
    with suppress(FileNotFoundError, DamagedError):  # Another process may be replacing the copy just now.
        if is_current(read_manifest(folder)):
            return Dataset(folder)
    with lock(folder):
        return Dataset(folder) if (folder / MANIFEST).exists() and is_current(read_manifest(folder)) else prepare()


@contextmanager
def new_copy(folder: Path) -> Iterator[Path]:
    """An empty subfolder to build in, for one process at a time. It stays only if `publish` names it."""
    with lock(folder):
        copy = folder / f"{COPY_PREFIX}{uuid.uuid4().hex[:12]}"
        copy.mkdir()
        try:
            yield copy
        finally:
            current = (folder / MANIFEST).read_bytes() if (folder / MANIFEST).exists() else b""
            for other in folder.glob(f"{COPY_PREFIX}*"):  # Also those that a killed process left.
                if other.name.encode() not in current:
                    shutil.rmtree(other, ignore_errors=True)


def publish(copy: Path, manifest: Manifest) -> Dataset:
    for name in (PIXELS, INDEX):
        with (copy / name).open("r+b") as file:
            os.fsync(file.fileno())
    write_whole(copy.parent / MANIFEST, manifest.model_dump_json().encode())
    return Dataset(copy.parent)
