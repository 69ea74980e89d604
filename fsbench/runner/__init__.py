"""A request becomes jobs, and jobs become records."""

import gc
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from typing import TYPE_CHECKING, Any

lazy import pandas

from fsbench import progress
from fsbench.arguments import Place
from fsbench.runner.request import Request
lazy from fsbench.runner import executors
lazy from fsbench.runner.planning import plan_jobs

if TYPE_CHECKING:
    from fsbench.runner.executors import Outcome
    from fsbench.runner.job import Job


def run(
    methods: str | Iterable[str] = (),
    dataset: Place | None = None,
    *,
    shots: int | Iterable[int] | None = None,
    way: int | None = None,
    k: int | Iterable[int] = (),
    test_on: Place | Iterable[Place] = (),
    seeds: int | Iterable[int] | None = None,
    protocol: Place = "fast",
    settings: Mapping[str, Any] | None = None,
    plugins: Place | Iterable[Place] = (),
    weights: Place | None = None,
    device: str = "auto",
    out: Place = "runs",
    executor: str | None = None,
    workers: int | None = None,
    slurm: Mapping[str, Any] | None = None,
    quiet: bool = False,
) -> pandas.DataFrame:
    """Train what is missing, test it, and return one row a cell. The arguments are those of `fsbench run`.

    The defaults are 5-way, 1-shot and 5-shot, and seed 0. `settings` is `--set`: {"train.steps": 500}.
    """
    request = Request.of(**{name: value for name, value in locals().items() if name != "quiet"})
    with progress.silenced(quiet):
        outcome = execute(plan(request))
    outcome.raise_failures()
    rows = [result.row() for result in outcome.results]
    return pandas.DataFrame(rows).astype({"k": "Int64", "train_k": "Int64", "seed": "Int64"})


def load_engine() -> None:
    # Huge pages spare each step most of its page faults. torch reads this once, at its first allocation.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    with _uncollected():
        import_module("fsbench.runner.planning")


def plan(request: Request) -> list[Job]:
    """The request's jobs, with every check that can be made before training."""
    load_engine()
    return plan_jobs(request)


def execute(jobs: list[Job]) -> Outcome:
    return executors.execute(jobs)


@contextmanager
def _uncollected() -> Iterator[None]:
    """Importing torch makes many lasting objects, which the garbage collector would search again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
