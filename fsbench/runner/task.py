"""A job as it travels to another process, which plans it anew from its request."""

import os
import sys
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Self

from fsbench import progress, runner
from fsbench.errors import JobError, UsageError
from fsbench.provenance import PLUGIN_PREFIX
from fsbench.runner.ledger import Sheet
from fsbench.runner.request import Request
lazy from fsbench.runner.attempt import attempt

if TYPE_CHECKING:
    from fsbench.runner.job import Job


@dataclass(frozen=True)
class Task:
    request: Request
    sheet: Sheet
    modules: list[str]
    """Those that register the method and its backbone, unless plug-ins do."""
    search_path: list[str]

    @classmethod
    def of(cls, job: Job, device: str) -> Self:
        places = job.method.registrations
        if any(place.module == "__main__" or place.file is None for place in places):
            raise UsageError(
                f"Other processes cannot import {job.method.label}. Move it to a file, and give that as a plug-in."
            )
        request = job.request.model_copy(update={"device": device, "executor": None, "workers": None, "slurm": {}})
        modules = [place.module for place in places if not place.module.startswith(PLUGIN_PREFIX)]
        return cls(request, job.sheet, modules, [os.fspath(place) for place in sys.path])

    def __call__(self) -> None:
        sys.path[:] = dict.fromkeys([*self.search_path, *sys.path])
        try:
            job = self._plan()
        except Exception as error:
            self.sheet.fail(str(error))
            raise
        with progress.silenced(True):  # The job's log has every line.
            if attempt(job):
                sys.exit(1)

    def _plan(self) -> Job:
        runner.load_engine()
        for module in self.modules:
            import_module(module)
        (job,) = runner.plan(self.request)
        if job.sheet != self.sheet:
            raise JobError("its source, protocol or data changed after the run began. Run the command again.")
        return job
