"""SIGKILL at random moments of each phase. `pytest tests/runner/test_kills.py --kills 30` makes more of them."""

import os
import random
import signal
import time
from pathlib import Path

import pytest

from tests.helpers import class_files, write_files
from tests.runner.processes import finish, results, start, wait_for

pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends signals")

OFTEN = "from fsbench.engine import training; training.SECONDS_BETWEEN_SAVES = 0.1"
RUN = (
    "run --methods dn4 --protocol smoke --shots 1,2 --set train.steps=16 --set train.way=6 --set val.rounds=2 "
    "--set val.keep=best --set val.episodes=4 --set val.shots=1 --set val.queries=1 --set test.episodes=40 "
    "--set test.queries=2 --dataset"
)
PHASES = ["Preparing", "Training", "saving", "Testing"]


def pytest_generate_tests(metafunc):
    metafunc.parametrize("number", range(metafunc.config.option.kills))


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    """The images, the results, and the seconds of each phase."""
    folder = tmp_path_factory.mktemp("unbroken")
    source = write_files(folder / "own", class_files(classes=24, images=10))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FSBENCH_HOME", str(folder / "home"))
        process = start(f"{RUN} {source}", OFTEN, cwd=folder)
        times = [(line.split()[0], time.monotonic()) for line in process.stderr]
        finish(process)
    moments = {phase: [moment for word, moment in times if word == phase] for phase in PHASES}
    return source, results(folder / "runs"), {phase: max(m) - min(m) for phase, m in moments.items() if m}


def test_a_killed_run_ends_with_the_unbroken_result(unbroken, number):
    source, expected, seconds = unbroken
    phase, rng = PHASES[number % len(PHASES)], random.Random(number)
    process = start(f"{RUN} {source}", OFTEN)
    assert any(line.startswith("Training" if phase == "saving" else phase) for line in process.stderr)
    time.sleep(rng.uniform(0, 0.8) * seconds.get(phase, seconds["Training"]))
    if phase == "saving":
        wait_for(lambda: any(Path("runs").glob("*/*.partial")) or process.poll() is not None, pause=0)
    process.kill()
    process.communicate()
    assert process.returncode in (-signal.SIGKILL, 0)
    assert "damaged" not in finish(start(f"{RUN} {source}", OFTEN))
    assert results() == expected
    assert not [*Path("runs/unfinished").iterdir(), *Path("runs/weights").glob("*.partial")]
