"""A report's folder. It replaces the last report there, and touches no other file."""

from collections.abc import Mapping
from pathlib import Path

from fsbench.errors import UsageError, some
from fsbench.storage import write_whole

MANIFEST = ".fsbench-report"


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    manifest = folder / MANIFEST
    listed = set(manifest.read_text(encoding="utf-8").splitlines()) if manifest.exists() else set()
    present = {path.relative_to(folder).as_posix() for pattern in ("*", "*/*") for path in folder.glob(pattern)}
    if foreign := sorted(name for name in files.keys() - listed if (folder / name).exists()):
        raise UsageError(f"{folder} holds {some(foreign)}, which no report wrote. Move that, or choose another --out.")

    def record(names: set[str]) -> None:
        write_whole(manifest, "".join(f"{name}\n" for name in sorted(names)).encode())

    record(listed | files.keys())  # First, so that an interrupted report can be written again.
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).unlink(missing_ok=True)
        (folder / name).write_bytes(content)
    for name in (listed & present) - files.keys():
        (folder / name).unlink()
    record(set(files))
