import numpy as np
import pytest
import torch
import torch.nn.functional as F

from fsbench.engine.batches import to_input
from fsbench.engine.feed import Feed, draw_views, resample
from tests.helpers import QUICK, added, class_files, course

CPU = torch.device("cpu")


def test_views_make_each_shift_and_flip_and_nothing_else():
    images = torch.zeros(400, 1, 9, 9)
    images[..., 4, 2] = 1
    moved = resample(images, torch.from_numpy(draw_views(400, 9, True, 1, np.random.default_rng(0))), 9)
    torch.testing.assert_close(moved, moved.round())
    places = {tuple(place) for place in moved.round().nonzero()[:, 2:].tolist()}
    assert places == {(row, column) for row in (3, 4, 5) for column in (1, 2, 3, 5, 6, 7)}


def test_a_smaller_view_is_the_whole_image():
    images, views = torch.rand(2, 3, 84, 84), draw_views(2, 84, False, 0, np.random.default_rng(0))
    expected = F.interpolate(images, 44, mode="bilinear")
    torch.testing.assert_close(resample(images, torch.from_numpy(views), 44), expected, atol=1e-4, rtol=0)


def test_paper_feeds_the_stored_pixels(tiny):
    planned = course(tiny, "paper", settings={})
    stored = to_input(torch.from_numpy(tiny.images(planned.episodes.draw(7).ravel())))
    assert torch.equal(Feed(planned, CPU).images(7), stored)


@pytest.mark.parametrize(("full", "small"), [(28, 28), (50, 44), (84, 44), (224, 112)])
def test_early_steps_get_smaller_images(full, small):
    settings = QUICK | {"train.steps": 10, "train.small_fraction": 0.8, "val.episodes": 0}
    feed = Feed(course(added(class_files(12, 4), size=full), settings=settings), CPU)
    assert [feed.images(step).shape[2:] for step in (0, 7, 8)] == [(small, small), (small, small), (full, full)]


def test_two_rotations_make_every_image_a_support_image_and_a_query(tiny):
    settings = QUICK | {"train.rotations": 2, "train.shot": 2, "train.queries": 2}
    roles = list(zip(*Feed(course(tiny, settings=settings), CPU).roles(0), strict=True))
    for places, labels in roles:
        assert (places // 4).tolist() == [*np.repeat(range(6), 2), *labels.tolist()]
        assert sorted(places.tolist()) == list(range(24))
    assert sorted(place for places, _ in roles for place in places[12:].tolist()) == list(range(24))
