import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from fsbench.runner.executors.local import devices_for
from fsbench.runner.request import Request
from tests.helpers import class_files, write_files
from tests.runner.processes import MARKING, RUN, STEPS, finish, held_at, results, start, steps, wait_for

pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends signals")


@pytest.fixture(autouse=True)
def plugin():
    Path("marking.py").write_text(MARKING)


@pytest.fixture(scope="module")
def unbroken(base_home, tmp_path_factory):
    """The results of seeds 0 and 1, from one plain run."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("unbroken"))
        patch.setenv("FSBENCH_HOME", str(base_home))
        Path("marking.py").write_text(MARKING)
        finish(start(f"{RUN} --seeds 0,1"))
        return results()


def states(cli):
    return [job["state"] for job in json.loads(cli("status --json").out)]


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_stopped_run_repeats_no_step(cli, unbroken, number, status):
    process = held_at(3, f"{RUN} --seeds 0,1")
    assert states(cli) == ["running", "waiting"]
    process.send_signal(number)
    Path("hold").unlink()
    assert "Traceback" not in finish(process, status)
    assert states(cli) == ["waiting", "waiting"]
    assert "train for 5 steps" in cli(f"{RUN} --dry-run").out
    shutil.move("runs", "moved")
    assert "from step 3" in finish(start(f"{RUN} --seeds 0,1 --out moved"))
    assert (results("moved"), len(steps()), list(Path("moved/unfinished").iterdir())) == (unbroken, 2 * STEPS, [])


def test_a_second_run_takes_the_free_job_and_then_waits(cli, unbroken):
    first = held_at(1, f"{RUN} --seeds 0,1")
    second = start(f"{RUN} --seeds 0,1")
    assert any(line.startswith("Waiting for another run") for line in second.stderr)
    assert states(cli) == ["running", "done"]
    Path("hold").unlink()
    finish(first), finish(second)
    assert (results(), steps().count(str(first.pid)), steps().count(str(second.pid))) == (unbroken, STEPS, STEPS)


def test_a_dead_runs_lock_holds_nobody_up(unbroken):
    first = held_at(1, f"{RUN} --seeds 0,1")
    second = start(f"{RUN} --seeds 0,1")
    assert any(line.startswith("Waiting for another run") for line in second.stderr)
    first.kill()
    finish(first, -signal.SIGKILL), finish(second)
    assert results() == unbroken


def test_workers_give_the_same_results_and_save_when_the_run_is_killed(cli, unbroken):
    process = held_at(3, f"{RUN} --seeds 0 --executor local")
    process.kill()
    finish(process, -signal.SIGKILL)
    Path("hold").unlink()
    wait_for(lambda: states(cli) != ["running"])
    finish(start(f"{RUN} --seeds 0,1 --workers 2"))
    assert (results(), len(steps()), str(process.pid) in steps()) == (unbroken, 2 * STEPS, False)


def test_a_worker_that_dies_fails_only_its_job(cli):
    process = held_at(1, f"{RUN} --seeds 0,1 --workers 1")
    os.kill(int(steps()[0]), signal.SIGKILL)
    assert "seed 0: its process ended with status -9" in finish(process, 1)
    assert states(cli) == ["failed", "done"]


def test_a_job_is_refused_if_its_source_changed_before_its_worker_began():
    process = held_at(1, f"{RUN} --seeds 0,1 --workers 1")
    Path("marking.py").write_text(MARKING.replace("return super", "return 2 * super"))
    Path("hold").unlink()
    assert "seed 1: its source, protocol or data changed" in finish(process, 1)


def test_runs_that_start_together_prepare_their_data_once():
    code = "from fsbench.data import catalog; catalog.open_dataset('./own'); raise SystemExit"
    write_files(Path("own"), class_files(classes=20, images=10))
    errors = [finish(process) for process in [start("", before=code) for _ in range(3)]]
    assert "".join(errors).count("Preparing own: started") == 1


@pytest.mark.parametrize(
    ("gpus", "arguments", "devices"),
    [
        (0, {}, ["auto"]),
        (0, {"workers": 2}, ["auto"] * 2),
        (2, {}, ["cuda:0", "cuda:1"]),
        (2, {"workers": 3, "device": "cuda"}, ["cuda:0", "cuda:1", "cuda:0"]),
        (2, {"workers": 2, "device": "cuda:1"}, ["cuda:1"] * 2),
        (2, {"device": "cpu"}, ["cpu"]),
    ],
)
def test_workers_are_spread_over_the_gpus(gpus, arguments, devices):
    assert devices_for(Request.of(methods="dn4", dataset="tiny", **arguments), gpus) == devices
