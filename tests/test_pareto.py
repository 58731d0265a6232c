import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import moocore
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import gnnfair
from gnnfair import InputError, fairness
from gnnfair.config_files import read_options
from gnnfair.sweeps.pareto_study import _requests
from gnnfair.sweeps.search import tree_families
from gnnfair.sweeps.search.problem import quarters
from gnnfair.sweeps.search.request import Request
from gnnfair.sweeps.search.searching import ScoreCache, Search
from tests.helpers import run_cli

ROOT = Path(__file__).parent.parent
STORED = ROOT / "tests/stored/front-format-1"
TASK = {"label": "repaid", "sens_attr": "sex", "population": 10, "generations": 3, "seed": 1}
FLAGS = ["--label=repaid", "--sens-attr=sex", "--population=10", "--generations=3", "--seed=1"]


def loans(n_rows=800):
    rng = np.random.default_rng(0)
    sex, job = rng.choice(["F", "M"], n_rows), rng.choice(["clerk", "007", "=1+1"], n_rows)
    income = (rng.normal(size=n_rows) + (sex == "M")).round(2)
    merit = income + (job == "007") + rng.normal(size=n_rows)
    income[::40] = np.nan
    columns = {"id": np.arange(n_rows) + 500, "sex": sex, "job": job, "income": income}
    return pd.DataFrame(
        columns | {"age": rng.integers(18, 70, n_rows), "repaid": np.where(merit > 0.8, "yes", "no")}
    )


def audited(rows, positive):
    is_positive, is_called = rows["label"] == positive, rows["prediction"] == positive
    gap = fairness.audit(is_positive, is_called, sensitive=rows["sex"])["fpr_parity"].gap
    return [1 - np.sqrt(is_called[is_positive].mean() * (~is_called[~is_positive]).mean()), gap]


@pytest.mark.parametrize(
    ("model", "positive"), [("dt", "no"), ("fdt", "yes"), ("fgp", "no"), ("flgbm", "yes")]
)
def test_the_stored_models_give_the_fronts_numbers(model, positive, tmp_path):
    if model == "flgbm":
        pytest.importorskip("lightgbm")
    table, splits = loans(), quarters(np.arange(800), seed=1)
    gnnfair.pareto(table, model=model, positive_class=positive, jobs=1, out=tmp_path / "front", **TASK)
    front = gnnfair.load_front(tmp_path / "front")
    assert front.facts["features"] == ["job", "income", "age"]
    assert moocore.is_nondominated(front.table[["val_gmean_inv", "val_fpr_diff"]].to_numpy()).all()
    for number, row in front.table.iterrows():
        rows = front.predict(table, pick=number)
        assert audited(rows.iloc[splits["test"]], positive) == pytest.approx([row.gmean_inv, row.fpr_diff])
        assert audited(rows.iloc[splits["val"]], positive) == pytest.approx(
            [row.val_gmean_inv, row.val_fpr_diff]
        )
    estimator = front.model(number)
    assert list(estimator.predict(table[["job", "income", "age"]])) == list(rows["prediction"])
    if model == "fdt":
        train = table.iloc[splits["train"]]
        again = clone(estimator).fit(train[["job", "income", "age"]], train["repaid"], sensitive=train["sex"])
        assert list(again.predict(table[["job", "income", "age"]])) == list(rows["prediction"])


@pytest.mark.parametrize("model", ["fdt", "fgp"])
def test_the_test_rows_have_no_say(model):
    table, test = loans(), quarters(np.arange(800), seed=1)["test"]
    changed = table.copy()
    changed.loc[test, ["repaid", "income"]] = table.loc[test[::-1], ["repaid", "income"]].set_axis(test)
    one, other = (gnnfair.pareto(rows, model=model, max_gap=0.2, **TASK) for rows in (table, changed))
    pd.testing.assert_frame_equal(one.table.loc[:, "val_gmean_inv":], other.table.loc[:, "val_gmean_inv":])
    assert one.facts["pick"] == other.facts["pick"]
    assert not one.table["fpr_diff"].equals(other.table["fpr_diff"])


def test_workers_and_a_cluster_change_nothing(cluster):
    alone = gnnfair.pareto(loans(), **TASK).table
    for placement in ({"jobs": 2}, {"cluster": cluster.address}):
        pd.testing.assert_frame_equal(gnnfair.pareto(loans(), **TASK, **placement).table, alone)


def test_a_killed_search_goes_on_to_the_same_front(tmp_path, monkeypatch):
    file, out = tmp_path / "loans.csv", tmp_path / "front"
    loans().to_csv(file, index=False)
    process = subprocess.Popen(
        [
            sys.executable,
            "-m",
            "gnnfair",
            "pareto",
            file,
            *FLAGS[:3],
            "--seed=1",
            "--generations=99999",
            "--out",
            out,
        ]
    )
    while not (tmp_path / "front.partial/checkpoint.safetensors").exists():
        assert process.poll() is None
        time.sleep(0.05)
    process.kill()
    process.wait()
    with pytest.raises(InputError, match=r"another .*seed"):
        gnnfair.pareto(file, out=out, **TASK | {"seed": 2})
    fits, fit = [], tree_families.Grown.fit
    monkeypatch.setattr(
        tree_families.Grown, "fit", lambda *args, **more: fits.append(1) or fit(*args, **more)
    )
    resumed = gnnfair.pareto(file, out=out, **TASK)
    assert len(fits) == len(resumed.table)  # only the front is fitted again
    pd.testing.assert_frame_equal(resumed.table, gnnfair.pareto(file, **TASK).table)
    assert not (tmp_path / "front.partial").exists()


def test_the_command_from_a_spreadsheets_file_to_decisions(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    loans().to_csv("loans.csv", sep=";", decimal=",", index=False, encoding="utf-16")
    assert run_cli("pareto", "loans.csv", *FLAGS, "--model", "dt", "--max-depth", "2", "--out", "plain") == 0
    assert pd.read_csv("plain/front.csv")["depth"].max() <= 2
    capsys.readouterr()
    more = ["--space", "max-depth=2,4", "--max-gap", "0.1", "--against", "plain", "--json", "--out", "fair"]
    assert run_cli("pareto", "loans.csv", *FLAGS, *more) == 0
    printed, table = json.loads(capsys.readouterr().out), pd.read_csv("fair/front.csv")
    within = table[(table["val_fpr_diff"] <= 0.1) & ~table["collapsed"]]
    assert printed["pick"] == within["val_gmean_inv"].idxmin()
    assert set(table["max_depth"]) <= {2, 4}
    assert list(printed["indicators"]) == ["this", "plain"]
    assert Path("fair/front.png").read_bytes().startswith(b"\x89PNG")
    assert "<svg" in Path("fair/report.html").read_text()

    new = loans().query("job == '007'")
    new[["age", "income", "job", "id"]].rename(columns=str.upper).to_csv("new.csv", index=False)
    assert run_cli("predict", "fair", "--data", "new.csv", "--out", "decided.csv") == 0
    decided, expected = pd.read_csv("decided.csv"), gnnfair.load_front("fair").predict(loans()).loc[new.index]
    assert decided["id"].tolist() == new["id"].tolist()
    assert decided["score"].tolist() == pytest.approx(expected["score"].tolist())
    assert run_cli("predict", "plain", "--data", "new.csv", "--out", "other.csv") == 2
    assert "--pick 0 to" in capsys.readouterr().err


def test_a_bound_that_only_a_collapsed_model_meets_picks_none(tmp_path):
    loans().to_csv(tmp_path / "loans.csv", index=False)
    space = ["--space", "positive_weight=0.001,1", "--min-samples-leaf=200", "--model=dt", "--max-gap=0"]
    assert run_cli("pareto", tmp_path / "loans.csv", *FLAGS, *space, "--out", tmp_path / "front") == 1
    assert pd.read_csv(tmp_path / "front/front.csv").query("collapsed")["val_fpr_diff"].tolist() == [0]


@pytest.mark.parametrize("n_rows", [60, 800])
def test_a_column_that_gives_the_label_away_is_no_feature(n_rows, notes):
    table = loans(n_rows)
    table["amount"] = (table["repaid"] == "yes") + np.linspace(0, 0.99, n_rows)
    table["name"] = [f"person {chr(65 + row % 26)}{row}" for row in range(n_rows)]
    front = gnnfair.pareto(table, **TASK)
    assert (front.facts["leaks_dropped"], front.facts["features"]) == (["amount"], ["job", "income", "age"])
    assert "amount gives the label repaid away" in notes.text
    assert gnnfair.pareto(table, with_feature="amount", **TASK).table["val_gmean_inv"].min() == 0


def test_an_undefined_gap_is_never_fair():
    table, splits = loans(), quarters(np.arange(800), seed=1)
    for split in ("test", "val"):
        table.loc[table.index.isin(splits[split]) & (table["sex"] == "F"), "repaid"] = "yes"
        if split == "test":
            front = gnnfair.pareto(table, **TASK)
            assert front.table["fpr_diff"].isna().all()
            assert front.facts["indicators"]["this"]["hypervolume"] == 0
    with pytest.raises(InputError, match="group F has no row outside class yes"):
        gnnfair.pareto(table, **TASK)


def test_other_objectives_and_intersections():
    table = loans().assign(old=lambda rows: rows["age"] > 40)
    options = TASK | {"sens_attr": ["sex", "old"], "objectives": ["auc", "disparate-impact", "auc_parity"]}
    front = gnnfair.pareto(table, model="fgp", **options)
    rows = front.predict(table, pick=0).iloc[quarters(np.arange(800), seed=1)["test"]]
    audit = fairness.audit(rows["label"], y_score=rows["score"], sensitive=rows[["sex", "old"]])
    expected = [1 - audit["disparate_impact"].gap, audit["auc_parity"].gap]
    assert front.table.loc[0, ["disparate_impact_inv", "auc_parity"]].tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": None}, "needs --label"),
        ({"label": "job"}, "two classes"),
        ({"objectives": ["gmean_inv", "nonsense"]}, "no objective"),
        ({"objectives": ["fpr_diff", "fpr_parity"]}, "different objectives"),
        ({"model": "dt", "fair_param": 0.3}, "no setting --fair-param"),
        ({"space": "fair_param=0:2"}, "at most 1"),
        ({"space": "max_depth=2:4", "max_depth": 3}, "both fixed"),
        ({"max_gap": -1}, "0 or more"),
        ({"model": "mlp", "drop_share": 0.2}, "no effect"),
        ({"model": "mlp", "space": "seed=1,2"}, "no setting --seed"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        gnnfair.pareto(loans(), **TASK | options)


def test_trees_read_a_graphs_fields_and_are_split_as_a_run_is(clicks):
    front = gnnfair.pareto(clicks, model="dt", population=6, generations=2)
    run, rows = gnnfair.train(clicks, model="dt"), front.predict(clicks, pick=0)
    tested = rows[(run.predictions["split"] == "test").to_numpy()].rename(columns={"bin_age": "sex"})
    assert rows["split"].tolist() == run.predictions["split"].tolist()
    assert audited(tested, 1) == pytest.approx(front.table.loc[0, ["gmean_inv", "fpr_diff"]].tolist())


def test_a_networks_front_is_of_runs(clicks, tmp_path):
    space = {"mitigation": ["none", "penalty"], "learning_rate": [0.02, 0.05, 1e30]}
    front = gnnfair.pareto(
        clicks,
        model="mlp",
        epochs=6,
        space=space,
        population=6,
        generations=2,
        jobs=1,
        out=tmp_path / "front",
    )
    for number, row in front.table.iterrows():
        metrics = json.loads((tmp_path / f"front/models/{number}/metrics.json").read_text())
        assert metrics["fairness"]["bin_age"]["fpr_parity"]["gap"] == pytest.approx(row.fpr_diff)
    stored = pd.read_csv(tmp_path / "front/models/0/predictions.csv")
    assert gnnfair.predict(tmp_path / "front", clicks, pick=0)["score"].tolist() == pytest.approx(
        stored["score"].tolist(), abs=1e-6
    )


def test_a_study_is_its_searches_and_repeats_none(tmp_path, monkeypatch):
    loans().to_csv(tmp_path / "loans.csv", index=False)
    config = {"seeds": [1, 2], "population": 10, "generations": 3, "models": {"DT": {}, "fgp": {}}}
    config["data"] = {"loans": {"label": "repaid", "sens_attr": "sex"}}
    told, out = [], tmp_path / "study"
    gnnfair.pareto_study(config, tmp_path, out=out, models=["DT"], jobs=1)
    ran, run = [], Search.run
    monkeypatch.setattr(
        Search, "run", lambda job, *args, **more: ran.append(job.request.name) or run(job, *args, **more)
    )
    study = gnnfair.pareto_study(config, tmp_path, out=out, jobs=1, on_search=lambda *done: told.append(done))
    assert (ran, told[-1]) == (["fgp", "fgp"], (4, 4))
    assert pd.read_csv(out / "results.csv")["method"].tolist() == ["dt", "fgp"]
    ran.clear()
    gnnfair.pareto_study(config | {"max_depth": 2}, tmp_path, out=out, models=["dt"], jobs=1)
    monkeypatch.setattr("gnnfair.sweeps.search.request.version", lambda _: "99")
    gnnfair.pareto_study(config, tmp_path, out=out, models=["dt"], jobs=1)
    assert ran == ["dt"] * 4
    monkeypatch.undo()
    fronts = [gnnfair.pareto(tmp_path / "loans.csv", model="fgp", **TASK | {"seed": seed}) for seed in (1, 2)]
    volumes = [front.facts["indicators"]["this"]["hypervolume"] for front in fronts]
    assert study.results["hypervolume_mean"][1] == pytest.approx(np.mean(volumes))


def test_the_thesis_config_names_400_searches():
    requests = list(_requests(read_options(ROOT / "configs/fair_trees.toml"), Path(), []))
    assert len({(data, request.name, request.search.seed) for data, _, request in requests}) == 400


def test_a_stored_front_opens_and_a_damaged_one_is_refused(tmp_path):
    front = gnnfair.load_front(STORED)
    rows = front.predict(loans(), pick=0).iloc[quarters(np.arange(800), seed=1)["test"]]
    assert audited(rows, "yes") == pytest.approx(front.table.loc[0, ["gmean_inv", "fpr_diff"]].tolist())
    for name in ("front.json", "front.csv", "models/0/model.json"):
        copy = shutil.copytree(STORED, tmp_path / name.replace("/", "-"))
        (copy / name).write_text("{")
        with pytest.raises(InputError, match=r"damaged|Cannot read"):
            gnnfair.load_front(copy).predict(loans(), pick=0)


def test_the_order_of_a_space_changes_nothing(tmp_path):
    space = {"min_samples_leaf": [1, 9, 30], "min_weight_fraction_leaf": [0, 0.05, 0.4]}
    one, other = (
        gnnfair.pareto(loans(), space=given, **TASK) for given in (space, dict(reversed(space.items())))
    )
    pd.testing.assert_frame_equal(one.table, other.table)
    memory = ScoreCache(tmp_path / "scores", {"space": space})
    memory.scores[0, 1] = np.zeros(2)
    memory.save()
    with pytest.raises(InputError, match="another space"):
        ScoreCache(tmp_path / "scores", {"space": dict(reversed(space.items()))})


def test_a_range_has_the_steps_of_its_settings_type():
    space = Request.of(loans(), "fdt", {"space": ["fair_param=0:1", "max_depth=2:4"]}).space
    assert (len(space["fair_param"]), space["max_depth"]) == (101, [2, 3, 4])
    assert 0.5 in Request.of(loans(), "mlp", {"space": "penalty_weight=0:1"}).space["penalty_weight"]
    with pytest.raises(InputError, match="max_depth twice"):
        Request.of(loans(), "fdt", {"space": ["max_depth=2:3", "max-depth=7:8"]})


def test_a_leak_with_empty_cells_and_a_row_counter_are_no_features(notes):
    table = loans(60).assign(number=np.arange(60) + 1, sparse=np.nan)
    table["amount"] = (table["repaid"] == "yes") + np.linspace(0, 0.99, 60)
    train = quarters(np.arange(60), seed=1)["train"]
    table.loc[train[:3], "amount"] = np.nan
    table.loc[train[:4], "sparse"] = table["repaid"].eq("yes") + np.linspace(0, 0.5, 60)
    assert gnnfair.pareto(table, **TASK).facts["features"] == ["job", "income", "age", "sparse"]
    assert "number the rows are no features: number" in notes.text
    assert "number" in gnnfair.pareto(table, with_feature="number", **TASK).facts["features"]


def test_a_gap_above_one_counts_in_the_hypervolume():
    options = TASK | {"objectives": ["gmean", "treatment_equality"], "positive_weight": 3, "max_depth": 2}
    front = gnnfair.pareto(loans(), model="dt", **options)
    error, gap = front.table[front.objectives].to_numpy().T
    assert gap.min() > 1
    volume = moocore.hypervolume(np.column_stack([error, gap / (1 + gap)]), ref=[1, 1])
    assert front.facts["indicators"]["this"]["hypervolume"] == pytest.approx(volume)
    assert front.history["val_hypervolume"].iloc[-1] == pytest.approx(front.facts["val_hypervolume"])


def test_a_fair_tree_is_fitted_on_the_rows_that_have_a_group():
    table = loans()
    table.loc[::5, "sex"] = None
    front = gnnfair.pareto(table, missing_groups="drop", fair_param=0.5, **TASK)
    train, names = (
        table.iloc[quarters(np.arange(800), seed=1)["train"]].dropna(subset="sex"),
        front.facts["features"],
    )
    again = clone(front.model(0)).fit(train[names], train["repaid"], sensitive=train["sex"])
    assert again.rules() == front.model(0).rules()


def test_max_codes_limits_a_graphs_features(clicks):
    front = gnnfair.pareto(clicks, model="dt", max_codes=3, population=2, generations=1)
    assert sum(name.startswith("has ") for name in front.model(0).feature_names_in_) == 3


def test_the_plot_numbers_its_models_and_leaves_a_collapsed_one_out():
    space = {"positive_weight": [0.001, 0.7, 1, 2], "max_depth": [1, 2, 3], "min_samples_leaf": [30]}
    front = gnnfair.pareto(loans(), model="dt", space=space, max_gap=1, **TASK)
    page, useful = front.report(), front.table.query("not collapsed")
    axes = page.figures["fpr_diff"].axes[0]
    assert front.table["val_gmean_inv"].max() == 1 > 0.6 > axes.get_ylim()[1]
    assert axes.texts[0].get_text() == str(front.facts["pick"])
    for number in axes.texts:
        assert number.xy == pytest.approx(
            useful.loc[int(number.get_text()), ["val_fpr_diff", "val_gmean_inv"]].tolist()
        )
    assert all(
        words in page.html() for words in ("gmean_inv is 1 minus", "Generational distance", "--pick N")
    )


def test_a_person_with_several_rows_is_not_split_at_random():
    table = loans().assign(
        id=np.arange(800) // 2, part=np.resize(np.repeat(["train", "val", "test"], 2), 800)
    )
    with pytest.raises(InputError, match="ids in 'id' repeat"):
        gnnfair.pareto(table, **TASK)
    assert gnnfair.pareto(table, split="part", **TASK).facts["rows"] == {
        "train": 268,
        "val": 266,
        "test": 266,
    }
