"""What every stored format shares: strict models, a format version, digests and whole writes."""

import hashlib
import json
import os
import re
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import to_jsonable_python

from fsbench.errors import UsageError, explain


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Versioned(Model):
    """The top of a stored document."""

    FORMAT: ClassVar[int] = 1
    format_version: int

    @classmethod
    def parse(cls, text: str | bytes, path: Path) -> Self:
        try:
            version = _Header.model_validate_json(text).format_version
            if version > cls.FORMAT:
                raise UsageError(f"{path} has format {version}, and this fsbench reads {cls.FORMAT}. Upgrade fsbench.")
            return cls.model_validate_json(text)
        except ValidationError as error:
            raise DamagedError(path, explain(error)) from error


class _Header(BaseModel):
    format_version: int


class DamagedError(UsageError):
    """A stored file that is not whole."""

    def __init__(self, path: Path, reason: object) -> None:
        super().__init__(path, reason)
        self.path, self.reason = path, reason

    def __str__(self) -> str:
        return f"{self.path} is damaged ({self.reason}). Restore it, or delete it to have it made again."


def digest(*parts: Any) -> str:
    """A short, stable hash of models and plain values."""
    return hashlib.sha256(json.dumps(to_jsonable_python(parts), sort_keys=True).encode()).hexdigest()[:16]


def file_name(*parts: str) -> str:
    return "-".join(re.sub(r"[^\w.-]+", "_", part)[:32] for part in parts)


def write_whole(path: Path, content: bytes) -> None:
    """Readers see the old file or the new one, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{digest(path.name)}.{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error  # A full disk's error names no file.
    finally:
        with suppress(OSError):
            partial.unlink()


def remove_partials(path: Path) -> None:
    """What killed writers of this file left. Only the holder of its lock may call this."""
    for partial in path.parent.glob(f".{digest(path.name)}.*.partial"):
        partial.unlink()
