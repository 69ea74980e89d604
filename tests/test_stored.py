"""Files as released versions wrote them. Every later release must open them, so they are never made again."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import fsbench
from fsbench.data.store import Dataset
from fsbench.records.schema import Record
from tests.helpers import noise, quick_run

VERSION_1 = Path(__file__).parent / "stored/1"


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
