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

    def is_sound(self) -> bool:
        """Whether k is all that differs between its points."""
        return (
            len(self.scores) > 1 and len({score.version for score in self.scores.values()}) == 1 and bool(self.runs())
        )

    def percents(self) -> Values:
        """[ks, episodes], averaged over those seeds."""
        mean: Values = np.mean(list(self.runs().values()), axis=0)
        return mean

    def is_whole(self, ks: list[int]) -> bool:
        return set(self.scores) == set(ks)


def sweeps_of(grid: Grid, panel: Panel) -> list[Sweep]:
    found: dict[tuple[Row, str], dict[int, Score]] = defaultdict(dict)
    for row in grid.rows:
        if (score := panel.scores.get(row)) and row.k:
            found[row._replace(k=None), TEST_ONLY][row.k] = score
            if score.train_k == row.k:
                found[Row(row.family, None, row.variant), TRAINED][row.k] = score
    return list(filter(Sweep.is_sound, (Sweep(*name, dict(sorted(scores.items()))) for name, scores in found.items())))


def seeds_note(grid: Grid) -> str:
    counts = sorted({len(sweep.runs()) for panel in grid.panels for sweep in sweeps_of(grid, panel)})
    return f"A method's figures average the seeds that it has at every k: {' or '.join(map(str, counts))}."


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
        f"points, with its 95% interval from {RESAMPLES:,} resamplings of the episodes.",
        seeds_note(grid),
    ]
    return Table(f"{grid.name}-range", f"{grid.title}: range", [Header("Method"), Header("k"), *headers], rows, notes)


def _range(sweep: Sweep) -> Entry:
    size, low, high, _ = range_estimate(sweep.percents())
    return Entry(f"{size:.2f} ({low:.2f} to {high:.2f})", {"range": size, "low": low, "high": high})
