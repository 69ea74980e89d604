"""Old and new figures side by side, and whether they pass."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePath
from typing import NamedTuple

from fsbench.gate.baseline import Expected, Run
from fsbench.records.statistics import ROUNDING
from fsbench.report.document import MISSING, Entry, Header, Table

PASSING = ("ok", "rose")
REDRAWN = "The synthetic images are drawn differently here, so tolerances are wider. --update makes them tight again."
MEANINGS = {
    "rose": "above the tolerance. If that is meant, --update raises the baseline.",
    "DROPPED": "below the baseline by more than the tolerance.",
    "NOT RUN": "the baseline has this cell, but its run did not give it.",
    "NO BASELINE": "the run gave a cell that has no figure. Add it with --update.",
    "OTHER EPISODES": "the test's images or episodes are not the baseline's. If that is meant, use --update.",
}


class Line(NamedTuple):
    source: str
    cell: Expected
    old: Expected | None
    new: Expected | None

    @property
    def redrawn(self) -> bool:
        return bool(self.old and self.new and self.old.drawing != self.new.drawing)

    @property
    def tolerance(self) -> float:
        return math.hypot(self.cell.tolerance, self.new.redrawn_margin if self.new and self.redrawn else 0)

    @property
    def status(self) -> str:
        if self.old is None or self.new is None:
            return "NOT RUN" if self.old else "NO BASELINE"
        if self.old.episodes != self.new.episodes:
            return "OTHER EPISODES"
        change = self.new.accuracy - self.old.accuracy
        return "ok" if abs(change) <= self.tolerance + ROUNDING else "rose" if change > 0 else "DROPPED"


@dataclass(frozen=True)
class Outcome:
    lines: list[Line]
    problems: list[str]
    updated: bool

    @property
    def passed(self) -> bool:
        return not self.problems and (self.updated or all(line.status in PASSING for line in self.lines))

    def table(self) -> Table:
        numbers = [Header(title, fields=[title]) for title in ("Shot", "k", "Old", "New", "Tolerance")]
        headers = [*map(Header, ["Method", "Weights", "Data"]), *numbers, Header("Result")]
        statuses = {line.status for line in self.lines}
        notes = [
            "Accuracy in percent. A retrained cell's baseline is a mean over seeds.",
            *(
                f"{status}: {meaning}"
                for status, meaning in MEANINGS.items()
                if status in statuses and not self.updated
            ),
            *[REDRAWN] * (any(line.redrawn for line in self.lines) and not self.updated),
            *self.problems,
        ]
        title = "Baseline updated" if self.updated else f"Accuracy check {'passed' if self.passed else 'failed'}"
        return Table("check", title, headers, [self._entries(line) for line in self.lines], notes)

    def _entries(self, line: Line) -> list[Entry]:
        cell, tolerance = line.cell, (line.new and line.new.tolerance) if self.updated else line.tolerance
        figures = [line.old and line.old.accuracy, line.new and line.new.accuracy, tolerance]
        result = ("written" if line.new else "removed") if self.updated else line.status
        return [
            *map(Entry, [cell.method, line.source, cell.test_on, str(cell.shot), str(cell.k or "")]),
            *(MISSING if figure is None else Entry(f"{figure:.2f}") for figure in figures),
            Entry(result, bold=result.isupper()),
        ]


def compare(run: Run, found: list[Expected]) -> Iterator[Line]:
    source = PurePath(run.weights).name if run.weights else "retrained"
    new, known = {cell.name: cell for cell in found}, {cell.name for cell in run.cells}
    yield from (Line(source, cell, cell, new.get(cell.name)) for cell in run.cells)
    yield from (Line(source, cell, None, cell) for cell in found if cell.name not in known)
