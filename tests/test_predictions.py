"""One table of predictions, whatever it is opened from."""

import inspect
import json
import os
import shutil
import subprocess
import sys
import warnings
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import gnnfair
from gnnfair.analysis.options import AuditOptions, PostprocessOptions, ScanOptions
from gnnfair.runs.users import auditable
from tests.helpers import read_json, run_cli


@pytest.fixture(scope="module")
def graph(clicks):
    rng, numbers = np.random.default_rng(0), np.arange(600)
    users = clicks.users.assign(
        region=rng.choice(["north", "south"], 600),
        name=[f"Ann {n % 100}" for n in numbers],
        contact=[f"user{n}@example.org" for n in numbers],
        account=rng.integers(10**9, 10**10, 600),
    )
    return replace(clicks, users=users.set_axis([f"=u{n:04}" for n in numbers]))


@pytest.fixture(scope="module")
def run(graph, tmp_path_factory):
    return gnnfair.train(graph, model="dt", train_ratio=0.4, out=tmp_path_factory.mktemp("runs") / "run")


def test_a_loaded_run_or_repair_equals_the_one_in_memory(run, tmp_path):
    repair = gnnfair.postprocess(run, sens_attr="region", out=tmp_path / "repair")
    for made in (run, repair):
        loaded = gnnfair.load_run(made.directory)
        assert type(loaded) is type(made)
        assert (loaded.metadata, loaded.metrics) == (made.metadata, json.loads(json.dumps(made.metrics)))
        pd.testing.assert_frame_equal(loaded.predictions, made.predictions, check_dtype=False)
        for source in (made, loaded, made.directory):
            assert gnnfair.audit(source).to_dict() == made.metrics["fairness"]
            assert gnnfair.scan(source, replicates=0).score == gnnfair.scan(made, replicates=0).score
    pd.testing.assert_frame_equal(loaded.figures, repair.figures)
    assert gnnfair.postprocess(gnnfair.load_run(run.directory), sens_attr="region").predictions.equals(
        repair.predictions
    )


def test_a_run_opens_without_torch_or_the_solver(run, tmp_path):
    repair = gnnfair.postprocess(run, out=tmp_path / "repair")
    code = "import sys, gnnfair; gnnfair.audit(gnnfair.load_run(sys.argv[1])); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code, repair.directory], capture_output=True, text=True)
    assert done.returncode == 0
    assert not {"torch", "scipy.optimize", "matplotlib"} & set(done.stdout.split())


@pytest.mark.parametrize("file", ["predictions.csv", "users.csv"])
def test_users_are_joined_by_id(run, tmp_path, file):
    folder = shutil.copytree(run.directory, tmp_path / "run")
    header, *lines = (folder / file).read_text().splitlines()
    (folder / file).write_text("\n".join([header, *np.random.default_rng(0).permutation(lines)]))
    found, expected = (gnnfair.audit(one, sens_attr="region")["region"].by_group for one in (folder, run))
    pd.testing.assert_frame_equal(found, expected)
    (folder / file).write_text("\n".join([header, lines[1], *lines[1:]]))
    with pytest.raises(gnnfair.InputError, match=r"same ids|lost or gained"):
        gnnfair.load_run(folder)


@pytest.mark.parametrize("column", ["score", "split", "prediction", "label"])
def test_users_without_ids_are_not_joined_to_sorted_predictions(run, tmp_path, notes, column):
    folder = shutil.copytree(run.directory, tmp_path / "run")
    (folder / "run.json").write_text(json.dumps(read_json(folder / "run.json") | {"format": 1}))
    (folder / "users.json").unlink()
    run.users.to_csv(folder / "users.csv", index=False)
    assert "region" in gnnfair.load_run(folder).users
    pd.read_csv(folder / "predictions.csv").sort_values(column).to_csv(
        folder / "predictions.csv", index=False
    )
    if column == "label":  # the data may come in that order, so it takes a later edit too
        assert gnnfair.load_run(folder).users is not None
        os.utime(folder / "users.csv", (0, 0))
    assert gnnfair.load_run(folder).users is None
    assert "has been sorted" in notes.text


def test_a_run_holds_nothing_that_singles_a_user_out(run, graph):
    assert "region" in run.users
    written = b"".join(file.read_bytes() for file in run.directory.iterdir())
    for secret in ("Ann 7", "example.org", str(graph.users.account.iloc[0])):
        assert secret.encode() not in written


def test_rare_text_is_pooled_and_quantities_are_kept():
    towns = ["Rome"] * 40 + ["Oslo"] * 30 + [None] * 5 + [f"village {n}" for n in range(25)]
    kept = auditable(pd.DataFrame({"town": towns, "income": np.arange(100) * 997, "tier": [*"a" * 99, "b"]}))
    assert kept.town.value_counts().to_dict() == {"Rome": 40, "Oslo": 30, "(rare)": 25}
    assert (kept.income.nunique(), kept.tier.nunique()) == (100, 2)


def test_a_group_that_the_test_users_lack_is_recorded_and_fails_the_gate(run, tmp_path):
    table = run.table
    groups = table.attributes["region"].astype(object)
    groups[np.flatnonzero(table.in_split("train"))[:3]] = "east"
    table = replace(table, attributes=table.attributes.assign(region=groups), sensitive=["region"])
    made = gnnfair.Run.of(table, config=run.config, metadata=run.metadata, history=run.history)
    made.write(tmp_path)
    assert made.metrics["absent_groups"] == {"region": [{"group": "east", "labelled_users": 3}]}
    assert "region = east" in str(made.report())
    for source, columns in ((tmp_path, {}), (made.predictions, {"score": "score", "sens_attr": "region"})):
        limit = {"fail_above": "statistical_parity=1", **columns}
        assert "--min-group-size 4" in gnnfair.audit(source, **limit).failures[0]
        assert gnnfair.audit(source, min_group_size=4, **limit).passed
    assert gnnfair.audit(tmp_path).to_dict() == made.metrics["fairness"]


def test_the_other_positive_class_mirrors_a_run(run):
    own, other = (gnnfair.audit(run, **more)["bin_age"].by_group for more in ({}, {"positive_class": 0}))
    assert other.selection_rate.tolist() == pytest.approx(1 - own.selection_rate)
    assert other.tpr.tolist() == pytest.approx(1 - own.fpr)
    assert other.auc.tolist() == pytest.approx(own.auc)


@pytest.mark.parametrize(
    ("name", "kind"), [("audit", AuditOptions), ("scan", ScanOptions), ("postprocess", PostprocessOptions)]
)
def test_one_class_gives_flags_keywords_and_help(name, kind, capsys):
    function, names = getattr(gnnfair, name), [field.name for field in fields(kind)]
    assert list(inspect.signature(function).parameters) == ["source", *names]
    assert run_cli(name, "--help") == 0
    printed = capsys.readouterr().out
    for option in names:
        assert f"\n{option}\n    " in function.__doc__
        assert f"--{option.replace('_', '-')} " in printed
    with pytest.raises(TypeError, match="luck"):
        function("run", luck=1)


def test_the_package_shows_its_names():
    assert all(getattr(gnnfair, name) for name in dir(gnnfair))
    assert {"Graph", "Model", "Method", "Run", "load_run", "__version__"} <= set(dir(gnnfair))


def test_python_callers_get_warnings_at_their_own_line_and_no_print(capsys):
    table = pd.DataFrame({"y": [0, 1, 1, 1], "g": [*"abab"]})
    with warnings.catch_warnings(record=True, action="always") as caught:
        gnnfair.audit(table, label="y", sens_attr="g")
    assert [(one.category, Path(one.filename).name) for one in caught] == [
        (gnnfair.GnnfairWarning, Path(__file__).name)
    ]
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("options", [{}, {"positive_class": "no"}])
def test_a_run_and_the_audit_of_its_file_agree(graph, options):
    users = graph.users.assign(gender=np.where(graph.users.gender, "Yes", "no"))
    run = gnnfair.train(replace(graph, users=users), model="dt", train_ratio=0.4, **options)
    found = gnnfair.audit(run.predictions, label="label", score="score", sens_attr="bin_age", **options)
    assert found.to_dict() == run.metrics["fairness"]
    test, positive = run.predictions.query("split == 'test'"), options.get("positive_class", "Yes")
    assert run.metrics["positive_class"] == positive
    assert run.metrics["test"]["auc"] == pytest.approx(roc_auc_score(test.label == positive, test.score))


def test_a_scan_is_recalibrated_on_the_validation_users(run):
    val, test = (run.table.split(name) for name in ("val", "test"))
    expected = gnnfair.fairness.bias_scan(
        test.attributes[["region"]], test.y_true, test.y_score, calibration=(val.y_true, val.y_score)
    )
    assert gnnfair.scan(run, features="region").to_dict() == expected.to_dict()


@pytest.mark.parametrize("ids", [[], ["id"]])
def test_the_seed_chooses_a_tables_held_out_rows(run, ids):
    table, columns = (
        run.predictions[[*ids, "label", "score", "bin_age"]],
        {"label": "label", "score": "score"},
    )
    usual, same, other = (
        gnnfair.postprocess(table, **columns, sens_attr="bin_age", seed=seed).predictions.split
        for seed in (None, 0, 1)
    )
    assert usual.equals(same)
    assert not usual.equals(other)
