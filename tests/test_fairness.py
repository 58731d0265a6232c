import math
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fairlearn
from scipy import stats
from sklearn import metrics as sklearn

from gnnfair import InputError
from gnnfair.fairness import audit, rates
from gnnfair.fairness.performance import performance


def sample(seed, n_classes, n_groups, n=3000):
    rng = np.random.default_rng(seed)
    y, groups = rng.integers(n_classes, size=n), rng.integers(n_groups, size=n)
    is_right = rng.random(n) < rng.uniform(0.3, 0.7, n_groups)[groups]
    return y, np.where(is_right, y, rng.integers(n_classes, size=n)), groups


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("n_groups", "positive"), [(2, 1), (2, 0), (5, 1)])
def test_binary_gaps_agree_with_fairlearn(seed, n_groups, positive):
    y, p, groups = sample(seed, 2, n_groups)
    result = audit(y, p, sensitive=groups, positive_class=positive)
    names = [
        "selection_rate",
        "true_positive_rate",
        "true_negative_rate",
        "false_positive_rate",
        "false_negative_rate",
    ]
    frame = fairlearn.MetricFrame(
        metrics={name: getattr(fairlearn, name) for name in names},
        y_true=(y == positive) * 1,
        y_pred=(p == positive) * 1,
        sensitive_features=groups,
    )
    selected, tpr, tnr, fpr, fnr = frame.by_group[names].to_numpy().T
    assert {name: gap.gap for name, gap in result.gaps.items()} == pytest.approx(
        {
            "statistical_parity": np.ptp(selected),
            "equal_opportunity": np.ptp(tpr),
            "overall_accuracy_equality": np.ptp(tpr + tnr),
            "treatment_equality": np.ptp(fpr / fnr),
            "treatment_equality_min": min(np.ptp(fpr / fnr), np.ptp(fnr / fpr)),
        }
    )
    np.testing.assert_allclose(
        result.by_group[["selection_rate", "tpr", "fpr", "fnr"]].T, [selected, tpr, fpr, fnr]
    )
    assert result["equal_opportunity"].lowest == tpr.argmin()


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


def test_wilson_limits_agree_with_scipy():
    for hits, n in [(0, 10), (3, 10), (10, 10), (81, 263)]:
        ours = rates.rate(np.array(hits), np.array(n - hits), stats.norm.ppf(0.975))
        assert (ours.low, ours.high) == pytest.approx(stats.binomtest(hits, n).proportion_ci(method="wilson"))


@pytest.mark.parametrize(("n_groups", "size"), [(2, 60), (2, 500), (5, 100)])
@pytest.mark.parametrize("spread", [0.0, 0.2])
def test_intervals_cover_the_true_gap(n_groups, size, spread):
    rng, tpr, fpr = np.random.default_rng(0), np.linspace(0.7, 0.7 - spread, n_groups), 0.3
    truth = {
        "statistical_parity": spread / 2,
        "equal_opportunity": spread,
        "overall_accuracy_equality": spread,
        "treatment_equality": np.ptp(fpr / (1 - tpr)),
        "treatment_equality_min": min(np.ptp(fpr / (1 - tpr)), np.ptp((1 - tpr) / fpr)),
    }
    groups, covered = np.repeat(np.arange(n_groups), size), []
    for _ in range(400):
        y = rng.random(len(groups)) < 0.5
        result = audit(y, rng.random(len(y)) < np.where(y, tpr[groups], fpr), sensitive=groups)
        covered.append(
            [result[name].interval[0] <= gap <= result[name].interval[1] for name, gap in truth.items()]
        )
    assert np.mean(covered, axis=0).min() >= 0.92


def test_an_undefined_rate_never_reads_as_fair():
    result = audit([1, 0, 0, 0], [1, 0, 0, 0], sensitive=list("aabb"))
    assert math.isnan(result["equal_opportunity"].gap)
    assert result["equal_opportunity"].to_dict() == {
        "gap": None,
        "interval": None,
        "reason": "group b has no row of class 1",
    }
    assert result["statistical_parity"].gap == 0.5


def test_text_labels_categoricals_and_intersections():
    words = ["yes", "yes", "no", "no"]
    result = audit(words, words, sensitive=pd.Categorical(list("aabb"), categories=list("abc")))
    assert (result.positive_class, result["statistical_parity"].gap) == ("yes", 1)
    both = audit(words, words, sensitive=pd.DataFrame({"x": list("aabb"), "y": [1, 2, 1, 1]}))
    assert both.by_group["size"].to_dict() == {("a", 1): 1, ("a", 2): 1, ("b", 1): 2}


@pytest.mark.parametrize("container", [list, pd.Series, pd.DataFrame])
def test_missing_groups_have_one_policy(container):
    groups = container(["a", "a", None, "b"])
    with pytest.raises(InputError, match="missing in 1 of 4 rows"):
        audit([1, 0, 1, 0], [1, 1, 0, 0], sensitive=groups)
    assert audit([1, 0, 1, 0], [1, 1, 0, 0], sensitive=groups, missing_groups="drop").dropped_rows == 1


@pytest.mark.parametrize(
    ("p", "groups", "message"),
    [
        ([0.9, 0.8, 0.2, 0.1], list("aabb"), "threshold"),
        ([1, 1, 0, 0], list("aaaa"), "nothing to compare"),
        ([1, 1, 0], list("aabb"), "differ in length"),
        (["1", "1", "0", "0"], list("aabb"), "mix text and numbers"),
        ([1, None, 0, 0], list("aabb"), "missing in 1"),
        (pd.Series([1, 1, 0, 0]), pd.Series(list("abab"), index=[0, 2, 1, 3]), "different indexes"),
    ],
)
def test_bad_input_is_refused(p, groups, message):
    with pytest.raises(InputError, match=message):
        audit([1, 0, 1, 0], p, sensitive=groups)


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


def test_neither_fairness_nor_help_imports_torch():
    code = "import sys, gnnfair.fairness, gnnfair.cli; gnnfair.cli.main(['train', '--help'])"
    code += "; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0
