"""The paper's own figures, in a table apart from the measured ones."""

from collections.abc import Iterator
from itertools import product

from fsbench.experiments import published
from fsbench.experiments.published import Figure, figures_of
from fsbench.report.document import MISSING, Entry, Header, Table, interval, matrix, transposed
from fsbench.report.grids import Grid, Panel
from fsbench.report.measured import note_on_k
from fsbench.report.scores import Row


def published_table(grid: Grid) -> Table | None:
    if not grid.experiment or not (figures := figures_of(grid.experiment)):
        return None
    found = {(f.method, f.k, f.test_on, f.shot): interval(f.accuracy, f.ci95) for f in figures}
    rows = list(dict.fromkeys((figure.method, figure.k, figure.embedding) for figure in figures))
    columns = list(product([tested for _, tested in grid.experiment.pairs()], grid.experiment.shots))
    headers, lines = matrix(
        [Header("Method"), Header("k"), Header("Embedding")],
        [[Entry(published.TITLES[method]), Entry(str(k or "")), Entry(embedding)] for method, k, embedding in rows],
        [Header(f"{shot}-shot", data, ("published accuracy", "published ci95")) for data, shot in columns],
        [[_as_published(found.get((method, k, *column), MISSING)) for column in columns] for method, k, _ in rows],
    )
    notes = [f"Published by {published.SOURCE}, not measured by us. {MISSING.text} was not published."]
    table = Table(f"{grid.name}-published", f"{grid.title}: as published", headers, lines, notes + list(_gaps(grid)))
    titles = [published.TITLES[method] for method, _, _ in rows]
    return transposed(table, titles) if grid.experiment.methods_as_columns else table


def figure_for(grid: Grid, panel: Panel, row: Row) -> Figure | None:
    """What the paper gives for a measured cell, if that is the method as it comes, at the paper's k."""
    if not grid.experiment or row.variant or row.family != row.name:
        return None
    place = row.name, panel.test_on, panel.shot
    fitting = (f for f in figures_of(grid.experiment) if (f.method, f.test_on, f.shot) == place)
    return next((figure for figure in fitting if figure.k in (None, row.k)), None)


def _as_published(entry: Entry) -> Entry:
    return entry._replace(numbers={f"published {name}": value for name, value in (entry.numbers or {}).items()})


def _gaps(grid: Grid) -> Iterator[str]:
    """What differs between the published figures and those of this grid."""
    cells, trainings = [score.cell for score in grid.scores], [t for score in grid.scores for t in score.trainings]
    images = " or ".join(f"{count:,}" for count in sorted({training.images for training in trainings}))
    yield (
        f"The paper's protocol is {published.PROTOCOL}; other rows than LDCA's may be quoted from other papers. The "
        f"measured table's is {grid.protocol}: {images} training images a model, and tests of "
        f"{cells[0].episodes.count:,} episodes."
    )
    yield from (f"In the measured table, {note[0].lower()}{note[1:]}" for note in note_on_k(grid))
    copies = dict.fromkeys([*(training.data for training in trainings), *(cell.test_data for cell in cells)])
    yield f"The paper uses {published.DATA}."
    yield from (caveat for name, caveat in published.CAVEATS.items() if any(c.identity.name == name for c in copies))
    yield from (f"The measured table uses {copy.describe()}." for copy in copies)
