"""Messages and progress on standard error: bars in a terminal, plain lines elsewhere."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

SECONDS_BETWEEN_LINES = 20

console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def say(message: str) -> None:
    console.print(message)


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
    with _bar(label, total) if console.is_terminal or console.is_jupyter else _lines(label, total) as advance:
        yield advance
    say(f"{label}: done in {_clock(time.monotonic() - start)}")


@contextmanager
def _bar(label: str, total: int) -> Iterator[Callable[[int], None]]:
    name, left = TextColumn("{task.description}", markup=False), TextColumn("left")
    columns = name, BarColumn(), TaskProgressColumn(), TimeRemainingColumn(), left
    with Progress(*columns, console=console, transient=True, refresh_per_second=2, speed_estimate_period=300) as bar:
        task = bar.add_task(label, total=total)
        yield lambda units: bar.advance(task, units)


@contextmanager
def _lines(label: str, total: int) -> Iterator[Callable[[int], None]]:
    start = last_line = time.monotonic()
    done = 0

    def advance(units: int) -> None:
        nonlocal done, last_line
        done, now = done + units, time.monotonic()
        if now - last_line >= SECONDS_BETWEEN_LINES and 0 < done < total:
            last_line = now
            say(f"{label}: {done / total:.0%}, {_clock((now - start) * (total - done) / done)} left")

    say(f"{label}: started")
    yield advance


def _clock(seconds: float) -> timedelta:
    return timedelta(seconds=round(seconds))
