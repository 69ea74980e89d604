"""Read a pickle of arrays and plain containers without running its code, or holding its pixels in memory.

Every name in the pickle maps to a stand-in here, or is refused. Large strings go straight to a spool: miniImageNet's
training file would otherwise take three times its 800 MB.
"""

import codecs
import math
import pickle
from collections.abc import Iterator
from functools import partial
from typing import IO, Any, ClassVar

import numpy as np

from fsbench.data.blobs import Blob, Spool

CHUNK = 1 << 20


class _Dtype:
    def __init__(self, code: str | bytes, *_: object) -> None:
        self.value = np.dtype(code.decode() if isinstance(code, bytes) else str(code))
        if self.value.kind not in "uifbUS":
            raise pickle.UnpicklingError(f"it holds an array of {self.value}")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        if state[1] in (">", b">"):
            self.value = self.value.newbyteorder(">")


class StoredArray:
    """An array whose bytes lie in the spool."""

    def __init__(self, spool: Spool, *_: object) -> None:
        self._spool = spool

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, dtype, column_major, data = state
        self.shape: tuple[int, ...] = tuple(shape)
        self.dtype: np.dtype[Any] = dtype.value
        self.blob = data if isinstance(data, Blob) else self._spool.add([data])
        if column_major or self.blob.size != math.prod(self.shape) * self.dtype.itemsize:
            raise pickle.UnpicklingError("an array is in Fortran order, or its bytes do not fit its shape")

    def __iter__(self) -> Iterator[Any]:
        yield from np.frombuffer(self.blob.read(), self.dtype).tolist()


class _Unpickler(pickle._Unpickler):
    """The standard library's Python unpickler, as the C one cannot stream a string."""

    dispatch: ClassVar[dict[int, Any]] = dict(pickle._Unpickler.dispatch)
    read: Any
    append: Any

    def __init__(self, file: IO[bytes], spool: Spool) -> None:
        super().__init__(file, encoding="bytes")
        self._spool = spool

    def find_class(self, module: str, name: str) -> Any:
        stand_ins: dict[tuple[str, str], Any] = {
            ("numpy", "ndarray"): None,
            ("numpy", "dtype"): lambda *arguments: _Dtype(*arguments),
            ("numpy", "_reconstruct"): lambda *_: StoredArray(self._spool),
            ("numpy", "_frombuffer"): self._from_buffer,
            ("numpy", "scalar"): lambda dtype, data: np.frombuffer(data, dtype.value).item(),
            ("_codecs", "encode"): lambda text, _: text if isinstance(text, Blob) else str.encode(text, "latin-1"),
            ("collections", "OrderedDict"): lambda items=(): dict(items),
            ("collections", "defaultdict"): lambda *_: {},
            ("builtins", "list"): None,
            ("__builtin__", "list"): None,
        }
        if (key := (module.partition(".")[0], name)) not in stand_ins:
            raise pickle.UnpicklingError(f"it would call {module}.{name}; only arrays and plain containers are read")
        return stand_ins[key]

    def _from_buffer(self, data: bytes | Blob, dtype: _Dtype, shape: tuple[int, ...], order: str) -> StoredArray:
        array = StoredArray(self._spool)
        array.__setstate__((1, shape, dtype, order != "C", data))
        return array

    def load_string(self, length_bytes: int, is_text: bool) -> None:
        size = int.from_bytes(self.read(length_bytes), "little")
        if size <= CHUNK:
            content = b"".join(self._chunks(size))
            self.append(content.decode() if is_text else content)
        elif is_text:  # Protocol 2 has no bytes, and writes them as Latin-1 text.
            texts = codecs.iterdecode(self._chunks(size), "utf-8")
            self.append(self._spool.add(text.encode("latin-1") for text in texts))
        else:
            self.append(self._spool.add(self._chunks(size)))

    def _chunks(self, size: int) -> Iterator[bytes]:
        while size:
            if not (chunk := self.read(min(size, CHUNK))):
                raise EOFError("it is cut off")
            size -= len(chunk)
            yield chunk


for _opcode, _length_bytes, _is_text in [
    (pickle.BINSTRING, 4, False),
    (pickle.BINBYTES, 4, False),
    (pickle.BINBYTES8, 8, False),
    (pickle.BYTEARRAY8, 8, False),
    (pickle.BINUNICODE, 4, True),
    (pickle.BINUNICODE8, 8, True),
]:
    _Unpickler.dispatch[_opcode[0]] = partial(_Unpickler.load_string, length_bytes=_length_bytes, is_text=_is_text)


def read_pickle(blob: Blob, spool: Spool) -> Any:
    with blob.open() as file:
        content = _Unpickler(file, spool).load()
        if file.tell() > blob.offset + blob.size:  # It ran on into an archive's next member.
            raise EOFError("it is cut off")
    return content
