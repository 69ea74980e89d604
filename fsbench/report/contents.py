"""What a report holds, and in what order."""

from collections.abc import Iterator, Sequence

from fsbench.experiments import Experiment
from fsbench.report.document import Plot, Report, Section
from fsbench.report.grids import Grid
from fsbench.report.layout import lay_out
from fsbench.report.measured import accuracy_table, difference_table, spread_table
from fsbench.report.paper import published_table
from fsbench.report.plots.dots import difference_plot, published_plot, transfer_plot
from fsbench.report.plots.lines import curve_plots, k_plot
from fsbench.report.scores import Study, records_in
from fsbench.report.sweeps import range_table
from fsbench.report.verdicts import verdict_table

TABLES = [accuracy_table, verdict_table, range_table, difference_table, spread_table, published_table]


def compose(study: Study, experiments: Sequence[Experiment], reference: str, most_plots: int) -> Report:
    grids = lay_out(study, experiments, reference)
    sections, room, left_out = [], most_plots, 0
    drawn: set[str] = set()
    for grid in grids:
        tables, plots = [table for make in TABLES if (table := make(grid))], list(_plots(grid, drawn))
        name = grid.experiment.name if grid.experiment else None
        keys = {record.key for score in grid.scores for record in score.records}
        sections.append(Section(f"{grid.title}, under {grid.protocol}", tables, plots[:room], name, keys))
        room, left_out = max(0, room - len(plots)), left_out + len(plots[room:])
    return Report(list(_notes(study, grids, experiments, left_out)), sections)


def _plots(grid: Grid, drawn: set[str]) -> Iterator[Plot]:
    for plots in (k_plot, transfer_plot, difference_plot, published_plot):
        yield from plots(grid)
    yield from curve_plots(grid, drawn)


def _notes(study: Study, grids: list[Grid], experiments: Sequence[Experiment], plots_left_out: int) -> Iterator[str]:
    scores = [score for column in study.values() for score in column.values()]
    yield f"Made by fsbench from {len(records_in(study)):,} records."
    yield "An interval over episodes covers the choice of episodes, not other classes or other training runs."
    if replaced := sum(score.replaced for score in scores):
        yield f"Older records left out, as a newer one of the same cell supersedes them: {replaced:,}."
    shown = [grid.experiment for grid in grids if grid.experiment]
    of_paper = any(experiment.of_paper for experiment in shown)
    if absent := [e.title for e in experiments if e not in shown and (of_paper or not e.of_paper)]:
        yield f"Not measured: {'; '.join(absent)}."
    if plots_left_out:
        yield f"Plots left out: {plots_left_out:,}. A higher --plots draws them."
