import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import fsbench
from fsbench.runner import job
from tests.helpers import quick_run

# Untrained, it prefers the least similar class. A few steps turn its sign.
PLUGIN = """import fsbench, torch
@fsbench.register("mine")
class Mine(fsbench.LocalDescriptorMethod):
    def __init__(self):
        super().__init__()
        self.backbone.requires_grad_(False)
        self.sign = torch.nn.Parameter(torch.tensor(-1e-6))

    def score(self, support, query):
        return self.sign * super().score(support, query)
"""
SETTINGS = {"train.steps": 12, "train.way": 6, "val.episodes": 0, "test.episodes": 30, "test.queries": 5}
RUN = """# My gate.
[[run]]
methods = ["mine"]  # Keep this.
plugins = ["mine.py"]
dataset = "tiny"
shots = [5]
spread_seeds = 6
settings = { train.steps = 12, train.way = 6, val.episodes = 0, test.episodes = 30, test.queries = 5 }
"""
FILE = Path("gate/baseline.toml")


@pytest.fixture
def baseline(cli):
    FILE.parent.mkdir()
    FILE.write_text(RUN)
    Path("gate/mine.py").write_text(PLUGIN)
    assert cli("check --update", FILE).status == 0
    return tomllib.loads(FILE.read_text())["run"][0]["cells"][0]


def test_update_measures_the_seeds_spread_and_keeps_the_users_words(baseline):
    runs = quick_run("mine", shots=5, seeds=range(6), settings=SETTINGS, plugins="gate/mine.py").accuracy
    assert baseline["accuracy"] == pytest.approx(runs.mean(), abs=0.006)
    assert baseline["tolerance"] == pytest.approx(stats.t.ppf(0.999, 5) * runs.std() * np.sqrt(7 / 6), abs=0.006)
    assert FILE.read_text().startswith(RUN)


def test_a_sound_method_passes_and_is_trained_afresh_each_time(cli, baseline, monkeypatch):
    seeds, train = [], job.train
    monkeypatch.setattr(
        job, "train", lambda course, *rest: seeds.append(course.episodes.spec.seed) or train(course, *rest)
    )
    Path("summary.md").write_text("Earlier step\n")
    status, out, _ = cli("check --summary summary.md", FILE)
    assert (status, f"{baseline['accuracy']:.2f}" in out, f"{baseline['tolerance']:.2f}" in out) == (0, True, True)
    assert Path("summary.md").read_text().startswith("Earlier step\n\n## Accuracy check passed\n")
    assert fsbench.check(FILE).passed
    assert fsbench.check(FILE, seed=5).passed
    assert (seeds, Path("runs").exists()) == ([0, 0, 5], False)


@pytest.mark.usefixtures("baseline")
@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("mine.py", "return self.sign", "return (self.sign.detach() + 0 * self.sign)", "DROPPED"),
        ("mine.py", "return self.sign", "return self.sign.detach()", "no parameter"),
        ("mine.py", "(support, query)\n", "(support, query) / 0\n", "NOT RUN"),
        ("baseline.toml", "test.queries = 5", "test.queries = 6", "OTHER EPISODES"),
        ("baseline.toml", "shots = [5]", "shots = [1, 5]", "NO BASELINE"),
    ],
)
def test_the_gate_fails_and_says_why(cli, file, old, new, message):
    path = Path("gate", file)
    path.write_text(path.read_text().replace(old, new))
    before = FILE.read_text()
    status, out, _ = cli("check", FILE)
    assert (status, message in out, FILE.read_text()) == (1, True, before)


def test_fixed_weights_get_a_tight_tolerance(cli):
    shutil.copy(quick_run(shots=1, settings=SETTINGS).weights[0], "fixed.safetensors")
    path = Path("fsbench-baseline.toml")
    run = '[[run]]\nweights = "fixed.safetensors"\ndataset = "tiny"\nshots = 1\n'
    path.write_text(f"{run}\n# Again.\n{run}")
    assert cli("check --update").status == 0
    assert "]\n\n# Again.\n[[run]]" in path.read_text()
    (cell,) = tomllib.loads(path.read_text())["run"][0]["cells"]
    assert cell["tolerance"] == 0.1
    written = path.read_text()
    for shift, status, word in [(0.1, 0, " ok"), (0.12, 1, "DROPPED"), (-0.12, 0, "rose")]:
        path.write_text(written.replace(f"= {cell['accuracy']}", f"= {cell['accuracy'] + shift}"))
        outcome = cli("check")
        assert (outcome.status, word in outcome.out) == (status, True)


def test_a_cell_that_could_not_fail_is_not_written(cli):
    Path("mine.py").write_text(PLUGIN.replace("(support, query)\n", "(support, query) * 0\n"))
    Path("fsbench-baseline.toml").write_text(RUN)
    status, _, error = cli("check --update")
    assert (status, "would pass untrained" in error, Path("fsbench-baseline.toml").read_text()) == (1, True, RUN)


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "no baseline"), ("", "one or more"), (RUN, "no figures yet"), (RUN + "seeds = 2", "Unknown key 'seeds'")],
)
def test_a_baseline_that_checks_nothing_is_refused(cli, content, message):
    if content is not None:
        Path("fsbench-baseline.toml").write_text(content)
    status, _, error = cli("check")
    assert (status, message in error) == (2, True)
