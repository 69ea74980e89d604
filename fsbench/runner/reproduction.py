"""Experiments become requests, their jobs run, and a report is written."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from fsbench import progress, runner
from fsbench.arguments import Arguments, Place, Several, Text
from fsbench.data import catalog
from fsbench.data.splits.known import KNOWN
from fsbench.errors import UsageError, unknown
from fsbench.experiments import Experiment, load_experiments
from fsbench.options import options_of, parse_method
from fsbench.records.folder import read_records
from fsbench.report.document import Table
from fsbench.runner.request import Request
lazy from fsbench.engine.timing import Stopwatch
lazy from fsbench.plugins import load_plugin
lazy from fsbench.registry import find_entry
lazy from fsbench.report.writing import PAGE, write

if TYPE_CHECKING:
    from fsbench.runner.executors import Outcome
    from fsbench.runner.job import Job


class Choice(Arguments):
    experiments: Several[Text] = Field(min_length=1)
    methods: Several[str] = Field(default=[])
    datasets: Several[str] = Field(default=[])
    train_each_k: bool = False


def reproduce(
    experiments: Place | Iterable[Place],
    *,
    methods: str | Iterable[str] = (),
    datasets: str | Iterable[str] = (),
    train_each_k: bool = False,
    seeds: int | Iterable[int] | None = None,
    protocol: Place = "fast",
    settings: Mapping[str, Any] | None = None,
    plugins: Place | Iterable[Place] = (),
    device: str = "auto",
    out: Place = "runs",
    executor: str | None = None,
    workers: int | None = None,
    slurm: Mapping[str, Any] | None = None,
    quiet: bool = False,
) -> Path:
    """Run experiments, and return the path of their report's page. The arguments are those of `fsbench reproduce`."""
    arguments = {name: value for name, value in locals().items() if name != "quiet"}
    with progress.silenced(quiet):
        reproduction = Reproduction.of(**arguments)
        progress.say("\n".join(reproduction.outline()))
        outcome = runner.execute(reproduction.jobs)
        reproduction.report(outcome)
    outcome.raise_failures()
    return reproduction.page


@dataclass(frozen=True)
class Reproduction:
    experiments: list[Experiment]
    jobs: list[Job]
    out: Path

    @classmethod
    def of(cls, **arguments: Any) -> Reproduction:
        """Every job, checked. What is not part of the choice of experiments is passed on to each request."""
        choice = Choice.checked({name: arguments.pop(name) for name in Choice.model_fields})
        experiments = load_experiments(choice.experiments)
        pairs = _chosen_pairs(experiments, choice.datasets)
        _check_data([pair for each in pairs for pair in each])
        jobs: list[Job] = []
        for experiment, own_pairs in zip(experiments, pairs, strict=True):
            for dataset in dict.fromkeys(trained for trained, _ in own_pairs):
                request = Request.of(
                    **arguments,
                    methods=_chosen_methods(experiment, choice.methods),
                    dataset=dataset,
                    test_on=[tested for trained, tested in own_pairs if trained == dataset],
                    **experiment.model_dump(include={"shots", "way", "k"}),
                )
                each_k = choice.train_each_k or experiment.train_each_k
                jobs += (job for part in (_by_k(request) if each_k else [request]) for job in runner.plan(part))
        read_records([request.out], may_be_empty=True)  # A damaged one must not show only after hours of work.
        shown = [e.model_copy(update={"methods": _shown_methods(e, choice.methods)}) for e in experiments]
        return cls(shown, _merged(jobs), request.out)

    @property
    def page(self) -> Path:
        return self.out / "report" / PAGE

    def outline(self) -> Iterator[str]:
        """A line for each model, and the total."""
        stopwatch, total = Stopwatch(self.jobs[0].setup.device), 0.0
        trained: set[Path] = set()
        for job in self.jobs:
            trains = not job.weights.exists() and job.weights not in trained
            trained |= {job.weights} if trains else set()
            seconds = job.test_seconds(stopwatch) + (job.training_seconds(stopwatch) if trains else 0)
            total += seconds
            tests = ", ".join(dict.fromkeys(test.data.name for test in job.tests))
            work = f"{'train, and ' * trains}test on {tests}: {_about(seconds)}" if seconds else "done already"
            yield f"{job.title}: {work}"
        cells = sum(job.missing_cells() for job in self.jobs)
        yield (
            f"Models to train: {len(trained)}. Cells to test: {cells}."
            + f" In all {_about(total)}, one at a time here." * bool(total)
        )

    def report(self, outcome: Outcome) -> list[Table]:
        """Report on the whole results folder, and return the tables of what was asked for."""
        if not (keys := {result.record.key for result in outcome.results}):
            return []
        asked = {experiment.name for experiment in self.experiments if experiment.of_paper}
        others = [experiment for experiment in load_experiments(["all"]) if experiment.name not in asked]
        report = write(read_records([self.out]), self.page.parent, self.experiments + others, current=keys)
        names = [None, *(experiment.name for experiment in self.experiments)]
        return [section.tables[0] for section in report.sections if section.experiment in names and section.keys & keys]


def _chosen_pairs(experiments: list[Experiment], datasets: list[str]) -> list[list[tuple[str, str]]]:
    known = {name for experiment in experiments for pair in experiment.pairs() for name in pair}
    for name in set(datasets) - known:
        raise unknown("data set of these experiments", name, known)
    pairs = [[pair for pair in experiment.pairs() if set(pair) <= set(datasets or known)] for experiment in experiments]
    if not any(pairs):
        raise UsageError(
            f"--datasets leaves nothing to run. Name the training's data set too: {', '.join(sorted(known))}"
        )
    return pairs


def _check_data(pairs: list[tuple[str, str]]) -> None:
    """Nothing is downloaded: that could be several gigabytes, on terms that the user should read."""
    if missing := sorted(({name for pair in pairs for name in pair} & KNOWN.keys()) - set(catalog.added_names())):
        mends = (f"  fsbench data add {name} PATH    (or: fsbench data download {name})" for name in missing)
        ready = sorted({name for pair in pairs if set(pair).isdisjoint(missing) for name in pair})
        rest = f"\nTo run only what is ready: --datasets {','.join(ready)}" * bool(ready)
        raise UsageError(f"Not prepared yet: {', '.join(missing)}. Add each with:\n" + "\n".join(mends) + rest)


def _chosen_methods(experiment: Experiment, wanted: list[str]) -> list[str]:
    """A bare name stands for all of the experiment's forms of that method."""
    forms = ([each for each in experiment.methods if parse_method(each)[0] == name] or [name] for name in wanted)
    return [method for group in forms for method in group] or experiment.methods


def _shown_methods(experiment: Experiment, wanted: list[str]) -> list[str]:
    return list(dict.fromkeys(experiment.methods + _chosen_methods(experiment, wanted)))


def _by_k(request: Request) -> Iterator[Request]:
    """The same cells, each from a model that was trained with its k."""
    for plugin in request.plugins:
        load_plugin(plugin)
    for method in request.methods:
        name, given = parse_method(method)
        has_free_k = request.k and "k" in options_of(find_entry(name).cls) and "k" not in given
        trained = {"methods": [f"{method}:k={k}" for k in request.k], "k": []} if has_free_k else {"methods": [method]}
        yield request.model_copy(update=trained)


def _merged(jobs: list[Job]) -> list[Job]:
    """Without any job whose cells another has: one search gives k = 1 and 3 along with 5 and 7."""
    kept: list[Job] = []
    for job in jobs:
        if not any(other.covers(job) for other in kept):
            kept = [other for other in kept if not job.covers(other)] + [job]
    return kept


def _about(seconds: float) -> str:
    if seconds < 90:
        return f"about {max(seconds, 1):.0f} s"
    return f"about {seconds / 60:.0f} minutes" if seconds < 90 * 60 else f"about {seconds / 3600:.1f} hours"
