import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from tests.runner.processes import MARKING, RUN, STEPS, finish, held_at, results, start, steps, wait_for

ON_SLURM = f"{RUN} --executor slurm --slurm cpus_per_task=1"


@pytest.fixture(autouse=True)
def plugin():
    Path("marking.py").write_text(MARKING)


def running_job():
    return subprocess.check_output(["squeue", "--noheader", "--states=R", "--format=%i"], text=True).strip()


def test_a_grid_with_a_requeued_job_gives_a_local_runs_results():
    process = held_at(3, f"{ON_SLURM} --methods marking,protonet --seeds 0,1 --slurm array_parallelism=1")
    subprocess.run(["scontrol", "requeue", running_job()], check=True)
    time.sleep(1)  # For the signal to pass through Slurm's daemons.
    Path("hold").write_text("4")  # A pre-empted job goes on until it is killed.
    wait_for(lambda: any(Path("runs/unfinished").glob("*.state")))
    first = int(steps()[0])
    wait_for(lambda: not Path(f"/proc/{first}").exists())
    Path("hold").unlink()
    finish(process)
    assert sum("from step 3" in log.read_text() for log in Path("runs/jobs").glob("*.log")) == 1
    assert len(set(steps())) == 3
    finish(start(f"{RUN} --methods marking,protonet --seeds 0,1 --out local"))
    assert (len(results()), results()) == (8, results("local"))


def test_a_job_that_reaches_its_time_limit_is_requeued_and_repeats_no_step():
    crawl = "time.sleep(10 * ('SLURM_JOB_ID' in os.environ and 'SLURM_RESTART_COUNT' not in os.environ))"
    Path("marking.py").write_text(
        MARKING.replace("            hold, step", f"            {crawl}\n            hold, step")
    )
    finish(start(f"{ON_SLURM} --slurm time=1"))
    assert (len(steps()), len(set(steps())) > 1) == (STEPS, True)
    finish(start(f"{RUN} --out local"))
    assert results() == results("local")


def test_a_killed_job_is_not_waited_for_and_is_retried():
    process = held_at(1, f"{ON_SLURM} --seeds 0,1 --slurm array_parallelism=1")
    os.kill(int(steps()[0]), signal.SIGKILL)
    assert "seed 0: Slurm ended job" in finish(process, 1)
    finish(start(f"{ON_SLURM} --seeds 0,1"))
    assert (len(results()), len(steps())) == (4, 2 * STEPS + 1)


def test_the_same_command_follows_jobs_that_are_queued_already():
    first = held_at(1, ON_SLURM)
    first.terminate()
    finish(first, 143)
    second = start(ON_SLURM)
    assert any(line.startswith("Following 1 job") for line in second.stderr)
    Path("hold").unlink()
    finish(second)
    assert len(list(Path("runs/slurm").glob("*submitted.pkl"))) == 1


def test_slurms_refusal_is_passed_on():
    error = finish(start(f"{ON_SLURM} --slurm partition=nowhere"), 2)
    assert ("Slurm refused" in error, "partition" in error, "Traceback" in error) == (True, True, False)
