"""Plots of one line a method: accuracy against k, and learning curves."""

from collections.abc import Iterator, Sequence
from functools import partial

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from fsbench.records.schema import Training
from fsbench.records.statistics import t_estimate
from fsbench.report.document import Plot
from fsbench.report.grids import Grid, slug
from fsbench.report.plots.style import MOST_PANELS, cut, legend, looks, panels, short
from fsbench.report.scores import is_for_one_shot
from fsbench.report.sweeps import Sweep, seeds_note, sweeps_of

MOST_LINES = 10


def k_plot(grid: Grid) -> Iterator[Plot]:
    if grid.experiment and grid.experiment.claim == "accuracy" and len(grid.experiment.k) < 3:
        return
    found = {panel.title: sweeps for panel in grid.panels if (sweeps := sweeps_of(grid, panel))}
    if found:
        modes = dict.fromkeys(sweep.mode for sweeps in found.values() for sweep in sweeps)
        named = {title: {_name(s, len(modes) > 1): s for s in sweeps} for title, sweeps in found.items()}
        names = list(dict.fromkeys(name for sweeps in named.values() for name in sweeps))
        caption = f"Measured under {grid.protocol}, with 95% bands over episodes. {seeds_note(grid)}"
        caption += cut(len(names), MOST_LINES, len(found))
        label = "k" if len(modes) > 1 else f"k ({next(iter(modes))})"
        draw = partial(_draw_sweeps, dict(list(named.items())[:MOST_PANELS]), names[:MOST_LINES], label)
        yield Plot(f"{grid.name}-k", f"{grid.title}: accuracy against k", caption, draw)


def curve_plots(grid: Grid, drawn: set[str]) -> Iterator[Plot]:
    """One for each training data set, unless `drawn` has the keys of all its trainings already."""
    by_data: dict[tuple[str, str], dict[str, dict[str, Training]]] = {}
    for row in grid.rows:
        for training in (t for panel in grid.panels if row in panel.scores for t in panel.scores[row].trainings):
            if len(training.curve) > 1:
                copy = training.data.title, training.data.identity.pixels[:8] + training.data.identity.split[:4]
                line = row.title + f", {training.episodes.shot}-shot" * is_for_one_shot(training)
                by_data.setdefault(copy, {}).setdefault(line, {})[training.key] = training
    for (title, mark), methods in by_data.items():
        if (keys := {key for trainings in methods.values() for key in trainings}) <= drawn:
            continue
        drawn |= keys
        caption = f"Measured under {grid.protocol}; one line a training run. Methods' losses are not comparable."
        caption += cut(len(methods), MOST_LINES)
        shown = {name: list(trainings.values()) for name, trainings in list(methods.items())[:MOST_LINES]}
        name = f"{grid.name}-curves-{slug(title.partition(' ')[0], mark)}"
        yield Plot(name, f"Learning curves on {title}", caption, partial(_draw_curves, shown))


def _name(sweep: Sweep, with_mode: bool) -> str:
    return short(sweep.row.title) + f" ({sweep.mode})" * with_mode


def _draw_sweeps(found: dict[str, dict[str, Sweep]], names: Sequence[str], label: str, figure: Figure) -> None:
    handles, styles = {}, looks(names)
    for axes, sweeps in zip(panels(figure, list(found), 2.5, label), found.values(), strict=True):
        for name in (name for name in names if name in sweeps):
            ks = list(sweeps[name].scores)
            means, lows, highs, _ = zip(*map(t_estimate, sweeps[name].percents()), strict=True)
            (handles[name],) = axes.plot(ks, means, **styles[name])
            axes.fill_between(ks, lows, highs, color=styles[name]["color"], alpha=0.15, linewidth=0)
        axes.set_xticks(sorted({k for sweep in sweeps.values() for k in sweep.scores}))
        axes.set_ylabel("Accuracy (%)")
    legend(figure, handles)


def _draw_curves(methods: dict[str, list[Training]], figure: Figure) -> None:
    shots = sorted({shot for trainings in methods.values() for t in trainings for shot in t.curve[0].validation})
    titles = ["Training loss", *(f"Validation, {shot}-shot (%)" for shot in shots)]
    all_axes, handles = panels(figure, titles, 2.3, "Training images"), {}
    for name, style in looks(list(methods)).items():
        for training in methods[name]:
            images = [training.images * point.step / training.curve[-1].step for point in training.curve]
            (handles[short(name)],) = all_axes[0].plot(images, [p.loss for p in training.curve], **style)
            for axes, shot in zip(all_axes[1:], shots, strict=True):
                if shot in training.curve[0].validation:
                    axes.plot(images, [point.validation[shot] for point in training.curve], **style)
    for axes in all_axes:
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    legend(figure, handles)
