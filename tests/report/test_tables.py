import csv
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

from fsbench.report.folder import MANIFEST
from fsbench.report.layout import lay_out
from fsbench.report.plots import lines
from fsbench.report.scores import sort_records
from fsbench.report.sweeps import sweeps_of
from tests.helpers import python, quick_run
from tests.report.made import paper_grid, record, report, table, text

ROOT = Path(__file__).parent.parent.parent


def names():
    return sorted(path.stem for path in Path("runs/report/tables").glob("*.csv"))


def bold(name):
    return [line.split(" | ")[0][2:] for line in text(name).splitlines() if "**" in line]


def test_a_cell_is_its_records_mean_and_interval_and_a_missing_one_shows():
    made = record("dn4")
    report()
    rows = {row["Method"]: row for row in table("table2-fast")}
    low, high = stats.ttest_1samp(np.array(made.correct) / 0.75, 0).confidence_interval()
    assert float(rows["DN4"]["cub, 1-shot, accuracy"]) == pytest.approx((low + high) / 2)
    assert float(rows["DN4"]["cub, 1-shot, ci95"]) == pytest.approx((high - low) / 2)
    assert rows["DN4"]["dogs, 5-shot, accuracy"] == rows["LDCA"]["cub, 1-shot, accuracy"] == ""
    assert "| LDCA |  | \N{EN DASH} |" in text("table2-fast")
    assert "n = 200 " in text("table2-fast")


def test_seeds_are_averaged_within_episodes_and_their_spread_stands_apart():
    runs = np.array([record("dn4", 56 + 4 * seed, seed=seed).correct for seed in range(3)]) / 0.75
    report()
    (row,) = (row for row in table("table2-fast") if row["Method"] == "DN4")
    assert float(row["cub, 1-shot, ci95"]) == pytest.approx(stats.t.ppf(0.975, 199) * stats.sem(runs.mean(0)))
    (spread,) = table("table2-fast-seeds")
    assert float(spread["cub, 1-shot, sd"]) == pytest.approx(runs.mean(1).std(ddof=1))
    assert spread["cub, 1-shot, seeds"] == "3"
    assert "Each figure is from 3 training seeds. Seeds are averaged" in text("table2-fast")


def test_a_caption_names_the_figures_that_have_more_seeds():
    for method, data, seed in [("dn4", "cub", 0), ("dn4", "cub", 1), ("dn4", "dogs", 0), ("ldca", "cub", 0)]:
        record(method, data=data, seed=seed)
    report()
    assert "Each figure is from one training run, except for DN4 on cub (2 seeds). Seeds are" in text("table2-fast")


def test_differences_are_paired_and_corrected():
    dn4, *others = (record(*each) for each in [("dn4", 60), ("bdla", 60.5), ("ldca", 62)])
    report()
    tests = [stats.ttest_rel(other.correct, dn4.correct) for other in others]
    assert tests[1].pvalue * 2 < tests[0].pvalue
    bdla, ldca = table("table2-fast-differences")
    assert float(bdla["cub, 1-shot, p"]) == pytest.approx(tests[0].pvalue)
    assert float(ldca["cub, 1-shot, p"]) == pytest.approx(2 * tests[1].pvalue)
    assert float(ldca["cub, 1-shot, ci95"]) == pytest.approx(np.ptp(tests[1].confidence_interval()) / 1.5)


def test_bold_is_the_best_and_what_cannot_be_told_from_it():
    for label, accuracy in [("dn4", 50), ("bdla", 60), ("ldca", 60)]:
        record(label, accuracy)
    report()
    assert bold("table2-fast") == ["BDLA", "LDCA"]


@pytest.mark.parametrize(
    "other",
    [
        {"pixels": "another copy"},
        {"protocol": "paper"},
        {"episodes": 100},
        {"settings": {"steps": 9}},
        {"data": "dogs"},
    ],
    ids=str,
)
def test_other_conditions_are_never_pooled_or_ranked(other):
    record("dn4", 50, test_on="cub")
    record("dn4", 70, test_on="cub", seed=1, **other)
    record("ldca", 70, test_on="cub", seed=1, **other | {"shot": 5})
    record("bdla", 90, test_on="cub", **other | {"shot": 5, "episodes": 50})
    page = (report() / "report.md").read_text()
    assert not re.search(r"\*\*\d", page)
    assert not [name for name in names() if name.endswith(("-seeds", "-differences"))]
    assert len((report() / "cells.csv").read_text().splitlines()) == 5


def test_two_meanings_of_one_protocols_name_are_spelled_out():
    record(settings={"shift": 6})
    record(settings={"shift": 3})
    page = (report() / "report.md").read_text()
    assert all(f"Protocol: fast (train.shift={shift})." in page for shift in (3, 6))


@pytest.mark.parametrize(("fuller", "other"), [(3, 6), (6, 3)])
def test_an_experiments_fullest_section_comes_first(fuller, other):
    record("dn4", settings={"shift": other})
    for label in ("dn4", "ldca"):
        record(label, settings={"shift": fuller})
    page = (report() / "report.md").read_text()
    assert page.index(f"train.shift={fuller}") < page.index(f"train.shift={other}")


def test_factors_that_the_user_gave_make_rows_and_a_methods_own_do_not():
    record("ldca", 70, data="own", settings={"rate_factor": 0.5})
    for factor in (1.0, 2.0):
        record("dn4", data="own", settings={"rate_factor": factor}, changes={"train.rate_factor": factor})
    report()
    titles = [row["Method"] for row in table("own-fast-test")]
    assert titles == ["DN4 with train.rate_factor=1.0", "DN4 with train.rate_factor=2.0", "LDCA"]


def test_the_newer_record_shows_and_older_seeds_are_not_mixed_in():
    for seed in range(3):
        record("dn4", 40, seed=seed)
    newer = record("dn4", 70, source="edited", day=1)
    page = (report() / "report.md").read_text()
    assert f"| {newer.accuracy().mean:.2f} ± " in text("table2-fast")
    assert "Superseded records of the same cells are left out for: DN4." in text("table2-fast")
    assert "supersedes them: 3." in page


def test_a_model_for_another_shot_does_not_replace_the_right_one():
    for trained_shot, day in [(5, 0), (1, 1)]:
        made = record("dn4", 70 + trained_shot, shot=5, settings={"shot": None}, day=day).model_dump(mode="json")
        made["cell"]["training"]["episodes"]["shot"] = trained_shot
        Path(f"runs/records/{made['key']}.json").write_text(json.dumps(made))
    report()
    assert float(table("table2-fast")[3]["cub, 5-shot, accuracy"]) == pytest.approx(75, abs=1)
    assert [row["Method"] for row in table("cub-fast-test")] == ["DN4", "DN4, trained 1-shot"]


def test_a_record_from_before_a_setting_existed_has_its_default():
    assert "bfloat16" not in record("dn4").cell.training.settings["train"]
    record("ldca", 70, settings={"bfloat16": False})
    report()
    assert bold("table2-fast") == ["LDCA"]


def test_a_sweep_has_the_same_seeds_and_source_at_every_k():
    shared = [record("dn4", 50, data="own", k=k) for k in (1, 3)]
    others = [record("dn4", 70, data="own", k=1, seed=1), record("ldca", data="own", k=1)]
    edited = record("ldca", data="own", k=3, source="edited")
    (grid,) = lay_out(sort_records([*shared, *others, edited]), [], "dn4")
    (sweep,) = sweeps_of(grid, grid.panels[0])
    assert sweep.percents().mean(1) == pytest.approx([each.accuracy().mean for each in shared])


def test_the_papers_tables_have_its_shape():
    paper_grid()
    report()
    first = [(row["Method"], row["k"]) for row in table("table1-fast")]
    assert (first[0], first[-2:], len(first)) == (("Reptile", ""), [("LDCA", "1"), ("LDCA", "3")], 19)
    assert [row["Method"] for row in table("table2-fast")] == [
        *("Matching Net", "ProtoNet", "GNN"),
        *("DN4", "BDLA", "DLDA", "MADN4", "LDCA"),
    ]
    third = table("table3-fast")
    assert [(row["Data set"], row["Task"]) for row in third][1:3] == [("dogs", "5-shot"), ("cars", "1-shot")]
    assert float(third[1]["LDCA, accuracy"]) == pytest.approx(61, abs=1.5)
    assert [row["Method"] for row in table("ablation-fast-differences")] == ["LDCA:pool=16", "LDCA:pool=32", "LDCA"]
    assert "k varied at test time only" in text("k-sensitivity-fast")


def test_published_figures_stand_apart_with_what_differs():
    record("ldca", note="cropped to the bird")
    report()
    assert "75.45" not in text("table2-fast")
    published = text("table2-fast-published")
    assert all(words in published for words in ["75.45 ± 0.67", "not measured by us", "edition", "cropped to the bird"])


def test_the_same_records_give_the_same_bytes(tmp_path):
    paper_grid(episodes=20)
    moved = tmp_path / "elsewhere"
    moved.mkdir()
    for number, path in enumerate(sorted(Path("runs/records").iterdir(), reverse=True)):
        shutil.copy(path, moved / f"{number:04}.json")
    shutil.copy(path, moved / "twice.json")
    code = "import fsbench, sys; fsbench.write_report(*sys.argv[1:], plots=2); assert 'torch' not in sys.modules"
    python(code, "runs", "first", PYTHONHASHSEED="1")
    python(code, moved, "second", PYTHONHASHSEED="2")
    first, second = ({p.relative_to(d): p.read_bytes() for p in Path(d).rglob("*.*")} for d in ("first", "second"))
    assert first == second
    assert {path.suffix for path in first} == {"", ".csv", ".html", ".md", ".pdf", ".png", ".tex"}


def test_cells_csv_has_the_columns_and_figures_of_a_run():
    frame = quick_run("dn4,protonet", shots=1)
    with (report() / "cells.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0]) == list(frame.columns)
    assert [float(row["accuracy"]) for row in rows] == pytest.approx(list(frame.accuracy))
    assert [row["k"] for row in rows] == ["1", ""]


def test_every_damaged_record_is_named_and_nothing_is_written(cli):
    good = record()
    Path("runs/records/cut.json").write_text(good.model_dump_json()[:99])
    Path("runs/records/counts.json").write_text(json.dumps(good.model_dump(mode="json") | {"correct": [1]}))
    status, _, error = cli("report")
    assert (status, "cut.json" in error, "counts.json" in error, Path("runs/report").exists()) == (2, True, True, False)


def test_files_that_are_no_records_by_their_place_are_passed_over(cli):
    record()
    Path("runs/cells.json").write_text("[]")
    Path("runs/records/._resource.json").write_bytes(b"\0\5")
    assert cli("report runs --plots 0").status == 0


@pytest.mark.parametrize(("place", "message"), [("nowhere", "does not exist"), ("home/data/tiny/x", "no records")])
def test_a_place_without_records_is_refused(cli, place, message):
    Path("home/data/tiny/x").mkdir()
    status, _, error = cli("report", place)
    assert (status, message in error) == (2, True)


def test_a_report_replaces_the_last_one_and_nothing_else(cli):
    record()
    report()
    Path("runs/report/tables/mine.tex").write_text("mine")
    shutil.rmtree("runs/records")
    record(data="own")
    report()
    assert (names(), text("mine", "tex")) == (["own-fast-test"], "mine")
    Path("thesis").mkdir()
    Path("thesis/report.tex").write_text("mine")
    status, _, error = cli("report --plots 0 --out thesis")
    assert (status, "report.tex" in error, Path("thesis/report.tex").read_text()) == (2, True, "mine")


def test_the_committed_report_is_what_the_committed_records_give():
    def texts(folder):
        files = (path for path in folder.rglob("*") if path.suffix in (".md", ".tex"))
        return {path.name: path.read_text(encoding="utf-8") for path in files}

    made, committed = report(records=ROOT / "results", plots=20), ROOT / "reports"
    assert texts(made) == texts(committed)
    assert (made / MANIFEST).read_text() == (committed / MANIFEST).read_text()
    for path in made.rglob("*.csv"):  # Their last digits depend on the processor.
        pd.testing.assert_frame_equal(pd.read_csv(path), pd.read_csv(committed / path.relative_to(made)))


def test_a_curve_ends_at_the_trainings_images_however_many_episodes_a_step_takes():
    training = record().cell.training
    in_fours = training.model_copy(update={"episodes": training.episodes.model_copy(update={"count": 1600})})
    lines._draw_curves({"MAML": [in_fours]}, figure := Figure())
    assert figure.axes[0].lines[0].get_xdata()[-1] == training.images
