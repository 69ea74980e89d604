"""A verdict on an experiment's claim, for each cell."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fsbench.experiments import Experiment
from fsbench.experiments.published import TITLES
from fsbench.records.statistics import range_estimate, t_estimate
from fsbench.report.document import MISSING, Entry, Header, Table
from fsbench.report.grids import Grid, Panel, is_method
from fsbench.report.judging import SEEDS_FOR_A_VERDICT, Evidence, Published, weigh
from fsbench.report.paper import figure_for
from fsbench.report.scores import Row, Score
from fsbench.report.sweeps import Sweep, sweeps_of

HEADERS = [
    Header("Data", wrap=16),
    Header("Shot"),
    Header("Claim", wrap=28),
    Header("Direction"),
    Header("Lead", fields=["mean", "low", "high"]),
    Header("Seeds"),
    Header("Published", fields=["lead", "ci95"]),
    Header("Size"),
    Header("Protocol", wrap=10),
    Header("Fidelity", wrap=24),
]
NOTES = [
    f"Supported and contradicted need {SEEDS_FOR_A_VERDICT} training seeds that the methods share, and use the 95% "
    "interval over the seeds' paired differences. With fewer, the interval is over the episodes of each run, and says "
    "nothing of other runs; with two, the interval shown spans both.",
    "Size sets the measured lead against the published one, allowing for both intervals. Their data and protocols may "
    "differ. Where the paper itself shows a loss, the claim is that loss.",
]
RANGE_NOTE = "The lead is the rival's range of accuracy over k less the method's own, by a paired bootstrap."


class Verdict(NamedTuple):
    claim: str
    evidence: Evidence | None = None
    scores: Sequence[Score] = ()
    published: Published | None = None


def verdict_table(grid: Grid) -> Table | None:
    if not (experiment := grid.experiment) or not experiment.claim:
        return None
    judge = _on_accuracy if experiment.claim == "accuracy" else _on_sensitivity
    rows = [_entries(grid, panel, verdict) for panel in grid.panels for verdict in judge(grid, experiment, panel)]
    copies = [score.cell.test_data for score in grid.scores] + [t.data for s in grid.scores for t in s.trainings]
    notes = [
        "Leads are in points.",
        *(NOTES if experiment.claim == "accuracy" else [NOTES[0], RANGE_NOTE]),
        *dict.fromkeys(f"Data: {copy.describe()}." for copy in copies),
        *dict.fromkeys(f"Note: {finding.summary}" for score in grid.scores for finding in score.cell.findings),
    ]
    return Table(f"{grid.name}-verdicts", f"{grid.title}: verdicts", HEADERS, rows, notes)


def _on_accuracy(grid: Grid, experiment: Experiment, panel: Panel) -> Iterator[Verdict]:
    subjects = [row for row, score in panel.scores.items() if is_method(str(experiment.subject), row, score)]
    baselines = [row for row, score in panel.scores.items() if _is_baseline(experiment, row, score)]
    references = [row for row in baselines if is_method(experiment.reference, row, panel.scores[row])]
    contests = {
        _title(experiment.reference): [row for row in references if figure_for(grid, panel, row)] or references,
        "the best baseline": baselines if len(baselines) > len(references) else [],
    }
    for opponent, rivals in contests.items():
        if not subjects or not rivals:
            yield Verdict(f"{_title(experiment.subject)} against {opponent}")
            continue
        for subject in subjects:
            scores = [panel.scores[row] for row in (subject, *rivals)]
            evidence = weigh(scores[0].runs, [s.runs for s in scores[1:]], lambda own, other: t_estimate(own - other))
            published = _published_lead(grid, panel, subject, rivals)
            verb = "trails" if published and published.lead < 0 else "beats"
            best, count = grid.title_of(rivals[evidence.closest]), len({row.family for row in rivals})
            rival = f"the best of {count} measured baselines, {best}" if rivals is baselines else best
            yield Verdict(f"{grid.title_of(subject)} {verb} {rival}", evidence, scores, published)


def _on_sensitivity(grid: Grid, experiment: Experiment, panel: Panel) -> Iterator[Verdict]:
    sweeps = [sweep for sweep in sweeps_of(grid, panel) if sweep.is_whole(experiment.k)]

    def of(written: str) -> list[Sweep]:
        return [sweep for sweep in sweeps if is_method(written, sweep.row, sweep.scores[experiment.k[0]])]

    for written in experiment.methods:
        if written == experiment.subject:
            continue
        pairs = [(own, other) for own in of(str(experiment.subject)) for other in of(written) if own.mode == other.mode]
        if not pairs:
            yield Verdict(f"{_title(experiment.subject)} is less sensitive to k than {_title(written)}")
        for own, other in pairs:
            evidence = weigh(own.runs(), [other.runs()], lambda mine, theirs: range_estimate(theirs, minus=mine))
            claim = f"{own.row.title} is less sensitive to k than {other.row.title} ({own.mode})"
            yield Verdict(claim, evidence, [*own.scores.values(), *other.scores.values()])


def _is_baseline(experiment: Experiment, row: Row, score: Score) -> bool:
    """The paper's claims are about the paper's baselines, whatever else a table shows."""
    if is_method(str(experiment.subject), row, score):
        return False
    rivals = TITLES if experiment.of_paper else experiment.methods
    return any(is_method(written, row, score) for written in rivals)


def _published_lead(grid: Grid, panel: Panel, subject: Row, rivals: list[Row]) -> Published | None:
    """Over the best of the same rivals."""
    own, others = figure_for(grid, panel, subject), filter(None, (figure_for(grid, panel, row) for row in rivals))
    best = max(others, key=lambda figure: figure.accuracy, default=None)
    return Published(own.accuracy - best.accuracy, math.hypot(own.ci95, best.ci95)) if own and best else None


def _title(written: str | None) -> str:
    return Row(str(written), None).title


def _entries(grid: Grid, panel: Panel, verdict: Verdict) -> list[Entry]:
    claim, evidence, scores, published = verdict
    if evidence is None:
        unknown = [MISSING] * (len(HEADERS) - 4)
        return [*map(Entry, [panel.data, str(panel.shot), claim, "not measured"]), *unknown]
    lead = evidence.lead
    methods: dict[str, dict[str, None]] = {}
    for method in (score.cell.method for score in scores):
        methods.setdefault(method.fidelity, {})[_title(method.name)] = None
    return [
        Entry(f"{panel.data}, pixels {scores[0].cell.test_data.identity.pixels[:8]}"),
        Entry(str(panel.shot)),
        Entry(claim),
        Entry(evidence.direction(published), bold=True),
        Entry(f"{lead.mean:+z.2f} ({lead.low:+z.2f} to {lead.high:+z.2f})", lead._asdict()),
        Entry(str(evidence.seeds)),
        Entry("{:+.2f} ± {:.2f}".format(*published), published._asdict()) if published else Entry("none", {}),
        Entry(evidence.size(published) if published else ""),
        Entry(grid.protocol),
        Entry("; ".join(f"{', '.join(names)} {fidelity}" for fidelity, names in methods.items())),
    ]
