"""The jobs that were asked of a results folder, and how each stands. Results never depend on these files."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, NamedTuple

from filelock import FileLock, Timeout
from pydantic import AwareDatetime

from fsbench.errors import UsageError
from fsbench.storage import Versioned, write_whole

State = Literal["done", "running", "failed", "waiting"]


class Ticket(Versioned):
    title: str
    request: str
    """A digest of what was asked for, without the source and the data: a job of an edited method replaces the old."""
    asked: AwareDatetime


@dataclass(frozen=True)
class Sheet:
    """One job's files. Each fact has a file of its own, so that folders combine by copying."""

    out: Path
    name: str

    def file(self, suffix: str) -> Path:
        return self.out / "jobs" / f"{self.name}.{suffix}"

    @property
    def log(self) -> Path:
        return self.file("log")

    def enter(self, title: str, request: str) -> None:
        ticket = Ticket(format_version=Ticket.FORMAT, title=title, request=request, asked=datetime.now(UTC))
        write_whole(self.file("job"), ticket.model_dump_json().encode() + b"\n")
        self.file("failed").unlink(missing_ok=True)

    def finish(self, records: list[Path]) -> None:
        write_whole(self.file("done"), "".join(f"{path.name}\n" for path in records).encode())

    def fail(self, reason: str) -> None:
        with suppress(OSError):  # The reason may be a full disk.
            write_whole(self.file("failed"), reason.encode(errors="backslashreplace"))

    def read(self, suffix: str) -> str:
        """Empty if there is no such file."""
        with suppress(FileNotFoundError):
            return self.file(suffix).read_text(encoding="utf-8", errors="replace").strip()
        return ""

    def state(self) -> State:
        if is_held(self.file("lock")):
            return "running"
        if (records := self.read("done").splitlines()) and all((self.out / "records" / r).exists() for r in records):
            return "done"
        return "failed" if self.read("failed") else "waiting"


class Status(NamedTuple):
    title: str
    state: State
    detail: str
    log: Path | None


def is_held(lock: Path) -> bool:
    """The system frees a dead process's lock."""
    if lock.exists():
        try:
            with FileLock(lock, blocking=False):
                return False
        except Timeout:
            return True
        except PermissionError:  # A folder that we may only read.
            return False
    return False


def statuses(out: Path) -> Iterator[Status]:
    tickets = {path.stem: Ticket.parse(path.read_bytes(), path) for path in sorted(out.glob("jobs/[!.]*.job"))}
    if not tickets:
        raise UsageError(f"{out} holds no jobs. Give the folder that is `--out` of `fsbench run`.")
    names = sorted(tickets, key=lambda name: tickets[name].asked)
    latest = {tickets[name].request: name for name in names}
    for name in names:
        sheet, ticket = Sheet(out, name), tickets[name]
        if (state := sheet.state()) == "running" or latest[ticket.request] == name:
            detail = {"done": "", "failed": sheet.read("failed")}.get(state, sheet.read("log").rpartition("\n")[2])
            yield Status(ticket.title, state, detail, sheet.log if sheet.log.exists() else None)
