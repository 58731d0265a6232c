"""A front's models on other rows, as estimators, and beside other fronts."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import get_scorer, roc_auc_score

import gnnfair
from gnnfair import InputError
from gnnfair.graph import Graph
from gnnfair.sweeps.search.problem import quarters
from tests.helpers import run_cli
from tests.test_pareto import TASK, loans

SMALL = TASK | {"population": 4, "generations": 1, "jobs": 1}


def families(n_rows=900):
    """Missing jobs and the level ? are telling, so that mistaking either shows."""
    rng = np.random.default_rng(0)
    job, kids = rng.choice(["cook", "nurse", "clerk", None], n_rows), rng.choice([*"012?", "3+"], n_rows)
    merit = 2 * pd.isna(job) + 2 * (kids == "?") + rng.normal(size=n_rows)
    columns = {
        "job": job,
        "kids": kids,
        "age": rng.integers(18, 70, n_rows),
        "sex": rng.choice([*"FM"], n_rows),
    }
    return pd.DataFrame(columns | {"repaid": np.where(merit > 1.2, "yes", "no")})


@pytest.mark.parametrize("model", ["fdt", "flgbm"])
def test_a_rows_score_depends_on_that_row_alone(model, tmp_path):
    if model == "flgbm":
        pytest.importorskip("lightgbm")
    table, file = families(), tmp_path / "rows.csv"
    table.to_csv(file, index=False)
    front = gnnfair.pareto(file, model=model, max_depth=3, **SMALL)
    table.loc[0, "job"], table.loc[1, "job"], table.loc[2, "job"] = "pilot", None, "COOK"
    expected = pd.Series(front.model(0).predict_proba(table[["job", "kids", "age"]])[:, 1])
    for some in (table, table[table["kids"] != "3+"], table[table["kids"] == "?"], table[:1], table[1:2]):
        some.to_csv(file, index=False)
        for given in (file, some):
            assert front.predict(given, pick=0)["score"].tolist() == expected[some.index].tolist()


def test_a_tree_run_sends_an_unseen_level_with_the_rest(tmp_path):
    table = families()
    graph = Graph(users=table[["sex", "repaid"]], features=table[["job"]])
    run = gnnfair.train(
        graph, model="dt", label="repaid", sens_attr="sex", max_leaf_nodes=2, out=tmp_path / "run"
    )
    scores = run.predictions["score"].groupby(table["job"].fillna("missing")).first()
    new = Graph(users=pd.DataFrame(index=range(2)), features=pd.DataFrame({"job": ["pilot", None]}))
    expected = run.model.score(new.features)
    assert gnnfair.predict(tmp_path / "run", new)["score"].tolist() == pytest.approx(expected)
    assert expected[0] != expected[1] == pytest.approx(scores["missing"])


@pytest.mark.parametrize("model", ["fdt", "fgp", "flgbm"])
def test_an_estimator_keeps_its_classes_sorted_whichever_is_positive(model):
    if model == "flgbm":
        pytest.importorskip("lightgbm")
    table = loans()
    front = gnnfair.pareto(table, model=model, positive_class="no", **SMALL)
    estimator, X, rows = front.model(0), table[front.facts["features"]], front.predict(table, pick=0)
    assert estimator.classes_.tolist() == ["no", "yes"]
    assert get_scorer("roc_auc")(estimator, X, table["repaid"]) == pytest.approx(
        roc_auc_score(table["repaid"] == "no", rows["score"])
    )
    stored = type(estimator).from_data(json.loads(json.dumps(estimator.to_data())))
    assert list(stored.predict(X)) == list(rows["prediction"])
    quick = {"fgp": {"generations": 3}, "flgbm": {"n_estimators": 5}}.get(model, {})
    named = clone(estimator).set_params(**quick).fit(X, table["repaid"], sensitive=table["sex"])
    flagged = clone(named).set_params(pos_label=None)
    if weights := named.get_params().get("class_weight"):
        flagged.set_params(class_weight={True: weights["no"]})
    flagged.fit(X, table["repaid"] == "no", sensitive=table["sex"])
    np.testing.assert_array_equal(named.predict_proba(X)[:, 0], flagged.predict_proba(X)[:, 1])


def test_predictions_on_the_fronts_own_rows_have_their_split(tmp_path):
    table = loans()
    table.loc[799, "repaid"] = None
    table.to_csv(tmp_path / "loans.csv", index=False)
    front = gnnfair.pareto(table, out=tmp_path / "front", **SMALL)
    for one in (gnnfair.pareto(table, **SMALL), gnnfair.load_front(tmp_path / "front")):
        split = one.predict(tmp_path / "loans.csv", pick=0)["split"]
        assert split.isna().tolist() == [False] * 799 + [True]
        for name, rows in quarters(np.arange(799), seed=1).items():
            assert np.flatnonzero(split == name).tolist() == rows.tolist()
    assert "split" not in front.predict(table[::-1], pick=0)


def test_a_tree_takes_the_split_of_the_network_that_it_is_set_against(tmp_path):
    table, network, tree = loans(), tmp_path / "network", tmp_path / "tree"
    options = SMALL | {"model": "mlp", "epochs": 2, "population": 2}
    other = gnnfair.pareto(table, out=network, **options)
    front = gnnfair.pareto(table, against=[network], out=tree, **SMALL)
    assert front.predict(table, pick=0)["split"].equals(other.predict(table, pick=0)["split"])
    (tree / "report.html").unlink()
    assert run_cli("report", tree) == 0
    assert "The Pareto front of fdt" in (tree / "report.html").read_text()
    assert "The Pareto front of fdt" in gnnfair.load_front(tree)._repr_html_()
    with pytest.raises(InputError, match="Give its --seed 1"):
        gnnfair.pareto(table, against=[network], **SMALL | {"seed": 2})
    gnnfair.pareto(table, out=tmp_path / "quarters", **SMALL)
    with pytest.raises(InputError, match=r"with --train-ratio 0\.8"):
        gnnfair.pareto(table, against=[tmp_path / "quarters"], **options)
