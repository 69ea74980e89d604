import csv
from pathlib import Path

import pytest

import fsbench
from fsbench.data import catalog
from fsbench.engine import timing
from fsbench.runner import job
from tests.helpers import QUICK, encoded, noise
from tests.report.made import table, text

SETTINGS = " ".join(f"--set {key}={value}" for key, value in QUICK.items()) + " --protocol smoke"
OWN = 'title = "Mine"\nmethods = ["dn4", "bdla:forward_share=0.250"]\ndatasets = ["tiny"]\nshots = [1]\n'


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    monkeypatch.setattr(timing, "SECONDS_OF_TIMING", 0)
    monkeypatch.setattr(
        "fsbench.report.writing.render_all", lambda plots: {p.name: {"png": encoded(noise(0))} for p in plots}
    )


@pytest.fixture
def trainings(monkeypatch):
    titles, train = [], job.train
    monkeypatch.setattr(job, "train", lambda course, *rest: titles.append(course.method.label) or train(course, *rest))
    return titles


@pytest.mark.usefixtures("stand_ins")
def test_all_experiments_train_each_model_once_and_say_so_first(cli, trainings):
    status, out, error = cli(f"reproduce all --methods dn4,ldca {SETTINGS}")
    assert status == 0
    assert (trainings.count("dn4"), trainings.count("ldca"), len(trainings)) == (4, 4, 11)
    assert error.index("Models to train: 11. Cells to test: 46. In all about") < error.index("Training ")
    assert all(
        title in out for title in ["(Table I)", "(Table II)", "(Table III)", "Sensitivity", "Ablation", "report.html"]
    )
    assert [(row["Method"], row["k"]) for row in table("table1-smoke")][-2:] == [("LDCA", "1"), ("LDCA", "3")]
    assert "k varied at test time only" in text("k-sensitivity-smoke")
    with Path("runs/report/cells.csv").open() as file:
        assert len(list(csv.DictReader(file))) == 46
    assert "Models to train: 0. Cells to test: 0." in cli(f"reproduce all --methods dn4,ldca {SETTINGS} --dry-run").out


@pytest.mark.usefixtures("stand_ins")
def test_each_k_can_be_trained(cli, trainings):
    assert cli(f"reproduce k-sensitivity --methods dn4,protonet --train-each-k {SETTINGS}").status == 0
    assert trainings == ["dn4", "dn4:k=3", "dn4:k=5", "dn4:k=7", "protonet"]
    assert "Each k was trained." in text("k-sensitivity-smoke")


@pytest.mark.usefixtures("stand_ins")
def test_a_dry_run_lists_the_chosen_data_sets_work_and_does_none(cli):
    status, out, _ = cli(f"reproduce table2 table3 --methods dn4 --datasets cub {SETTINGS} --dry-run")
    assert (status, out.count("train, and test on"), Path("runs").exists()) == (0, 1, False)
    assert "dn4 on cub, seed 0: train, and test on cub: about " in out


def test_every_missing_data_set_is_named_with_its_command(cli):
    status, _, error = cli("reproduce table2")
    assert status == 2
    assert all(f"fsbench data add {name} PATH" in error for name in ("dogs", "cars", "cub"))


def test_a_users_experiment_gets_its_table_and_verdicts(cli):
    Path("mine.toml").write_text(OWN + 'claim = "accuracy"\nsubject = "bdla:forward_share=0.250"', encoding="utf-8-sig")
    page = fsbench.reproduce("mine.toml", protocol="smoke", settings=QUICK, seeds=range(3), quiet=True)
    assert "<h3>Mine</h3>" in page.read_text(encoding="utf-8")
    assert [row["Method"] for row in table("mine-smoke")] == ["DN4", "BDLA:forward_share=0.25"]
    assert table("mine-smoke-verdicts")[0]["Seeds"] == "3"
    before = text("mine-smoke")
    assert cli("report --experiment mine.toml").status == 0
    assert text("mine-smoke") == before


def test_after_an_edit_is_undone_the_report_shows_the_method_as_it_is(cli):
    Path("mine.toml").write_text('methods = ["mine"]\ndatasets = ["tiny"]\nshots = [1]')
    source = "import fsbench\n@fsbench.register('mine')\nclass Mine(fsbench.Method):\n    def score(self, s, q):\n"
    figures = []
    for sign in "+-+":
        Path("plug.py").write_text(
            f"{source}        return {sign}(q.flatten(1)[:, None] - s.mean(1).flatten(1)).norm(dim=2)\n"
        )
        assert cli(f"reproduce mine.toml --plugin plug.py {SETTINGS}").status == 0
        figures.append(table("mine-smoke")[0]["tiny, 1-shot, accuracy"])
    assert figures[0] == figures[2] != figures[1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (OWN + "shot = 1", "Did you mean 'shots'"),
        ('methods = ["dn4"]', "datasets"),
        (OWN + 'claim = "accuracy"', "subject"),
        (OWN + 'claim = "sensitivity"\nsubject = "dn4"', "several values"),
        (OWN.replace("dn4", "dn5"), "Did you mean 'dn4'"),
        ("methods = [", "TOML"),
    ],
)
def test_a_mistake_in_an_experiment_is_named_before_any_work(cli, content, message):
    Path("mine.toml").write_text(content)
    status, _, error = cli("reproduce mine.toml")
    assert (status, message in error, Path("runs").exists()) == (2, True, False)


def test_the_estimate_counts_every_step_image_and_episode(cli, monkeypatch):
    monkeypatch.setattr(timing, "_fastest", lambda work: 60)
    Path("mine.toml").write_text(OWN)
    line = f"reproduce mine.toml --methods dn4 {SETTINGS} --set val.episodes=0 --set test.episodes=200 --dry-run"
    images = sum(map(len, catalog.open_dataset("tiny").members("test").values()))
    assert f"In all about {(3 + 200 + images / timing.IMAGES) / 60:.1f} hours" in cli(line).out
