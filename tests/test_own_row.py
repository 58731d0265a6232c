"""The regression on a user's own row, the models that contain it, and the default model."""

import tomllib
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import gnnfair
from gnnfair import InputError
from gnnfair.config import Config
from gnnfair.graph import Graph, Items, UsualTask, undirected
from gnnfair.methods.options import BUILT_IN as METHODS
from gnnfair.training.regression import INVERSE_STRENGTHS
from tests.helpers import read_json, run_cli, with_split

CONTAINING = ["linear", "linkx", "catgcn", "rhgn"]


@pytest.fixture(scope="module")
def shop():
    """The label shows in which items a user has, and not in their categories. So does the group."""
    rng, n_users, n_items = np.random.default_rng(0), 900, 120
    group = rng.integers(2, size=n_users)
    label = (rng.random(n_users) < 0.3 + 0.4 * group).astype(int)
    lean = rng.normal(size=(2, n_items)) * 0.45
    chances = 0.1 * np.exp(np.outer(2 * label - 1, lean[0]) + np.outer(2 * group - 1, lean[1]))
    ids = pd.Index([f"u{i}" for i in range(n_users)])
    items = Items(
        count=n_items,
        relations={"click": np.argwhere(rng.random(chances.shape) < chances)},
        attributes={"shelf": np.arange(n_items) % 3},
        ids=pd.Index([f"i{i}" for i in range(n_items)]),
    )
    users = pd.DataFrame({"y": label, "g": group, "three": label + (rng.random(n_users) < 0.3)}, index=ids)
    features = pd.DataFrame(
        {"x": rng.normal(label * 0.3), "kind": rng.choice([*"abcde"], n_users)}, index=ids
    )
    return Graph(users=users, features=features, items=items, usual=UsualTask(label="y", sens_attr=("g",)))


def rows_of(run):
    """What the regression reads, as a dense matrix."""
    regression = run.model.regression
    return np.column_stack([regression.of_row.rows.matrix.on_host.toarray(), regression.features])


@pytest.mark.parametrize("label", ["y", "three"])
@pytest.mark.parametrize("balanced", [False, True])
def test_linear_is_scikit_learns_regression_at_the_best_strength(shop, label, balanced):
    run = gnnfair.train(shop, model="linear", label=label, weight_balanced=balanced)
    x, y, split = rows_of(run), shop.users[label].to_numpy(), run.predictions.split.to_numpy()
    train, val, weighting = split == "train", split == "val", "balanced" if balanced else None
    weights = (1 / np.bincount(y[train]))[y[val]] if balanced else None
    fits = {
        C: LogisticRegression(C=C, class_weight=weighting, tol=1e-8, max_iter=2000).fit(x[train], y[train])
        for C in INVERSE_STRENGTHS[:9]
    }
    best = min(fits, key=lambda C: log_loss(y[val], fits[C].predict_proba(x[val]), sample_weight=weights))
    assert run.metadata.regression == {"inverse_strength": best}
    np.testing.assert_allclose(
        run.table.scores, fits[best].predict_proba(x)[:, 1 if label == "y" else 0 :], atol=0.01
    )
    assert len(run.history) == 1


def test_a_row_holds_the_users_items_and_their_categories(shop):
    run = gnnfair.train(shop, model="linear", inverse_strength=0.5)
    clicked = np.zeros((900, 120))
    clicked[tuple(shop.items.relations["click"].T)] = 1
    shelves = np.column_stack([clicked[:, shelf::3].any(1) for shelf in range(3)])
    expected = [block / block.sum(1, keepdims=True).clip(1) ** 0.25 for block in (clicked, shelves)]
    np.testing.assert_allclose(rows_of(run)[:, :123], np.column_stack(expected), atol=1e-6)
    assert run.metadata.regression["inverse_strength"] == 0.5


@pytest.mark.parametrize("model", CONTAINING)
def test_no_test_label_changes_a_score(shop, model):
    graph = with_split(shop)
    first = gnnfair.train(graph, model=model, epochs=3)
    flipped = graph.users.y.mask((first.predictions.split == "test").to_numpy(), 1 - graph.users.y)
    again = gnnfair.train(replace(graph, users=graph.users.assign(y=flipped)), model=model, epochs=3)
    assert first.predictions.score.equals(again.predictions.score)


@pytest.mark.parametrize("model", CONTAINING[1:])
def test_a_network_with_the_row_is_about_as_good_as_the_regression(shop, model):
    floor, run = (gnnfair.train(shop, model=name, train_ratio=0.5) for name in ("linear", model))
    assert run.metrics["test"]["auc"] > floor.metrics["test"]["auc"] - 0.015 > 0.85
    assert "own row" in run.report().html()


def test_the_published_catgcn_lacks_the_row(shop, clicks):
    alone = gnnfair.train(shop, model="catgcn", own_row=False, epochs=1)
    assert not any(name.startswith("regression") for name in alone.model.state_dict())
    assert alone.metadata.regression is None
    for model in ("catgcn", "rhgn"):
        assert not gnnfair.train(clicks, model=model, epochs=1).config["own_row"]
    assert not gnnfair.train(shop, model="catgcn", graph_layer="gcn", epochs=1).config["own_row"]


@pytest.mark.parametrize("model", ["linear", "linkx"])
def test_predict_knows_items_by_id_and_passes_over_new_ones(shop, model, tmp_path):
    run = gnnfair.train(shop, model=model, out=tmp_path / "run")
    assert gnnfair.predict(tmp_path / "run", shop).equals(run.predictions)
    # Fifty of the users under new ids, the items in another order, and a new item that only the last clicks.
    order, pairs = np.random.default_rng(0).permutation(120), shop.items.relations["click"]
    pairs = np.column_stack([pairs[:, 0], np.argsort(order)[pairs[:, 1]]])[pairs[:, 0] < 50]
    items = Items(
        count=121,
        relations={"click": np.vstack([pairs, [49, 120]])},
        attributes={"shelf": np.append(order % 3, 0)},
        ids=pd.Index([*shop.items.ids[order], "new"]),
    )
    ids = pd.Index(range(50))
    later = Graph(users=pd.DataFrame(index=ids), features=shop.features[:50].set_axis(ids), items=items)
    for source in (tmp_path / "run", run):
        scores = gnnfair.predict(source, later).score
        np.testing.assert_allclose(scores[:49], run.predictions.score[:49], atol=1e-5)
        assert scores[49] == pytest.approx(run.predictions.score[49], abs=0.1)
    with pytest.warns(gnnfair.GnnfairWarning, match="never saw .* spelled"):
        gnnfair.predict(run, replace(later, items=replace(items, ids=items.ids.str.upper())))


@pytest.mark.parametrize("model", ["linear", "linkx"])
def test_a_user_scores_the_same_alone_though_each_item_has_its_own_category(shop, model):
    pairs = shop.items.relations["click"]
    pairs = np.vstack([pairs[pairs[:, 0] > 0], [[0, 0], [0, 1]]])
    run = gnnfair.train(replace(shop, items=replace(shop.items, relations={"click": pairs})), model=model)
    items = Items(
        count=2,
        relations={"click": [[0, 0], [0, 1]]},
        attributes={"shelf": [1, 0]},
        ids=shop.items.ids[[1, 0]],
    )
    alone = Graph(users=shop.users[:1], features=shop.features[:1], items=items)
    assert gnnfair.predict(run, alone).score[0] == pytest.approx(run.predictions.score[0], abs=1e-5)


@pytest.mark.parametrize("kind", [str, float, object])
def test_an_id_is_the_same_as_a_number_and_as_text(shop, kind):
    ids = pd.Index(range(100, 220))
    run = gnnfair.train(replace(shop, items=replace(shop.items, ids=ids)), model="linear")
    scores = gnnfair.predict(run, replace(shop, items=replace(shop.items, ids=ids.astype(kind)))).score
    np.testing.assert_allclose(scores, run.predictions.score, atol=1e-6)


def test_known_categories_do_not_hide_that_no_item_is_known(shop):
    items = replace(shop.items, attributes={name: np.arange(120) % 60 for name in ("shelf", "brand", "size")})
    run = gnnfair.train(replace(shop, items=items), model="linear")
    with pytest.warns(gnnfair.GnnfairWarning, match="never saw 100% of these users' items"):
        gnnfair.predict(run, replace(shop, items=replace(items, ids=items.ids.str.upper())))


def test_predict_warns_that_friends_without_ids_are_matched_by_row(shop):
    users, ends = shop.users.reset_index(drop=True), np.random.default_rng(0).integers(900, size=(2, 2, 3000))
    first, other = (Graph(users=users, links=undirected(*e, n_users=900), usual=shop.usual) for e in ends)
    with pytest.warns(gnnfair.GnnfairWarning, match="only row numbers"):
        gnnfair.predict(gnnfair.train(first, model="linear"), other)


def test_linear_says_how_it_was_chosen_and_names_no_epoch(shop):
    page = gnnfair.train(shop, model="linear").report().html()
    assert "which was best on the validation users" in page
    assert "Epoch 1" not in page
    assert "by epoch" not in page
    assert gnnfair.train(shop, model="linear", inverse_strength=2).metadata.choice.endswith("is 2, as given.")
    assert gnnfair.train(shop, model="linear", mitigation="penalty", epochs=2).metadata.choice is None


@pytest.mark.parametrize("preset", ["catgcn_alibaba", "catgcn_jd", "rhgn_alibaba", "rhgn_jd"])
def test_a_preset_is_the_published_model_on_any_data(shop, preset):
    options = tomllib.loads((Path(__file__).parents[1] / f"configs/{preset}.toml").read_text())
    assert not Config.of(options.pop("model"), options).on(shop).settings.own_row


def test_predict_knows_friends_by_id(shop, tmp_path):
    ends, order = np.random.default_rng(0).integers(900, size=(2, 5000)), np.arange(900)[::-1]
    graph = replace(shop, items=None, links=undirected(*ends, n_users=900))
    run = gnnfair.train(graph, epochs=3)
    turned = replace(
        graph,
        users=graph.users.iloc[order],
        features=graph.features.iloc[order],
        links=undirected(*order[ends], n_users=900),
    )
    np.testing.assert_allclose(gnnfair.predict(run, turned).score, run.predictions.score[order], atol=1e-5)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("model", ["linear", "linkx", "catgcn"])
def test_every_method_works_and_predicts_again(shop, model, method, tmp_path):
    plain = gnnfair.train(shop, model=model, epochs=4)
    run = gnnfair.train(shop, model=model, mitigation=method, epochs=4, out=tmp_path / "run")
    assert not run.predictions.score.equals(plain.predictions.score)
    np.testing.assert_allclose(
        gnnfair.predict(tmp_path / "run", shop).score, run.predictions.score, atol=1e-6
    )


@pytest.mark.parametrize("model", ["linear", "linkx"])
def test_a_penalty_closes_the_regressions_gap(shop, model):
    options = {"model": model, "train_ratio": 0.5}
    fair = gnnfair.train(
        shop, mitigation="penalty", mitigation_metric="statistical_parity", penalty_weight=3, **options
    )
    gaps = [run.audits["g"]["statistical_parity"].gap for run in (gnnfair.train(shop, **options), fair)]
    assert gaps[1] < gaps[0] / 2
    assert fair.metrics["test"]["auc"] > 0.75


def test_a_view_with_another_user_keeps_the_others_scores(shop):
    ends, users = np.random.default_rng(0).integers(900, size=(2, 5000)), torch.arange(900)
    model = gnnfair.train(
        replace(shop, items=None, features=None, links=undirected(*ends, n_users=900)), epochs=3
    ).model
    ids = pd.Index([*shop.users.index, "new"])
    bigger = Graph(users=pd.DataFrame(index=ids), links=undirected(*ends, n_users=901))
    torch.testing.assert_close(model.view(bigger)(users), model(users))


def test_an_interrupted_run_resumes_to_the_same_mix(shop, tmp_path):
    def stop(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        gnnfair.train(shop, out=tmp_path / "run", on_epoch=stop)
    assert gnnfair.train(shop, out=tmp_path / "run").predictions.equals(gnnfair.train(shop).predictions)


def test_a_wide_graph_costs_memory_by_its_edges():
    rng, n_users, n_items = np.random.default_rng(0), 20_000, 200_000
    users = pd.DataFrame({"gender": rng.integers(2, size=n_users), "bin_age": rng.integers(2, size=n_users)})
    items = Items(count=n_items, relations={"click": rng.integers([n_users, n_items], size=(60_000, 2))})
    gnnfair.train(Graph(users=users, items=items), model="linear")  # for the imports
    tracemalloc.start()
    run = gnnfair.train(Graph(users=users, items=items), epochs=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150e6
    assert max(tensor.numel() for tensor in run.model.state_dict().values()) == n_items * 32


def test_the_default_model_follows_the_data_and_the_flags(shop, clicks, catgcn_files):
    def model_of(data, **options):
        return gnnfair.train(data, epochs=1, **options).config["model"]

    assert [model_of(data) for data in (shop, clicks, None, catgcn_files)] == ["linkx", *["catgcn"] * 3]
    assert model_of(shop, diag_probe=2) == "catgcn"
    assert model_of(clicks, dropout=0.1) == "catgcn"
    with pytest.raises(InputError, match=r"trains catgcn unless you give --model.*--n-hid"):
        model_of(clicks, n_hid=8)
    study = gnnfair.experiment({"data": {"own": shop, "made": clicks}}, seeds=1, epochs=1, jobs=1)
    assert study.table.model.tolist() == ["linkx", "catgcn"]


def test_the_command_says_which_model_ran_and_that_it_is_no_better_than_the_majority(tmp_path, capsys):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"y": rng.random(400) < 0.4, "g": rng.integers(2, size=400), "x": rng.normal(size=400)}
    )
    table.to_csv(tmp_path / "noise.csv", index=False)
    task = "train", "--data", tmp_path / "noise.csv", "--label", "y", "--sens-attr", "g"
    assert run_cli(*task, "--out", tmp_path / "run", "--threshold", 0.4) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert printed.startswith("linkx predicts y")
    assert "no more accurate than always giving the commonest class" in printed
    assert run_cli(*task, "--out", tmp_path / "other", "--graph-layer", "none", "--epochs", 2) == 0
    assert read_json(tmp_path / "other/config.json")["model"] == "catgcn"


def test_the_default_is_accurate_on_a_real_college(shared):
    run = gnnfair.train(shared / "data/graphs/facebook100/Amherst41.mat", seed=0)
    assert run.metrics["val"]["auc"] > 0.87
