"""The files in a folder or an archive, under one interface.

An archive's names never reach the file system: its members are ranges of one uncompressed file.
"""

import hashlib
import lzma
import os
import posixpath
import shutil
import tarfile
import unicodedata
import zipfile
import zlib
from collections.abc import Iterator
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple, cast

from PIL import Image

from fsbench.data.images import open_image
from fsbench.errors import UsageError

SYSTEM_NAMES = {"__macosx", "thumbs.db", "ehthumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "icon\r"}
ARCHIVE_ERRORS = (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError, UnicodeDecodeError)
MAX_IMAGE_BYTES = 1 << 29


class Blob(NamedTuple):
    """A file's content: a range of a file on disk."""

    path: str
    offset: int
    size: int

    def read(self) -> bytes:
        with open(self.path, "rb") as file:  # noqa: PTH123 (a Path costs a tenth of a small image's decoding)
            file.seek(self.offset)
            return file.read(self.size)

    def image(self) -> Image.Image:
        if self.size > MAX_IMAGE_BYTES:
            raise ValueError(f"larger than the limit of {MAX_IMAGE_BYTES >> 20} MB")
        return open_image(self.read())


Files = dict[str, Blob]
"""By name, relative to the source and with forward slashes."""


def list_files(source: Path, scratch: Path) -> Files:
    """Every file but hidden and system ones. What must be decompressed goes to `scratch`, in one pass."""
    try:
        found = sorted((clean_name(name), blob) for name, blob in _members(source, scratch))
    except ARCHIVE_ERRORS as error:
        raise UsageError(
            f"{source} is not a whole tar or zip archive ({error}). Copy it again, or unpack it."
        ) from error
    files: Files = {}
    for name, blob in found:
        if name.startswith("/") or ".." in name.split("/"):
            raise UsageError(f"{source} holds '{name}', which points outside the archive. Pack it again.")
        if not any(map(_is_system, name.split("/"))):
            files[name] = blob  # As when unpacking, the later of two members with one name wins.
    return files


def fingerprint(source: Path) -> str:
    """Changes when a file is added, removed, renamed or written."""
    stats = sorted(_walk(str(source))) if source.is_dir() else [("", source.stat())]
    lines = (f"{name}\0{stat.st_size}\0{stat.st_mtime_ns}\0{stat.st_ctime_ns}" for name, stat in stats)
    return hashlib.sha256(os.fsencode("\0".join(lines))).hexdigest()


def clean_name(name: str) -> str:
    """One spelling for a name, whether Linux, macOS or Windows wrote it."""
    printable = os.fsencode(name).decode(errors="backslashreplace") if not name.isascii() else name
    return posixpath.normpath(unicodedata.normalize("NFC", printable))


def _is_system(name: str) -> bool:
    return name.startswith(".") or name.lower() in SYSTEM_NAMES


def _members(source: Path, scratch: Path) -> Iterator[tuple[str, Blob]]:
    if source.is_dir():
        yield from ((name, Blob(f"{source}/{name}", 0, stat.st_size)) for name, stat in _walk(str(source)))
    elif tarfile.is_tarfile(source):
        yield from _tar_members(source, scratch / "archive")
    elif zipfile.is_zipfile(source):
        yield from _zip_members(source, scratch / "archive")
    else:
        raise UsageError(f"{source} is neither a folder nor a whole tar or zip archive.")


def _walk(folder: str, prefix: str = "", above: tuple[str, ...] = ()) -> Iterator[tuple[str, os.stat_result]]:
    real = os.path.realpath(folder)
    if real in above:  # A link back to a parent.
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if _is_system(entry.name):
                continue
            if entry.is_dir():
                yield from _walk(entry.path, f"{prefix}{entry.name}/", (*above, real))
            elif entry.is_file() or entry.is_symlink():  # A broken link is listed, to be named as unreadable.
                yield prefix + entry.name, entry.stat(follow_symlinks=entry.is_file())


def _tar_members(source: Path, spool: Path) -> Iterator[tuple[str, Blob]]:
    plain = source
    with tarfile.open(source) as archive:
        if not isinstance(archive.fileobj, BufferedReader):
            plain = spool
            archive.fileobj.seek(0)
            with spool.open("wb") as file:
                shutil.copyfileobj(cast(BufferedReader, archive.fileobj), file, 1 << 20)
    with tarfile.open(plain, "r:") as archive:
        members = {posixpath.normpath(member.name): member for member in archive}
        # tarfile takes a cut between two members for the end.
        if Blob(str(plain), archive.offset, tarfile.BLOCKSIZE).read() != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("it is cut off")
    for name, member in members.items():
        if member.issym() or member.islnk():
            base = posixpath.dirname(name) if member.issym() else ""
            target = members.get(posixpath.normpath(posixpath.join(base, member.linkname)))
            if target is None or not target.isfile():
                raise UsageError(f"In {source}, '{name}' is a link to no file of the archive. Pack it with tar -h.")
            yield name, Blob(str(plain), target.offset_data, target.size)
        elif member.isfile():
            yield name, Blob(str(plain), member.offset_data, member.size)


def _zip_members(source: Path, spool: Path) -> Iterator[tuple[str, Blob]]:
    # macOS writes UTF-8 names without marking them so.
    with zipfile.ZipFile(source, metadata_encoding="utf-8") as archive, spool.open("wb") as file:
        for member in archive.infolist():
            name, start = member.filename.replace("\\", "/"), file.tell()
            if not name.endswith("/"):
                with archive.open(member) as content:
                    shutil.copyfileobj(content, file)
                yield name, Blob(str(spool), start, file.tell() - start)
