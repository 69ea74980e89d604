"""Weights on disk: safetensors files that carry their method, options and preprocessing, or an author's own file."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Literal

import safetensors.torch
import torch
from pydantic_core import to_jsonable_python
from torch import Tensor

from fsbench.data.identity import Split
from fsbench.engine.devices import seeded
from fsbench.engine.old_torch_files import MAGIC, read_old_torch_file
from fsbench.errors import UsageError
from fsbench.method import Method
from fsbench.records.schema import MethodInfo, Training
from fsbench.registry import MethodSpec, entries
from fsbench.storage import DamagedError, Model, Versioned, write_whole


class Preprocessing(Model):
    image_size: int
    resize: Literal["bilinear"] = "bilinear"
    pixel_range: tuple[int, int] = (-1, 1)


class Header(Versioned):
    method: MethodInfo
    preprocessing: Preprocessing
    training: Training
    seen_classes: dict[str, Split]
    """The training and validation classes, which a test must not meet."""
    weights_digest: str


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    method: MethodSpec
    state: dict[str, Tensor]
    digest: str
    header: Header | None
    """None for a file that other code wrote."""

    @property
    def source_change(self) -> str | None:
        if self.header and self.header.method.source_digest != self.method.source_digest:
            return f"The source of {self.method.entry.name} may have changed since it trained these weights."
        return None

    def build(self, spec: MethodSpec | None = None) -> Method:
        """The method in evaluation mode. `spec` may differ from the file's in options that have no weights."""
        with seeded(0, torch.device("cpu")):
            method = (spec or self.method).build()
        try:
            method.load_state_dict(self.state)
        except RuntimeError as error:
            reason = " ".join(str(error).split())[:200]
            raise UsageError(f"{self.path} does not fit {self.method.label} as it is defined now. {reason}") from error
        return method.eval()


def load(path: str | PathLike[str]) -> Method:
    """A trained method in evaluation mode, from fsbench's checkpoint or from the DN4 authors'."""
    return read_checkpoint(Path(path)).build()


def describe_method(spec: MethodSpec) -> MethodInfo:
    entry = spec.entry
    return MethodInfo(
        name=entry.name,
        label=spec.label,
        options=to_jsonable_python(spec.options),
        source_digest=spec.source_digest,
        fidelity=entry.cls.fidelity,
        transductive=entry.cls.traits.transductive,
    )


def write_checkpoint(path: Path, spec: MethodSpec, method: Method, training: Training, seen: dict[str, Split]) -> None:
    # Copies, because safetensors refuses tensors that share memory.
    state = {name: part.cpu().contiguous().clone() for name, part in method.state_dict().items()}
    header = Header(
        format_version=Header.FORMAT,
        method=describe_method(spec),
        preprocessing=Preprocessing(image_size=training.data.identity.image_size),
        training=training,
        seen_classes=seen,
        weights_digest=_digest_of(state),
    )
    write_whole(path, safetensors.torch.save(state, {"fsbench": header.model_dump_json()}))


def read_checkpoint(path: Path) -> Checkpoint:
    if not path.is_file():
        raise UsageError(f"There is no checkpoint at {path}.")
    with path.open("rb") as file:
        is_safetensors = file.read(9)[8:] == b"{" or path.suffix == ".safetensors"
    return _read_own(path) if is_safetensors else _read_foreign(path)


def _read_own(path: Path) -> Checkpoint:
    try:
        with safetensors.safe_open(path, "pt") as file:
            text = (file.metadata() or {}).get("fsbench")
            state = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (it is no dict)
    except safetensors.SafetensorError as error:
        raise DamagedError(path, error) from error
    if text is None:
        return _adopt(path, state)
    header = Header.parse(text, path)
    if _digest_of(state) != header.weights_digest:
        raise DamagedError(path, "its weights do not match their digest")
    spec = MethodSpec.of(header.method.name, header.method.options)
    return Checkpoint(path, spec, state, header.weights_digest, header)


def _read_foreign(path: Path) -> Checkpoint:
    with path.open("rb") as file:
        is_old = file.read(len(MAGIC)) == MAGIC
    try:
        content = read_old_torch_file(path.read_bytes()) if is_old else torch.load(path, "cpu", weights_only=True)
    except Exception as error:  # A damaged pickle can fail in any way.
        raise UsageError(f"{path} is not a whole checkpoint of plain tensors, so it was not opened.") from error
    state = content.get("state_dict", content) if isinstance(content, dict) else None
    is_state = isinstance(state, dict) and all(isinstance(k, str) and isinstance(v, Tensor) for k, v in state.items())
    return _adopt(path, state if state and is_state else {})


def _adopt(path: Path, state: Mapping[str, Tensor]) -> Checkpoint:
    adopters = {name: entry.cls for name, entry in entries().items() if "adopt_weights" in vars(entry.cls)}
    for name, cls in adopters.items():
        if adopted := cls.adopt_weights(state):
            options, own_state = adopted
            return Checkpoint(path, MethodSpec.of(name, options), own_state, _digest_of(own_state), header=None)
    raise UsageError(f"{path} is neither fsbench's checkpoint, nor one by the authors of: {', '.join(adopters)}.")


def _digest_of(state: Mapping[str, Tensor]) -> str:
    total = hashlib.sha256()
    for name in sorted(state):
        total.update(name.encode())
        total.update(state[name].detach().contiguous().view(-1).view(torch.uint8).numpy().data)
    return total.hexdigest()[:16]
