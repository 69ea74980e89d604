"""A study becomes grids: one for each experiment and protocol, and then others for all that is left."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from fsbench.data.identity import Identity
from fsbench.experiments import Experiment
from fsbench.options import parse_method
from fsbench.report.captions import heading
from fsbench.report.grids import Grid, Group, Panel, is_method, slug
from fsbench.report.rows import spell_changes, with_changes
from fsbench.report.scores import Column, Row, Score, Study, row_order, shared_settings, without_factors
from fsbench.storage import digest


def lay_out(study: Study, experiments: Sequence[Experiment], reference: str) -> list[Grid]:
    grids = [grid for experiment in experiments for grid in _grids_of(experiment, study)]
    # A method that an experiment does not list gets a table without that experiment's empty cells, too.
    shown = {id(score) for grid in grids for score in grid.scores if _is_listed(grid.experiment, score)}
    rest = (grid for grid in _plain_grids(study, reference) if any(id(score) not in shown for score in grid.scores))
    grids = list(_distinguished([*grids, *rest]))
    uses = Counter(grid.name.lower() for grid in grids)
    return [grid if uses[grid.name.lower()] == 1 else _renamed(grid) for grid in grids]


def _is_listed(experiment: Experiment | None, score: Score) -> bool:
    names = [parse_method(each)[0] for each in experiment.methods] if experiment else []
    return score.cell.method.name in names and not score.cell.imported


def _grids_of(experiment: Experiment, study: Study) -> Iterator[Grid]:
    groups: dict[Group, Study] = defaultdict(dict)
    for column, scores in study.items():
        kept = {row: s for row, s in scores.items() if _fits(experiment, column) and _belongs(experiment, row, s)}
        if any(not score.cell.imported for score in kept.values()):
            groups[Group(column.conditions, column.trained_on if experiment.test_on else None)][column] = kept
    # The fullest comes first, as the others are most often variations on a few of its cells.
    for group, columns in sorted(groups.items(), key=lambda item: -sum(map(len, item[1].values()))):
        panels = []
        for test_on in experiment.test_on or experiment.datasets:
            own = {column: scores for column, scores in columns.items() if column.tested_on.name == test_on}
            panels += _panels(own, experiment.shots) or [Panel(test_on, test_on, s, {}) for s in experiment.shots]
        name, rows = slug(experiment.name, next(iter(columns)).protocol), _rows_of(experiment, panels)
        # The results of another experiment do not make an ablation or a sweep.
        forms = {(row.label, row.k) for panel in panels for row in panel.scores}
        varies = len(forms) > len({label.partition(":")[0] for label, _ in forms})
        if not experiment.of_paper or experiment.show_other_methods or varies:
            yield Grid(name, experiment.title, group, rows, panels, experiment.reference, experiment)


def _fits(experiment: Experiment, column: Column) -> bool:
    spec, source, target = column.episodes, column.trained_on, column.tested_on
    if not source or spec.split != "test" or spec.way != experiment.way or spec.shot not in experiment.shots:
        return False
    return (source.name, target.name) in experiment.pairs() and (source == target or bool(experiment.test_on))


def _belongs(experiment: Experiment, row: Row, score: Score) -> bool:
    if row.k and not (row.k in experiment.k if experiment.k else row.k == score.train_k):
        return False
    if any(is_method(written, row, score) for written in experiment.methods):
        return True
    return experiment.show_other_methods and not _is_listed(experiment, score)


def _rows_of(experiment: Experiment, panels: list[Panel]) -> list[Row]:
    """The experiment's methods in its order, measured or not, and then any others."""
    measured = {row: score for panel in panels for row, score in panel.scores.items()}
    rows = []
    for written in experiment.methods:
        own = [row for row, score in measured.items() if is_method(written, row, score)]
        if own and own[0].k:
            own += [Row(own[0].family, k) for k in experiment.k if k not in {row.k for row in own}]
        rows += sorted(own, key=row_order) or [Row(written, None)]
    return list(dict.fromkeys(rows + sorted(measured, key=row_order)))


def _plain_grids(study: Study, reference: str) -> Iterator[Grid]:
    groups: dict[Group, Study] = defaultdict(dict)
    for column, scores in study.items():
        groups[Group(column.conditions, column.trained_on)][column] = scores
    for group, columns in groups.items():
        rows = sorted({row for scores in columns.values() for row in scores}, key=row_order)
        rows.sort(key=lambda row: row.name != reference.partition(":")[0])
        panels = _panels(columns, sorted({column.episodes.shot for column in columns}))
        first = next(iter(columns))
        cells = [score.cell for panel in panels for score in panel.scores.values()]
        source = first.trained_on.name if first.trained_on else "imported" if cells[0].imported else "weights"
        name = slug(source, first.protocol, first.episodes.split)
        title = heading(cells)
        yield Grid(name, title, group, rows, panels, reference)


def _panels(columns: Study, shots: Sequence[int]) -> list[Panel]:
    """Copies that share a title are told apart by a digest, and so are other episodes of one shape."""
    copies: dict[Any, dict[int, dict[Row, Score]]] = defaultdict(dict)
    for column, scores in columns.items():
        other_episodes = column.episodes_digest if column.episodes.shot in copies[column.tested_on, ""] else ""
        copies[column.tested_on, other_episodes][column.episodes.shot] = scores
    titles = {copy: _data_title(by_shot) for copy, by_shot in copies.items()}
    uses = Counter(titles.values())
    return [
        Panel(titles[copy] + _mark(*copy) * (uses[titles[copy]] > 1), copy[0].name, shot, by_shot.get(shot, {}))
        for copy, by_shot in copies.items()
        for shot in shots
    ]


def _data_title(by_shot: dict[int, dict[Row, Score]]) -> str:
    return next(score.cell.test_data.title for scores in by_shot.values() for score in scores.values())


def _mark(identity: Identity, episodes: str) -> str:
    return f" {identity.pixels[:8]}/{identity.split[:8]}" + f", episodes {episodes[:8]}" * bool(episodes)


def _distinguished(grids: list[Grid]) -> Iterator[Grid]:
    namesakes: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for grid in grids:
        if (settings := shared_settings(grid.scores[0].cell)) and settings not in namesakes[_trained_under(grid)]:
            namesakes[_trained_under(grid)].append(settings)
    for grid in grids:
        settings, others = shared_settings(grid.scores[0].cell), namesakes[_trained_under(grid)]
        own = {key: value for key, value in settings.items() if any(other.get(key) != value for other in others)}
        yield replace(grid, distinction=f" ({spell_changes(own)})") if own else grid


def _trained_under(grid: Grid) -> str:
    training = grid.scores[0].cell.training
    return with_changes(training.protocol, without_factors(training.changes)) if training else ""


def _renamed(grid: Grid) -> Grid:
    return replace(grid, name=f"{grid.name}-{digest(grid.experiment, grid.group)[:8]}")
