import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fsbench.records.statistics import holm, leaders, prediction_margin, range_estimate, t_estimate


def simulated(rng, *shape, episodes=600):
    """Accuracies of equally good methods, on episodes that are easy or hard for all of them."""
    difficulty = rng.beta(12, 6, (shape[0], *[1] * (len(shape) - 1), episodes))
    return 100 * rng.binomial(75, np.broadcast_to(difficulty, (*shape, episodes))) / 75


@given(st.lists(st.integers(0, 75), min_size=2, max_size=700).filter(lambda counts: len(set(counts)) > 1))
def test_the_interval_is_students_t(counts):
    found = t_estimate(counts)
    assert (found.low, found.high) == pytest.approx(tuple(stats.ttest_1samp(counts, 0).confidence_interval()))


@given(st.integers(0, 1000), st.integers(3, 200))
def test_the_paired_test_is_scipys(seed, episodes):
    first, second = np.random.default_rng(seed).normal(size=(2, episodes)) + np.array([[0.2], [0]])
    expected, found = stats.ttest_rel(first, second), t_estimate(first - second)
    assert (found.low, found.high, found.p) == pytest.approx((*expected.confidence_interval(), expected.pvalue))


@pytest.mark.parametrize(("differences", "p"), [([0, 0, 0], 1), ([1e-14] * 3, 1), ([2, 2, 2], 0)])
def test_differences_without_spread_have_a_p_value(differences, p):
    assert t_estimate(differences).p == pytest.approx(p)


def test_holm_gives_the_worked_example():
    assert holm([0.01, 0.04, 0.03, 0.005, 0.9]) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.9])


@given(st.lists(st.floats(0, 0.1), max_size=8), st.floats(0.001, 0.2))
def test_holm_rejects_what_stepping_down_rejects(p_values, level):
    ordered = sorted(p_values)
    stop = next((place for place, p in enumerate(ordered) if p * (len(ordered) - place) > level), len(ordered))
    assert (holm(p_values) <= level).sum() == stop


@pytest.mark.parametrize("episodes", [20, 600])
def test_the_interval_covers_95_percent(episodes):
    found = map(t_estimate, simulated(np.random.default_rng(0), 4000, episodes=episodes))
    assert np.mean([each.low <= 100 * 12 / 18 <= each.high for each in found]) == pytest.approx(0.95, abs=0.012)


def test_the_paired_test_raises_5_percent_false_alarms():
    pairs = simulated(np.random.default_rng(1), 4000, 2)
    assert np.mean([t_estimate(first - second).p < 0.05 for first, second in pairs]) == pytest.approx(0.05, abs=0.012)


def test_among_equal_methods_one_loses_its_bold_at_most_5_percent_of_the_time():
    tables = simulated(np.random.default_rng(2), 2000, 6, episodes=100)
    assert 0.02 < np.mean([not leaders(rows).all() for rows in tables]) <= 0.05


def test_leaders_are_the_best_and_those_near_it():
    rows = simulated(np.random.default_rng(3), 1, 4)[0]
    rows += (np.array([60, 70, 69.9, 68]) - rows.mean(1))[:, None]
    assert leaders(rows).tolist() == [False, True, True, False]


def test_the_bootstrap_of_a_difference_of_ranges_is_scipys():
    steady, swaying = simulated(np.random.default_rng(4), 1, 2, 4)[0] + np.outer([0.3, 1], [0, 1, 2, 3])[..., None]

    def difference(*rows):
        means = [row.mean() for row in rows]
        return np.ptp(means[:4]) - np.ptp(means[4:])

    options = {"paired": True, "method": "percentile", "n_resamples": 4000, "random_state": 0}
    expected, found = stats.bootstrap([*swaying, *steady], difference, **options), range_estimate(swaying, minus=steady)
    assert found.mean == pytest.approx(difference(*swaying, *steady))
    assert (found.low, found.high) == pytest.approx(tuple(expected.confidence_interval), abs=0.08)
    assert found.p < 0.05
    assert range_estimate(steady, minus=steady) == (0, 0, 0, 1)


def test_a_further_value_falls_below_the_margin_as_rarely_as_asked():
    samples = np.random.default_rng(5).normal(size=(5000, 9))
    below = [row[8] < row[:8].mean() - prediction_margin(row[:8], risk=0.05) for row in samples]
    assert np.mean(below) == pytest.approx(0.05, abs=0.01)
