"""Tables for the terminal."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from rich import box
from rich.console import RenderableType
from rich.table import Table as RichTable
from rich.text import Text

from fsbench.records.schema import Record
from fsbench.report.captions import conditions, heading, protocol_of
from fsbench.report.document import Entry, Header, Table, interval
from fsbench.report.rows import with_changes
from fsbench.report.scores import FACTORS


def render(table: Table) -> Iterator[RenderableType]:
    yield Text(f"\n{table.title}", style="bold")
    shown = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for header in table.headers:
        title = "\n".join(filter(None, [header.group, header.title]))
        shown.add_column(Text(title), justify="right" if header.fields else "left", overflow="fold")
    for row in table.rows:
        shown.add_row(*(Text(entry.text, style="bold" * entry.bold) for entry in row))
    yield shown
    yield from (Text(note, style="dim") for note in table.notes)


def run_tables(records: Sequence[Record]) -> Iterator[Table]:
    """One run's results: a table for each tested data set, with a row for each seed."""
    by_data = defaultdict(list)
    for record in records:
        by_data[record.cell.test_data].append(record)
    for group in by_data.values():
        cells = [record.cell for record in group]
        shots = sorted({cell.episodes.shot for cell in cells})
        titles = ["k", "Seed", *(f"{shot}-shot" for shot in shots), "Parameters", "Minutes"]
        headers = [Header("Method"), *(Header(title, fields=[title]) for title in titles)]
        factors = {key: value for key, value in cells[0].changes.items() if key in FACTORS}
        notes = conditions(cells, protocol_of(cells[0]) + with_changes(",", factors) * bool(factors))
        yield Table("run", heading(cells), headers, list(_rows(group, shots)), notes)


def _rows(records: list[Record], shots: list[int]) -> Iterator[list[Entry]]:
    rows: dict[tuple[str, ...], dict[int, Record]] = defaultdict(dict)
    for record in records:
        cell = record.cell
        seed = "-" if cell.seed is None else str(cell.seed)
        name = cell.method.label + "†" * cell.method.transductive
        rows[name, "-" if cell.k is None else str(cell.k), seed][cell.episodes.shot] = record
    for names, by_shot in rows.items():
        found = (by_shot[shot].accuracy() if shot in by_shot else None for shot in shots)
        accuracies = [interval(each.mean, each.half_width).text if each else "" for each in found]
        trainings = {t.key: t for record in by_shot.values() if (t := record.cell.training)}.values()
        parameters = " / ".join(dict.fromkeys(f"{training.parameters:,}" for training in trainings))
        minutes = " / ".join(f"{training.seconds / 60:.1f}" for training in trainings)
        yield list(map(Entry, [*names, *accuracies, parameters or "-", minutes or "-"]))
