import errno
import json
import os
import shutil
from pathlib import Path

import pytest

import fsbench
from fsbench.runner.executors import slurm
from fsbench.runner.request import Request
from tests.helpers import QUICK, quick_run

FLAKY = """import pathlib, fsbench
@fsbench.register("flaky")
class Flaky(fsbench.LocalDescriptorMethod):
    def score(self, support, query):
        if len(query) == 15 and pathlib.Path("broken").exists():
            raise KeyError("gone")
        return super().score(support, query)
"""
SETTINGS = " ".join(f"--set {key}={value}" for key, value in QUICK.items())
RUN = f"run --dataset tiny --protocol smoke {SETTINGS}"
GRID = f"{RUN} --plugin flaky.py --methods flaky,dn4 --json"


def files(folder="runs"):
    return {path: path.read_bytes() for part in ("records", "weights") for path in Path(folder, part).iterdir()}


@pytest.fixture
def broken():
    Path("flaky.py").write_text(FLAKY)
    Path("broken").touch()


@pytest.mark.usefixtures("broken")
def test_a_failed_job_stops_no_other_and_is_retried_alone(cli):
    status, out, error = cli(GRID)
    assert (status, {row["method"] for row in json.loads(out)}) == (1, {"dn4"})
    summary = error[error.index("1 of 2 jobs failed") :]
    assert "flaky on tiny, seed 0: KeyError: 'gone'" in summary
    assert 'flaky.py", line 6' in Path(summary.split("Log: ")[1].strip()).read_text()
    assert all(words in cli("status").out for words in ["failed   flaky on", "1 done, 0 running, 1 failed, 0 waiting"])
    Path("broken").unlink()
    status, out, error = cli(GRID)
    assert (status, [row["reused"] for row in json.loads(out)]) == (0, [False, False, True, True])
    assert "Training" not in error
    assert "2 done, 0 running, 0 failed" in cli("status").out


@pytest.mark.usefixtures("broken")
def test_python_raises_after_the_other_jobs_and_an_edit_replaces_the_failed_one(cli):
    with pytest.raises(fsbench.JobError, match="1 of 2 jobs failed"):
        quick_run("flaky,dn4", plugins="flaky.py")
    Path("flaky.py").write_text(FLAKY.replace("== 15", "== 0"))
    assert quick_run("flaky,dn4", plugins="flaky.py").reused.tolist() == [False, False, True, True]
    assert "2 done, 0 running, 0 failed, 0 waiting" in cli("status").out


@pytest.mark.parametrize("writes_left", [0, 1, 2, 3, 4])
def test_a_full_disk_is_named_and_costs_no_earlier_result(cli, monkeypatch, writes_left):
    quick_run("protonet")
    earlier, left = files(), iter(range(writes_left))

    def fsync(_):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        status, _, error = cli(f"{RUN} --methods dn4")
    assert (status, "No space left on device: 'runs" in error) == (1 if writes_left else 2, True)
    assert earlier.items() <= files().items()
    assert not list(Path("runs").rglob("*.partial"))
    assert quick_run().accuracy.tolist() == quick_run(out="elsewhere").accuracy.tolist()


def test_a_read_only_folder_gives_its_results_and_refuses_new_work(cli):
    quick_run()
    for folder in [Path("runs"), *Path("runs").iterdir()]:
        folder.chmod(0o555)
    if os.access("runs", os.W_OK):
        pytest.skip("this user may write anywhere")
    assert cli(f"{RUN} --methods dn4").status == cli("status").status == 0
    status, _, error = cli(f"{RUN} --methods protonet")
    assert (status, "Permission denied" in error, "Training" in error) == (2, True, False)


def test_a_damaged_checkpoint_is_named_before_any_work_and_can_be_made_again(cli):
    first = quick_run()
    weights = Path(first.weights[0])
    weights.write_bytes(weights.read_bytes()[:-4] + b"1234")
    status, _, error = cli(f"{RUN} --methods protonet,dn4")
    assert (status, f"{weights} is damaged" in error, "Training" in error) == (2, True, False)
    weights.unlink()
    assert quick_run().accuracy.tolist() == first.accuracy.tolist()


def test_folders_combine_by_copying(cli):
    quick_run(out="there"), quick_run("protonet")
    shutil.copytree("there", "runs", dirs_exist_ok=True)
    assert "2 done" in cli("status").out
    assert quick_run("dn4,protonet").reused.all()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--executor cloud", "'local' or 'slurm'"),
        ("--workers 0", "workers"),
        ("--slurm time=5", "is for --executor slurm"),
        ("--executor slurm --workers 2", "array_parallelism"),
        ("--executor slurm --slurm time=2:00:00", "whole number of minutes"),
    ],
)
def test_a_mistaken_executor_is_refused(cli, flags, message):
    status, _, error = cli(f"{RUN} --methods dn4 {flags}")
    assert (status, message in error) == (2, True)


def test_a_method_that_other_processes_cannot_import_is_refused():
    source = "import fsbench\n@fsbench.register('cell')\nclass Cell(fsbench.LocalDescriptorMethod): pass"
    exec(source, {"__name__": "__main__"})
    with pytest.raises(fsbench.UsageError, match="Move it to a file"):
        quick_run("cell", workers=2)


def test_slurms_options_reach_sbatch_as_text():
    def given(**options):
        return slurm.parameters(Request.of(methods="dn4", dataset="x", executor="slurm", device="cuda", slurm=options))

    assert given(mem="8G")["additional_parameters"] == {"requeue": True, "mem": "8G", "gpus_per_node": 1}
    assert "gpus_per_node" not in given(gres="gpu:2")["additional_parameters"]
    with pytest.raises(fsbench.UsageError, match="one line"):
        given(comment="a\nb")
