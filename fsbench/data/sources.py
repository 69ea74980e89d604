"""The files in a folder or an archive, under one interface."""

import hashlib
import os
import posixpath
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from fsbench.data import store
from fsbench.data.archives import read_archive
from fsbench.data.blobs import Blob
from fsbench.data.images import is_image
from fsbench.errors import UsageError

SYSTEM_NAMES = {"__macosx", "thumbs.db", "ehthumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "icon\r"}
NO_DATA = (".md", ".json", ".safetensors", ".log", ".out", ".py", ".ipynb", "README", "README.txt", "LICENSE")


Files = dict[str, Blob]
"""By name, relative to the source and with forward slashes."""


def list_files(source: Path, scratch: Path) -> Files:
    """Every file but hidden and system ones."""
    return folder_files(source) if source.is_dir() else _by_name(source, read_archive(source, scratch))


def folder_files(folder: Path) -> Files:
    return _by_name(folder, [(name, Blob(f"{folder}/{name}", 0, stat.st_size)) for name, stat in _walk_source(folder)])


def _by_name(source: Path, found: list[tuple[str, Blob]]) -> Files:
    files: Files = {}
    for name, blob in sorted((clean_name(name), blob) for name, blob in found):
        if name.startswith("/") or ".." in name.split("/"):
            raise UsageError(f"{source} holds '{name}', which points outside the archive. Pack it again.")
        if not any(map(is_system, name.split("/"))):
            files[name] = blob  # As when unpacking, the later of two members with one name wins.
    return files


def fingerprint(source: Path) -> str:
    """Changes when a file is added, removed, renamed or written. Empty where there is nothing: a drive may be off."""
    if not source.exists():
        return ""
    found = _walk_source(source) if source.is_dir() else [("", source.stat())]
    stats = ((name, stat) for name, stat in found if not name.endswith(NO_DATA))
    lines = sorted(f"{name}\0{stat.st_size}\0{stat.st_mtime_ns}\0{stat.st_ctime_ns}" for name, stat in stats)
    return hashlib.sha256(os.fsencode("\0".join(lines))).hexdigest() if lines else ""


def clean_name(name: str) -> str:
    """One spelling for a name, whether Linux, macOS or Windows wrote it."""
    printable = os.fsencode(name).decode(errors="backslashreplace") if not name.isascii() else name
    return posixpath.normpath(unicodedata.normalize("NFC", printable))


def is_system(name: str) -> bool:
    return name.startswith(".") or name.lower() in SYSTEM_NAMES


def _walk_source(source: Path) -> Iterator[tuple[str, os.stat_result]]:
    ours = (os.path.realpath(store.home() / part) for part in ("data", "paths", "downloads"))
    return _walk(str(source), "", tuple(folder for folder in ours if folder != os.path.realpath(source)))


def _walk(folder: str, prefix: str, above: tuple[str, ...]) -> Iterator[tuple[str, os.stat_result]]:
    real = os.path.realpath(folder)
    if real in above:  # A link back to a parent, or our own store.
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if is_system(entry.name):
                continue
            if entry.is_dir():
                yield from _walk(entry.path, f"{prefix}{entry.name}/", (*above, real))
            elif entry.is_file():
                yield prefix + entry.name, entry.stat()
            elif entry.is_symlink():  # It may be a whole class, on a drive that is off.
                if not is_image(entry.name):
                    raise UsageError(f"The link {entry.path} leads nowhere. Restore what it points to, or remove it.")
                yield prefix + entry.name, entry.stat(follow_symlinks=False)  # To be named with the unreadable.
