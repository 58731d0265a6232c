"""The user's own module, split, method and metric, in studies and searches."""

import json
import os
import subprocess
import sys
from argparse import Namespace
from dataclasses import dataclass, make_dataclass
from functools import partial
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import brier_score_loss
from torch_geometric.data import Data
from torch_geometric.nn import GCN

import gnnfair
from gnnfair import InputError, fairness
from gnnfair.analysis.studies import open_study
from gnnfair.models.code_digest import code_digest
from gnnfair.runs.fronts import write_files
from gnnfair.sweeps.plan import plan_of, run_names
from gnnfair.sweeps.runner import written
from tests.helpers import run_cli
from tests.test_pareto import FLAGS, TASK, loans

QUICK = {"label": "y", "sens_attr": "g", "epochs": 60, "learning_rate": 0.05}


def recall(y_true, y_pred):
    return np.mean(y_pred[y_true == 1] == 1)


def parity_method():
    """A local class travels by value, as one in a script or a notebook does."""

    class Parity(gnnfair.Method):
        @dataclass(frozen=True, kw_only=True)
        class Settings(gnnfair.Method.Settings):
            search_space: ClassVar = {"strength": [0.0, 1.0, 4.0]}
            strength: float = 1.0

        def penalty(self, batch):
            return self.settings.strength * batch.gap("statistical_parity", temperature=1.0)

    return Parity


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    group, part = rng.integers(2, size=1200), rng.permutation(1200) % 4
    x = rng.normal(size=(1200, 3)) + group[:, None] * [1.5, 0, 0]
    columns = {"y": (x[:, 0] + x[:, 1] + rng.normal(size=1200) > 0.7).astype(int), "g": group}
    columns |= {"train_mask": part < 2, "val_mask": part == 2, "test_mask": part == 3}
    pairs = np.argsort(x[:, 0] + x[:, 1]).reshape(-1, 2).T
    edges = torch.tensor(np.hstack([pairs, pairs[::-1]]))
    return Data(torch.tensor(x).float(), edges, **{name: torch.tensor(one) for name, one in columns.items()})


@pytest.fixture(scope="module")
def module():
    return GCN(3, 8, 1, out_channels=2)


@pytest.fixture(scope="module")
def study(data, module, tmp_path_factory):
    return gnnfair.experiment(
        data=data,
        models=module,
        mitigations=["none", parity_method()(strength=4.0)],
        metrics=[
            "accuracy",
            "statistical_parity",
            recall,
            {"brier": lambda y, y_score: np.mean((y - y_score) ** 2)},
        ],
        seeds=3,
        jobs=1,
        out=tmp_path_factory.mktemp("own") / "study",
        **QUICK,
    )


def rows_in_test(study, run):
    return pd.read_csv(study.directory / run / "predictions.csv").query("split == 'test'")


def test_each_seed_trains_the_module_afresh_on_its_masks(study, data, module):
    assert study.failures.empty, study.failures["error"].tolist()
    assert study.table[["model", "mitigation"]].to_numpy().tolist() == [["GCN", "none"], ["GCN", "Parity"]]
    plain = [rows_in_test(study, run) for run in study.runs.query("mitigation == 'none'")["run"]]
    assert all(rows["id"].tolist() == np.flatnonzero(data.test_mask).tolist() for rows in plain)
    assert len({rows["score"].sum() for rows in plain}) == 3
    alone = gnnfair.train(data, model=module, seed=2, **QUICK).predictions.query("split == 'test'")
    assert plain[2]["score"].to_numpy() == pytest.approx(alone["score"].to_numpy(), abs=1e-5)


def test_an_own_metric_has_its_gap_interval_and_values_by_group(study):
    by_seed = [
        [recall(one["label"], one["prediction"]) for _, one in rows_in_test(study, run).groupby("g")]
        for run in study.runs.query("mitigation == 'none'")["run"]
    ]
    row, groups = study.table.iloc[0], study.by_group.query("variant == 0 and metric == 'recall'")
    assert groups["mean"].tolist() == pytest.approx(np.mean(by_seed, axis=0))
    for part in ("", "_low", "_high"):  # it is equal opportunity under another name
        assert row[f"recall{part}"] == pytest.approx(row[f"equal_opportunity{part}"])
    assert 0 < row["brier"] < row["brier_high"]
    again = open_study(study.directory)
    assert again.to_dict() == study.to_dict()
    assert "Your metrics by group" in again.report().html()


def test_on_a_fixed_split_an_interval_is_as_wide_as_the_test_users_make_it(study):
    row = study.table.iloc[0]
    binomial = 1.96 * (row["accuracy"] * (1 - row["accuracy"]) / 300) ** 0.5
    assert row["accuracy_high"] - row["accuracy"] == pytest.approx(binomial, rel=0.35)


def test_the_summary_starts_with_the_widest_gap(study):
    first = study.findings.iloc[0]
    assert first[["mitigation", "metric", "group", "against"]].tolist() == [
        "none",
        "statistical_parity",
        0,
        1,
    ]
    sentences = [one.plain for one in study.report().findings]
    assert next(one for one in sentences if "g = " in one).startswith("With GCN, people with g = 0")


def test_a_study_puts_the_widest_gap_first_however_many_rows_have_none():
    rng = np.random.default_rng(0)
    sex, merit = rng.integers(2, size=3000), rng.normal(size=3000)
    tables = {
        name: pd.DataFrame(
            {"sex": sex, "x": merit + bias * sex, "y": merit + bias * sex + rng.normal(size=3000) > 0.5}
        )
        for name, bias in (("fair", 0), ("mild", 0.5), ("biased", 1.2))
    }
    options = {"label": "y", "sens_attr": "sex", "positive_is": "good", "seeds": 3, "train_ratio": 0.5}
    study = gnnfair.experiment(data=tables, model="dt", settings={"max_depth": [1, 2]}, jobs=1, **options)
    sentences = [one.plain for one in study.report().findings if "sex" in one.plain]
    assert [next(name for name in tables if f"on {name}" in one) for one in sentences[:5]] == [
        *["biased"] * 2,
        *["mild"] * 2,
        "fair",
    ]
    assert "sex = 0 are worse off" in sentences[0]
    assert "no finding" in sentences[4]


def test_a_runs_name_changes_with_the_users_code_and_not_with_its_weights(clicks):
    def name(**config):
        return run_names(plan_of(config).recipes[0], 0, clicks, "digest")[0]

    assert name(model=GCN(3, 8, 1, 2)) == name(model=GCN(3, 8, 1, 2))
    models = [GCN(3, 8, 2, 2), GCN(3, 9, 2, 2), GCN(3, 8, 2, 2, dropout=0.5)]
    models += [partial(GCN, 3, 8, 2, 2), partial(GCN, 3, 9, 2, 2), lambda: GCN(3, 8, 2), lambda: GCN(3, 9, 2)]
    names = [name(model=model) for model in models]
    names += [name(model="mlp", mitigation=parity_method()(strength=one)) for one in (1.0, 2.0)]
    for step in ("x", "2 * x"):  # as in a notebook, these have no source file
        cell = {"Module": torch.nn.Module, "__name__": "__main__"}
        exec(f"class Net(Module):\n def forward(self, x, edge_index): return {step}", cell)
        names.append(name(model=cell["Net"]()))
    assert len(set(names)) == len(names)


class Holder(gnnfair.Method):
    def __init__(self, value):
        super().__init__()
        self._value = value

    def penalty(self, batch):
        return self._value


@pytest.mark.parametrize(
    "holding",
    [
        float,
        lambda number: Namespace(weight=number),
        lambda number: make_dataclass("Options", ["weight"])(number),
        lambda number: lambda loss: number * loss,
        lambda number: {number},
        lambda number: torch.nn.Parameter(torch.tensor(float(number))),
        lambda number: (number * torch.eye(3)).to_sparse(),
        lambda number: pd.Series([0] * 500 + [number] + [0] * 500),
    ],
)
def test_methods_that_hold_other_values_never_share_a_run(clicks, holding):
    def name(number):
        plan = plan_of({"model": "mlp", "mitigation": Holder(holding(number))})
        return run_names(plan.recipes[0], 0, clicks, "digest")[0]

    assert name(1) == name(1) != name(2)


def test_a_digest_follows_the_helpers_and_settings_that_the_code_reads():
    def digest(width, step):
        cell = {"__name__": "__main__", "CONFIG": {"width": width}}
        exec(f"def helper(x): return {step}\ndef make(): return helper(CONFIG['width'])", cell)
        return code_digest(cell["make"])

    assert digest(8, "x") == digest(8, "x")
    assert len({digest(8, "x"), digest(9, "x"), digest(8, "2 * x")}) == 3


def test_a_digest_is_the_same_in_another_process_and_after_a_forward_pass():
    script = """
import torch
from torch_geometric.nn import GAT, MessagePassing
from gnnfair.models.code_digest import code_digest
class Layer(MessagePassing):
    def __init__(self):
        super().__init__()
        self.inner, self.names = GAT(2, 4, 2), {"a", "b", "c"}
    def forward(self, x, edge_index):
        return self.inner(self.propagate(edge_index, x=x, y=x), edge_index)
    def message(self, x_j, x_i, y_j):
        return x_j - x_i + y_j
before, layer = code_digest(Layer), Layer()
unused = code_digest(layer)
layer(torch.ones(2, 2), torch.tensor([[0], [1]]))
assert (before, unused) == (code_digest(Layer), code_digest(layer))
print(before, unused)
"""
    first, second = (
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert first == second


def test_an_own_methods_setting_multiplies_only_its_rows():
    mitigations = {"none": {}, "mine": parity_method(), "both": {"mitigation": [parity_method(), "reweight"]}}
    plan = plan_of({"model": "mlp", "mitigations": mitigations, "settings": {"strength": [1, 2]}})
    assert [one.variant.name for one in plan.recipes] == [
        "mlp",
        *(f"mlp + {name} (strength={value})" for name in ("mine", "both") for value in (1, 2)),
    ]
    assert plan.recipes[4].config().methods[1].settings.strength == 2


def test_a_config_file_names_own_code_and_runs_folds_on_a_table(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    loans(300).assign(paid=lambda rows: rows["repaid"].eq("yes") + rows["age"] / 100).to_csv(
        "loans.csv", index=False
    )
    (tmp_path / "own_in_config.py").write_text(
        "import gnnfair\n"
        "class Nothing(gnnfair.Method):\n    def penalty(self, batch):\n        return 0.0\n"
        "def accepted(y_true, y_pred):\n    return (y_pred == 'yes').mean()\n"
    )
    config = {"data": "loans.csv", "label": "repaid", "sens_attr": "sex", "folds": 3, "seeds": 2, "epochs": 3}
    config |= {
        "models": {"mlp": {}},
        "mitigations": ["none", "own_in_config:Nothing"],
        "with_feature": "paid",
    }
    (tmp_path / "study.json").write_text(json.dumps(config | {"metrics": ["auc", "own_in_config:accepted"]}))
    assert run_cli("experiment", "study.json", "--jobs=1", "--out=out") == 0
    runs = pd.read_csv("out/runs.csv")
    assert runs["test_size"].tolist() == [300] * 4
    assert runs["accepted"].tolist() == pytest.approx(runs["statistical_parity"].tolist())
    assert "gives the label away (paid)" in (tmp_path / "out/results.tex").read_text()


def test_a_search_varies_an_own_method_of_an_own_module(data, module, tmp_path):
    options = {"mitigation": parity_method()(), "weight_balanced": False, "population": 4, "generations": 2}
    objectives = ["accuracy", "statistical_parity"]
    gnnfair.pareto(
        data, model=module, objectives=objectives, jobs=1, out=tmp_path / "front", **QUICK | options
    )
    front = gnnfair.load_front(tmp_path / "front")
    assert front.facts["space"] == {"strength": [0, 1, 4]}
    assert front.table["strength"].iloc[0] < front.table["strength"].iloc[-1]
    rows = front.predict(data, pick=0, model=module)[data.test_mask.numpy()]
    assert (rows["label"] != rows["prediction"]).mean() == pytest.approx(front.table["accuracy_inv"][0])


@pytest.mark.parametrize(("model", "positive"), [("fdt", "no"), ("fgp", "yes")])
def test_a_search_takes_a_split_column_and_an_own_objective(model, positive):
    def accepted(y_true, y_pred):
        return np.mean(y_pred == "yes")

    table = loans().assign(part=np.resize(["train", "val", "train", "test", ""], 800))
    options = TASK | {
        "objectives": ["gmean", accepted, {"brier": partial(brier_score_loss, pos_label=positive)}],
        "positive_class": positive,
    }
    front = gnnfair.pareto(table, model=model, split="part", **options)
    rows = front.predict(table, pick=0)[table["part"] == "test"]
    assert (set(rows["split"]), "part" in front.facts["features"]) == ({"test"}, False)
    metrics = {"accepted": accepted} | options["objectives"][2]
    audit = fairness.audit(
        rows["label"], y_score=rows["score"], sensitive=rows["sex"], metrics=metrics, positive_class=positive
    )
    for name in metrics:
        found = front.table.loc[0, [name, f"{name}_low", f"{name}_high", f"{name}[F]"]].tolist()
        assert found == pytest.approx([audit[name].gap, *audit[name].interval, audit[name].by_group["F"]])
    assert "accepted[F]" in front.report().html()


def test_a_group_of_one_decides_no_objective():
    table = loans()
    table.loc[:1, "sex"] = "male."
    options = TASK | {"objectives": ["gmean", "fpr_diff", "equalized_odds"]}
    front = gnnfair.pareto(table, model="dt", **options)
    rows = front.predict(table, pick=0).query("split == 'test' and sex != 'male.'")
    audit = fairness.audit(rows["label"], rows["prediction"], sensitive=rows["sex"])
    found = front.table.loc[0, ["fpr_diff", "equalized_odds"]].tolist()
    assert found == pytest.approx([audit["fpr_parity"].gap, audit["equalized_odds"].gap])
    assert front.facts["small_groups"] == ["male."]


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"metrics": [lambda y_true, y_pred: 0]}, "a name of its own"),
        ({"metrics": [{"seed": recall}]}, "seed is taken"),
        ({"metrics": ["nowhere:f"]}, "Cannot import the metric"),
        ({"models": [GCN(3, 8, 1), GCN(3, 9, 1)]}, "repeats a name"),
    ],
)
def test_what_cannot_be_told_apart_is_refused(config, cause):
    with pytest.raises(InputError, match=cause):
        plan_of(config)


def test_a_search_takes_no_folds(tmp_path, capsys):
    loans().to_csv(tmp_path / "loans.csv", index=False)
    assert run_cli("pareto", tmp_path / "loans.csv", *FLAGS, "--folds=5") == 2
    assert "takes no --folds" in capsys.readouterr().err


def test_repairs_of_runs_over_folds_are_paired_only_with_each_other():
    config = {"model": "dt", "mitigations": ["none", "postprocess"], "settings": {"max_depth": [1, 3]}}
    study = gnnfair.experiment(
        config, data=loans(), label="repaid", sens_attr="sex", folds=3, seeds=3, jobs=1
    )
    assert study.unpaired == [(0, 2), (1, 3)]
    assert study.comparisons["second"].unique().tolist() == [
        "dt (max_depth=3)",
        "dt + postprocess (max_depth=3)",
    ]
    assert (study.table["accuracy_high"] - study.table["accuracy"]).between(0.02, 0.2).all()


def test_a_worker_without_the_callers_disk_sends_each_folds_files(tmp_path):
    task = {"label": "repaid", "sens_attr": "sex", "folds": 2}
    run, files = written(lambda out: gnnfair.train(loans(300), model="dt", **task, out=out))
    write_files(files, tmp_path / "run")
    assert gnnfair.predict(tmp_path / "run", loans(300)).equals(run.predictions)
