"""One method's accuracy over several k, and its range."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from fsbench.records.statistics import RESAMPLES, Values, range_estimate
from fsbench.report.document import MISSING, Entry, Header, Table
from fsbench.report.grids import Grid, Panel
from fsbench.report.scores import Row, Score

TEST_ONLY, TRAINED = "varied at test time only", "each k was trained"


class Sweep(NamedTuple):
    row: Row
    """The method, with no test k."""
    mode: str
    scores: dict[int, Score]

    def runs(self) -> dict[int, Values]:
        """[ks, episodes] for each seed that has every k."""
        seeds = set.intersection(*(set(score.runs) for score in self.scores.values()))
        return {seed: np.stack([score.runs[seed] for score in self.scores.values()]) for seed in sorted(seeds)}

    def is_whole(self, ks: list[int]) -> bool:
        """A range is comparable only over the same ks, and means something only for one version of a method."""
        versions = {score.version for score in self.scores.values()}
        return set(self.scores) == set(ks) and len(versions) == 1 and bool(self.runs())


def sweeps_of(grid: Grid, panel: Panel) -> list[Sweep]:
    found: dict[tuple[Row, str], dict[int, Score]] = defaultdict(dict)
    for row in grid.rows:
        if (score := panel.scores.get(row)) and row.k:
            found[row._replace(k=None), TEST_ONLY][row.k] = score
            if score.train_k == row.k:
                found[Row(row.family, None, row.variant), TRAINED][row.k] = score
    return [Sweep(*name, dict(sorted(scores.items()))) for name, scores in found.items() if len(scores) > 1]


def range_table(grid: Grid) -> Table | None:
    if not grid.experiment or grid.experiment.claim != "sensitivity":
        return None
    ks = grid.experiment.k
    columns = [{s[:2]: _range(s) for s in sweeps_of(grid, panel) if s.is_whole(ks)} for panel in grid.panels]
    if not (names := list(dict.fromkeys(name for column in columns for name in column))):
        return None
    headers = [Header(f"{panel.shot}-shot", panel.data, ("range", "low", "high")) for panel in grid.panels]
    rows = [[Entry(name[0].title), Entry(name[1]), *(c.get(name, MISSING) for c in columns)] for name in names]
    notes = [
        f"Measured under {grid.protocol}. The highest accuracy less the lowest over k = {', '.join(map(str, ks))}, in "
        f"points, with its 95% interval from {RESAMPLES:,} resamplings of the episodes. Seeds are averaged first."
    ]
    return Table(f"{grid.name}-range", f"{grid.title}: range", [Header("Method"), Header("k"), *headers], rows, notes)


def _range(sweep: Sweep) -> Entry:
    size, low, high, _ = range_estimate(np.mean(list(sweep.runs().values()), axis=0))
    return Entry(f"{size:.2f} ({low:.2f} to {high:.2f})", {"range": size, "low": low, "high": high})
