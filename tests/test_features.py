"""Numeric features, and predicting on a graph that was prepared apart."""

from dataclasses import replace
from typing import get_args

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data, HeteroData

import gnnfair
from gnnfair import InputError
from gnnfair.graph import Graph, undirected
from gnnfair.models.catgcn.settings import GraphLayer
from tests.helpers import shop

TASK = {"label": "buys", "sens_attr": "sex"}


@pytest.fixture(scope="module")
def graph():
    """Only `spend` tells the label, and the few links tell nothing."""
    users = shop()["users"].set_index("person")
    features = users.assign(
        spend=users.spend.mask(users.age == 20) * 1e4, town=["a", "b", None] * 100, same=7
    )
    return Graph(users=users[[]], features=features, links=undirected([0, 2], [1, 3], n_users=300))


@pytest.mark.parametrize(
    "options",
    [{"model": "rhgn"}, {"clustering_method": "random", "cluster_number": 2}]
    + [{"graph_layer": layer} for layer in get_args(GraphLayer)],
    ids=str,
)
def test_every_model_learns_from_numbers(graph, options):
    run = gnnfair.train(graph, **TASK, **options, epochs=25)
    assert (run.predictions.label == run.predictions.prediction).mean() > 0.9
    assert run.metadata.data.features == ["age", "spend", "town", "same"]


def test_test_users_do_not_reach_the_scaling(graph):
    first = gnnfair.train(graph, **TASK, graph_layer="none", epochs=3).predictions
    is_test = (first.split == "test").to_numpy()
    features = graph.features.assign(
        age=graph.features.age.mask(is_test, 10_000), town=graph.features.town.mask(is_test, "z")
    )
    second = gnnfair.train(
        replace(graph, features=features), **TASK, graph_layer="none", epochs=3
    ).predictions
    np.testing.assert_array_equal(first.score[~is_test], second.score[~is_test])


def test_a_copy_of_a_hidden_column_is_no_feature_unless_asked():
    rng = np.random.default_rng(0)
    y, sex = rng.integers(2, size=(2, 200))
    x = torch.tensor(np.column_stack([rng.normal(size=200), 2.0 * sex - 1, y]))
    data = Data(x=x, y=torch.tensor(y), sex=torch.tensor(sex), edge_index=torch.tensor([[0], [1]]))
    for asked, expected in (([], ["x0"]), (["x1"], ["x0", "x1"])):
        run = gnnfair.train(data, label="y", sens_attr="sex", with_feature=asked, epochs=1)
        assert run.metadata.data.features == expected
    with pytest.raises(InputError, match="is the label"):
        gnnfair.train(data, label="y", sens_attr="sex", with_feature="y")


def test_rhgn_reads_the_numbers_of_items():
    rng = np.random.default_rng(0)
    y = torch.tensor(rng.integers(2, size=400))
    data = HeteroData(
        user={"y": y, "sex": torch.arange(400) % 2, "num_nodes": 400}, item={"x": y[:, None] - 0.5}
    )
    data["user", "click", "item"].edge_index = torch.arange(400).expand(2, -1)
    assert gnnfair.train(data, model="rhgn", label="y", sens_attr="sex").metrics["test"]["accuracy"] > 0.9


def test_other_data_is_scaled_as_the_run_was(graph, tmp_path):
    run = gnnfair.train(graph, **TASK, graph_layer="none", epochs=3, out=tmp_path / "run")
    rows = np.flatnonzero(graph.features.town == "b")
    features = graph.features.iloc[rows, ::-1].drop(columns=["buys", "sex"])
    other = Graph(users=features[[]], features=features, links=undirected([0], [1], n_users=len(rows)))
    np.testing.assert_allclose(
        gnnfair.predict(tmp_path / "run", other).score, run.predictions.score[rows], atol=1e-5
    )
    with pytest.raises(InputError, match="no column 'age'"):
        gnnfair.predict(tmp_path / "run", replace(other, features=features.drop(columns="age")))


@pytest.mark.parametrize("model", ["catgcn", "rhgn"])
def test_categories_are_matched_by_name_on_another_prepared_graph(tmp_path, notes, model):
    tables = shop()
    run = gnnfair.train(
        gnnfair.prepare("tables", **tables), model=model, **TASK, epochs=3, out=tmp_path / "run"
    )
    # A new user, item and category, each of which sorts first and so shifts every row and code.
    extra = {
        "users": {"person": -1},
        "items": {"sku": -1, "aisle": "art"},
        "clicks": {"person": -1, "sku": -1},
    }
    grown = {name: pd.concat([tables[name], pd.DataFrame([row])]) for name, row in extra.items()}
    found = gnnfair.predict(tmp_path / "run", gnnfair.prepare("tables", **tables | grown))
    np.testing.assert_allclose(found.score[1:], run.predictions.score, atol=1e-5)
    assert "never saw 1 of the 5 values of aisle: art" in notes.text


def test_feature_categories_are_matched_however_they_are_spelled(graph, tmp_path, notes):
    run = gnnfair.train(graph, **TASK, graph_layer="none", epochs=3, out=tmp_path / "run")
    shouted = replace(graph, features=graph.features.assign(town=graph.features.town.str.upper()))
    np.testing.assert_array_equal(gnnfair.predict(tmp_path / "run", shouted).score, run.predictions.score)
    gnnfair.predict(tmp_path / "run", replace(graph, features=graph.features.replace({"town": {"a": "c"}})))
    assert "never saw 1 of the 2 values of town: c" in notes.text


def test_a_feature_in_another_coding_or_all_empty_is_refused(tmp_path):
    rng = np.random.default_rng(0)
    users = pd.DataFrame(rng.integers(2, size=(200, 2)), columns=["gender", "bin_age"])
    features = pd.DataFrame({"region": rng.choice(["North", "South"], 200), "x": rng.random(200)})
    gnnfair.train(Graph(users=users, features=features), model="mlp", epochs=1, out=tmp_path / "run")
    for changed, cause in (
        ({"region": features.region.str[0]}, "never saw any"),
        ({"x": np.nan}, "is empty"),
    ):
        with pytest.raises(gnnfair.InputError, match=cause):
            gnnfair.predict(tmp_path / "run", Graph(users=users, features=features.assign(**changed)))
