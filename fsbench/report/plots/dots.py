"""Plots of one dot and interval a method: transfer, paired differences, and published against measured."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from matplotlib.figure import Figure

from fsbench.report.document import Plot
from fsbench.report.grids import Grid, Panel
from fsbench.report.measured import differences, reference_title
from fsbench.report.paper import figure_for
from fsbench.report.plots.style import COLOURS, MOST_PANELS, cut, legend, panels, short
from fsbench.report.scores import Row

MOST_ROWS = 30
MEASURED, PUBLISHED = "Measured", "Published"
LOOKS: dict[str, dict[str, Any]] = {
    MEASURED: {"color": COLOURS[0], "marker": "o"},
    PUBLISHED: {"color": COLOURS[1], "marker": "s", "markerfacecolor": "white"},
}

Dots = dict[Row, tuple[float, float]]
"""Each row's value, and half of its interval."""


def transfer_plot(grid: Grid) -> Iterator[Plot]:
    if any(
        training.data.identity != score.cell.test_data.identity for score in grid.scores for training in score.trainings
    ):
        found = {panel.title: {MEASURED: _accuracies(panel)} for panel in grid.panels}
        caption = f"Measured under {grid.protocol}, trained on {grid.scores[0].trainings[0].data.title}."
        yield from _plot(grid, "transfer", "accuracy on each data set", caption, found, "Accuracy (%)")


def difference_plot(grid: Grid) -> Iterator[Plot]:
    found = {
        panel.title: {MEASURED: {row: (e.mean, e.half_width) for row, e in differences(grid, panel).items()}}
        for panel in grid.panels
    }
    caption = f"Measured under {grid.protocol}, and paired on the shared episodes."
    label = f"Points above {reference_title(grid)}"
    yield from _plot(grid, "differences", "paired differences", caption, found, label, zero=True)


def published_plot(grid: Grid) -> Iterator[Plot]:
    found: dict[str, dict[str, Dots]] = {}
    for panel in grid.panels:
        figures = {row: (f.accuracy, f.ci95) for row in panel.scores if (f := figure_for(grid, panel, row))}
        found[panel.title] = {
            MEASURED: {r: d for r, d in _accuracies(panel).items() if r in figures},
            PUBLISHED: figures,
        }
    caption = f"Measured under {grid.protocol}. The notes to the published table say how data and protocol differ."
    yield from _plot(grid, "published", "published against measured", caption, found, "Accuracy (%)")


def _accuracies(panel: Panel) -> Dots:
    return {row: (score.accuracy.mean, score.accuracy.half_width) for row, score in panel.scores.items()}


def _plot(
    grid: Grid, name: str, title: str, caption: str, found: dict[str, dict[str, Dots]], label: str, zero: bool = False
) -> Iterator[Plot]:
    found = {panel: series for panel, series in found.items() if series[MEASURED]}
    if rows := [row for row in grid.rows if any(row in series[MEASURED] for series in found.values())]:
        caption += " Bars are 95% intervals." + cut(len(rows), MOST_ROWS, len(found))
        titles = {row: short(grid.title_of(row)) for row in rows[:MOST_ROWS]}
        draw = partial(_draw, dict(list(found.items())[:MOST_PANELS]), titles, label, zero)
        yield Plot(f"{grid.name}-{name}", f"{grid.title}: {title}", caption, draw)


def _draw(found: dict[str, dict[str, Dots]], rows: dict[Row, str], label: str, zero: bool, figure: Figure) -> None:
    handles = {}
    row_height = 0.3 if any("\n" in title for title in rows.values()) else 0.2
    all_axes = panels(figure, list(found), 0.9 + row_height * len(rows), label, sharey=True)
    for axes, series in zip(all_axes, found.values(), strict=True):
        if zero:
            axes.axvline(0, color="black", linewidth=0.8)
        for turn, (name, dots) in enumerate(series.items()):
            offset = 0.3 * (turn - (len(series) - 1) / 2)
            if points := [(place + offset, *dots[row]) for place, row in enumerate(rows) if row in dots]:
                places, values, halves = zip(*points, strict=True)
                handles[name] = axes.errorbar(values, places, xerr=halves, linestyle="none", capsize=2, **LOOKS[name])
    all_axes[0].set_yticks(range(len(rows)), list(rows.values()))
    all_axes[0].set_ylim(len(rows) - 0.4, -0.6)
    if len(handles) > 1:
        legend(figure, handles)
