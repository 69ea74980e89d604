"""Messages and progress on standard error: bars in a terminal, plain lines elsewhere."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import datetime, timedelta
from pathlib import Path
from typing import TextIO

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

SECONDS_BETWEEN_LINES = 20

console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
_log: ContextVar[TextIO | None] = ContextVar("log", default=None)


def say(message: str) -> None:
    console.print(message)
    log(message)


def log(message: str) -> None:
    if file := _log.get():
        with suppress(OSError):  # On a full disk, the error that counts is that of the work.
            print(f"{datetime.now():%Y-%m-%d %H:%M:%S} {message}", file=file, flush=True)


@contextmanager
def logging_to(path: Path) -> Iterator[None]:
    file = path.open("a", encoding="utf-8", errors="backslashreplace")
    token = _log.set(file)
    try:
        yield
    finally:
        _log.reset(token)
        with suppress(OSError):
            file.close()


@contextmanager
def silenced(quiet: bool) -> Iterator[None]:
    before, console.quiet = console.quiet, quiet
    try:
        yield
    finally:
        console.quiet = before


@contextmanager
def track(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances the work by so many units."""
    start = time.monotonic()
    with _bar(label, total) if console.is_terminal or console.is_jupyter else _lines(label, total, say) as advance:
        yield advance
    say(f"{label}: done in {_clock(time.monotonic() - start)}")


@contextmanager
def _bar(label: str, total: int) -> Iterator[Callable[[int], None]]:
    name, left = TextColumn("{task.description}", markup=False), TextColumn("left")
    columns = name, BarColumn(), TaskProgressColumn(), TimeRemainingColumn(), left
    bar = Progress(*columns, console=console, transient=True, refresh_per_second=2, speed_estimate_period=300)
    with bar, _lines(label, total, log) as advance_log:
        task = bar.add_task(label, total=total)

        def advance(units: int) -> None:
            bar.advance(task, units)
            advance_log(units)

        yield advance


@contextmanager
def _lines(label: str, total: int, tell: Callable[[str], None]) -> Iterator[Callable[[int], None]]:
    start = last_line = time.monotonic()
    done = 0

    def advance(units: int) -> None:
        nonlocal done, last_line
        done, now = done + units, time.monotonic()
        if now - last_line >= SECONDS_BETWEEN_LINES and 0 < done < total:
            last_line = now
            tell(f"{label}: {done / total:.0%}, {_clock((now - start) * (total - done) / done)} left")

    tell(f"{label}: started")
    yield advance


def _clock(seconds: float) -> timedelta:
    return timedelta(seconds=round(seconds))
