"""The members of a tar or zip archive. Their names never reach the file system: each is a range of one plain file."""

import posixpath
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from gzip import BadGzipFile
from io import BufferedReader
from lzma import LZMAError
from pathlib import Path
from tarfile import TarError
from typing import IO, BinaryIO, cast
from zipfile import BadZipFile

from fsbench import progress
from fsbench.data.blobs import Blob, Spool
from fsbench.errors import UsageError

# RuntimeError is zipfile's for a password or an unknown compression.
ARCHIVE_ERRORS = (TarError, BadZipFile, BadGzipFile, LZMAError, zlib.error, EOFError, RuntimeError, UnicodeDecodeError)


def read_archive(source: Path, scratch: Path) -> list[tuple[str, Blob]]:
    """What must be decompressed goes to `scratch`, in one pass."""
    try:
        with Spool(scratch / "archive") as spool:
            if tarfile.is_tarfile(source):
                return list(_tar_members(source, spool))
            if zipfile.is_zipfile(source):
                return list(_zip_members(source, spool))
    except ARCHIVE_ERRORS as error:
        raise UsageError(f"{source} cannot be read whole ({error}). Copy it again, or unpack it yourself.") from error
    raise UsageError(f"{source} is neither a folder nor a whole tar or zip archive.")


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
