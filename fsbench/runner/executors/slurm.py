"""Jobs as a Slurm job array, through submitit."""

import getpass
import os
import shutil
import subprocess
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

lazy import submitit
lazy from submitit.helpers import DelayedSubmission

from fsbench import progress
from fsbench.errors import JobError, UsageError
from fsbench.runner.job import Job
from fsbench.runner.request import Request
from fsbench.runner.task import Task
from fsbench.storage import write_whole

DEFAULTS = {"time": 120, "cpus_per_task": 2}
WHOLE_NUMBERS = {"time": "minutes", "cpus_per_task": "cores", "array_parallelism": "jobs", "signal_delay_s": "seconds"}
MOST_TIME_OUTS = 1000
SECONDS_BETWEEN_LOOKS = 5
SECONDS_WITHOUT_SLURM = 600


@dataclass(frozen=True)
class Requeued:
    task: Task

    def __call__(self) -> None:
        self.task()

    def checkpoint(self) -> Any:
        """submitit requeues on a time-out only what has this method. The training has saved itself by then."""
        return DelayedSubmission(self)


def check(request: Request) -> None:
    parameters(request)
    if find_spec("submitit") is None:
        raise UsageError("--executor slurm needs submitit. Install it with: pip install submitit")
    if not all(map(shutil.which, ["sbatch", "srun", "squeue"])):
        raise UsageError("--executor slurm needs sbatch, srun and squeue, which are not on this machine's PATH.")


def parameters(request: Request) -> dict[str, Any]:
    """submitit's arguments. Any option that it need not know of goes to sbatch as it is."""
    given: dict[str, Any] = {key.lstrip("-").replace("-", "_"): value for key, value in request.slurm.items()}
    given |= {key: True for key, value in given.items() if value == ""}  # A switch, such as exclusive.
    if request.device.startswith("cuda") and not any(key.startswith(("gpus", "gres")) for key in given):
        given["gpus_per_node"] = 1
    own = dict(DEFAULTS)
    for key, unit in WHOLE_NUMBERS.items():
        if key in given:
            if not str(value := given.pop(key)).isdecimal() or not int(value):
                raise UsageError(f"--slurm {key}={value} must be a whole number of {unit}.")
            own[key] = int(value)
    if bad := [key for key, value in given.items() if not f"{key}{value}".isprintable() or not key.isidentifier()]:
        raise UsageError(f"--slurm cannot pass on {bad[0]!r}. Give an sbatch option and its value, on one line.")
    own.setdefault("signal_delay_s", min(90, own["time"] * 60 // 4))
    threads = [] if "OMP_NUM_THREADS" in os.environ else [f"export OMP_NUM_THREADS={own['cpus_per_task']}"]
    return own | {"job_name": "fsbench", "setup": threads, "additional_parameters": {"requeue": True} | given}


def run(jobs: list[Job], request: Request) -> Iterator[tuple[Job, str | None]]:
    queue = _queue()
    numbers = {job: number for job in jobs if (number := job.sheet.read("slurm")) in queue}
    if numbers:
        progress.say(f"Following {len(numbers)} jobs that are in Slurm's queue already.")
    if new := [job for job in jobs if job not in numbers]:
        numbers |= _submit(new, request)
    arrays = " ".join(dict.fromkeys(number.partition("_")[0] for number in numbers.values()))
    progress.say(f"The jobs go on if this command ends. To stop them: scancel {arrays}")
    while numbers:
        time.sleep(SECONDS_BETWEEN_LOOKS)
        # The queue tells of every end. submitit asks Slurm's accounting, which may be off.
        before, queue = queue, _queue()
        for job, number in list(numbers.items()):
            if number not in queue:
                del numbers[job]
                logs = request.out / "slurm" / f"{number}_*"
                yield job, job.verdict(f"Slurm ended job {number} without a result. Its own logs are {logs}.")
            elif queue[number] != before.get(number):
                progress.say(f"{job.title}: Slurm job {number} is {queue[number]}")


def _submit(jobs: list[Job], request: Request) -> dict[Job, str]:
    # To submitit, % starts a placeholder.
    if "%" in str(folder := request.out.absolute() / "slurm"):
        raise UsageError(f"Slurm cannot write its logs to {folder}. Choose an --out without a %.")
    executor = submitit.SlurmExecutor(folder, max_num_timeout=MOST_TIME_OUTS)
    executor.update_parameters(**parameters(request))
    try:
        submitted = executor.submit_array([Requeued(Task.of(job, request.device)) for job in jobs])
    except submitit.core.utils.FailedJobError as error:
        raise UsageError(f"Slurm refused the jobs: {' '.join(str(error).split())}") from error
    numbers = {job: str(each.job_id) for job, each in zip(jobs, submitted, strict=True)}
    for job, number in numbers.items():
        write_whole(job.sheet.file("slurm"), number.encode())
    return numbers


def _queue() -> Mapping[str, str]:
    """The state of each of the user's jobs that has not ended."""
    command = ["squeue", "--noheader", "--array", "--all", "--user", getpass.getuser(), "--format", "%i %T (%R)"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    deadline = time.monotonic() + SECONDS_WITHOUT_SLURM
    while (answer := subprocess.run(command, capture_output=True, text=True, env=environment, check=False)).returncode:
        if time.monotonic() > deadline:
            raise JobError(f"Slurm does not answer: {answer.stderr.strip()}. The same command follows the jobs again.")
        progress.say(f"Slurm does not answer: {answer.stderr.strip()}")
        time.sleep(SECONDS_BETWEEN_LOOKS)
    return dict(line.split(maxsplit=1) for line in answer.stdout.splitlines())
