"""Jobs in processes of their own on this machine. Each is a fresh interpreter, on every system."""

import os
import pickle
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import cycle, islice

import torch

from fsbench import progress
from fsbench.runner.job import Job
from fsbench.runner.ledger import is_held
from fsbench.runner.request import Request
from fsbench.runner.task import Task

SECONDS_BETWEEN_LOOKS = 0.1


def run(jobs: list[Job], request: Request) -> Iterator[tuple[Job, str | None]]:
    waiting, free = list(jobs), devices_for(request, torch.cuda.device_count())
    # Divided by the workers, not by the jobs left: a rerun must meet the same count.
    threads = str(max(1, torch.get_num_threads() // len(free)))
    running: dict[Job, tuple[subprocess.Popen[bytes], str]] = {}
    try:
        while waiting or running:
            taken = {job.lock for job in running}
            ready = (job for job in waiting if job.lock not in taken and not is_held(job.lock))
            if free and (job := next(ready, None)):
                waiting.remove(job)
                running[job] = _start(job, free[0], threads), free.pop(0)
                continue
            time.sleep(SECONDS_BETWEEN_LOOKS)
            for job, (process, device) in list(running.items()):
                if process.poll() is not None:
                    _stop(running.pop(job)[0])
                    free.append(device)
                    yield job, job.verdict(f"its process ended with status {process.returncode}.")
    finally:
        for process, _ in running.values():
            _stop(process)
        for process, _ in running.values():
            process.wait()


def devices_for(request: Request, gpus: int) -> list[str]:
    """One for each worker. They share the GPUs in turn, unless the request names one."""
    spreads = gpus and request.device in ("auto", "cuda")
    devices = [f"cuda:{number}" for number in range(gpus)] if spreads else [request.device]
    return list(islice(cycle(devices), request.workers or len(devices)))


def _start(job: Job, device: str, threads: str) -> subprocess.Popen[bytes]:
    task = pickle.dumps(Task.of(job, device))
    command = [sys.executable, "-P", "-m", "fsbench.runner.worker"]
    with job.sheet.log.open("ab") as log:
        environment = {"OMP_NUM_THREADS": threads} | dict(os.environ)
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log, env=environment, bufsize=0)
    assert process.stdin
    with suppress(BrokenPipeError):  # Its status will tell.
        process.stdin.write(task)
    progress.say(f"Started {job.title}" + f" on {device}" * device.startswith("cuda"))
    return process


def _stop(process: subprocess.Popen[bytes]) -> None:
    """A worker saves its training and ends when its input closes, as it also does if this process is killed."""
    assert process.stdin
    process.stdin.close()
