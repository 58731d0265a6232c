"""The bias scan, against the known answers, brute force and AIF360."""

import json
import math
import os
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special
from sklearn.linear_model import LogisticRegression

from benchmarks import coverage
from benchmarks.fairness_jobs import scan_table
from gnnfair import InputError
from gnnfair.fairness import bias_scan
from gnnfair.fairness.scan.recalibration import Recalibration, log_odds

YOUNG_MEN, WOMEN = {"sex": [0], "race": [0], "age_cat": [0]}, {"sex": [1], "race": [0]}
HALVES = {"g": ["a"] * 50 + ["b"] * 50}


@pytest.fixture(scope="module")
def compas(shared):
    table = pd.read_csv(shared / "data/tables/compas_scored.csv")
    features = table[["sex", "race", "age_cat", "priors_count", "c_charge_degree"]]
    return features, table.observed_not_recid, table.model_not_recid


@pytest.mark.parametrize(
    ("direction", "penalty", "subgroup", "numbers"),
    [
        ("over", 0.5, YOUNG_MEN, (192, 62, 81.9828, 0.622612, 3.152614)),
        ("under", 0.5, WOMEN, (169, 113, 95.2279, 1.635628, 3.303606)),
        ("over", 1e-17, YOUNG_MEN | {"priors_count": [0, 1]}, (174, 59, 78.4740, 0.612090, 4.703768)),
        (
            "under",
            1e-17,
            WOMEN | {"age_cat": [1, 2], "priors_count": [1], "c_charge_degree": [0]},
            (40, 33, 23.2830, 3.418435, 5.465953),
        ),
        ("over", 1, YOUNG_MEN, (192, 62, 81.9828, 0.622612, 1.652614)),
        ("under", 1, WOMEN, (169, 113, 95.2279, 1.635628, 2.303606)),
        ("over", 2, {}, (1584, 838, 844.5066, 0.981412, 0.061049)),
        ("under", 2, WOMEN, (169, 113, 95.2279, 1.635628, 0.303606)),
    ],
)
def test_known_answers(compas, direction, penalty, subgroup, numbers):
    found = bias_scan(*compas, direction=direction, penalty=penalty, replicates=0)
    assert found.subgroup == subgroup
    assert (found.rows, found.observed, found.expected) == pytest.approx(numbers[:3], abs=1e-4)
    assert (found.odds_factor, found.score) == pytest.approx(numbers[3:], abs=1e-6)
    assert math.isnan(found.p_value)


@pytest.mark.parametrize(
    ("direction", "chance", "sex", "score"), [("over", 0.22, 0, 0.629964), ("under", 0.23, 1, 1.176939)]
)
def test_known_p_values_and_fixed_groups(compas, direction, chance, sex, score):
    assert bias_scan(*compas, direction=direction, replicates=4999).p_value == pytest.approx(
        chance, abs=0.025
    )
    fixed = bias_scan(*compas, direction=direction, subgroup={"sex": sex}, replicates=4999)
    assert fixed.score == pytest.approx(score, abs=1e-6)
    assert fixed.p_value == pytest.approx(special.ndtr(-math.sqrt(2 * score)), abs=0.02)


@pytest.mark.parametrize(
    ("options", "y", "expected", "group", "score"),
    [
        ({"scoring": "poisson", "direction": "under"}, [3] * 50 + [1] * 50, 1, "a", 64.291843),
        (
            {"scoring": "berk_jones", "direction": "under"},
            np.repeat([1, 0, 1, 0], [40, 10, 10, 40]),
            0.4,
            "a",
            16.239764,
        ),
        (
            {"scoring": "berk_jones", "alpha": 0.4},
            np.repeat([1, 0, 1, 0], [40, 10, 10, 40]),
            0.5,
            "b",
            4.075811,
        ),
    ],
)
def test_known_small_cases(options, y, expected, group, score):
    found = bias_scan(HALVES, y, np.full(100, expected), **options)
    assert (found.subgroup, found.score) == ({"g": [group]}, pytest.approx(score, abs=1e-6))


def test_the_gaussian_score_is_a_likelihood_ratio_that_unbiased_rows_lower():
    p, groups = np.linspace(9, 11, 100), np.array(["a", "b"] * 50)
    found = bias_scan(groups, p + 2 * (groups == "a"), p, scoring="gaussian", direction="under")
    assert (found.subgroup, found.score) == ({"features": ["a"]}, pytest.approx(50 * 2**2 / (2 * 2) - 0.5))
    assert found.p_value == 0.001


def ratio(scoring, y, p, sign, variance):
    """Maximise the log-likelihood ratio numerically, straight from the densities."""
    log_density = {
        "bernoulli": lambda t: np.where(y, *(special.log_expit(s * (special.logit(p) + t)) for s in (1, -1))),
        "poisson": lambda t: y * t - p * np.exp(t),
        "gaussian": lambda t: -((y - p - t) ** 2) / (2 * variance),
    }[scoring]
    best = optimize.minimize_scalar(
        lambda t: -log_density(sign * t).sum(), bounds=(0, 30), options={"xatol": 1e-7}
    )
    return max(0, -best.fun - log_density(0).sum())


def brute_force(features, y, p, scoring, sign, penalty):
    best, variance = 0, np.mean((y - p) ** 2)
    choices = [
        [(np.ones(len(y), bool), 0)]
        + [
            (np.isin(column, kept), size)
            for size in range(1, column.max() + 1)
            for kept in combinations(set(column), size)
        ]
        for column in features.T
    ]
    for choice in product(*choices):
        rows = np.all([mask for mask, _ in choice], axis=0)
        if sign * (y - p)[rows].sum() > 0:
            listed = sum(size for _, size in choice)
            best = max(best, ratio(scoring, y[rows], p[rows], sign, variance) - penalty * listed)
    return best


def small_case(seed):
    rng, scoring = np.random.default_rng(seed), ("bernoulli", "poisson", "gaussian")[seed % 3]
    n = rng.integers(20, 300)
    features, p = rng.integers(rng.permutation([2, 3, 4]), size=(n, 3)), rng.uniform(0.05, 0.95, n)
    y = {"bernoulli": rng.random(n) < p, "poisson": rng.poisson(p), "gaussian": rng.normal(p)}[scoring] * 1
    return features, y, p, scoring, (1, -1)[seed % 2], rng.choice([0, 0.1, 0.5, 1])


@pytest.mark.parametrize("seed", range(24))
def test_random_small_tables_match_brute_force(seed):
    features, y, p, scoring, sign, penalty = case = small_case(seed)
    options = {"scoring": scoring, "direction": "under" if sign > 0 else "over", "penalty": penalty}
    found = bias_scan(features, y, p, replicates=0, **options)
    assert found.score == pytest.approx(brute_force(*case), abs=1e-5)
    described = [np.isin(features[:, name], values) for name, values in found.subgroup.items()]
    np.testing.assert_array_equal(found.members, np.all([np.ones(len(y)), *described], axis=0))
    again = bias_scan(features, y, p, replicates=0, subgroup=found.subgroup, **options)
    assert again.score == pytest.approx(found.score)
    json.dumps(found.to_dict(), allow_nan=False)


@pytest.mark.parametrize("source", ["2000,6,4", "2000,3,15"])
def test_the_score_is_at_least_that_of_aif360(source):
    aif360 = pytest.importorskip("aif360.detectors")
    table = scan_table(source)
    _, theirs = aif360.bias_scan(*table, favorable_value=1, overpredicted=True, penalty=0.5, num_iters=3)
    assert bias_scan(*table, replicates=0).score >= theirs - 1e-4


@pytest.fixture(scope="module")
def planted():
    """Too many subgroups to list. The scores are too high in one, and a little too high in another."""
    rng = np.random.default_rng(0)
    features = pd.DataFrame(rng.integers(5, size=(20_000, 6)), columns=list("abcdef"))
    features["age"], p = np.arange(20_000) % 100, rng.uniform(0.2, 0.8, 20_000)
    shift = np.select(
        [(features.a <= 1) & (features.age < 20), (features.a == 4) & (features.b == 2)], [-1.5, -1]
    )
    return features, rng.random(20_000) < special.expit(special.logit(p) + shift), p


def test_planted_subgroups_are_found_in_turn(planted):
    first, second, third = bias_scan(*planted, top=3, penalty=2, replicates=39).findings
    assert (first.subgroup, second.subgroup) == (
        {"a": [0, 1], "age": ["0 to 9", "10 to 19"]},
        {"a": [4], "b": [2]},
    )
    assert first.description == "a is 0 or 1, and age is 0 to 19"
    assert math.log(first.odds_factor) == pytest.approx(-1.5, abs=0.2)
    assert first.p_value == second.p_value == 1 / 40 < third.p_value
    assert np.sum([one.members for one in (first, second, third)], axis=0).max() == 1
    for subgroup in (first.subgroup, {"a": [0, 1], "age": range(20)}):
        assert bias_scan(*planted, subgroup=subgroup, replicates=0).rows == first.rows


def test_a_seed_repeats_on_any_number_of_cores(monkeypatch):
    features, y, p = scan_table("300,6,5")
    found = bias_scan(features, y, p, replicates=99).to_dict()
    monkeypatch.setattr(os, "cpu_count", lambda: 1)
    assert bias_scan(features, y, p, replicates=99).to_dict() == found


def test_several_classes_are_scanned_one_by_one():
    rng = np.random.default_rng(0)
    scores, city = (
        pd.DataFrame(rng.dirichlet([4, 4, 4], 3000), columns=list("xyz")),
        rng.choice(list("abc"), 3000),
    )
    y = scores.columns[rng.multinomial(1, scores).argmax(axis=1)].to_numpy()
    y = np.where((city == "b") & (rng.random(3000) < 0.3), "z", y)
    found = bias_scan({"city": city}, y, scores, direction="both", replicates=99)
    assert (found.of_class, found.direction, found.subgroup, found.p_value) == (
        "z",
        "under",
        {"city": ["b"]},
        0.01,
    )
    assert bias_scan({"city": city}, y, scores.z, positive_class="z", direction="under").score == found.score


@pytest.mark.parametrize("kind", coverage.SCANS)
def test_noise_is_seldom_called_bias(kind):
    """A test at exactly 5% passes this bound 99.7% of the time. benchmarks/coverage.py measures the rate."""
    rng = np.random.default_rng(0)
    p_values = [coverage.unbiased_scan(kind, rng, rows=150, replicates=19).p_value for _ in range(100)]
    assert np.mean(np.less_equal(p_values, 0.05)) <= 0.11
    # A Gaussian p-value is the larger of two.
    assert 0.4 < np.mean(p_values) < (0.75 if kind.startswith("Gaussian") else 0.65)


def test_recalibration_is_platt_scaling_and_hides_only_a_shared_shift(planted):
    features, y, p = planted
    shifted = special.expit(special.logit(p) + 1)
    logits = log_odds(np.column_stack([1 - shifted, shifted]))
    platt = LogisticRegression(C=np.inf, tol=1e-8).fit(special.logit(shifted)[:, None], y)
    ours = Recalibration.fit(y, np.column_stack([1 - shifted, shifted])).apply(logits)[1]
    np.testing.assert_allclose(ours, platt.predict_proba(special.logit(shifted)[:, None])[:, 1], atol=1e-4)
    rows, options = (features[:10_000], y[:10_000], shifted[:10_000]), {"penalty": 3, "replicates": 0}
    assert bias_scan(*rows, **options).rows > 5000
    found = bias_scan(*rows, calibration=(y[10_000:], shifted[10_000:]), **options)
    assert found.subgroup == {"a": [0, 1], "age": ["0 to 9", "10 to 19"]}


def test_extreme_scores_and_outcomes_stay_finite():
    found = bias_scan(HALVES, np.ones(100), np.repeat([0, 0.999, 1], [1, 49, 50]), direction="under")
    assert (found.odds_factor, found.p_value) == (math.inf, 0.001)
    assert "infinite" in json.loads(json.dumps(found.to_dict(), allow_nan=False))["reason"]
    nothing = bias_scan(HALVES, np.ones(100), np.full(100, 0.5), top=3)
    assert (nothing.subgroup, nothing.score, nothing.p_value, nothing.further) == ({}, 0, 1, ())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y_score": [1, 0, 1, 1]}, "as predictions are"),
        ({"y_score": [2, 0.5, 1, 1]}, "needs probabilities"),
        ({"y_true": [0, 1, 2, 0]}, "3 classes and one score"),
        ({"y_true": [0.5, 1, 2, 0], "scoring": "poisson"}, "needs counts"),
        ({"y_score": [0, 1, 1, 1], "scoring": "poisson"}, "above 0"),
        ({"y_score": [0.1, 0.2, 0.3, 0.4], "scoring": "berk_jones"}, "one score for every row"),
        ({"alpha": 0.1}, "takes no alpha"),
        ({"direction": "up"}, "over, under, both"),
        ({"penalty": math.nan}, "penalty"),
        ({"restarts": 0}, "restarts"),
        ({"replicates": 10**9}, "replicates"),
        ({"seed": -1}, "seed"),
        ({"subgroup": {"h": "a"}}, "no feature 'h'"),
        ({"subgroup": {"g": "c"}}, "no g 'c'"),
        ({"subgroup": {"g": []}}, "No row"),
    ],
)
def test_bad_input_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        bias_scan(**{"features": {"g": list("aabb")}, "y_true": [0, 1, 1, 0], "y_score": [0.5] * 4} | changes)


@pytest.mark.parametrize(("spread", "is_skewed"), [(3, False), (1, True), (3, True)])
def test_uneven_or_skewed_noise_is_seldom_called_bias(spread, is_skewed):
    rng, p_values = np.random.default_rng(0), []
    options = {"scoring": "gaussian", "direction": "under", "replicates": 19, "restarts": 1}
    for seed in range(150):
        features = rng.integers(4, size=(200, 4))
        errors = rng.exponential(size=200) - 1 if is_skewed else rng.normal(size=200)
        errors *= np.where(features[:, 0] == 0, spread, 1)
        p_values.append(bias_scan(features, errors, np.zeros(200), seed=seed, **options).p_value)
    assert np.mean(np.less_equal(p_values, 0.05)) <= 0.09


def test_a_given_subgroup_may_list_values_that_no_row_has(planted, notes):
    found = bias_scan(*planted, subgroup={"age": range(-2, 20), "a": ["1.0", 7]}, replicates=0)
    assert found.subgroup == {"a": [1], "age": list(range(20))}
    assert "There is no age -2, -1" in notes.text
    with pytest.raises(InputError, match="no bin 30"):
        bias_scan(*planted, subgroup={"age": ["0 to 9", 30]})


def test_only_neighbouring_bins_are_merged(planted):
    found = bias_scan(*planted, subgroup={"age": ["0 to 9", "20 to 29", "30 to 39"]}, replicates=0)
    assert found.description == "age is 0 to 9 or 20 to 39"
