import numpy as np
import pytest
from PIL import Image

from tests.helpers import encoded, quick_run, write_files


@pytest.fixture
def pictures(tiny, tmp_path):
    """Three validation classes, as support/NAME/ with so many examples each, and four of each in queries/."""

    def write(sizes=(3, 3, 3), names=("a", "b", "c")):
        classes = [tiny.images(np.array(numbers)) for numbers in tiny.members("val").values()]
        for name, size, images in zip(names, sizes, classes, strict=False):
            files = [encoded(Image.fromarray(image)) for image in images]
            write_files(tmp_path / "support" / name, {f"{i}.png": file for i, file in enumerate(files[:size])})
            write_files(tmp_path / "queries", {f"{name}{i}.png": file for i, file in enumerate(files[-4:])})
        return classes

    return write


@pytest.fixture
def weights():
    def train(method="dn4", steps=1, **arguments):
        settings = {"train.steps": steps, "train.shift": 1, "val.episodes": 0}
        return quick_run(method, **{"shots": 1, "settings": settings, **arguments}).weights.item()

    return train
