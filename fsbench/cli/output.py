"""Results on standard output."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import RenderableType

    from fsbench.report.document import Table


def show(*parts: "RenderableType") -> None:
    from rich.console import Console

    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:  # A file or a pipe has no edge to wrap at.
        console.width = 10_000
    for part in parts:
        console.print(part)


def show_tables(tables: "Iterable[Table]") -> None:
    from fsbench.report.terminal import render

    show(*(part for table in tables for part in render(table)))
