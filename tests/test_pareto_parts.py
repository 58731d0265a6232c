import numpy as np
import pytest
from pymoo.indicators.gd import GD
from pymoo.indicators.igd import IGD
from pymoo.indicators.spacing import SpacingIndicator
from sklearn import metrics
from sklearn.model_selection import train_test_split

from gnnfair import InputError, fairness
from gnnfair.fairness.metrics import metric_names
from gnnfair.sweeps.search import indicators
from gnnfair.sweeps.search.objectives import ERRORS, EvaluationSet, ModelScores, read_objectives
from gnnfair.sweeps.search.problem import quarters
from gnnfair.sweeps.search.space import Space, read_space


@pytest.mark.parametrize(("n_classes", "n_groups"), [(2, 2), (2, 4), (3, 3)])
def test_objectives_are_an_audits_gaps_and_scikit_learns_scores(n_classes, n_groups):
    rng = np.random.default_rng(n_groups)
    labels, groups = rng.integers(n_classes, size=600), rng.integers(n_groups + 1, size=600)
    scores = rng.dirichlet(np.ones(n_classes), 600) * 0.8 + 0.2 * np.eye(n_classes)[labels]
    guess, evaluated = (
        scores.argmax(axis=1),
        EvaluationSet(labels, groups, [*range(n_classes)], [*range(n_groups)]),
    )
    scored = ModelScores(evaluated, evaluated.confusion(guess), scores[:, evaluated.compared])
    known = np.where(groups < n_groups, groups, np.nan)
    audit = fairness.audit(labels, guess, y_score=scores, sensitive=known, missing_groups="drop")
    for metric in metric_names():
        name, found = read_objectives(["gmean", metric])[0][1], audit[metric]
        gap, *limits = (
            1 - np.array([found.gap, *found.interval]) if found.is_ratio else [found.gap, *found.interval]
        )
        assert scored.values([name]) == pytest.approx([gap])
        assert scored.interval(name) == pytest.approx(sorted(limits))
    assert 1 - scored.values(ERRORS) == pytest.approx(
        [
            metrics.recall_score(labels, guess, average=None).prod() ** (1 / n_classes),
            metrics.accuracy_score(labels, guess),
            metrics.balanced_accuracy_score(labels, guess),
            metrics.f1_score(labels, guess, average="macro"),
            metrics.roc_auc_score(labels, scores if n_classes > 2 else scores[:, 1], multi_class="ovr"),
        ]
    )
    many, names = np.stack([scored.confusion, evaluated.confusion(0 * guess)]), ["gmean_inv", "ppv_diff"]
    together = ModelScores(evaluated, many).values(names)
    assert together[0] == pytest.approx(scored.values(names))
    assert np.isnan(together[1, 1])


def test_indicators_agree_with_pymoo_and_with_counting():
    rng = np.random.default_rng(0)
    one, other = (indicators.reference_front([rng.random((60, 2)) * 0.7 + 0.1]) for _ in range(2))
    reference, found = indicators.reference_front([one, other]), indicators.compare({0: one, 1: other})[0]
    assert found["gd"] == pytest.approx(GD(reference)(one))
    assert found["igd"] == pytest.approx(IGD(reference)(one))
    assert found["spacing"] == pytest.approx(SpacingIndicator()(one) * np.sqrt(len(one) / (len(one) - 1)))
    assert found["error_ratio"] == np.mean([(other < point).all(axis=1).any() for point in one])
    assert found["hypervolume"] == pytest.approx(indicators.coverage(one, rng.random((100_000, 2))), abs=0.01)


def test_indicators_of_a_front_worked_by_hand():
    fronts = {"a": np.array([[0.1, 0.5], [0.4, 0.1]]), "b": np.array([[0.2, 0.6], [0.7, 0.0]])}
    found = indicators.compare(fronts)["a"]
    assert found["hypervolume"] == pytest.approx(0.9 * 0.5 + 0.6 * 0.4)
    assert found["maximum_spread"] == pytest.approx(0.5)
    assert found["overall_spread"] == pytest.approx(0.3 / 0.6 * 0.4 / 0.5)
    assert indicators.coverage(fronts["a"], fronts["b"]) == 0.5
    assert indicators.average_front(list(fronts.values())).tolist() == [[0.1, 0.6], [0.7, 0.0]]
    assert indicators.hypervolume(indicators.as_points(np.array([[0.1, np.nan]]))) == 0


@pytest.mark.parametrize("n_rows", [118, 649, 1000])
def test_a_table_is_split_as_in_the_thesis(n_rows):
    rest, test = train_test_split(np.arange(n_rows), test_size=0.25, random_state=103)
    expected = [*train_test_split(rest, test_size=0.25, random_state=103), test]
    assert [rows.tolist() for rows in quarters(np.arange(n_rows), seed=103).values()] == [
        *map(sorted, expected)
    ]


def test_children_stay_in_the_space_and_move_both_ways():
    space, rng = Space({"a": range(101), "b": "xy", "c": [0]}), np.random.default_rng(0)
    children = space.children(np.array([[50, 0, 0]]), np.zeros((2000, 2), int), rng)
    assert (children >= 0).all()
    assert (children.max(axis=0) <= [100, 1, 0]).all()
    assert np.mean(children[:, 0] < 50) == pytest.approx(np.mean(children[:, 0] > 50), abs=0.04)
    assert 0.1 < children[:, 1].mean() < 0.4


def test_a_space_is_read_from_text():
    assert read_space(["a=2:5", "b=none,3", "c=0.1:0.3:0.1"]) == {
        "a": [2, 3, 4, 5],
        "b": [None, 3],
        "c": [0.1, 0.2, 0.3],
    }
    values = read_space("a=1e-4:0.1:log")["a"]
    assert (values[0], values[33], values[-1]) == (1e-4, 1e-3, 0.1)


@pytest.mark.parametrize(
    "text", ["a", "a=", "a=3:1", "a=0:1:log", "a=0:1:0", "a=x:y", "a=0:1e12:1", "a=0:inf"]
)
def test_a_bad_space_is_refused(text):
    with pytest.raises(InputError, match="--space"):
        read_space(text)
