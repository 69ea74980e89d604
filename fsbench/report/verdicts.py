"""A verdict on an experiment's claim, for each cell."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fsbench.experiments import Experiment
from fsbench.experiments.published import figures_of
from fsbench.records.statistics import range_estimate, t_estimate
from fsbench.report.document import MISSING, Entry, Header, Table
from fsbench.report.grids import Grid, Panel, is_method
from fsbench.report.judging import SEEDS_FOR_A_VERDICT, Evidence, Published, weigh
from fsbench.report.measured import note_on_k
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
    f"Supported and contradicted need {SEEDS_FOR_A_VERDICT} training seeds, and two 95% intervals that agree: over the "
    "seeds' paired differences, and over the episodes. With fewer, each run has its interval over episodes, which says "
    "nothing of other runs. The interval shown spans them all.",
    "Size sets the measured lead against the published one, allowing for both intervals. Their data and protocols may "
    "differ. Where the paper itself shows a loss, the claim is that loss.",
    "In the paper's experiments, the best baseline is among the methods that its table has, each at its defaults.",
]
BEST = "the best baseline"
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
        *note_on_k(grid),
        *dict.fromkeys(f"Data: {copy.describe()}." for copy in copies),
        *dict.fromkeys(f"Note: {finding.summary}" for score in grid.scores for finding in score.cell.findings),
    ]
    return Table(f"{grid.name}-verdicts", f"{grid.title}: verdicts", HEADERS, rows, notes)


def _on_accuracy(grid: Grid, experiment: Experiment, panel: Panel) -> Iterator[Verdict]:
    def rows_of(*methods: str) -> list[Row]:
        return [row for row, score in panel.scores.items() if any(is_method(each, row, score) for each in methods)]

    subjects, references = rows_of(str(experiment.subject)), rows_of(experiment.reference)
    baselines = rows_of(*experiment.methods)
    if figures_of(experiment):  # The paper's claim is about the baselines in its own table.
        baselines = [row for row in panel.scores if figure_for(grid, panel, row)]
    baselines = [row for row in baselines if row not in subjects]
    contests = {
        _title(experiment.reference): [row for row in references if figure_for(grid, panel, row)] or references,
        BEST: baselines if set(baselines) - set(references) else [],
    }
    for opponent, offered in contests.items():
        if not subjects or not offered:
            yield Verdict(f"{_title(experiment.subject)} against {opponent}")
            continue
        for subject in subjects:
            rivals = _trained_alike(panel, subject, offered)
            scores = [panel.scores[row] for row in (subject, *rivals)]
            evidence = weigh(scores[0].runs, [s.runs for s in scores[1:]], lambda own, other: t_estimate(own - other))
            published = _published_lead(grid, panel, subject, rivals)
            verb = "trails" if published and published.lead < 0 else "beats"
            rival = grid.title_of(rivals[evidence.closest])
            if opponent == BEST:
                rival = f"{BEST} of {len({row.family for row in rivals})} measured, {rival}"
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


def _trained_alike(panel: Panel, subject: Row, rivals: list[Row]) -> list[Row]:
    """Of a rival that was trained with several k, only the rows with the subject's."""
    alike = [row for row in rivals if panel.scores[row].train_k == panel.scores[subject].train_k]
    return [row for row in rivals if row in alike or row.family not in {each.family for each in alike}]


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
