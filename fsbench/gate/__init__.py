"""The accuracy gate: run a baseline's cells afresh, and compare."""

from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

from fsbench import progress, runner
from fsbench.arguments import Place
from fsbench.errors import JobError, MethodError, UsageError, some
from fsbench.gate.baseline import DEFAULT, Baseline, Expected
from fsbench.gate.outcome import Line, Outcome, compare
from fsbench.records.schema import Record
from fsbench.records.statistics import mean_margin, prediction_margin
from fsbench.runner.request import Request
from fsbench.storage import digest

FALSE_ALARMS = 0.001  # For each retrained cell.
LEAST_RETRAINED = 1.0
LEAST_FIXED = 0.1
NEAR_TIES = 2  # Queries whose answer another processor's rounding may turn.


def check(
    baseline: Place = DEFAULT, *, update: bool = False, seed: int = 0, device: str = "auto", quiet: bool = False
) -> Outcome:
    """Compare a baseline's figures with fresh ones, or rewrite them. The arguments are those of `fsbench check`."""
    stored = Baseline.read(Path(baseline).expanduser())
    if not update and (unfilled := [place for place, run in enumerate(stored.runs, 1) if not run.cells]):
        raise UsageError(f"Run {unfilled[0]} of {baseline} has no figures yet. Measure them with --update.")
    if update and seed:
        raise UsageError("--update uses its own seeds. Leave out --seed.")
    with progress.silenced(quiet):
        return _update(stored, device) if update else _compare(stored, seed, device)


def _compare(baseline: Baseline, seed: int, device: str) -> Outcome:
    requests = [(run, baseline.request(run, [seed], device)) for run in baseline.runs]
    lines: list[Line] = []
    errors = []
    for run, request in requests:
        records: list[Record] = []
        # One at a time, so that a method that fails hides no other's figures.
        for part in [request.model_copy(update={"methods": [method]}) for method in request.methods] or [request]:
            try:
                records += _run_afresh(part)
            except (JobError, MethodError) as error:
                errors.append(str(error))
        lines += compare(run, [_expected([record]) for record in records])
    return Outcome(lines, errors, updated=False)


def _update(baseline: Baseline, device: str) -> Outcome:
    requests = [baseline.request(run, list(range(run.spread_seeds)), device) for run in baseline.runs]
    cells = [list(_by_cell(_run_afresh(request))) for request in requests]
    if toothless := [name for pair in zip(requests, cells, strict=True) for name in _toothless(*pair)]:
        raise JobError(f"With its tolerance, {some(toothless)} would pass untrained. Train for longer, or add seeds.")
    baseline.write(cells)
    lines = [line for run, found in zip(baseline.runs, cells, strict=True) for line in compare(run, found)]
    return Outcome(lines, [], updated=True)


def _run_afresh(request: Request) -> list[Record]:
    with TemporaryDirectory() as out:
        jobs = runner.plan(request.model_copy(update={"out": Path(out)}))
        for job in jobs:
            try:
                job.run()
            except JobError as error:
                raise JobError(f"Stopped {job.title}: {error}") from error
        return [result.record for job in jobs for result in job.results()]


def _by_cell(records: list[Record]) -> Iterator[Expected]:
    by_name: dict[object, list[Record]] = {}
    for record in records:
        by_name.setdefault(_expected([record]).name, []).append(record)
    return map(_expected, by_name.values())


def _expected(records: list[Record]) -> Expected:
    """From one cell's records: one for fixed weights, or one a seed. Another processor is as another seed, at worst."""
    cell, accuracies = records[0].cell, [record.accuracy().mean for record in records]
    queries = cell.episodes.count * cell.episodes.way * cell.episodes.queries
    tolerance = max(LEAST_FIXED, 100 * NEAR_TIES / queries)
    if len(records) > 1:
        tolerance = max(tolerance, LEAST_RETRAINED, prediction_margin(accuracies, FALSE_ALARMS))
    identity, synthetic = cell.test_data.identity, cell.test_data.synthetic
    return Expected(
        method=cell.method.label,
        test_on=identity.name,
        shot=cell.episodes.shot,
        k=cell.k,
        accuracy=round(fmean(accuracies), 2),
        tolerance=round(tolerance, 2),
        episodes=digest(cell.episodes, identity.split) if synthetic else records[0].episodes_digest,
        drawing=identity.pixels if synthetic else None,
        redrawn_margin=mean_margin(records[0].percents(), FALSE_ALARMS),
    )


def _toothless(request: Request, cells: list[Expected]) -> Iterator[str]:
    """Cells that a model would pass without learning, as an untrained one does far better than guessing."""
    floors = [100 / request.way] * len(cells)
    if not request.weights:
        untrained = request.model_copy(update={"seeds": [0], "settings": request.settings | {"train.steps": 0}})
        floors = [record.accuracy().mean for record in _run_afresh(untrained)]
    for cell, floor in zip(cells, floors, strict=True):
        if cell.accuracy - cell.tolerance <= floor:
            yield f"{cell.method} at {cell.shot}-shot ({cell.accuracy} - {cell.tolerance} against {floor:.2f})"
