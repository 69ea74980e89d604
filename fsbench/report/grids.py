"""Scores laid out as methods by data sets and shots."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from fsbench.data.identity import Identity
from fsbench.experiments import Experiment
from fsbench.options import parse_method, shortest_backbone_name, spell
from fsbench.report.captions import protocol_of
from fsbench.report.scores import Row, Score
from fsbench.storage import file_name


class Group(NamedTuple):
    """What all the columns of a grid share."""

    conditions: tuple[Any, ...]
    trained_on: Identity | None


class Panel(NamedTuple):
    """A column as it is shown. Only the scores of one panel are ever ranked or compared."""

    data: str
    test_on: str
    shot: int
    scores: dict[Row, Score]

    @property
    def title(self) -> str:
        return f"{self.data}, {self.shot}-shot"


@dataclass(frozen=True)
class Grid:
    name: str
    title: str
    group: Group
    rows: list[Row]
    panels: list[Panel]
    reference: str
    experiment: Experiment | None = None
    distinction: str = ""
    """The settings in which its protocol differs from another grid's of the same name."""

    @cached_property
    def scores(self) -> list[Score]:
        """Any that were imported come last, so that the first speaks for the protocol."""
        scores = (panel.scores[row] for row in self.rows for panel in self.panels if row in panel.scores)
        return sorted(scores, key=lambda score: bool(score.cell.imported))

    @cached_property
    def protocol(self) -> str:
        return protocol_of(self.scores[0].cell) + self.distinction

    @cached_property
    def _with_several_ks(self) -> bool:
        return len({row.k for row in self.rows} - {None}) > 1

    def title_of(self, row: Row) -> str:
        return row.title + (f" (k = {row.k})" if row.k and self._with_several_ks else "")

    def references(self, panel: Panel) -> dict[Row, Row]:
        """For each row of a panel, the reference method's row that is most alike in training k and test k."""
        scores = panel.scores
        offers = [row for row, score in scores.items() if is_method(self.reference, row, score)]
        offers = offers or [row for row in scores if row.name == self.reference][:1]
        offers = offers[:1] if len(offers) == len(scores) else offers

        def nearest(row: Row) -> Row:
            return min(offers, key=lambda offer: (scores[offer].train_k != scores[row].train_k, offer.k != row.k))

        return {row: nearest(row) for row in self.rows if offers and row in scores and row not in offers}


def slug(*parts: str) -> str:
    """A name that LaTeX takes for a file or a label."""
    return file_name(*(part.encode("ascii", "replace").decode() for part in parts))


def is_method(written: str, row: Row, score: Score) -> bool:
    """Whether a row is the method as an experiment writes it. Unless that gives a k, any training k will do."""
    if row.variant or row.name != written.partition(":")[0].strip():
        return False
    given, options = parse_method(written)[1], score.cell.method.options
    chosen = {key for key in options if f":{key}=" in row.family}
    return chosen <= given.keys() <= options.keys() and all(_means(text, options[key]) for key, text in given.items())


def _means(text: str, value: Any) -> bool:
    try:
        return spell(value) in (text, shortest_backbone_name(text)) or bool(
            TypeAdapter(type(value)).validate_python(text) == value
        )
    except ValidationError:
        return False
