"""Coverage and width, on a few settings of benchmarks/coverage.py."""

import numpy as np
import pytest
from scipy import stats

from benchmarks import coverage
from gnnfair.fairness import audit, estimates
from gnnfair.fairness.estimates import proportion


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("sizes", [(20, 20), (24, 24), (50, 50), (20, 400)])
def test_exact_coverage_for_two_groups(sizes):
    first, second = (proportion(np.arange(n + 1) / n, n, stats.norm.ppf(0.975)) for n in sizes)
    difference, rates = first[:, None].minus(second[None]), np.r_[0.002, np.arange(0.02, 1, 0.04)]
    chances = [stats.binom.pmf(np.arange(n + 1), n, rates[:, None]) for n in sizes]
    for i, j in np.ndindex(len(rates), len(rates)):
        truth = rates[i] - rates[j]
        assert (
            chances[0][i] @ ((difference.low <= truth) & (truth <= difference.high)) @ chances[1][j] > 0.935
        )


@pytest.mark.parametrize("case", [coverage.plain_case, coverage.weighted_case, coverage.three_class_case])
@pytest.mark.parametrize(
    "setting",
    [
        (2, "100", "middling", "two ends"),
        (3, "100", "middling", "parity"),
        (5, "100", "skewed", "two halves"),
        (20, "20", "middling", "parity"),
    ],
    ids=str,
)
def test_every_metric_covers_the_truth(case, setting, rng):
    for name, (covered, _) in case(*setting, 1000, rng).items():
        assert len(covered) < 500 or covered.mean() >= 0.93, name


def test_one_hit_in_a_small_group_is_no_gap(rng):
    """Wilson's limits cover 0 in about 60% of these trials."""
    sizes = np.array([5000, *[20] * 19])
    cells = np.broadcast_to([[0.997, 0.003], [0, 0]], (20, 2, 2))
    tables = coverage.drawn_tables(cells, sizes, 1000, rng)
    assert coverage.outcomes(cells, tables, only="statistical_parity")["statistical_parity"][0].mean() > 0.93


def test_three_groups_of_coin_flips_cover_zero_about_as_often_as_promised(rng):
    groups = np.repeat(list("abc"), 100)
    lows = [
        audit(None, rng.random(300) < 0.5, sensitive=groups)["statistical_parity"].interval[0]
        for _ in range(600)
    ]
    assert 0.93 <= np.mean(np.equal(lows, 0)) <= 0.985


def test_large_samples_get_the_textbook_limits():
    p, groups = np.r_[np.arange(4000) < 2000, np.arange(8000) < 2400], np.repeat([0, 1], [4000, 8000])
    result = audit(None, p, sensitive=groups, reference=1)
    margin = 1.96 * np.sqrt(0.25 / 4000 + 0.21 / 8000)
    for found in (result["statistical_parity"], result["statistical_parity"].against_reference[0]):
        assert found.interval == pytest.approx((0.2 - margin, 0.2 + margin), abs=3e-4)
    textbook = stats.contingency.relative_risk(2400, 8000, 2000, 4000).confidence_interval()
    assert result["disparate_impact"].interval == pytest.approx(textbook, abs=1e-3)


def test_twenty_groups_cost_less_than_half_again_the_width_of_one_known_pair(rng):
    cells = coverage.cell_probabilities(20, "middling", "two ends")
    ends = cells[[0, -1], :, 1].sum(axis=-1)
    _, widths = coverage.plain_case(20, "1,000", "middling", "two ends", 50, rng)["statistical_parity"]
    assert widths.mean() < 1.5 * 2 * 1.96 * np.sqrt((ends * (1 - ends)).sum() / 1000)


@pytest.mark.parametrize("trial", [coverage.score_trial, coverage.conditional_trial])
def test_scores_and_conditional_parity_cover_the_truth(trial, rng):
    shares = coverage.coverage_of(trial, 400, 2, 40, 1, 0.5, rng)
    assert min(shares.values()) >= 0.93


@pytest.mark.parametrize("seed", range(5))
def test_many_groups_get_the_limits_of_all_their_pairs(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(80), rng.integers(30, 600, 80) if seed else 40)
    y, p = rng.integers(2 + seed % 2, size=(2, len(groups)))
    pruned = audit(y, p, sensitive=groups)
    monkeypatch.setattr(estimates, "_ALL_PAIRS_UP_TO", 80)
    assert pruned.to_dict() == audit(y, p, sensitive=groups).to_dict()
