"""Read the format of torch before 1.6, which the DN4 authors' files have, and torch opens only by running its code.

Five pickles (three of preamble, the content, and its storages' keys) are followed by each storage's length and bytes.
"""

import pickle
from collections import OrderedDict
from io import BytesIO
from typing import IO, Any

import torch
from torch import Tensor

MAGIC = pickle.dumps(0x1950A86A20F9469CFC6C, protocol=2)
DTYPES = {"Half": torch.float16, "Float": torch.float32, "Double": torch.float64, "Long": torch.int64}


class _Unpickler(pickle.Unpickler):
    """Every name maps to a stand-in, or is refused. Storages are filled afterwards."""

    def __init__(self, file: IO[bytes], room: int) -> None:
        super().__init__(file, encoding="utf-8")
        self.storages: dict[str, Tensor] = {}
        self._room = room

    def find_class(self, module: str, name: str) -> Any:
        stand_ins: dict[str, Any] = {f"torch.{kind}Storage": dtype for kind, dtype in DTYPES.items()} | {
            "collections.OrderedDict": OrderedDict,
            "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
            "torch._utils._rebuild_tensor_v2": lambda flat, start, shape, steps, *_: flat.as_strided(
                shape, steps, start
            ),
        }
        return stand_ins[f"{module}.{name}"]

    def persistent_load(self, identity: Any) -> Tensor:
        _, dtype, key, _, length, part = identity
        if key not in self.storages:
            self._room -= length * dtype.itemsize
            if self._room < 0 or part is not None:
                raise pickle.UnpicklingError("a storage is larger than the file, or is part of another")
            self.storages[key] = torch.zeros(length, dtype=dtype)
        return self.storages[key]


def read_old_torch_file(content: bytes) -> Any:
    def plain() -> Any:
        return _Unpickler(file, room=0).load()

    file = BytesIO(content)
    for _ in range(3):
        plain()
    unpickler = _Unpickler(file, room=len(content))
    found = unpickler.load()
    for key in plain():
        storage = unpickler.storages.pop(key)
        length = int.from_bytes(file.read(8), "little")
        if length != len(storage) or file.readinto(storage.view(torch.uint8).numpy().data) != storage.nbytes:
            raise EOFError("it is cut off")
    if unpickler.storages:
        raise EOFError("a storage is missing")
    return found
