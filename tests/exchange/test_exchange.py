import csv
import json
from pathlib import Path

import numpy as np
import pytest
import torch

import fsbench
from fsbench.engine.batches import to_input
from fsbench.records.folder import read_records
from fsbench.records.schema import Record
from tests.helpers import QUICK, quick_run
from tests.report.made import report, table, text

COUNTS = [15, 0, 7, 12]


def export(dataset="tiny", settings=QUICK, **arguments):
    path = fsbench.export_episodes(dataset, "episodes.json", protocol="smoke", settings=settings, **arguments)
    return [episode for test in json.loads(path.read_text())["tests"] for episode in test["episodes"]]


def imported(lines, header="episode,correct", name="theirs", **arguments):
    """`lines` has {} for each episode's id."""
    ids = [
        episode["id"] for test in json.loads(Path("episodes.json").read_text())["tests"] for episode in test["episodes"]
    ]
    Path("results.csv").write_text(f"{header}\n{lines}".format(*ids), encoding="utf-8")
    return [Record.read(path) for path in fsbench.import_results("episodes.json", "results.csv", name, **arguments)]


def lines_of(values, separator=","):
    return "".join(f"{{{place}}}{separator}{value}\n" for place, value in enumerate(values))


def test_other_code_on_the_exported_names_gets_our_counts_and_a_paired_row(cli):
    model = fsbench.load(quick_run("dn4").weights[0])
    settings = [f"--set={key}={value}" for key, value in QUICK.items()]
    assert (
        cli("episodes export --dataset tiny --protocol smoke --out episodes.json --pixels p.npz", *settings).status == 0
    )
    with np.load("p.npz") as stored:
        features = dict(zip(stored["names"], model.embed(to_input(torch.from_numpy(stored["pixels"]))), strict=True))
    lines = ["episode,correct"]
    for episode in (
        each for test in json.loads(Path("episodes.json").read_text())["tests"] for each in test["episodes"]
    ):
        assert [name.split("/")[0] for name in episode["query"]] == [episode["classes"][n] for n in episode["labels"]]
        support = torch.stack([torch.stack([features[name] for name in names]) for names in episode["support"]])
        found = model.score(support, torch.stack([features[name] for name in episode["query"]])).argmax(1)
        lines.append(f"{episode['id']},{(found.numpy() == episode['labels']).sum()}")
    Path("results.csv").write_text("\n".join(lines))
    assert cli("episodes import episodes.json results.csv --name dn4 --note", "in <JAX>").status == 0
    report()
    (row,) = table("tiny-smoke-test-differences")
    assert (row["Method"], row["tiny, 1-shot, difference"], row["tiny, 5-shot, ci95"]) == ("DN4 (imported)", "0", "0")
    assert "budget and results are unchecked; in" in text("tiny-smoke-test")
    with Path("runs/report/cells.csv").open() as file:
        assert sorted(row["imported"] for row in csv.DictReader(file)) == ["False", "False", "True", "True"]


@pytest.mark.parametrize(
    ("header", "lines"),
    [
        ("\ufeffEpisode , Correct", lines_of(COUNTS).replace("\n", "\r\n") + ",\r\n"),
        ("episode,correct", "".join(reversed(lines_of(f"{n}.0" for n in COUNTS).splitlines(keepends=True)))),
        ("episode,accuracy", lines_of(np.float32(n / 15).item() for n in COUNTS)),
        ("episode,accuracy", lines_of(f"{n / 15:.18e}" for n in COUNTS)),
        ("episode,accuracy", lines_of(f"{n / 15:.2f}" for n in COUNTS)),
        ("episode,Accuracy (%)", lines_of(f"{100 * n / 15:.1f}" for n in COUNTS)),
        ("episode\taccuracy", lines_of((f"{n / 15:.0%}" for n in COUNTS), "\t")),
        ("My run\nepisode;accuracy", lines_of((f"{n / 15:.4g}".replace(".", ",") for n in COUNTS), ";")),
    ],
    ids=range(8),
)
def test_results_as_people_save_them(header, lines):
    export(shots=1)
    assert imported(lines, header)[0].correct == COUNTS


@pytest.mark.parametrize(
    ("header", "lines", "message"),
    [
        ("episode,correct", lines_of(COUNTS[:3]), "lacks these episodes"),
        ("episode,correct", lines_of(COUNTS) + "{0},3", "line 6 gives .* again"),
        ("episode,correct", "0,3", "line 2: '0' is none of the exported"),
        ("episode,accuracy", lines_of([0.6] * 4) + "Total,2.4", "line 6: 'Total' is none"),
        ("episode,correct", lines_of([16, 1, 1, 1]), "line 2: correct 16"),
        ("episode,correct", lines_of([1, 0.6, 1, 1]), "line 3: correct 0.6"),
        ("episode,correct", lines_of([1, "nan", 1, 1]), "line 3: 'nan'"),
        ("episode,correct", lines_of([1, -1, 1, 1]), "line 3: '-1'"),
        ("episode,accuracy", lines_of([1, 0.5123, 1, 1]), "no whole number of the 15 queries"),
        ("episode,accuracy", lines_of([1, 3, 7, 12]), "no whole number of the 15 queries"),
        ("episode,accuracy", lines_of([1, "0,6", 1, 1]), "more cells than the header"),
        ("episode,score", lines_of(COUNTS), "no header with the columns episode and correct, or"),
        ("episode,correct", "", "no results"),
    ],
    ids=range(13),
)
def test_bad_results_are_named_and_nothing_is_stored(header, lines, message):
    export(shots=1)
    with pytest.raises(fsbench.UsageError, match=message):
        imported(lines, header)
    assert not Path("runs").exists()


def test_results_on_other_episodes_are_refused():
    other = export(shots=1, settings=QUICK | {"test.seed": 1})
    export(shots=1)
    with pytest.raises(fsbench.UsageError, match="none of the exported"):
        imported("".join(f"{episode['id']},3\n" for episode in other))


@pytest.mark.usefixtures("stand_ins")
def test_a_row_joins_only_the_table_of_its_training_data_and_seeds_are_averaged():
    quick_run("dn4", "cub", shots=1)
    quick_run("dn4", "mini-imagenet", test_on="cub", shots=1)
    export("cub")
    imported(lines_of([3] * 4), name="protonet")
    imported(lines_of([6] * 4), name="protonet", seed=1)
    imported(lines_of([9] * 4), name="far", trained_on="mini_imagenet", transductive=True)
    imported(lines_of([9] * 4), name="alone", trained_on="imagenet")
    report()
    assert [(row["Method"], row["cub, 1-shot, accuracy"]) for row in table("table2-smoke")[8:]] == [
        ("ProtoNet (imported)", "30")
    ]
    assert ["far (imported)†" in text(name) for name in ("table2-smoke", "table3-smoke")] == [False, True]
    assert [row["Method"] for row in table("imported-smoke-test")] == ["alone (imported)"]
    assert len(read_records([Path("runs")])) == 6


@pytest.mark.usefixtures("stand_ins")
def test_an_imported_row_alone_makes_no_experiment_and_each_seed_keeps_its_remarks():
    quick_run("dn4:backbone=conv4-8", "cub", shots=1)
    export("cub")
    imported(lines_of([3] * 4), note="first")
    imported(lines_of([6] * 4), note="second", seed=1, transductive=True)
    report()
    assert not list(Path("runs/report/tables").glob("table2*"))
    assert all(words in text("cub-smoke-test") for words in ["first", "second", "(imported)†", "30.00"])
