"""The tree models as `--model` of `gnnfair train`."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import gnnfair
from gnnfair import InputError
from gnnfair.graph import Graph, UsualTask
from gnnfair.graph.fields import user_fields
from tests.helpers import read_json, run_cli, shop, stored_graph, with_split
from tests.test_trees_estimators import STORED, needs_lightgbm, people

MODELS = ["dt", "fdt", pytest.param("flgbm", marks=needs_lightgbm), "fgp"]
QUICK = {"epochs": 6}


@pytest.fixture(scope="module")
def town():
    frame, y, groups = people(1500)
    return Graph(
        users=pd.DataFrame({"y": y, "sex": groups}),
        features=frame.drop(columns="band"),
        usual=UsualTask(label="y", sens_attr=("sex",)),
    )


@pytest.mark.parametrize("model", MODELS)
def test_a_stored_run_predicts_what_it_did(model, town, tmp_path):
    run = gnnfair.train(town, model=model, positive_class="no", out=tmp_path / "run", **QUICK)
    assert run.metrics["val"]["auc"] > 0.58
    assert ((run.predictions["score"] >= 0.5) == (run.predictions["prediction"] == "no")).all()
    pd.testing.assert_frame_equal(gnnfair.predict(tmp_path / "run", town), run.predictions)
    rows = np.flatnonzero(town.features["job"] != "NA")[::-1]
    others = Graph(users=town.users.iloc[rows, :0], features=town.features.iloc[rows, ::-1])
    np.testing.assert_array_equal(
        gnnfair.predict(tmp_path / "run", others)["score"], run.predictions["score"][rows]
    )


@pytest.mark.parametrize("model", MODELS)
def test_neither_test_users_nor_the_order_of_rows_shape_the_model(model, town):
    town = with_split(town)
    run = gnnfair.train(town, model=model, **QUICK)
    is_test, order = (
        (run.predictions["split"] == "test").to_numpy(),
        np.random.default_rng(0).permutation(1500),
    )
    users, features = town.users.copy(), town.features.copy()
    for name in users:
        users.loc[is_test, name] = users[name].to_numpy()[is_test][::-1]
    features.loc[is_test, "years"] = 99
    changed = replace(town, users=users.iloc[order], features=features.iloc[order])
    assert gnnfair.train(changed, model=model, **QUICK).model.to_data() == run.model.to_data()


def test_the_validation_users_choose_the_size_and_are_not_fitted(town):
    run = gnnfair.train(town, model="dt")
    tree = run.model.model
    assert tree.n_leaves == 2 ** (run.history["val_loss"].argmin() + 1) < 2 ** len(run.history)
    assert tree.totals[0].sum() == (run.predictions["split"] == "train").sum()
    assert gnnfair.train(town, model="dt", max_leaf_nodes=50).model.model.n_leaves == 50


def test_rules_are_in_the_datas_own_terms():
    run = gnnfair.train(
        gnnfair.prepare("tables", **shop(), features=["spend"]),
        **{"model": "dt", "label": "buys", "sens_attr": "sex", "max_leaf_nodes": 2},
    )
    assert 55 < float(run.model.rules().split()[3].rstrip(":")) < 65
    run = gnnfair.train(gnnfair.prepare("tables", **shop()), model="dt", label="buys", sens_attr="sex")
    assert sorted(run.model.columns.names) == [
        *(f"has aisle {name}" for name in ("books", "garden", "tea", "toys")),
        "has no click",
    ]
    assert run.metrics["test"]["accuracy"] > 0.9


def test_only_the_training_users_commonest_codes_are_read(clicks):
    run = gnnfair.train(clicks, model="dt", max_codes=3)
    fields = user_fields(clicks)[run.predictions["split"] == "train"]
    holders = pd.Series([code for row in fields for code in set(row)]).value_counts()
    assert holders[list(run.model.codes)].tolist() == holders.iloc[:3].tolist()


def test_users_without_a_group_are_left_out_of_a_fair_fit(town, notes):
    partly = replace(town, users=town.users.assign(sex=town.users["sex"].where(town.users.index % 3 > 0)))
    run = gnnfair.train(partly, model="fdt", missing_groups="drop")
    known = run.predictions.dropna(subset="sex")
    assert run.model.model.totals[0].sum() == (known["split"] == "train").sum()
    assert "have no known group" in notes.text


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"mitigation": "reweight"}, "is for neural models"),
        ({"threshold": 0.3}, "no other --threshold"),
        ({"label": "job"}, "two classes"),
        ({"fair_param": 2}, "at most 1"),
        ({"model": "dt", "fair_param": 0.3}, "no option --fair-param"),
    ],
)
def test_what_does_not_apply_is_refused(town, tmp_path, options, words):
    with pytest.raises(InputError, match=words):
        gnnfair.train(town, **{"model": "fdt"} | options, out=tmp_path / "run")
    assert not list(tmp_path.iterdir())


def test_the_other_commands_take_the_run(catgcn_files, tmp_path, capsys):
    run, code = tmp_path / "run", "import sys, gnnfair.cli as c; c.main(); assert 'torch' not in sys.modules"
    flags = ["train", "--model", "FDT", "--data", catgcn_files, "--no-fair-leaves", "--out", run]
    subprocess.run([sys.executable, "-c", code, *flags], check=True, capture_output=True)
    assert read_json(run / "config.json")["fair_leaves"] is False
    assert (run / "rules.txt").read_text().startswith("if ")
    assert run_cli("predict", run, "--out", tmp_path / "again.csv") == 0
    assert (tmp_path / "again.csv").read_text() == (run / "predictions.csv").read_text()
    assert run_cli("audit", run) == run_cli("scan", run, "--replicates", 0) == 0
    assert run_cli("postprocess", run, "--out", tmp_path / "fair") == 0

    (run / "model.json").write_text("{}")
    assert run_cli("predict", run, "--out", tmp_path / "never.csv") == 2
    assert "model.json" in capsys.readouterr().err


def test_a_study_compares_trees(town, tmp_path):
    config = {"models": ["dt", "fdt"], "seeds": [0, 1], "data": ["town"], "epochs": 3}
    study = gnnfair.experiment(config, data={"town": town}, out=tmp_path / "study", jobs=1)
    assert study.runs["model"].value_counts().to_dict() == {"dt": 2, "fdt": 2}
    assert study.runs["accuracy"].notna().all()


def test_a_stored_tree_run_keeps_opening():
    expected = pd.read_csv(STORED / "run" / "predictions.csv")
    pd.testing.assert_frame_equal(
        gnnfair.predict(STORED / "run", stored_graph()), expected, check_dtype=False
    )
