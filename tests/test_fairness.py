"""The audit's values, against fairlearn, AIF360, scikit-learn and brute force."""

import json
import math
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import sklearn as scikit_learn
from sklearn import metrics as sklearn
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV, cross_validate
from sklearn.pipeline import Pipeline

from gnnfair import InputError
from gnnfair.fairness import audit, scorer
from gnnfair.fairness.metrics import metric_names
from gnnfair.fairness.performance import performance


def sample(seed, n_classes, n_groups, n=3000):
    rng = np.random.default_rng(seed)
    y, groups = rng.integers(n_classes, size=n), rng.integers(n_groups, size=n)
    is_right = rng.random(n) < rng.uniform(0.3, 0.7, n_groups)[groups]
    return y, np.where(is_right, y, rng.integers(n_classes, size=n)), groups


def gaps(result):
    return {name: gap.gap for name, gap in result.gaps.items()}


def limits(result):
    return np.array([gap.interval for gap in result.gaps.values()])


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(("n_groups", "positive"), [(2, 1), (2, 0), (5, 1)])
def test_binary_gaps_agree_with_fairlearn(is_weighted, n_groups, positive):
    fairlearn = pytest.importorskip("fairlearn.metrics")
    y, p, groups = sample(n_groups, 2, n_groups)
    weights = np.random.default_rng(0).lognormal(size=len(y)) if is_weighted else None
    result = audit(y, p, sensitive=groups, positive_class=positive, sample_weight=weights)
    rows = {"y_true": (y == positive) * 1, "y_pred": (p == positive) * 1, "sensitive_features": groups}
    rates = {
        "selection_rate": fairlearn.selection_rate,
        "tpr": fairlearn.true_positive_rate,
        "fpr": fairlearn.false_positive_rate,
        "fnr": fairlearn.false_negative_rate,
        "precision": sklearn.precision_score,
        "accuracy": sklearn.accuracy_score,
    }
    weighted = {name: {"sample_weight": weights} for name in rates}
    theirs = fairlearn.MetricFrame(metrics=rates, sample_params=weighted, **rows).by_group[list(rates)]
    selected, tpr, fpr, fnr, precision, accuracy = theirs.to_numpy().T
    assert gaps(result) == pytest.approx(
        {
            "statistical_parity": np.ptp(selected),
            "equal_opportunity": np.ptp(tpr),
            "overall_accuracy_equality": np.ptp(tpr + 1 - fpr),
            "treatment_equality": np.ptp(fpr / fnr),
            "treatment_equality_min": min(np.ptp(fpr / fnr), np.ptp(fnr / fpr)),
            "equalized_odds": fairlearn.equalized_odds_difference(**rows, sample_weight=weights),
            "fpr_parity": np.ptp(fpr),
            "fnr_parity": np.ptp(fnr),
            "predictive_parity": np.ptp(precision),
            "accuracy_parity": np.ptp(accuracy),
            "disparate_impact": fairlearn.demographic_parity_ratio(**rows, sample_weight=weights),
        }
    )
    np.testing.assert_allclose(result.by_group[list(rates)], theirs)
    assert result["equal_opportunity"].lowest == tpr.argmin()


def test_contrasts_with_a_reference_agree_with_aif360():
    aif360 = pytest.importorskip("aif360.sklearn.metrics")
    y, p, groups = sample(0, 2, 2)
    result, rows = audit(y, p, sensitive=groups, reference=1), (pd.Series(y, index=groups), p)
    theirs = {
        "statistical_parity": aif360.statistical_parity_difference,
        "equal_opportunity": aif360.equal_opportunity_difference,
        "disparate_impact": aif360.disparate_impact_ratio,
    }
    for name, metric in theirs.items():
        assert result[name].against_reference[0].value == pytest.approx(metric(*rows, priv_group=1))


@pytest.mark.parametrize("seed", range(3))
def test_several_classes_agree_with_brute_force(seed):
    y, p, groups = sample(seed, 4, 3)

    def table(value):
        return np.array(
            [[value(y[groups == g] == m, p[groups == g] == m) for g in range(3)] for m in range(4)]
        )

    recall = table(lambda is_true, is_said: is_said[is_true].mean())
    ratio = table(lambda is_true, is_said: is_said[~is_true].mean()) / (1 - recall)
    result = audit(y, p, sensitive=groups)
    assert result["statistical_parity"].gap == pytest.approx(
        np.ptp(table(lambda _, s: s.mean()), axis=1).max()
    )
    assert result["equal_opportunity"].gap == pytest.approx(np.ptp(recall, axis=1).max())
    assert result["equal_opportunity"].of_class == np.ptp(recall, axis=1).argmax()
    assert result["overall_accuracy_equality"].gap == pytest.approx(np.ptp(recall.sum(0)))
    assert result["treatment_equality"].gap == pytest.approx(np.ptp(ratio, axis=1).max())
    assert result.by_group.loc[(2, 1), "tpr"] == pytest.approx(recall[1, 2])


def test_one_of_several_classes_can_be_the_positive_one():
    y, p, groups = sample(0, 4, 3)
    named, binary = audit(y, p, sensitive=groups, positive_class=2), audit(y == 2, p == 2, sensitive=groups)
    for name in ("statistical_parity", "equalized_odds", "predictive_parity", "disparate_impact"):
        assert (named[name].gap, named[name].interval) == (binary[name].gap, binary[name].interval)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_auc_and_calibration_agree_with_scikit_learn_and_pandas(n_classes, is_weighted):
    (y, p, groups), rng = sample(1, n_classes, 3), np.random.default_rng(0)
    scores = np.eye(n_classes)[p] + rng.integers(1, 5, (len(y), n_classes))  # many ties
    scores /= scores.sum(axis=1, keepdims=True)
    weights = rng.lognormal(size=len(y)) if is_weighted else np.ones(len(y))
    result = audit(y, y_score=scores, sensitive=groups, sample_weight=weights if is_weighted else None)
    aucs, errors, eces = [], [], []
    for group in range(3):
        for m in range(3) if n_classes == 3 else [1]:
            is_m, score, weight = (
                (y == m)[groups == group],
                scores[groups == group, m],
                weights[groups == group],
            )
            aucs.append(sklearn.roc_auc_score(is_m, score, sample_weight=weight))
            errors.append(np.average(score - is_m, weights=weight))
            by_bin = pd.Series(weight * (score - is_m)).groupby(np.floor(score * 10)).sum()
            eces.append(by_bin.abs().sum() / weight.sum())
    columns = ["auc", "over_prediction", "calibration_error"]
    np.testing.assert_allclose(result.by_group[columns].T, [aucs, errors, eces])
    assert result["auc_parity"].gap == pytest.approx(np.ptp(np.reshape(aucs, (3, -1)), axis=0).max())
    assert result["calibration_parity"].gap == pytest.approx(
        np.ptp(np.reshape(errors, (3, -1)), axis=0).max()
    )
    curve = result.calibration.query("group == 0 and `class` == 1")
    mean_score = np.average(scores[groups == 0, 1], weights=weights[groups == 0])
    assert np.average(curve.mean_score, weights=curve["size"]) == pytest.approx(mean_score)


def test_columns_of_scores_are_matched_to_classes_by_name():
    scores = pd.DataFrame(
        {"score_c": [0.8, 0.1, 0.1], "score_a": [0.1, 0.8, 0.1], "score_b": [0.1, 0.1, 0.8]}
    )
    assert audit(list("cab"), y_score=scores, sensitive=list("xxy")).by_group.accuracy.eq(1).all()


def test_scores_on_another_scale_need_a_threshold_and_have_no_calibration():
    rows = {"y_true": [1, 0, 1, 0], "y_score": [9, 2, 7, 5], "sensitive": list("aabb")}
    with pytest.raises(InputError, match="no probabilities"):
        audit(**rows)
    result = audit(**rows, threshold=5)
    assert result.by_group.selection_rate.tolist() == [0.5, 1]
    assert result["auc_parity"].gap == 0
    assert result["calibration_parity"].reason == "the scores are not probabilities"


def test_counts_as_weights_repeat_rows_and_sampling_weights_have_no_scale():
    (y, p, groups), rng = sample(0, 2, 3, n=300), np.random.default_rng(0)
    counts, scores = rng.integers(4, size=300), rng.random(300).round(1)

    def weighted(weights, **options):
        return audit(y, p, y_score=scores, sensitive=groups, sample_weight=weights, **options)

    y2, p2, groups2, scores2 = (np.repeat(column, counts) for column in (y, p, groups, scores))
    for one, other in [
        (weighted(counts, weights_are_counts=True), audit(y2, p2, y_score=scores2, sensitive=groups2)),
        (weighted(counts), weighted(counts * 1e-3)),
        (weighted(np.full(300, 7.3)), weighted(None)),
    ]:
        assert gaps(one) == pytest.approx(gaps(other))
        np.testing.assert_allclose(limits(one), limits(other), atol=1e-9)


def test_rounding_in_weights_does_not_define_an_undefined_rate():
    result = audit(
        [1, 0, 1, 1, 1], [1, 0, 1, 0, 1], sensitive=list("aabbb"), sample_weight=[1, 1, 0.1, 0.2, 0.3]
    )
    assert result["fpr_parity"].reason == "group b has no row outside class 1"


def test_intersections_and_small_groups():
    words, frame = ["yes", "yes", "no", "no", "no"], pd.DataFrame({"x": list("aabbb"), "y": [1, 1, 1, 1, 2]})
    for sensitive in (frame, frame.to_numpy(), frame.to_dict("list")):
        result = audit(words, words, sensitive=sensitive, reference="b & 1")
        assert result.by_group["size"].to_dict() == {("a", 1): 2, ("b", 1): 2, ("b", 2): 1}
    assert result.to_dict()["statistical_parity"]["against_reference"]["a & 1"]["value"] == 1
    large = audit(words, words, sensitive=frame, min_group_size=2)
    assert (large.groups, large.dropped_rows) == ([("a", 1), ("b", 1)], 1)


def test_who_is_worse_off():
    """Group a is selected more often, rightly and wrongly."""
    y, p = [1, 1, 1, 0, 0, 0] * 2, [1, 1, 0, 1, 1, 0, 1, 0, 0, 1, 0, 0]
    names = ["statistical_parity", "disparate_impact", "equal_opportunity", "fnr_parity", "fpr_parity"]
    names += ["treatment_equality", "treatment_equality_min"]
    for positive_is, expected in [(None, None), ("good", "b"), ("bad", "a")]:
        result = audit(y, p, sensitive=list("aaaaaabbbbbb"), positive_is=positive_is)
        assert {result[name].worse_off for name in names} == {expected}
        assert result["accuracy_parity"].worse_off is None


@pytest.mark.parametrize("seed", range(60))
def test_tiny_tables_give_a_sound_interval_or_a_reason(seed):
    rng = np.random.default_rng(seed)
    n, n_classes = rng.integers(4, 30), rng.integers(2, 4)
    y, p, groups = (
        rng.integers(n_classes, size=n),
        rng.integers(n_classes, size=n),
        np.arange(n) % rng.integers(2, 5),
    )
    rows = [
        y,
        p,
        groups,
        rng.dirichlet(np.ones(n_classes), n).round(1),
        rng.integers(1 - seed % 2, 4, n) + 0.0,
    ]

    def audited(y, p, groups, scores, weights):
        options = {
            "sample_weight": weights if seed % 3 else None,
            "classes": range(n_classes),
            "reference": 0,
        }
        with np.errstate(all="raise"):
            return audit(y, p, y_score=scores, sensitive=groups, **options)

    result, order = audited(*rows), rng.permutation(n)
    json.dumps(result.to_dict(), allow_nan=False)
    for gap in result.gaps.values():
        assert math.isnan(gap.gap) if gap.reason else 0 <= gap.interval[0] <= gap.gap <= gap.interval[1]
    assert gaps(audited(*(column[order] for column in rows))) == pytest.approx(gaps(result), nan_ok=True)


def test_rare_positives_alone_are_no_collapse():
    y = np.arange(1000) < 8
    assert not audit(y, y, sensitive=np.arange(1000) % 2).collapsed
    assert audit(y, y * 0, sensitive=np.arange(1000) % 2).collapsed


@pytest.fixture(scope="module")
def learnable():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=600), "sex": rng.integers(2, size=600)})
    return table, (table.x + table.sex + rng.normal(size=600) > 0.5) * 1


@pytest.mark.parametrize("metric", metric_names())
def test_every_metric_is_a_scorer(metric, learnable):
    table, y = learnable
    model = LogisticRegression().fit(table, y)
    gap = audit(y, model.predict(table), y_score=model.predict_proba(table)[:, 1], sensitive=table.sex)[
        metric
    ].gap
    assert scorer(metric, column="sex")(model, table, y) == (gap if metric == "disparate_impact" else -gap)


def test_a_scorer_takes_routed_groups(learnable):
    table, y = learnable
    by_column = cross_validate(LogisticRegression(), table, y, scoring=scorer("equalized_odds", column="sex"))
    with scikit_learn.config_context(enable_metadata_routing=True):
        scoring = {"score": scorer("equalized_odds"), "accuracy": "accuracy"}
        routed = cross_validate(
            LogisticRegression(), table, y, scoring=scoring, params={"sensitive": table.sex}
        )
    assert routed["test_score"].tolist() == by_column["test_score"].tolist()


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_a_scorer_takes_the_estimators_positive_class(is_wrapped, learnable):
    table, y = learnable
    model = LogisticRegression().fit(table, y)
    model.pos_label = 0
    model = Pipeline([("model", model)]) if is_wrapped else model
    gaps = [
        audit(y, model.predict(table), sensitive=table.sex, positive_class=m)["fpr_parity"].gap
        for m in (0, 1)
    ]
    assert -scorer("fpr-parity", column="sex")(model, table, y) == gaps[0] != gaps[1]
    assert -scorer("fpr_parity", column="sex", positive_class=1)(model, table, y) == gaps[1]


def test_a_weighted_search_on_several_metrics_weighs_the_gap(learnable):
    (table, y), weights = learnable, np.random.default_rng(0).lognormal(size=600)
    scoring, halves = (
        {"gap": scorer("equalized_odds", column="sex"), "accuracy": "accuracy"},
        np.split(np.arange(600), 2),
    )
    search = GridSearchCV(LogisticRegression(), {"C": [1]}, scoring=scoring, refit=False, cv=[halves])
    search.fit(table, y, sample_weight=weights)
    decided = LogisticRegression().fit(table[:300], y[:300], weights[:300]).predict(table[300:])
    result = audit(y[300:], decided, sensitive=table.sex[300:], sample_weight=weights[300:])
    assert search.cv_results_["mean_test_gap"][0] == pytest.approx(-result["equalized_odds"].gap)


def test_a_threshold_is_tuned_to_a_small_gap_and_not_to_one_answer(learnable):
    table, y = learnable
    options = {
        "estimator": LogisticRegression().fit(table, y),
        "cv": "prefit",
        "refit": False,
        "thresholds": 20,
    }
    with scikit_learn.config_context(enable_metadata_routing=True):
        tuned = TunedThresholdClassifierCV(scoring=scorer("statistical_parity"), **options)
        result = audit(y, tuned.fit(table, y, sensitive=table.sex).predict(table), sensitive=table.sex)
    assert not result.collapsed
    assert tuned.best_score_ == pytest.approx(-result["statistical_parity"].gap)
    assert tuned.best_score_ > scorer("statistical_parity", column="sex")(options["estimator"], table, y)
    with pytest.raises(InputError, match="does not show X"):
        TunedThresholdClassifierCV(scoring=scorer("statistical_parity", column="sex"), **options).fit(
            table, y
        )


def test_a_collapsed_model_is_never_ranked_best(learnable):
    models = {"model": [DummyClassifier(), LogisticRegression()]}
    search = GridSearchCV(
        Pipeline([("model", DummyClassifier())]), models, scoring=scorer("statistical_parity", column="sex")
    )
    with pytest.warns(UserWarning, match="non-finite"):
        assert search.fit(*learnable).best_index_ == 1


@pytest.mark.parametrize("n_classes", [2, 4])
def test_performance_agrees_with_scikit_learn(n_classes):
    y, p, _ = sample(0, n_classes, 2)
    scores = np.eye(n_classes)[p] + np.random.default_rng(0).integers(1, 4, (len(y), n_classes))  # many ties
    scores /= scores.sum(axis=1, keepdims=True)
    result = performance(y, p, scores)
    assert [result[name] for name in ("accuracy", "balanced_accuracy", "macro_f1", "auc")] == pytest.approx(
        [
            sklearn.accuracy_score(y, p),
            sklearn.balanced_accuracy_score(y, p),
            sklearn.f1_score(y, p, average="macro"),
            sklearn.roc_auc_score(y, scores if n_classes > 2 else scores[:, 1], multi_class="ovr"),
        ]
    )
    assert not result["collapsed"]
    assert performance(y, p * 0, scores)["collapsed"]
    assert performance(y * 0, p, scores)["auc"] is None


def test_an_audit_and_help_import_no_torch_numba_or_scikit_learn(tmp_path):
    (tmp_path / "t.csv").write_text("p,g\n1,a\n0,b\n")
    code = f"""if True:
        import sys, gnnfair.fairness, gnnfair.cli
        gnnfair.cli.main(['train', '--help'])
        gnnfair.cli.main(['audit', {str(tmp_path / "t.csv")!r}, '--prediction', 'p', '--sens-attr', 'g'])
        sys.exit(' '.join({{'torch', 'numba', 'sklearn'}} & set(sys.modules)) or 0)"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
