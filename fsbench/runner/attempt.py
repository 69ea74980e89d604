"""The one function that runs a job, whichever executor calls it."""

import traceback

from filelock import FileLock

from fsbench import progress
from fsbench.errors import JobError, UsageError
from fsbench.runner.job import Job
from fsbench.runner.ledger import is_held


def attempt(job: Job) -> str | None:
    """Do what is left of a job, after any other process that has its model. Return why it failed, if it did."""
    sheet = job.sheet
    if is_held(job.lock):
        progress.say(f"Waiting for another run, which has {job.title}")
    try:
        with FileLock(job.lock), FileLock(sheet.file("lock")), progress.logging_to(sheet.log):
            try:
                job.run()
                sheet.finish(job.record_paths())
            except Exception:
                progress.log(traceback.format_exc())
                raise
    except Exception as error:  # A plug-in can raise anything, and the other jobs must go on.
        sheet.fail(reason_for(error))
        return reason_for(error)
    return None


def reason_for(error: Exception) -> str:
    return str(error) if isinstance(error, JobError | UsageError | OSError) else f"{type(error).__name__}: {error}"
