"""Conditional demographic parity, against the known answers and pandas."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from gnnfair import InputError
from gnnfair.fairness import audit
from gnnfair.fairness import conditional_demographic_parity as cdp
from gnnfair.fairness.factors import as_factor


@pytest.fixture(scope="module")
def adult(shared):
    return pd.read_csv(shared / "data/tables/adult.csv")


@pytest.mark.parametrize(
    ("factors", "minimum", "gap", "explained", "strata", "rows"),
    [
        (["education.num"], 30, 0.1844399354, 0.060303, (15, 16), 32_510),
        (["education.num"], 1, 0.1841510488, 0.061775, (16, 16), 32_561),
        (["marital.status"], 30, 0.0242639620, 0.876378, (6, 7), 32_538),
        (["marital.status"], 1, 0.0242580349, 0.876409, (7, 7), 32_561),
        (["education.num", "marital.status"], 30, 0.0216055578, 0.889923, (37, 101), 29_437),
    ],
)
def test_known_answers(adult, factors, minimum, gap, explained, strata, rows):
    result = cdp(adult.income, sensitive=adult.sex, given=adult[factors], min_size=minimum)
    assert (result.gap, result.unconditional_gap) == pytest.approx((gap, 0.1962759878), abs=1e-10)
    assert result.explained_fraction == pytest.approx(explained, abs=1e-6)
    assert (result.strata.kept.sum(), len(result.strata)) == strata
    assert (result.skipped_rows, result.order) == (32_561 - rows, ("Male", "Female"))


def test_known_strata_and_proxies(adult):
    result = cdp(adult.income, sensitive=adult.sex, given=adult["marital.status"])
    assert result.strata.loc["Married-civ-spouse", ["rows", "gap"]].tolist() == pytest.approx(
        [14_976, -0.0092], abs=5e-5
    )
    theirs = stats.contingency.association(pd.crosstab(adult.sex, adult["marital.status"]))
    assert result.proxies["marital.status"] == pytest.approx(theirs, abs=1e-3)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("n_groups", [2, 4])
def test_random_tables_agree_with_pandas(n_groups, is_weighted):
    rng = np.random.default_rng(n_groups)
    table = pd.DataFrame({"g": rng.integers(n_groups, size=3000), "a": rng.poisson(2, 3000)})
    table["b"], table["w"] = rng.choice(["x", "y"], 3000), rng.lognormal(size=3000) if is_weighted else 1.0
    table["y"] = rng.random(3000) < 0.1 + 0.15 * table.g + 0.03 * table.a
    weights = table.w if is_weighted else None
    result = cdp(table.y, sensitive=table.g, given=table[["a", "b"]], min_size=15, sample_weight=weights)
    cells = table.assign(hit=table.w * table.y).groupby(["a", "b", "g"])
    kept = (cells.size().unstack() >= 15).all(axis=1)
    totals = cells.w.sum().unstack()[kept]
    rates = np.average(cells.hit.sum().unstack()[kept] / totals, axis=0, weights=totals.sum(axis=1))
    assert list(result.by_group.values()) == pytest.approx(rates)
    assert result.gap == pytest.approx(np.ptp(rates))
    assert result.strata.kept.to_dict() == kept.to_dict()
    overall = audit(None, table.y, sensitive=table.g, sample_weight=weights)["statistical_parity"]
    assert (result.unconditional_gap, *result.unconditional_interval) == pytest.approx(
        (overall.gap, *overall.interval)
    )
    json.dumps(result.to_dict(), allow_nan=False)


def test_a_reversal_is_negative_and_a_reference_sets_the_sign():
    """Group a leads overall and trails by 0.1 in both strata."""
    cells = [("a", "easy", 640, 160), ("b", "easy", 180, 20), ("a", "hard", 20, 180), ("b", "hard", 160, 640)]
    rows = [(g, s, y, n) for g, s, *counts in cells for y, n in zip((1, 0), counts, strict=True)]
    table = pd.DataFrame(rows, columns=["g", "s", "y", "n"])
    options = {"sensitive": table.g, "given": table.s, "sample_weight": table.n, "weights_are_counts": True}
    result, turned = cdp(table.y, **options, positive_is="good"), cdp(table.y, **options, reference="a")
    assert (result.unconditional_gap, result.gap, turned.gap) == pytest.approx((0.32, -0.1, 0.1))
    assert (result.order, turned.order, result.worse_off) == (("a", "b"), ("b", "a"), "a")
    assert result.interval[1] < 0
    assert result.is_reversed
    assert turned.is_reversed
    assert turned.interval == pytest.approx([-limit for limit in result.interval[::-1]])
    assert result.explained_fraction == turned.explained_fraction == pytest.approx(1 + 0.1 / 0.32)


@pytest.mark.parametrize("outcome", [np.arange(400) // 2 % 2, np.random.default_rng(0).integers(2, size=400)])
def test_no_gap_has_no_share_explained(outcome):
    result = cdp(outcome, sensitive=np.arange(400) % 2, given=np.arange(400) // 200)
    assert math.isnan(result.explained_fraction)
    assert not math.isnan(result.gap)
    assert "no gap to explain" in result.to_dict()["reason"]


def test_a_perfect_proxy_leaves_no_stratum_and_shows_as_one():
    groups = np.arange(200) % 2
    result = cdp(groups, sensitive=groups, given={"twin": 1 - groups, "id": np.arange(200) // 2})
    assert (result.to_dict()["gap"], result.skipped_rows) == (None, 200)
    assert result.reason == "no stratum has 30 rows of every group"
    assert result.proxies == pytest.approx({"twin": 1, "id": 0})


def test_numbers_are_binned_by_rank_and_codes_are_not():
    def sizes(values, bins=None):
        column = as_factor(values, "It", bins)
        return dict(zip(column.levels, np.bincount(column.codes[column.codes >= 0]).tolist(), strict=True))

    assert sizes([*range(100), None], 2) == {"0 to 49": 50, "50 to 99": 50}
    assert sizes([0] * 900 + list(range(1, 101)), 3) == {"0": 900, "1 to 50": 50, "51 to 100": 50}
    assert len(sizes([1000] * 900 + list(range(100)))) > 1
    assert list(sizes(np.linspace(1, 1.00003, 4), 2)) == ["1 to 1.00001", "1.00002 to 1.00003"]
    assert [len(sizes(np.arange(n))) for n in (20, 21)] == [20, 10]
    assert len(sizes(pd.Categorical(range(50)))) == len(sizes(np.arange(50), 0)) == 50


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"outcome": [0, 1, 2, 0]}, "Name it with --positive-class"),
        ({"given": [1, None, 1, 1]}, "The factor 'given' is missing"),
        ({"min_size": 0}, "min_size"),
        ({"bins": 1}, "bins"),
        ({"sensitive": list("abcc"), "reference": "a"}, "needs two groups"),
    ],
)
def test_bad_input_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        cdp(**{"outcome": [0, 1, 1, 0], "sensitive": list("aabb"), "given": [1] * 4} | changes)


def test_the_share_explained_of_many_groups_follows_the_pair_that_is_extreme_overall():
    """The factor explains everything. The highest minus the lowest group would leave about 0.6."""
    rng, shares = np.random.default_rng(0), []
    for _ in range(30):
        groups = rng.integers(10, size=10_000)
        factor = rng.random(10_000) < 0.2 + 0.6 * groups / 9
        result = cdp(rng.random(10_000) < 0.3 + 0.2 * factor, sensitive=groups, given=factor)
        assert result.pair_gap == pytest.approx(np.subtract(*map(result.by_group.get, result.pair)))
        assert not result.is_reversed
        shares.append(result.explained_fraction)
    assert 0.8 < np.mean(shares) < 1.1


def test_kept_rows_of_little_weight_explain_nothing():
    groups, stratum = np.arange(220) % 2, np.arange(220) >= 200
    options = {"sensitive": groups, "given": stratum}
    assert cdp(groups, **options).explained_fraction == 0
    assert "under half" in cdp(groups, **options, sample_weight=1 + 99 * stratum).reason
