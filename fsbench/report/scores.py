"""Records sorted into what may be compared: a column is one set of conditions, and a row is one method."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fsbench.data.episodes import EpisodeSpec
from fsbench.data.identity import Identity
from fsbench.experiments.published import TITLES
from fsbench.protocols.schema import training_defaults
from fsbench.records.schema import Cell, Record, Training
from fsbench.records.statistics import Estimate, Values, t_estimate
from fsbench.report.rows import with_changes
from fsbench.storage import digest

# A method's own settings. They tell rows apart, where any other setting tells columns apart.
FACTORS = ("train.rate_factor", "train.logit_factor")


class Column(NamedTuple):
    protocol: str
    settings: str
    """A digest: a protocol's name may stand for other settings in another release, or after an edit."""
    trained_on: Identity | None
    tested_on: Identity
    episodes: EpisodeSpec
    episodes_digest: str

    @property
    def conditions(self) -> tuple[Any, ...]:
        """What the columns of one table share."""
        return self.protocol, self.settings, *self.episodes.model_dump(exclude={"shot"}).values()


class Row(NamedTuple):
    label: str
    k: int | None
    """In the test."""
    variant: str = ""
    """What else sets it apart: factors that the user gave, or that its weights or results are from other code."""

    @property
    def name(self) -> str:
        return self.label.partition(":")[0]

    @property
    def family(self) -> str:
        """The label without the training's k."""
        return re.sub(r":k=\d+(?=:|$)", "", self.label)

    @property
    def title(self) -> str:
        return TITLES.get(self.name, self.name) + self.label.removeprefix(self.name) + self.variant


@dataclass(frozen=True)
class Score:
    """One method's result in one column: a record for each training seed."""

    records: list[Record]
    replaced: int
    """Older records of the same cell."""

    @property
    def cell(self) -> Cell:
        return self.records[0].cell

    @property
    def train_k(self) -> int | None:
        k = self.cell.method.options.get("k")
        return k if isinstance(k, int) and self.cell.k is not None else None

    @property
    def trainings(self) -> list[Training]:
        return [record.cell.training for record in self.records if record.cell.training]

    @property
    def version(self) -> tuple[Any, ...]:
        return _version(self.cell)

    @cached_property
    def runs(self) -> dict[int, Values]:
        """Each episode's accuracy, by seed."""
        return {_seed(record.cell): record.percents() for record in self.records}

    @cached_property
    def percents(self) -> Values:
        """Seeds are averaged within each episode, so that they never count as further episodes."""
        mean: Values = np.mean(list(self.runs.values()), axis=0)
        return mean

    @cached_property
    def accuracy(self) -> Estimate:
        return t_estimate(self.percents)


Study = dict[Column, dict[Row, Score]]


def sort_records(records: Iterable[Record], current: Collection[str] = ()) -> Study:
    """Of two records of one cell the newer counts, unless the other's key is among those that a run just gave."""
    cells: dict[tuple[Column, Row], list[Record]] = defaultdict(list)
    distinct = {record.key: record for record in sorted(records, key=lambda record: record.created)}
    ordered = sorted(distinct.values(), key=lambda record: (record.key in current, record.created, record.key))
    measured = {record.key: _column(record) for record in ordered if not record.cell.imported}
    for record in ordered:
        for column in [measured[record.key]] if record.key in measured else _columns_to_join(record, measured.values()):
            cells[column, _row(record)].append(record)
    study: Study = defaultdict(dict)
    for (column, row), found in sorted(cells.items(), key=lambda item: _order(*item[0])):
        # Seeds of an earlier version of the method are not averaged with those of the latest.
        by_seed = {_seed(r.cell): r for r in found if _version(r.cell) == _version(found[-1].cell)}
        study[column][row] = Score([by_seed[seed] for seed in sorted(by_seed)], len(found) - len(by_seed))
    return dict(study)


def records_in(study: Study) -> list[Record]:
    scores = (score for column in study.values() for score in column.values())
    return list({record.key: record for score in scores for record in score.records}.values())


def row_order(row: Row) -> tuple[Any, ...]:
    return row.family, row.variant, row.label, row.k or 0


def is_for_one_shot(training: Training) -> bool:
    """Whether its protocol trains a model for each shot."""
    settings = training.settings.get("train")
    return isinstance(settings, dict) and settings.get("shot") is None


def shared_settings(cell: Cell) -> dict[str, Any]:
    """The training's settings that are the same for every method."""
    return without_factors(_settings(cell))


def without_factors(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key not in FACTORS}


def _order(column: Column, row: Row) -> tuple[Any, ...]:
    return column.conditions, repr(column.trained_on), repr(column.tested_on), column.episodes.shot, row_order(row)


def _column(record: Record) -> Column:
    cell, training = record.cell, record.cell.training
    return Column(
        cell.protocol,
        digest(shared_settings(cell)) if training else cell.weights_digest,
        training.data.identity if training else None,
        cell.test_data.identity,
        cell.episodes,
        record.episodes_digest,
    )


def _columns_to_join(record: Record, columns: Iterable[Column]) -> set[Column]:
    """An imported result has no training settings, so it joins every column of its episodes and training data."""
    own, imported = _column(record), record.cell.imported
    assert imported
    return {
        column
        for column in columns
        if column.trained_on and column.trained_on.name == imported.trained_on
        if (column.tested_on, column.episodes, column.episodes_digest)
        == (own.tested_on, own.episodes, own.episodes_digest)
    } or {own._replace(settings=f"imported, trained on {imported.trained_on}")}


def _row(record: Record) -> Row:
    cell = record.cell
    if cell.imported:
        return Row(cell.method.label, None, " (imported)")
    if cell.training is None:
        return Row(cell.method.label, cell.k, f" from {record.weights_file}")
    changes = {key: value for key, value in cell.training.changes.items() if value != 1} | cell.changes
    variant = with_changes("", {key: changes[key] for key in FACTORS if key in changes})
    if is_for_one_shot(cell.training) and cell.training.episodes.shot != cell.episodes.shot:
        variant += f", trained {cell.training.episodes.shot}-shot"
    return Row(cell.method.label, cell.k, variant)


def _settings(cell: Cell) -> dict[str, Any]:
    """With the default of any setting that is newer than the record."""
    if cell.training is None:
        return {}
    parts = {name: part for name, part in cell.training.settings.items() if isinstance(part, dict)}
    return training_defaults() | {f"{name}.{key}": value for name, part in parts.items() for key, value in part.items()}


def _version(cell: Cell) -> tuple[Any, ...]:
    trained_by_other_source = any(finding.kind == "changed-source" for finding in cell.findings)
    return cell.method.source_digest, trained_by_other_source, *map(_settings(cell).get, FACTORS)


def _seed(cell: Cell) -> int:
    return cell.seed or 0
