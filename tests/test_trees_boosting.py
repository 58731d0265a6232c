"""Fair LightGBM: its derivatives, its likeness to LightGBM, and what `fair_param` does."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.special import expit, huber

from gnnfair import InputError
from gnnfair.models.trees import BoostingRows, BoostingSettings, Ensemble, FairLGBM, boost
from gnnfair.models.trees.loss import FairLoss
from tests.test_trees import mixed_rows, rates

lightgbm = pytest.importorskip("lightgbm")


@pytest.mark.parametrize(
    ("fair_param", "n_groups", "rate", "is_faded"),
    [(0, 2, 0.1, None), (0.4, 2, 0.01, False), (1, 3, 0.01, False), (1, 3, 1, True)],
)
def test_the_derivatives_match_finite_differences(fair_param, n_groups, rate, is_faded):
    rng = np.random.default_rng(0)
    y, groups = rng.integers(2, size=90), rng.integers(n_groups, size=90)
    raw, weights = rng.normal(size=90) * 0.6 + groups / 3, np.where(y, 2.5, 1)
    settings = BoostingSettings(fair_param=fair_param, positive_weight=2.5, learning_rate=rate)
    loss = FairLoss((2 * groups + y).astype(np.uint8), settings)
    for earlier in (0 * raw, raw / 2):
        loss.derivatives(earlier)
    memory = loss.memory
    gradient, curvature = loss.derivatives(raw)
    negatives = np.array([(y == 0) & (groups == group) for group in range(n_groups)])
    shares, k, width = negatives.sum(axis=1) / negatives.sum(), loss.sharpness, loss.width

    def log_loss(z):
        return weights @ np.logaddexp(0, np.where(y, -z, z))

    def spread(z):
        fpr = negatives @ ((raw > 0) + expit(k * z) - expit(k * raw)) / negatives.sum(axis=1)
        return np.sqrt(shares @ (fpr - shares @ fpr + width * memory) ** 2)

    def fair_term(z):
        return negatives.sum() * 3 * fair_param / k * huber(width, spread(z)) / width

    steps = 1e-4 * np.eye(90)
    fit_slope, fair_slope = (
        np.array([(term(raw + step) - term(raw - step)) / 2e-4 for step in steps])
        for term in (log_loss, fair_term)
    )
    bend = np.array(
        [(log_loss(raw + step) - 2 * log_loss(raw) + log_loss(raw - step)) / 1e-8 for step in steps]
    )
    np.testing.assert_allclose(gradient, fit_slope + fair_slope, atol=1e-5)
    np.testing.assert_allclose(curvature, bend + abs(fair_slope), atol=1e-4)
    if fair_param:
        assert abs(fair_slope).max() > 0.02
        assert (spread(raw) < width) == is_faded


def test_at_zero_it_is_lightgbm():
    X, y, groups, _ = mixed_rows(0, 3000)
    options = {"n_estimators": 15, "num_leaves": 8, "reg_lambda": 2.0, "max_depth": 4, "n_jobs": 1}
    ours = FairLGBM(**options, class_weight={1: 2}).fit(X, y, sensitive=groups)
    theirs = lightgbm.LGBMClassifier(**options, scale_pos_weight=2, boost_from_average=False, verbosity=-1)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.fit(X, y).predict_proba(X), atol=1e-5)


@pytest.mark.parametrize(("n_groups", "rate"), [(2, 0.02), (2, 0.3), (4, 0.1)])
def test_the_gap_closes_and_does_not_reopen(n_groups, rate):
    X, y, groups, _ = mixed_rows(1, 6000, n_groups)
    X, gaps = np.column_stack([X, groups]), []
    rows = BoostingRows.of(X, y, groups)
    for fair_param in (0, 0.2, 0.7, 1):
        settings = BoostingSettings(fair_param=fair_param, learning_rate=rate, n_estimators=60, num_leaves=8)
        called = boost(rows, settings, threads=1).predict(X)
        gaps.append(np.ptp(rates("fpr_diff", y, called, groups)))
        assert (called == y).mean() > 0.64
    assert gaps[0] > gaps[1] > gaps[2]
    assert max(gaps[2:]) < gaps[0] / 5


def test_early_stopping_keeps_the_rounds_up_to_the_least_validation_loss():
    (X, y, groups, _), held_out = mixed_rows(2), mixed_rows(3)[:3]
    rows = BoostingRows.of(X, y, groups)
    stopped = boost(rows, BoostingSettings(patience=5), rows.validation(*held_out), threads=1)
    assert stopped.n_rounds == np.argmin(stopped.losses) + 1 == len(stopped.losses) - 5
    scores = stopped.score(held_out[0])
    assert min(stopped.losses) == pytest.approx(-np.log(np.where(held_out[1], scores, 1 - scores)).mean())
    short = boost(rows, BoostingSettings(n_estimators=stopped.n_rounds), threads=1)
    np.testing.assert_array_equal(Ensemble.from_data(stopped.to_data()).raw(X), short.raw(X))


def test_fits_that_share_their_bins_do_not_disturb_each_other():
    X, y, groups, is_category = mixed_rows(4, 2000, wide=False)
    rows = BoostingRows.of(X, y, groups, is_category=is_category)
    tried = [
        BoostingSettings(n_estimators=5, min_child_samples=least, fair_param=0.5, colsample_bytree=0.7)
        for least in (900, 0, 20)
    ]
    with ThreadPoolExecutor(2) as pool:
        shared = list(pool.map(lambda settings: boost(rows, settings, threads=1).raw(X), tried))
    for settings, raw in zip(tried, shared, strict=True):
        alone = boost(BoostingRows.of(X, y, groups, is_category=is_category), settings, threads=1)
        np.testing.assert_array_equal(alone.raw(X), raw)


def test_constant_features_are_refused():
    with pytest.raises(InputError, match="nothing to split"):
        FairLGBM().fit(np.zeros((50, 2)), [0, 1] * 25)


def test_a_damaged_ensemble_never_reaches_lightgbm():
    X, y, _, _ = mixed_rows(5)
    data = FairLGBM(n_estimators=3).fit(X, y).to_data()
    data["model"]["lightgbm"] = data["model"]["lightgbm"][:900]
    with pytest.raises(InputError, match="damaged"):
        FairLGBM.from_data(data)
