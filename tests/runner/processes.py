"""Whole runs in processes of their own."""

import os
import subprocess
import sys
import time
from pathlib import Path

from fsbench.records.folder import read_records

# A method that marks each training step in a file, and stands still at the step that a file `hold` names.
MARKING = """import os, pathlib, time, fsbench
@fsbench.register("marking")
class Marking(fsbench.LocalDescriptorMethod):
    def loss(self, support, query, labels, logit_scale):
        if len(support.flatten(0, 1).unique(dim=0)) > 3:  # A rehearsal has three images.
            with open("steps", "a") as file:
                file.write(f"{os.getpid()}\\n")
            hold, step = pathlib.Path("hold"), len(pathlib.Path("steps").read_text().split())
            while hold.exists() and hold.read_text() == str(step):
                time.sleep(0.02)
        return super().loss(support, query, labels, logit_scale)
"""
STEPS = 8
RUN = (
    f"run --plugin marking.py --methods marking --dataset tiny --protocol smoke --set train.steps={STEPS} "
    "--set train.way=6 --set train.rotations=1 --set val.episodes=2 --set test.episodes=8"
)


def start(line, before="", **options):
    """With one thread, so that all runs round alike."""
    command = [sys.executable, "-c", f"{before}\nfrom fsbench.cli import main; main()", *line.split()]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, env=os.environ | {"OMP_NUM_THREADS": "1"}, **pipes | options)


def finish(process, status=0):
    """Returns its standard error."""
    error = process.communicate(timeout=300)[1]
    assert process.returncode == status, error
    return error


def wait_for(condition, pause=0.02):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(pause)


def steps():
    """The process that took each step."""
    return Path("steps").read_text().split() if Path("steps").exists() else []


def held_at(step, line):
    Path("hold").write_text(str(step))
    process = start(line)
    wait_for(lambda: len(steps()) == step or process.poll() is not None)
    assert process.poll() is None, process.stderr.read()
    return process


def results(out="runs"):
    return {record.key: (record.cell.weights_digest, record.correct) for record in read_records([Path(out)])}
