"""Results on standard output."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

lazy from rich.console import Console

lazy from fsbench.report.terminal import render

if TYPE_CHECKING:
    from rich.console import RenderableType

    from fsbench.report.document import Table


def show(*parts: RenderableType) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:  # A file or a pipe has no edge to wrap at.
        console.width = 10_000
    for part in parts:
        console.print(part)


def show_tables(tables: Iterable[Table]) -> None:
    show(*(part for table in tables for part in render(table)))
