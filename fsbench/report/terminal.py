"""One run's results as tables for the terminal: one table for each tested data set."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from pydantic import JsonValue
from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from fsbench.data.identity import SPLIT_WORDS
from fsbench.records.schema import Cell, Record
from fsbench.report.rows import with_changes


def render(records: Sequence[Record]) -> Iterator[RenderableType]:
    by_data = defaultdict(list)
    for record in records:
        by_data[record.cell.test_data].append(record)
    for group in by_data.values():
        cells = [record.cell for record in group]
        yield Text(f"\n{_heading(cells[0])}", style="bold")
        shared = {key: v for key, v in cells[0].changes.items() if all((key, v) in c.changes.items() for c in cells)}
        yield _table(group, shared)
        yield from (Text(line, style="dim") for line in dict.fromkeys(_caption(cells, shared)))


def _heading(cell: Cell) -> str:
    spec, trained_on = cell.episodes, cell.training and cell.training.data
    transfer = f", trained on {trained_on.title}" if trained_on and trained_on.title != cell.test_data.title else ""
    return f"{spec.way}-way accuracy (%) on the {SPLIT_WORDS[spec.split]} classes of {cell.test_data.title}{transfer}"


def _table(records: list[Record], shared: dict[str, JsonValue]) -> Table:
    """A row names the changes to the protocol that are not `shared`."""
    shots = sorted({record.cell.episodes.shot for record in records})
    rows: dict[tuple[str, ...], dict[int, Record]] = defaultdict(dict)
    for record in records:
        cell = record.cell
        seed = str(cell.training.episodes.seed) if cell.training else "-"
        own = {key: value for key, value in cell.changes.items() if key not in shared}
        name = with_changes(cell.method.label + "†" * cell.method.transductive, own)
        rows[name, "-" if cell.k is None else str(cell.k), seed][cell.episodes.shot] = record

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column("Method", overflow="fold")
    for title in ["k", "Seed", *(f"{shot}-shot" for shot in shots), "Parameters", "Minutes"]:
        table.add_column(title, justify="right", overflow="fold")
    for names, by_shot in rows.items():
        accuracies = ["{:.2f} ± {:.2f}".format(*by_shot[shot].accuracy()) if shot in by_shot else "" for shot in shots]
        trainings = {t.key: t for record in by_shot.values() if (t := record.cell.training)}.values()
        parameters = " / ".join(dict.fromkeys(f"{training.parameters:,}" for training in trainings))
        minutes = " / ".join(f"{training.seconds / 60:.1f}" for training in trainings)
        table.add_row(*map(Text, [*names, *accuracies, parameters or "-", minutes or "-"]))
    return table


def _caption(cells: list[Cell], shared: dict[str, JsonValue]) -> Iterator[str]:
    first, spec = cells[0], cells[0].episodes
    yield f"Data: {first.test_data.describe()}."
    yield (
        f"Protocol: {with_changes(first.protocol, shared)}. Mean and 95% confidence interval over "
        f"{spec.count:,} episodes of {spec.queries} queries a class, the same for every row."
    )
    for cell in cells:
        if training := cell.training:
            if training.data.identity != cell.test_data.identity:
                yield f"Training data: {training.data.describe()}."
            changes = {key: v for key, v in training.changes.items() if key in shared or key not in cell.changes}
            protocol = with_changes(training.protocol, changes)
            yield f"Training: {training.images:,} images a model, under {protocol}."
            yield from (f"{cell.method.label}: {remark}." for remark in training.remarks)
        else:
            yield "These weights were trained by other code, on data that the file does not name."
    for cell in cells:
        yield from (f"Note: {finding.summary}" for finding in cell.findings)
    if guessed := dict.fromkeys(cell.method.name for cell in cells if cell.method.fidelity == "reconstructed"):
        yield f"Reconstructed from incomplete descriptions: {', '.join(guessed)}."
    if any(cell.method.transductive for cell in cells):
        yield "† Transductive: it sees an episode's queries together."
