import numpy as np
import pytest
from scipy import stats

from fsbench.records.statistics import t_estimate
from fsbench.report.judging import weigh
from tests.report.made import paper_grid, record, report, table


def verdicts(name="table2-fast"):
    report()
    return [row for row in table(f"{name}-verdicts") if row["Direction"] != "not measured"]


@pytest.mark.parametrize(
    ("leads", "direction"),
    [
        ([5], "one run: ahead"),
        ([-5], "one run: behind"),
        ([0], "one run: unclear"),
        ([5, 6], "one run: ahead"),
        ([9, -3], "one run: unclear"),
        ([5, 6, 5], "supported"),
        ([-5, -6, -5], "contradicted"),
        ([2, 12, 4], "unclear"),
    ],
)
def test_a_verdict_needs_three_seeds_and_an_interval_over_them(leads, direction):
    for seed, lead in enumerate(leads):
        record("dn4", 60, seed=seed)
        record("ldca", 60 + lead, seed=seed)
    (verdict,) = verdicts()
    assert (verdict["Claim"], verdict["Direction"], verdict["Seeds"]) == ("LDCA beats DN4", direction, str(len(leads)))


def test_a_verdict_gives_the_seeds_interval_and_names_its_conditions():
    dn4 = [record("dn4", 60, seed=seed).accuracy().mean for seed in range(3)]
    ldca = [record("ldca", 65 + seed, seed=seed).accuracy().mean for seed in range(3)]
    (verdict,) = verdicts()
    low, high = stats.ttest_rel(ldca, dn4).confidence_interval()
    assert (float(verdict["Lead, low"]), float(verdict["Lead, high"])) == pytest.approx((low, high))
    assert (verdict["Protocol"], verdict["Fidelity"]) == ("fast", "LDCA reconstructed; DN4 verified")
    assert verdict["Data"].startswith("cub, pixels ")


@pytest.mark.parametrize(("lead", "size"), [(5, "lower"), (28.6, "consistent"), (40, "higher")])
def test_size_is_judged_apart_from_direction(lead, size):
    for seed in range(3):
        record("dn4", 35, seed=seed)
        record("ldca", 35 + lead, seed=seed)
    (verdict,) = verdicts()
    assert (verdict["Direction"], verdict["Size"]) == ("supported", size)
    assert verdict["Published, lead"] == "28.61"


@pytest.mark.parametrize(("lead", "direction"), [(-4, "supported (behind)"), (4, "contradicted (ahead)")])
def test_where_the_paper_loses_the_claim_is_that_loss(lead, direction):
    for seed in range(3):
        record("dn4", 60, data="cars", seed=seed)
        record("ldca", 60 + lead, data="cars", seed=seed)
    (verdict,) = verdicts()
    assert (verdict["Claim"], verdict["Direction"]) == ("LDCA trails DN4", direction)


def test_the_best_baseline_is_one_of_the_papers_and_its_seeds_count():
    for seed in range(3):
        record("dn4", 60, seed=seed)
        record("ldca", 65, seed=seed)
    record("madn4", 70)
    record("mine", 90)
    against_dn4, against_best = verdicts()
    assert (against_dn4["Direction"], against_best["Direction"]) == ("supported", "one run: behind")
    assert against_best["Claim"].endswith("of 2 measured, MADN4")
    assert against_best["Published, lead"] == "18.34"


def test_each_table_is_judged_against_what_the_paper_has():
    paper_grid(seeds=range(3))
    first = verdicts("table1-fast")
    assert (first[1]["Claim"], first[1]["Published, lead"]) == ("LDCA (k = 3) beats DN4 (k = 3)", "2.22")
    third = table("table3-fast-verdicts")
    assert (third[0]["Direction"], third[0]["Published, lead"], third[0]["Size"]) == ("supported", "", "")
    assert (third[1]["Direction"], third[1]["Published, lead"]) == ("contradicted (ahead)", "-0.57")
    assert third[1]["Claim"] == "LDCA trails the best baseline of 3 measured, BDLA"


@pytest.mark.parametrize("trained", [False, True])
@pytest.mark.parametrize(("slope", "direction"), [(0, "one run: ahead"), (3, "one run: behind")])
def test_sensitivity_is_the_range_over_k(trained, slope, direction):
    found = {}
    for name, step in [("dn4", 1), ("ldca", slope)]:
        labels = {k: f"{name}:k={k}" if trained and k > 1 else name for k in (1, 3, 5, 7)}
        cells = [record(label, 60 - step * k, data="mini-imagenet", k=k) for k, label in labels.items()]
        found[name] = np.ptp([cell.accuracy().mean for cell in cells])
    record("bdla", data="mini-imagenet", k=1), record("bdla", data="mini-imagenet", k=3)
    (verdict,) = verdicts("k-sensitivity-fast")
    assert verdict["Direction"] == direction
    assert verdict["Claim"].endswith("DN4 (each k was trained)" if trained else "DN4 (varied at test time only)")
    assert float(verdict["Lead, mean"]) == pytest.approx(found["dn4"] - found["ldca"])
    ranges = [float(row["mini-imagenet, 1-shot, range"]) for row in table("k-sensitivity-fast-range")]
    assert ranges == pytest.approx(list(found.values()))


def test_rivals_are_trained_with_the_same_k():
    for label, accuracy, seeds in [("dn4", 50, 3), ("ldca", 60, 3), ("dn4:k=3", 55, 1), ("ldca:k=3", 58, 1)]:
        for seed in range(seeds):
            record(label, accuracy, data="mini-imagenet", k=3, seed=seed)
    found = verdicts("table1-fast")
    assert [verdict["Direction"] for verdict in found] == ["supported", "one run: ahead"]
    differences = [float(row["mini-imagenet, 1-shot, difference"]) for row in table("table1-fast-differences")]
    assert differences == pytest.approx([float(verdict["Lead, mean"]) for verdict in found])


def test_methods_that_share_no_seed_are_paired_in_order():
    for seed in range(3):
        record("dn4", 60, seed=seed)
        record("ldca", 55, seed=seed + 3)
    assert [(verdict["Direction"], verdict["Seeds"]) for verdict in verdicts()] == [("contradicted", "3")]


@pytest.mark.parametrize(("seed_sd", "least"), [(0.1, 0.02), (3, 0.035)])
def test_luck_in_training_or_in_the_episodes_is_rarely_taken_for_a_lead(seed_sd, least):
    rng = np.random.default_rng(0)

    def runs():
        liking = rng.normal(0, 5, 100)  # Every seed of a method finds the same episodes easy.
        return {seed: liking + rng.normal(rng.normal(0, seed_sd), 1, 100) for seed in range(3)}

    found = [weigh(runs(), [runs()], lambda own, other: t_estimate(own - other)).position for _ in range(2000)]
    assert least < 1 - found.count("unclear") / len(found) < 0.065
