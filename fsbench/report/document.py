"""The parts of a report, in plain text. Each format escapes that text in its own way."""

from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Entry(NamedTuple):
    text: str
    numbers: Mapping[str, float] | None = None
    """What a CSV file holds in place of the text."""
    bold: bool = False


MISSING = Entry("–", {})  # noqa: RUF001 (an en dash)


def interval(mean: float, ci95: float, bold: bool = False) -> Entry:
    return Entry(f"{mean:.2f} ± {ci95:.2f}", {"accuracy": mean, "ci95": ci95}, bold)


class Header(NamedTuple):
    title: str
    group: str = ""
    fields: Sequence[str] = ()
    """The names of its entries' numbers. A column of text has none."""
    wrap: int = 0
    """For a column of phrases: about how many characters fit on a line."""

    @property
    def full_title(self) -> str:
        return ", ".join(filter(None, [self.group, self.title]))


class Table(NamedTuple):
    name: str
    title: str
    headers: list[Header]
    rows: list[list[Entry]]
    notes: list[str]

    def groups(self) -> list[tuple[str, int]]:
        """The upper header row, as titles and their spans. It is empty if no column has a group."""
        spans = [(group, len(list(members))) for group, members in groupby(header.group for header in self.headers)]
        return spans if any(group for group, _ in spans) else []


class Plot(NamedTuple):
    name: str
    title: str
    caption: str
    draw: Callable[[Figure], None]


class Section(NamedTuple):
    title: str
    tables: list[Table]
    plots: list[Plot]
    experiment: str | None
    keys: set[str]
    """Of the records that it shows."""


class Report(NamedTuple):
    notes: list[str]
    sections: list[Section]

    @property
    def tables(self) -> list[Table]:
        return [table for section in self.sections for table in section.tables]

    @property
    def plots(self) -> list[Plot]:
        return [plot for section in self.sections for plot in section.plots]


def matrix(
    labels: list[Header], rows: Sequence[Sequence[Entry]], columns: list[Header], body: Sequence[Sequence[Entry]]
) -> tuple[list[Header], list[list[Entry]]]:
    """Headers and rows, with a label column left out if it is empty."""
    used = [place for place in range(len(labels)) if any(row[place].text for row in rows)]
    lines = [[*(row[place] for place in used), *entries] for row, entries in zip(rows, body, strict=True)]
    return [*(labels[place] for place in used), *columns], lines


def transposed(table: Table, titles: Sequence[str]) -> Table:
    """With the grouped columns as rows, and the rows as columns of these titles."""
    places = [place for place, header in enumerate(table.headers) if header.group]
    columns = [Header(title, fields=table.headers[places[0]].fields) for title in titles]
    rows = [
        [Entry(table.headers[p].group), Entry(table.headers[p].title), *(row[p] for row in table.rows)] for p in places
    ]
    return table._replace(headers=[Header("Data set"), Header("Task"), *columns], rows=rows)
