"""A training's whole state on disk: a line of JSON, and then tensors as `torch.save` writes them."""

import hashlib
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel, Field

from fsbench import progress
from fsbench.records.schema import CurvePoint
from fsbench.storage import DamagedError, Versioned, write_whole


class History(BaseModel):
    """What a training knows besides its tensors."""

    step: int = 0
    seconds: float = 0
    losses: list[float] = Field(default=[])
    """Since the curve's last point."""
    curve: list[CurvePoint] = Field(default=[])
    best: float | None = None
    kept_step: int | None = None
    parameters: int | None = None


class Header(Versioned):
    history: History
    digest: str


def write_snapshot(path: Path, history: History, tensors: dict[str, Any]) -> None:
    buffer = BytesIO()
    torch.save(tensors, buffer)
    header = Header(format_version=Header.FORMAT, history=history, digest=_digest_of(history, buffer.getvalue()))
    write_whole(path, header.model_dump_json().encode() + b"\n" + buffer.getvalue())


def read_snapshot(path: Path) -> tuple[History, dict[str, Any]] | None:
    """None if there is none that can be used. Training afresh gives the same result, so damage costs only time."""
    if not path.exists():
        return None
    line, _, content = path.read_bytes().partition(b"\n")
    try:
        header = Header.parse(line, path)
        if header.digest != _digest_of(header.history, content):
            raise DamagedError(path, "it does not match its digest")
    except DamagedError:
        progress.say(f"{path} is damaged, so this training starts again from its first step.")
        return None
    return header.history, torch.load(BytesIO(content), map_location="cpu", weights_only=True)


def saved_step(path: Path) -> int:
    """From the first line alone."""
    with suppress(FileNotFoundError, DamagedError), path.open("rb") as file:
        return Header.parse(file.readline(), path).history.step
    return 0


def _digest_of(history: History, content: bytes) -> str:
    return hashlib.sha256(history.model_dump_json().encode() + content).hexdigest()[:16]
