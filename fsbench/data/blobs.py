"""Content as a range of a file on disk, which any process can read."""

from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self

from PIL import Image

from fsbench.data.images import open_image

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
