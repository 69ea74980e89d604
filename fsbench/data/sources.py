"""The files in a folder or an archive, under one interface.

An archive's names never reach the file system: its members are ranges of one uncompressed file.
"""

import hashlib
import os
import posixpath
import tarfile
import unicodedata
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from gzip import BadGzipFile
from io import BufferedReader
from lzma import LZMAError
from pathlib import Path
from tarfile import TarError
from typing import IO, BinaryIO, NamedTuple, Self, cast
from zipfile import BadZipFile

from PIL import Image

from fsbench import progress
from fsbench.data import store
from fsbench.data.images import is_image, open_image
from fsbench.errors import UsageError

SYSTEM_NAMES = {"__macosx", "thumbs.db", "ehthumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "icon\r"}
# RuntimeError is zipfile's for a password or an unknown compression.
ARCHIVE_ERRORS = (TarError, BadZipFile, BadGzipFile, LZMAError, zlib.error, EOFError, RuntimeError, UnicodeDecodeError)
NO_DATA = (".md", ".json", ".safetensors", ".log", ".out", ".py", ".ipynb", "README", "README.txt", "LICENSE")
MAX_IMAGE_BYTES = 1 << 29


class Blob(NamedTuple):
    """A file's content: a range of a file on disk."""

    path: str
    offset: int
    size: int

    def open(self) -> BinaryIO:
        file = open(self.path, "rb")  # noqa: PTH123, SIM115 (a Path would cost a tenth of a small image's decoding)
        file.seek(self.offset)
        return file

    def read(self) -> bytes:
        with self.open() as file:
            return file.read(self.size)

    def image(self) -> Image.Image:
        if self.size > MAX_IMAGE_BYTES:
            raise ValueError(f"larger than the limit of {MAX_IMAGE_BYTES >> 20} MB")
        return open_image(self.read())


class Spool:
    """One scratch file that takes content from inside archives and other containers, and hands out its ranges."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def __enter__(self) -> Self:
        self._file = self._path.open("wb")
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def add(self, chunks: Iterable[bytes]) -> Blob:
        start = self._file.tell()
        self._file.writelines(chunks)
        self._file.flush()
        return Blob(str(self._path), start, self._file.tell() - start)


Files = dict[str, Blob]
"""By name, relative to the source and with forward slashes."""


def list_files(source: Path, scratch: Path) -> Files:
    """Every file but hidden and system ones. What must be decompressed goes to `scratch`, in one pass."""
    try:
        with Spool(scratch / "archive") as spool:
            found = sorted((clean_name(name), blob) for name, blob in _members(source, spool))
    except ARCHIVE_ERRORS as error:
        raise UsageError(f"{source} cannot be read whole ({error}). Copy it again, or unpack it yourself.") from error
    files: Files = {}
    for name, blob in found:
        if name.startswith("/") or ".." in name.split("/"):
            raise UsageError(f"{source} holds '{name}', which points outside the archive. Pack it again.")
        if not any(map(_is_system, name.split("/"))):
            files[name] = blob  # As when unpacking, the later of two members with one name wins.
    return files


def fingerprint(source: Path) -> str:
    """Changes when a file is added, removed, renamed or written. Empty where there is nothing: a drive may be off."""
    if not source.exists():
        return ""
    stats = (
        (pair for pair in _walk_source(source) if not pair[0].endswith(NO_DATA))
        if source.is_dir()
        else [("", source.stat())]
    )
    lines = sorted(f"{name}\0{stat.st_size}\0{stat.st_mtime_ns}\0{stat.st_ctime_ns}" for name, stat in stats)
    return hashlib.sha256(os.fsencode("\0".join(lines))).hexdigest() if lines else ""


def clean_name(name: str) -> str:
    """One spelling for a name, whether Linux, macOS or Windows wrote it."""
    printable = os.fsencode(name).decode(errors="backslashreplace") if not name.isascii() else name
    return posixpath.normpath(unicodedata.normalize("NFC", printable))


def _is_system(name: str) -> bool:
    return name.startswith(".") or name.lower() in SYSTEM_NAMES


def _members(source: Path, spool: Spool) -> Iterator[tuple[str, Blob]]:
    if source.is_dir():
        return ((name, Blob(f"{source}/{name}", 0, stat.st_size)) for name, stat in _walk_source(source))
    if tarfile.is_tarfile(source):
        return _tar_members(source, spool)
    if zipfile.is_zipfile(source):
        return _zip_members(source, spool)
    raise UsageError(f"{source} is neither a folder nor a whole tar or zip archive.")


def _walk_source(source: Path) -> Iterator[tuple[str, os.stat_result]]:
    ours = (os.path.realpath(store.home() / part) for part in ("data", "paths", "downloads"))
    return _walk(str(source), "", tuple(folder for folder in ours if folder != os.path.realpath(source)))


def _walk(folder: str, prefix: str, above: tuple[str, ...]) -> Iterator[tuple[str, os.stat_result]]:
    real = os.path.realpath(folder)
    if real in above:  # A link back to a parent, or our own store.
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if _is_system(entry.name):
                continue
            if entry.is_dir():
                yield from _walk(entry.path, f"{prefix}{entry.name}/", (*above, real))
            elif entry.is_file():
                yield prefix + entry.name, entry.stat()
            elif entry.is_symlink():  # It may be a whole class, on a drive that is off.
                if not is_image(entry.name):
                    raise UsageError(f"The link {entry.path} leads nowhere. Restore what it points to, or remove it.")
                yield prefix + entry.name, entry.stat(follow_symlinks=False)  # To be named with the unreadable.


def _tar_members(source: Path, spool: Spool) -> Iterator[tuple[str, Blob]]:
    plain = str(source)
    with tarfile.open(source) as archive:
        if not isinstance(archive.fileobj, BufferedReader):
            archive.fileobj.seek(0)
            progress.say(f"Unpacking {source.name}")
            plain = spool.add(_chunks(cast(BinaryIO, archive.fileobj))).path
    with tarfile.open(plain, "r:") as archive:
        members = {posixpath.normpath(member.name): member for member in archive}
        # tarfile takes a cut between two members for the end.
        if Blob(plain, archive.offset, tarfile.BLOCKSIZE).read() != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("it is cut off")
    for name, member in members.items():
        if member.issym() or member.islnk():
            base = posixpath.dirname(name) if member.issym() else ""
            target = members.get(posixpath.normpath(posixpath.join(base, member.linkname)))
            if target is None or not target.isfile():
                raise UsageError(f"In {source}, '{name}' is a link to no file of the archive. Pack it with tar -h.")
            yield name, Blob(plain, target.offset_data, target.size)
        elif member.isfile():
            yield name, Blob(plain, member.offset_data, member.size)


def _zip_members(source: Path, spool: Spool) -> Iterator[tuple[str, Blob]]:
    # macOS writes UTF-8 names without marking them so.
    with zipfile.ZipFile(source, metadata_encoding="utf-8") as archive:
        for member in archive.infolist():
            if not (name := member.filename.replace("\\", "/")).endswith("/"):
                with archive.open(member) as content:
                    yield name, spool.add(_chunks(content))


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(1 << 20), b"")
