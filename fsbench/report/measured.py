"""A grid's three tables: accuracy, paired differences, and the spread over seeds."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean, stdev

import numpy as np

from fsbench.errors import some
from fsbench.records.statistics import Estimate, holm, leaders, t_estimate
from fsbench.report.captions import NAMED_AT_MOST, conditions
from fsbench.report.document import MISSING, Entry, Header, Table, interval, matrix, transposed
from fsbench.report.grids import Grid, Panel
from fsbench.report.scores import Row, Score


def accuracy_table(grid: Grid) -> Table:
    notes = [
        "Measured.",
        *conditions([record.cell for score in grid.scores for record in score.records], grid.protocol),
        *_notes_on_rows(grid),
        "Bold: the best of its data set and shot, and any that a paired t-test cannot tell from it (Holm-corrected "
        f"over all pairs, at 5%). {MISSING.text} was not measured.",
    ]
    columns = [_accuracies(panel) for panel in grid.panels]
    table = _table(grid, grid.name, grid.title, grid.rows, columns, ("accuracy", "ci95"), notes)
    if grid.experiment and grid.experiment.methods_as_columns:
        return transposed(table, [_marked(grid, row, grid.title_of(row)) for row in grid.rows])
    costs = [Header("Parameters", fields=["mean"]), Header("Minutes", fields=["mean"])]
    rows = [entries + _costs(grid, row) for entries, row in zip(table.rows, grid.rows, strict=True)]
    return table._replace(headers=table.headers + costs, rows=rows, notes=[*notes, _note_on_minutes(grid)])


def differences(grid: Grid, panel: Panel) -> dict[Row, Estimate]:
    """Each row less its reference, episode by episode, with p corrected over the panel's rows."""
    pairs = grid.references(panel).items()
    raw = {row: t_estimate(panel.scores[row].percents - panel.scores[other].percents) for row, other in pairs}
    corrected = holm([estimate.p for estimate in raw.values()])
    return {row: raw[row]._replace(p=float(p)) for row, p in zip(raw, corrected, strict=True)}


def difference_table(grid: Grid) -> Table | None:
    columns = [{row: _difference(found) for row, found in differences(grid, panel).items()} for panel in grid.panels]
    if not (rows := [row for row in grid.rows if any(row in column for column in columns)]):
        return None
    notes = [
        f"Measured under {grid.protocol}. The mean difference in points from {reference_title(grid)}, at the same k "
        f"where there is one, and its 95% interval over the n = {_episodes(grid):,} shared episodes.",
        "p is from the paired t-test, Holm-corrected within each column; the intervals are not corrected. Neither "
        "covers other training runs.",
    ]
    title = f"{grid.title}: paired differences"
    return _table(grid, f"{grid.name}-differences", title, rows, columns, ("difference", "ci95", "p"), notes)


def spread_table(grid: Grid) -> Table | None:
    columns = [{row: _spread(s) for row, s in panel.scores.items() if len(s.runs) > 1} for panel in grid.panels]
    if not (rows := [row for row in grid.rows if any(row in column for column in columns)]):
        return None
    notes = [
        f"Measured under {grid.protocol}. The standard deviation of accuracy over training seeds, in points; then the "
        "lowest and highest accuracy, and the number of seeds."
    ]
    title = f"{grid.title}: spread over seeds"
    return _table(grid, f"{grid.name}-seeds", title, rows, columns, ("sd", "lowest", "highest", "seeds"), notes)


def reference_title(grid: Grid) -> str:
    rows = dict.fromkeys(row for panel in grid.panels for row in grid.references(panel).values())
    return " or ".join(dict.fromkeys(grid.title_of(row) if len(rows) == 1 else row.title for row in rows))


def note_on_k(grid: Grid) -> Iterator[str]:
    ks = {score.cell.k for score in grid.scores} - {None}
    if other_k := sorted({str(score.train_k) for score in grid.scores if score.train_k != score.cell.k}):
        yield (
            "k is the test's. Unless a method's name gives the same k, k varied at test time only, on weights trained "
            f"with k = {' or '.join(other_k)}."
        )
    elif ks:
        yield "Each k was trained." if len(ks) > 1 else f"k = {ks.pop()} in training and test."


def _table(
    grid: Grid,
    name: str,
    title: str,
    rows: Sequence[Row],
    columns: Sequence[Mapping[Row, Entry]],
    fields: Sequence[str],
    notes: list[str],
) -> Table:
    labels = [[Entry(_marked(grid, row, row.title)), Entry(str(row.k or ""))] for row in rows]
    headers = [Header(f"{panel.shot}-shot", panel.data, fields) for panel in grid.panels]
    body = [[column.get(row, MISSING) for column in columns] for row in rows]
    return Table(name, title, *matrix([Header("Method"), Header("k")], labels, headers, body), notes)


def _accuracies(panel: Panel) -> dict[Row, Entry]:
    scores = panel.scores.values()
    bold = (
        leaders(np.stack([score.percents for score in scores])).tolist() if len(scores) > 1 else [False] * len(scores)
    )
    return {
        row: interval(score.accuracy.mean, score.accuracy.half_width, leads)
        for (row, score), leads in zip(panel.scores.items(), bold, strict=True)
    }


def _difference(found: Estimate) -> Entry:
    p = "p < 0.001" if found.p < 0.001 else f"p = {found.p:.3f}"
    numbers = {"difference": found.mean, "ci95": found.half_width, "p": found.p}
    return Entry(f"{found.mean:+z.2f} ± {found.half_width:.2f} ({p})", numbers)


def _spread(score: Score) -> Entry:
    means = [float(run.mean()) for run in score.runs.values()]
    numbers = {"sd": stdev(means), "lowest": min(means), "highest": max(means), "seeds": len(means)}
    return Entry("{sd:.2f} ({lowest:.2f} to {highest:.2f}; {seeds})".format(**numbers), numbers)


def _scores_of(grid: Grid, row: Row) -> list[Score]:
    return [panel.scores[row] for panel in grid.panels if row in panel.scores]


def _marked(grid: Grid, row: Row, title: str) -> str:
    return title + "†" * any(r.cell.method.transductive for score in _scores_of(grid, row) for r in score.records)


def _costs(grid: Grid, row: Row) -> list[Entry]:
    trainings = {training.key: training for score in _scores_of(grid, row) for training in score.trainings}.values()
    if not trainings:
        return [MISSING, MISSING]
    sizes, minutes = sorted({each.parameters for each in trainings}), fmean(each.seconds / 60 for each in trainings)
    return [
        Entry(" / ".join(f"{size:,}" for size in sizes), {"mean": fmean(sizes)}),
        Entry(f"{minutes:.1f}", {"mean": minutes}),
    ]


def _note_on_minutes(grid: Grid) -> str:
    devices = {t.environment.get("device", "an unknown device") for score in grid.scores for t in score.trainings}
    where = f" on {some(sorted(devices))}" * bool(devices)
    return f"Minutes: a model's mean training by the clock{where}, which other jobs may have shared."


def _episodes(grid: Grid) -> int:
    return grid.scores[0].cell.episodes.count


def _notes_on_seeds(grid: Grid) -> Iterator[str]:
    counts = sorted({len(score.runs) for score in grid.scores})
    fewest = "one training run" if counts[0] == 1 else f"{counts[0]} training seeds"
    more = dict.fromkeys(
        f"{row.title} on {score.cell.test_data.title} ({len(score.runs)} seeds)"
        for row in grid.rows
        for score in _scores_of(grid, row)
        if len(score.runs) > counts[0]
    )
    yield f"Each figure is from {fewest}" + (f", except for {some(list(more), NAMED_AT_MOST)}." if more else ".")
    if counts[-1] > 1:
        yield "Seeds are averaged within each episode, and their spread has a table of its own."


def _notes_on_rows(grid: Grid) -> Iterator[str]:
    yield from note_on_k(grid)
    if any(len(panel.scores) > 1 for panel in grid.panels) and not any(map(grid.references, grid.panels)):
        yield f"There are no paired differences, as the reference, {grid.reference}, is not here."
    yield from _notes_on_seeds(grid)
    replaced = [row for row in grid.rows if any(score.replaced for score in _scores_of(grid, row))]
    if replaced:
        titles = ", ".join(dict.fromkeys(row.title for row in replaced))
        yield f"Superseded records of the same cells are left out for: {titles}."
    versions: dict[str, set[object]] = {}
    for row in grid.rows:
        versions.setdefault(row.title, set()).update(score.version for score in _scores_of(grid, row))
    if mixed := [title for title, found in versions.items() if len(found) > 1]:
        yield f"The figures are from more than one version of the source or tuning of: {', '.join(mixed)}."
