"""The fair trees as scikit-learn estimators, on frames, and on the thesis's data."""

import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

from gnnfair import InputError, fairness
from gnnfair.models.trees import FairDecisionTree, FairGeneticPruning, FairLGBM
from tests.test_trees import mixed_rows, rates

STORED = Path(__file__).parent / "stored" / "trees-format-1"
needs_lightgbm = pytest.mark.skipif(not find_spec("lightgbm"), reason="needs the extra lightgbm")


@pytest.fixture(params=["tree", pytest.param("lgbm", marks=needs_lightgbm)])
def model(request):
    if request.param == "tree":
        return FairDecisionTree(max_depth=6)
    return FairLGBM(n_estimators=10, learning_rate=0.3, min_child_samples=2, n_jobs=1)


def people(n=800):
    X, y, groups, _ = mixed_rows(0, n, wide=False)
    frame = pd.DataFrame(
        {
            "owns": X[:, 0] == 1,
            "years": X[:, 1],
            "debt": pd.array(X[:, 3], "Int64"),
            "job": pd.Series(X[:, 5]).map(dict(enumerate(["nurse", "cook", "NA", "=1+1"]))),
            "band": pd.cut(X[:, 2], 3),
            "zone": pd.Categorical(X[:, 6].astype(int) * 10),
        }
    )
    return frame, pd.Series(np.where(y, "yes", "no")), pd.Series(np.where(groups, "m", "f"))


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks(model):
    check_estimator(type(model)())
    check_dataframe_column_names_consistency(type(model).__name__, model)


def test_sensitive_is_routed_through_pipelines_and_searches(model):
    X, y, groups, _ = mixed_rows(0)
    pipeline = make_pipeline(StandardScaler(), model)
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(
            pipeline, {f"{pipeline.steps[-1][0]}__fair_param": [0.8]}, cv=2, error_score="raise"
        )
        search.fit(X, y, sensitive=groups)
    scaled = StandardScaler().fit_transform(X)
    direct = clone(model).set_params(fair_param=0.8).fit(scaled, y, sensitive=groups)
    np.testing.assert_array_equal(search.predict_proba(X), direct.predict_proba(scaled))


def test_a_frame_survives_storage_and_means_the_same_in_any_coding(model):
    frame, y, groups = people()
    model.set_params(fair_param=0.4, class_weight={"yes": np.float64(2)}).fit(frame, y, sensitive=groups)
    loaded = type(model).from_data(json.loads(json.dumps(model.to_data(), allow_nan=False)))
    assert loaded.get_params() == model.get_params()
    some = frame[frame["job"] != "NA"].iloc[::-1].astype({"job": "category", "zone": float})
    np.testing.assert_array_equal(loaded.predict_proba(some), model.predict_proba(frame)[some.index])
    assert set(loaded.predict(frame.assign(job="unseen"))) == {"no", "yes"}


def test_a_category_has_no_order(model):
    frame = pd.DataFrame({"job": np.tile(["a", "b", "c"], 60)})
    one_split = {"max_depth": 1} | ({"n_estimators": 1} if isinstance(model, FairLGBM) else {})
    assert (
        model.set_params(**one_split).fit(frame, frame["job"] == "b").score(frame, frame["job"] == "b") == 1
    )


def test_a_tie_is_negative_by_both_rules(model):
    X = np.repeat([[0], [1]], 20, axis=0)
    model.fit(X, [0, 1] * 20)
    assert not model.predict(X).any()
    assert not (model.predict_proba(X)[:, 1].astype(np.float32) >= 0.5).any()
    np.testing.assert_allclose(model.predict_proba(X), 0.5, atol=1e-7)


def test_several_sensitive_columns_give_their_intersections(model):
    frame, y, groups = people()
    both = pd.DataFrame({"sex": groups, "owns": frame["owns"]})
    model.set_params(fair_param=0.5).fit(frame, y, sensitive=both)
    assert model.groups_ == [("f", False), ("f", True), ("m", False), ("m", True)]
    joined = clone(model).fit(frame, y, sensitive=groups + frame["owns"].astype(str))
    np.testing.assert_array_equal(model.predict_proba(frame), joined.predict_proba(frame))


def test_it_is_audited_and_post_processed_like_any_model(model):
    frame, y, groups = people(3000)
    frame["sex"] = groups
    scores = model.fit(frame, y).predict_proba(frame)[:, 1]
    before = fairness.audit(y, model.predict(frame), sensitive=groups)["equal_opportunity"].gap
    rule = fairness.RandomizedPostProcessor().fit(scores, y, sensitive=groups)
    after = fairness.audit(y, rule.predict(scores, sensitive=groups, seed=0), sensitive=groups)
    assert after["equal_opportunity"].gap < before / 2


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda X, y, s: (X, y, None), "needs sensitive="),
        (lambda X, y, s: (X, y, "sex"), "not a column's name"),
        (lambda X, y, s: (X, y, s.where(s.index > 2)), "missing in 3 rows"),
        (lambda X, y, s: (X, y, s.to_numpy()[1:]), "sensitive has 799"),
        (lambda X, y, s: (X, y, s[::-1]), "different indexes"),
        (lambda X, y, s: (X, y, ["f"] * 800), "two groups"),
        (lambda X, y, s: (X, y, np.arange(800)), "limit of 100"),
        (lambda X, y, s: (X, y.where(y.index > 0, "maybe"), s), "3 classes"),
        (lambda X, y, s: (X, y.where(y.index > 0), s), "y is missing"),
        (lambda X, y, s: (X.assign(years=np.inf), y, s), "infinite value in years"),
        (lambda X, y, s: (X.assign(day=pd.Timestamp(0)), y, s), "'day' holds datetime"),
        (lambda X, y, s: (X.assign(job=[1, "a"] * 400), y, s), "all numbers or all text"),
    ],
)
def test_bad_rows_are_refused(model, change, words):
    X, y, sensitive = change(*people())
    with pytest.raises(InputError, match=words):
        model.set_params(fair_param=0.3).fit(X, y, sensitive=sensitive)


def test_bad_settings_and_changed_columns_are_refused(model):
    frame, y, groups = people()
    for bad in ({"fair_param": 1.5}, {"max_depth": 0}, {"class_weight": {"Yes": 2}}):
        with pytest.raises(InputError, match=next(iter(bad)).replace("_", ".")):
            clone(model).set_params(**bad).fit(frame, y, sensitive=groups)
    model.fit(frame, y)
    for changed in ({"years": "many"}, {"job": 3}):
        with pytest.raises(InputError, match="as it did in training"):
            model.predict(frame.assign(**changed))


@pytest.mark.parametrize("kind", [FairDecisionTree, pytest.param(FairLGBM, marks=needs_lightgbm)])
def test_a_stored_estimator_still_opens(kind):
    stored = json.loads((STORED / f"{kind.__name__}.json").read_text())
    scores = kind.from_data(stored["estimator"]).predict_proba(pd.DataFrame(stored["rows"]))[:, 1]
    np.testing.assert_allclose(scores, stored["scores"])


def test_the_core_imports_no_scikit_learn_and_the_estimators_no_torch():
    code = (
        "import sys; from gnnfair.models import trees; trees.grow, trees.boost, trees.Columns;"
        "assert 'sklearn' not in sys.modules; trees.FairDecisionTree, trees.FairLGBM;"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(("name", "attribute"), [("adult", "Race"), ("compas", "race"), ("dutch", "Sex")])
def test_fair_param_closes_the_gap_on_real_test_rows(model, shared, name, attribute):
    table = pd.read_csv(shared / "data" / "trees" / f"{name}.csv")
    train, test = train_test_split(table, test_size=0.4, random_state=100)
    model.set_params(class_weight="balanced", **({"n_estimators": 25} if isinstance(model, FairLGBM) else {}))
    gaps = []
    for fair_param in (0, 0.6, 1):
        model.set_params(fair_param=fair_param).fit(
            train.iloc[:, :-2], train.iloc[:, -1], sensitive=train[attribute]
        )
        called = model.predict(test.iloc[:, :-2])
        gaps.append(np.ptp(rates("fpr_diff", test.iloc[:, -1], called, test[attribute])))
    assert max(gaps[1:]) < gaps[0] / 2


def test_no_random_state_draws_a_seed_from_numpy():
    rng = np.random.default_rng(0)
    X, y, rules = rng.normal(size=(300, 3)), rng.integers(2, size=300), []
    for seed in (1, 1, 2):
        sklearn.utils.check_random_state(None).seed(seed)
        rules.append(FairGeneticPruning(population=4, generations=2, random_state=None).fit(X, y).rules())
    assert rules[0] == rules[1] != rules[2]
