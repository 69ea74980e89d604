"""Where jobs run. Each executor yields every job as it ends, with the reason if it failed."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from fsbench import progress
from fsbench.errors import JobError
from fsbench.runner.attempt import attempt
from fsbench.runner.job import Job, Result
from fsbench.runner.ledger import is_held
lazy from fsbench.runner.executors import local, slurm


class Outcome(NamedTuple):
    results: list[Result]
    failures: list[str]
    jobs: int

    def raise_failures(self) -> None:
        if self.failures:
            head = f"{len(self.failures)} of {self.jobs} jobs failed. The same command retries only those."
            raise JobError("\n".join([head, *self.failures]))


def execute(jobs: list[Job]) -> Outcome:
    """Do the work that is left. A job that fails stops no other."""
    stored = {path for job in jobs for path in job.record_paths() if path.exists()}
    left = []
    for job in jobs:
        if job.missing_cells():
            job.enter()
            left.append(job)
        else:
            job.run()  # Which only says what it reuses.
            with suppress(OSError):  # Finished work can be read from a folder that cannot be written.
                job.enter()
                job.sheet.finish(job.record_paths())
    reasons: dict[Job, str | None] = {}
    for job, reason in _run(left) if left else []:
        reasons[job] = reason
        if reason:
            job.sheet.fail(reason)
            progress.say(f"Stopped {job.title}: {reason}")
    results = [result for job in jobs if not reasons.get(job) for result in job.results(stored)]
    failures = [f"  {job.title}: {reason}\n    Log: {job.sheet.log}" for job in jobs if (reason := reasons.get(job))]
    return Outcome(results, failures, len(jobs))


def _run(jobs: list[Job]) -> Iterator[tuple[Job, str | None]]:
    request = jobs[0].request
    if request.executor == "slurm":
        return slurm.run(jobs, request)
    if request.executor == "local":
        return local.run(jobs, request)
    return _run_here(list(jobs))


def _run_here(jobs: list[Job]) -> Iterator[tuple[Job, str | None]]:
    while jobs:
        job = next((job for job in jobs if not is_held(job.lock)), jobs[0])
        jobs.remove(job)
        yield job, attempt(job)
