"""Files as released versions wrote them. Every later release must open them, so they are never made again."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import fsbench
from fsbench.data.store import Dataset
from fsbench.engine.snapshots import read_snapshot
from fsbench.engine.training import train
from fsbench.records.schema import Record
from fsbench.runner.ledger import statuses
from tests.helpers import course, noise, quick_run

VERSION_1 = Path(__file__).parent / "stored/1"
VERSION_2 = Path(__file__).parent / "stored/2"
UNFINISHED = {"train.steps": 4, "val.rounds": 2, "val.keep": "best", "val.shots": 1, "val.queries": 1}


class Colour(fsbench.Method):
    """Small enough for its checkpoint to be kept."""

    def __init__(self, width: int = 2):
        self.width = width
        super().__init__()

    def make_backbone(self):
        return torch.nn.Conv2d(3, self.width, 1)

    def score(self, support, query):
        return -torch.cdist(query.mean((2, 3)), support.mean((1, 3, 4)))


def test_prepared_data_opens():
    data = Dataset(VERSION_1 / "data/noise")
    assert (data.info.images, len(data.classes), data.info.note) == (36, 9, "random pixels")
    number = data.file_names.tolist().index("c03/1.png")
    assert np.array_equal(data.images(np.array([number]))[0], noise([3, 1]).resize((8, 8), resample=2))


def test_a_record_opens():
    record = Record.read(VERSION_1 / "record.json")
    assert (record.cell.method.label, record.cell.training.images) == ("colour:width=4", 24)
    assert (record.accuracy().mean, record.accuracy().half_width) == pytest.approx((20.00, 15.00), abs=0.01)


def test_a_checkpoint_gives_its_records_result_on_its_data(tmp_path):
    fsbench.register("colour")(Colour)
    shutil.copytree(VERSION_1 / "data", tmp_path / "home/data", dirs_exist_ok=True)
    quick_run((), "noise", weights=VERSION_1 / "weights.safetensors", shots=1)
    old, new = (Record.read(path) for path in (VERSION_1 / "record.json", *Path("runs/records").iterdir()))
    assert (new.episodes_digest, new.correct) == (old.episodes_digest, old.correct)


def test_an_unfinished_training_goes_on(tmp_path):
    fsbench.register("colour")(Colour)
    plan = course(Dataset(VERSION_1 / "data/noise"), method="colour", settings=UNFINISHED)
    snapshot = Path(shutil.copy(VERSION_1 / "unfinished.state", tmp_path))
    history, _ = read_snapshot(snapshot)
    summary = train(plan, torch.device("cpu"), snapshot=snapshot)[1]
    assert (history.step, summary.curve[:1], summary.curve[1].step) == (3, history.curve, 4)


def test_exported_episodes_still_give_the_imported_record():
    episodes = json.loads((VERSION_1 / "episodes.json").read_text())["tests"][0]["episodes"]
    Path("results.csv").write_text(
        "episode,correct\n" + "".join(f"{each['id']},{n}\n" for n, each in enumerate(episodes))
    )
    (path,) = fsbench.import_results(VERSION_1 / "episodes.json", "results.csv", "theirs", seed=3, note="a note")
    old, new = Record.read(VERSION_2 / "imported.json"), Record.read(path)
    assert (old.cell, old.correct, old.cell.seed) == (new.cell, [0, 1, 2, 3], 3)
    assert old.episodes_digest == Record.read(VERSION_1 / "record.json").episodes_digest


def test_a_job_shows():
    assert [(job.title[:15], job.state) for job in statuses(VERSION_1)] == [("colour on noise", "waiting")]


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("record.json", Record.read),
        ("weights.safetensors", fsbench.load),
        ("unfinished.state", read_snapshot),
        ("data/noise/dataset.json", lambda path: Dataset(path.parent)),
        ("episodes.json", lambda path: fsbench.import_results(path, "results.csv", "theirs")),
        ("jobs/colour.job", lambda path: list(statuses(path.parent.parent))),
    ],
)
def test_a_newer_format_is_refused(name, read):
    path = Path(shutil.copytree(VERSION_1, "newer"), name)
    path.write_bytes(re.sub(rb'(format_version\\?":)1', rb"\g<1>9", path.read_bytes()))
    with pytest.raises(fsbench.UsageError, match=r"has format 9.*Upgrade"):
        read(path)
