"""One threshold a group, against brute force."""

import itertools

import numpy as np
import pandas as pd
import pytest

from gnnfair.fairness import RandomizedPostProcessor
from gnnfair.fairness.counts import Counts
from tests.test_postprocessor import CONSTRAINTS, rate_weights, sample


def brute_force(constraint, s, y, g, w, tolerance):
    """Return the best accuracy of useful thresholds within the tolerance, or None."""
    weights = rate_weights(constraint, y, g, w)
    options = [(s >= np.append(np.unique(s[g == one]), np.inf)[:, None]) & (g == one) for one in np.unique(g)]
    picks = np.array(list(itertools.product(*(range(len(own)) for own in options)))).T
    rates = [(own @ weights[:, one].T)[picks[one]] for one, own in enumerate(options)]
    by_label = np.eye(2)[y] * w[:, None]
    accepted = sum((own @ by_label)[pick] for own, pick in zip(options, picks, strict=True))
    tables = np.stack([by_label.sum(axis=0) - accepted, accepted], axis=-1) / w.sum()
    accuracy = np.einsum("nll->n", tables)
    is_fit = np.ptp(rates, axis=0).max(axis=1) <= tolerance + 1e-10
    is_fit &= accuracy > by_label.sum(axis=0).max() / w.sum() + 1e-9
    for one in np.flatnonzero(is_fit)[np.argsort(-accuracy[is_fit])]:
        if not Counts.of(tables[[one]] * w.sum(), [0, 1]).is_collapsed():
            return accuracy[one]
    return None


@pytest.mark.parametrize("groups", [2, 3])
@pytest.mark.parametrize("constraint", CONSTRAINTS)
def test_thresholds_meet_a_tolerance_that_useful_ones_can(constraint, groups):
    feasible = 0
    for seed in range(24):
        s, y, g = sample(seed, rows=300 if groups == 2 else 75, groups=groups)
        w = np.random.default_rng(seed).lognormal(size=len(s)) if seed % 3 == 0 else np.ones(len(s))
        tolerance = [0.01, 0.03, 0.1][seed // 8]
        rule = RandomizedPostProcessor(constraint, tolerance=tolerance, deterministic=True)
        rule.fit(s, y, sensitive=g, sample_weight=w)
        if (best := brute_force(constraint, s, y, g, w, tolerance)) is not None:
            feasible += 1
            assert rule.gap_ <= tolerance + 1e-9
            assert not rule.collapsed_
            assert rule.accuracy_ == pytest.approx(best, abs=1e-9)
    assert feasible > 3


@pytest.mark.parametrize(
    ("data", "tolerance", "feasible"), [("adult", 0.03, 0.8461), ("compas", 0.01, 0.6518)]
)
def test_thresholds_meet_the_tolerance_on_real_scores(shared, data, tolerance, feasible):
    table = pd.read_csv(shared / f"data/tables/{data}_lp.csv").query("split == 'train'")
    rule = RandomizedPostProcessor(tolerance=tolerance, deterministic=True)
    rule.fit(table.score, table.y, sensitive=table.group)
    assert rule.gap_ <= tolerance
    assert round(rule.accuracy_, 4) >= feasible


def test_one_answer_for_everyone_is_no_way_to_meet_it(notes):
    s, y = np.tile([1, 0, 1, 1, 1, 0, 0, 0], 50), np.tile([1, 0, 1, 1, 0, 1, 0, 0], 50)
    rule = RandomizedPostProcessor(tolerance=0.01, deterministic=True)
    rule.fit(s, y, sensitive=list("aabbbbbb") * 50)
    assert not rule.collapsed_
    assert "over the tolerance" in notes.text
