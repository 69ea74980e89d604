import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.stats import chisquare

from fsbench.data.episodes import Episodes, EpisodeSpec
from fsbench.data.identity import SPLITS


def episodes(data, **changes):
    spec = {"split": "test", "way": 5, "shot": 1, "queries": 2, "count": 10, "seed": 0} | changes
    return Episodes(data, EpisodeSpec(**spec))


@given(st.sampled_from(SPLITS), st.integers(2, 6), st.integers(1, 10), st.integers(1, 10), st.integers(0, 2**32))
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_an_episode_has_distinct_images_of_distinct_classes_of_its_split(tiny, split, way, shot, queries, seed):
    episode = episodes(tiny, split=split, way=way, shot=shot, queries=queries, seed=seed).draw(3)
    class_of = {number: name for name, numbers in tiny.members(split).items() for number in numbers}
    rows = [{class_of[number] for number in row} for row in episode]
    assert len(np.unique(episode)) == way * (shot + queries)
    assert [len(row) for row in rows] == [1] * way
    assert len(set.union(*rows)) == way


def test_an_episode_depends_on_its_number_and_seed_but_not_on_the_count(tiny):
    few = episodes(tiny).drawn
    assert np.array_equal(few, episodes(tiny, count=50).drawn[:10])
    assert len(np.unique(np.concatenate([few, episodes(tiny, seed=1).drawn]), axis=0)) == 20


def test_episodes_stay_the_same_across_releases(tiny):
    assert episodes(tiny, way=2).draw(0).tolist() == [[90, 94, 83], [327, 330, 323]]


@pytest.mark.parametrize("place", [(0, 0), (4, 2)])
def test_every_image_is_equally_likely_in_every_place(tiny, place):
    _, counts = np.unique(episodes(tiny, count=4000).drawn[:, *place], return_counts=True)
    assert len(counts) == 8 * 20
    assert chisquare(counts).pvalue > 0.01
