"""A study's intervals, comparisons and findings."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import f1_score, roc_auc_score

from benchmarks import study_errors
from gnnfair import fairness, keyed
from gnnfair.analysis.studies import left_out_values, pooled_audits, stratum_errors
from gnnfair.analysis.study_statistics import BLOCKS, Figure, holm, mean_of
from gnnfair.fairness.metrics import metric_names
from gnnfair.runs.predictions import Predictions


@pytest.mark.parametrize("seed", range(3))
def test_resplit_seeds_get_the_t_test_with_a_wider_error(seed):
    values = np.random.default_rng(seed).normal(0.5, size=5 + 10 * seed)
    figures = [Figure(value, 0.0) for value in (*values, np.nan)]
    plain, found = stats.ttest_1samp(values, 0), mean_of(figures)
    assert (found.low, found.high, found.p) == pytest.approx((*plain.confidence_interval(), plain.pvalue))
    assert (found.n, found.sd) == (len(values), pytest.approx(values.std(ddof=1)))
    shared = mean_of([Figure(value, 0.1) for value in values])
    assert shared.high - shared.low == pytest.approx((found.high - found.low) * (1 + len(values) / 8) ** 0.5)


@pytest.mark.parametrize("seeds", [2, 100])
def test_on_a_fixed_split_the_users_error_does_not_shrink_with_seeds(seeds):
    users = np.random.default_rng(0).normal(0.2, size=BLOCKS)
    figure = Figure(users.mean(), 0.1, (users.sum() - users) / (BLOCKS - 1))
    t = stats.ttest_1samp(users, 0).statistic / 1.25**0.5
    assert mean_of([figure] * seeds).p == pytest.approx(2 * stats.t.sf(abs(t), BLOCKS - 1))


def test_equal_differences_prove_no_more_than_their_signs():
    assert mean_of([Figure(0, 0.1)] * 5).p == 1
    assert mean_of([Figure(1 / 32, 0.1)] * 3).p == stats.binomtest(3, 3).pvalue


def test_holm_rejects_what_its_stepwise_rule_does():
    for p in np.random.default_rng(0).random((200, 6)) ** 4:
        rejected = set()
        for rank, position in enumerate(np.argsort(p)):
            if p[position] > 0.05 / (len(p) - rank):
                break
            rejected.add(position)
        assert set(np.flatnonzero(holm(p) <= 0.05)) == rejected
    np.testing.assert_allclose(holm(np.array([np.nan, 0.01])), [np.nan, 0.02])


def predictions(n_rows, positive=1, lift=0.0):
    rng = np.random.default_rng(0)
    labels, groups = rng.integers(2, size=n_rows), rng.choice(["a", "b", "c"], n_rows)
    groups[:2] = "tiny"
    scores = (0.3 * (labels == positive) + 0.7 * rng.random(n_rows) + lift * (groups == "a")).clip(0, 1)
    return Predictions(
        classes=["no", "yes"],
        positive=positive,
        attributes=pd.DataFrame({"g": groups}),
        sensitive=["g"],
        ids=pd.Series(np.arange(n_rows)),
        splits=np.full(n_rows, 2),
        labels=labels,
        decisions=np.where(scores >= 0.5, positive, 1 - positive),
        scores=scores[:, None],
    )


@pytest.mark.parametrize("positive", [0, 1])
def test_the_jackknife_gives_what_an_audit_without_each_block_does(positive):
    def f1(y_true, y_pred):
        return np.mean(y_true[y_pred == "yes"] == "yes")

    table = predictions(600, positive)
    found = left_out_values(table, ["auc_parity", "calibration_parity"], {"f1": f1})
    rows = table.take(
        keyed.keys(pd.Index(table.ids), seed=0, purpose="jackknife").argsort().argsort() % BLOCKS != 7
    )
    audit = fairness.audit(
        rows.y_true,
        rows.y_pred,
        y_score=rows.y_score,
        sensitive=rows.attributes["g"],
        metrics=[f1],
        **rows.coding,
    )
    for name in set(metric_names()) - {"overall_accuracy_equality"} | {"f1"}:
        assert found[name, "g", None][7] == pytest.approx(audit[name].gap), name
    assert found["f1", "g", "b"][7] == pytest.approx(audit["f1"].by_group["b"])
    assert found["macro_f1", None, None][7] == pytest.approx(
        f1_score(rows.labels, rows.decisions, average="macro")
    )
    assert found["auc", None, None][7] == pytest.approx(roc_auc_score(rows.labels == positive, rows.y_score))


def test_testing_the_same_users_again_adds_no_certainty_and_more_rows_cost_some():
    table = predictions(900, lift=0.2)
    once, again, among_many = (
        next(pooled_audits(0, [table] * seeds, {}, n_variants=rows)).findings[0]
        for seeds, rows in ((1, 1), (30, 1), (30, 100))
    )
    assert (again.against, again.gap) == ("a", pytest.approx(once.gap))
    assert again.interval == pytest.approx(once.interval, abs=0.01)
    assert among_many.interval[0] < again.interval[0] - 0.01


@pytest.mark.parametrize("design", study_errors.DESIGNS)
def test_a_study_seldom_finds_what_is_not_there_and_often_what_is(design):
    equal = study_errors.rates(study_errors.memorising, design, 100, are_equal=True, seeds=[30]).iloc[0]
    assert equal["plain t test"] > 0.25
    assert (equal[["accuracy", "parity gap", "finding"]] <= 0.08).all()
    unequal = study_errors.rates(study_errors.stable, design, 20, are_equal=False, seeds=[30]).iloc[0]
    assert (unequal[["accuracy", "finding"]] >= (0.2 if design == "fixed" else 0.8)).all()


def stratified_run(labels, groups, decisions, seed):
    """A tenth of each pair of label and group is tested."""
    rng, splits = np.random.default_rng(seed), np.zeros(len(labels), int)
    for stratum in range(4):
        members = np.flatnonzero(2 * labels + groups == stratum)
        splits[rng.choice(members, round(len(members) / 10), replace=False)] = 2
    attributes = pd.DataFrame({"g": groups})
    return Predictions(
        classes=[0, 1],
        positive=1,
        attributes=attributes,
        sensitive=["g"],
        splits=splits,
        labels=labels,
        decisions=decisions,
    )


def test_stratified_seeds_allow_for_the_luck_of_the_class_shares():
    labels, groups = (np.random.default_rng(0).random((2, 4000)) < [[0.3], [0.5]]).astype(int)

    def variances(decisions):
        errors = stratum_errors(stratified_run(labels, groups, decisions, 0))
        return {key.metric: np.sum(terms**2) for key, terms in errors.items()}

    assert variances(0 * labels)["accuracy"] == pytest.approx(labels.var() / 4000, rel=0.02)
    perfect, parts = variances(labels), [labels[groups == one] for one in (0, 1)]
    assert perfect["statistical_parity"] == pytest.approx(
        sum(one.var() / len(one) for one in parts), rel=0.02
    )
    assert perfect["accuracy"] == perfect["equal_opportunity"] == 0


def test_equal_models_that_favour_opposite_classes_are_not_told_apart():
    rng, told_apart = np.random.default_rng(0), []
    for _ in range(40):
        labels, groups = rng.integers(2, size=(2, 1000))
        scores, differences = rng.normal(labels - 0.5), []
        for seed in range(6):
            figures = []
            for cut in (-2.5, 2.5):
                run = stratified_run(labels, groups, (scores > cut).astype(int), seed)
                errors = next(terms for key, terms in stratum_errors(run).items() if key.metric == "accuracy")
                test = run.split("test")
                figures.append(Figure(np.mean(test.labels == test.decisions), 1 / 8, by_stratum=errors))
            differences.append(figures[1] - figures[0])
        without = [Figure(one.value, one.test_ratio) for one in differences]
        told_apart.append([mean_of(some).p <= 0.05 for some in (differences, without)])
    with_shares, without_shares = np.mean(told_apart, axis=0)
    assert with_shares <= 0.05
    assert without_shares > 0.25
