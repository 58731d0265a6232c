"""`gnnfair postprocess` and `gnnfair apply`, on files and on runs."""

import json
import re
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import gnnfair
from gnnfair import InputError, fairness
from gnnfair.analysis import auditing
from gnnfair.runs.csv_files import write_table
from tests.helpers import read_json, run_cli
from tests.test_postprocessor import several_classes

RULE = Path(__file__).parent / "stored/rule-format-1/two.json"
COLUMNS = {"label": "y", "score": "s", "sens_attr": "g"}
FLAGS = ("--label", "y", "--score", "s", "--sens-attr", "g")
NAMES = ["=1+1", "<script>[bold]$x_$", "_under"]


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    g, y = rng.integers(3, size=1500), rng.random(1500) < 0.4
    s = (1 / (1 + np.exp(-rng.normal((y - 0.5) * (1 + g))))).round(6)
    columns = {"g": np.array(NAMES)[g], "y": np.where(y, "yes", "no"), "s": s, "w": rng.integers(1, 5, 1500)}
    return pd.DataFrame({"id": [f"+49 {n:04}" for n in range(1500)], **columns})


@pytest.fixture
def file(table, tmp_path):
    table.to_csv(tmp_path / "table.csv", index=False)
    return tmp_path / "table.csv"


@pytest.fixture(scope="module")
def run(clicks, tmp_path_factory):
    return gnnfair.train(clicks, epochs=3, train_ratio=0.4, out=tmp_path_factory.mktemp("runs") / "run")


def test_a_file_becomes_a_run_that_audit_and_apply_agree_with(table, file, tmp_path, capsys):
    out = tmp_path / "out"
    assert run_cli("postprocess", file, *FLAGS, "--seed", 3, "--out", out, "--json") == 0
    metrics = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert metrics == read_json(out / "metrics.json")
    assert run_cli("audit", out, "--json") == 0
    assert json.loads(capsys.readouterr().out) == metrics["fairness"]
    odds = metrics["repair"]["figures"]["equalized_odds"]
    assert odds["fitting"] < 1e-9
    assert odds["after"] == metrics["fairness"]["g"]["equalized_odds"]["gap"] < odds["before"]

    decided = pd.read_csv(out / "predictions.csv")
    table.sample(400, random_state=0).to_csv(tmp_path / "some.csv", index=False)
    assert run_cli("apply", out / "rule.json", tmp_path / "some.csv", "--out", tmp_path / "new.csv") == 0
    new = pd.read_csv(tmp_path / "new.csv")
    assert new.equals(decided.set_index("id").loc[new.id].reset_index()[new.columns])
    again = gnnfair.apply(out, out / "predictions.csv", score="score")
    assert again.prediction.tolist() == decided.prediction.tolist()
    assert gnnfair.apply(out, table, seed=4).prediction.tolist() != decided.prediction.tolist()


@pytest.mark.parametrize("weight", [None, "w"])
def test_the_figures_are_those_of_the_decisions(table, weight):
    repair = gnnfair.postprocess(table, **COLUMNS, weight=weight, tolerance=0.02)
    rows = repair.predictions.assign(w=table.w if weight else 1).query("split == 'test'")
    found, figures, is_yes = repair.evaluation, repair.figures, rows.label == "yes"
    for when, column in (("before", "original_prediction"), ("after", "prediction")):
        audit = fairness.audit(rows.label, rows[column], sensitive=rows.g, sample_weight=weight and rows.w)
        for name, gap in audit.gaps.items():
            assert figures.loc[name, [when, f"{when}_low", f"{when}_high"]].tolist() == pytest.approx(
                [gap.gap, *gap.interval]
            )
        right = rows.label == rows[column]
        assert figures.loc["accuracy", when] == pytest.approx(np.average(right, weights=rows.w))
        recalls = [np.average(right[side], weights=rows.w[side]) for side in (is_yes, ~is_yes)]
        assert figures.loc["balanced_accuracy", when] == pytest.approx(np.mean(recalls))

    draws = np.array(
        [gnnfair.apply(repair, table.loc[rows.index], seed=seed).prediction == "yes" for seed in range(100)]
    )
    accuracies = np.average(draws == is_yes.to_numpy(), axis=1, weights=rows.w)
    assert figures.loc["accuracy", "expected"] == pytest.approx(accuracies.mean(), abs=0.004)
    assert figures.loc["accuracy", "spread"] == pytest.approx(accuracies.std(), rel=0.25)
    assert found.between_draws == pytest.approx(
        np.average(draws[1:] != draws[:-1], 1, rows.w).mean(), abs=0.005
    )
    assert found.by_chance == pytest.approx(np.average(~rows.probability.isin([0, 1]), weights=rows.w))
    assert found.changed == pytest.approx(
        np.average(rows.prediction != rows.original_prediction, weights=rows.w)
    )
    assert found.accuracy_change[0] == pytest.approx(figures.expected.accuracy - figures.before.accuracy)
    assert "accuracy" in found.worse
    assert not {"equalized_odds", "equal_opportunity"} & set(found.worse)
    assert (found.curve.fitting_gap <= found.curve.index + 1e-9).all()
    assert (np.diff(found.curve.fitting_accuracy) > -1e-12).all()
    assert found.curve.accuracy[0.02] == pytest.approx(figures.expected.accuracy)
    single = gnnfair.postprocess(table, **COLUMNS, weight=weight, tolerance=0.02, deterministic=True).figures
    assert figures.thresholds.tolist() == pytest.approx(single.after.tolist(), nan_ok=True)
    assert single.mixed.tolist() == pytest.approx(figures.expected.tolist())


def test_a_weighted_repair_is_recorded_and_audited_with_its_weights(table, tmp_path):
    repair = gnnfair.postprocess(table, **COLUMNS, weight="w", out=tmp_path / "out")
    after, found = repair.figures.after, auditing.audit(tmp_path / "out")
    assert found["g"]["equalized_odds"].gap == pytest.approx(after.equalized_odds)
    assert found.to_dict() == repair.metrics["fairness"]
    assert "the weight is w" in found.title
    test, is_test = repair.metrics["test"], repair.predictions.split == "test"
    assert [test["accuracy"], test["balanced_accuracy"]] == pytest.approx(
        [after.accuracy, after.balanced_accuracy]
    )
    rows = repair.predictions[is_test]
    assert test["auc"] == pytest.approx(roc_auc_score(rows.label, rows.score, sample_weight=table.w[is_test]))
    plain = auditing.audit(tmp_path / "out", weight="none")["g"]["statistical_parity"].gap
    assert plain == pytest.approx(np.ptp((rows.prediction == "yes").groupby(rows.g).mean()))


def test_a_constraint_met_in_fitting_shows_its_slip():
    table = pd.DataFrame({"s": [1, 0, 1, 0, 1, 1, 1, 0], "y": [1, 0] * 4, "g": list("aabb") * 2})
    table["split"] = ["train"] * 4 + ["test"] * 4
    parity = gnnfair.postprocess(table, **COLUMNS, constraint="statistical_parity").figures.loc[
        "statistical_parity"
    ]
    assert (parity.fitting, parity.after) == (0, 0.5)


def test_test_rows_have_no_say_in_the_rule(table):
    first = gnnfair.postprocess(table, **COLUMNS, bins=8)
    is_test = first.predictions.split == "test"
    assert 0.25 < is_test.mean() < 0.35
    changed = table.assign(y=table.y.mask(is_test, "no"), s=table.s.mask(is_test, 0.5))
    second = gnnfair.postprocess(changed, **COLUMNS, bins=8)
    assert second.rule.to_json() == first.rule.to_json()
    assert second.metrics["repair"]["figures"]["equalized_odds"]["after"] is None
    assert "gap is undefined" in second.report().html()


def test_a_run_in_memory_and_on_disk_give_one_repair(run, tmp_path, capsys):
    out = tmp_path / "out"
    assert run_cli("postprocess", run.directory, "--constraint", "equal-opportunity", "--out", out) == 0
    assert "gap on the test rows" in capsys.readouterr().out
    repair = gnnfair.postprocess(run, constraint="equal_opportunity")
    assert json.loads(json.dumps(repair.metrics)) == read_json(out / "metrics.json")
    assert repair.metrics["repair"]["fairness_before"] == run.metrics["fairness"]
    assert repair.metrics["repair"]["fitting_rows"] == run.metrics["val"]["size"]
    assert auditing.audit(out).to_dict() == read_json(out / "metrics.json")["fairness"]
    assert auditing.audit(out, given="degree", min_size=1).conditional
    assert gnnfair.apply(out, run.predictions).prediction.tolist() == repair.predictions.prediction.tolist()

    assert run_cli("predict", out, "--out", tmp_path / "new.csv") == 2
    assert "gnnfair apply" in capsys.readouterr().err
    for source, options, message in (
        (out, {}, "post-processed already"),
        (run, {"threshold": 0}, "leave out --threshold"),
    ):
        with pytest.raises(InputError, match=message):
            gnnfair.postprocess(source, **options)


def test_a_run_of_three_classes_with_text_ids(clicks, tmp_path):
    users = clicks.users.assign(tier=np.array(["low", "mid", "top"])[np.arange(600) % 3])
    graph = replace(clicks, users=users.set_axis([f"{n:04}" for n in range(600)]))
    run = gnnfair.train(
        graph, label="tier", sens_attr="gender", epochs=2, train_ratio=0.4, out=tmp_path / "run"
    )
    repair = gnnfair.postprocess(run.directory, constraint="statistical_parity", out=tmp_path / "out")
    assert repair.predictions.id.tolist() == run.predictions.id.tolist()
    assert repair.predictions.original_prediction.tolist() == run.predictions.prediction.tolist()
    assert repair.figures.fitting.statistical_parity < 1e-9
    assert auditing.audit(tmp_path / "out").to_dict() == repair.metrics["fairness"]
    again = gnnfair.apply(tmp_path / "out", run.directory / "predictions.csv")
    assert again.prediction.tolist() == repair.predictions.prediction.tolist()


def test_the_first_class_may_be_the_positive_one(table, tmp_path):
    expected = gnnfair.postprocess(table, **COLUMNS)
    table["y"] = table.y.map({"yes": 1, "no": 2})
    repair = gnnfair.postprocess(table, **COLUMNS, positive_class="1", out=tmp_path / "out")
    pd.testing.assert_frame_equal(repair.figures, expected.figures)
    assert ((repair.predictions.prediction == 1) == (expected.predictions.prediction == "yes")).all()
    assert auditing.audit(tmp_path / "out").to_dict() == repair.metrics["fairness"]


def test_several_classes_and_intersections(tmp_path):
    s, y, g = several_classes(0)
    table = pd.DataFrame(s, columns=list("abc")).assign(
        y=np.array(list("abc"))[y], g=g, h=np.arange(900) % 2 == 0
    )
    table.to_csv(file := tmp_path / "table.csv", index=False)
    flags = (
        "--label",
        "y",
        "--score",
        "c",
        "a",
        "b",
        "--sens-attr",
        "g",
        "h",
        "--constraint",
        "statistical_parity",
    )
    assert run_cli("postprocess", file, *flags, "--out", tmp_path / "out") == 0
    decided = pd.read_csv(tmp_path / "out/predictions.csv")
    rates = (
        decided.query("split == 'val'").groupby(["g", "h"])[[f"probability_{name}" for name in "abc"]].mean()
    )
    assert np.ptp(rates.to_numpy(), axis=0).max() < 1e-9
    assert decided.original_prediction.tolist() == table[list("abc")].idxmax(axis=1).tolist()
    assert auditing.audit(tmp_path / "out").to_dict() == read_json(tmp_path / "out/metrics.json")["fairness"]
    assert (
        gnnfair.apply(tmp_path / "out", file, sens_attr=["h", "g"]).prediction.tolist()
        == decided.prediction.tolist()
    )


def test_rows_without_a_group_or_label(table, tmp_path):
    table.loc[:99, "g"], table.loc[1400:, "y"] = None, None
    with pytest.raises(InputError, match="missing in 100 of"):
        gnnfair.postprocess(table, **COLUMNS, unlabelled="blank")
    for policy, undecided in (("keep", 0), ("drop", 100)):
        repair = gnnfair.postprocess(
            table, **COLUMNS, unlabelled="blank", missing_groups=policy, out=tmp_path / policy
        )
        assert (
            repair.predictions.prediction.isna().sum()
            == repair.metrics["repair"]["rows_left_out"]
            == undecided
        )
        assert repair.predictions.split.isna().sum() == undecided + 100
        assert auditing.audit(tmp_path / policy).to_dict() == repair.metrics["fairness"]
        assert gnnfair.apply(repair, table, missing_groups="drop").prediction.equals(
            repair.predictions.prediction
        )
    with pytest.raises(InputError, match="missing in 100 of 1,500 rows"):
        gnnfair.apply(repair, table)


def test_a_batch_of_codes_that_look_like_numbers_keeps_its_groups(table, tmp_path):
    table["g"] = table.g.map(dict(zip(NAMES, ["01", "1", "x"], strict=True)))
    repair = gnnfair.postprocess(table, **COLUMNS)
    table[table.g == "01"].to_csv(tmp_path / "batch.csv", index=False)
    expected = repair.predictions.probability[table.g == "01"]
    assert gnnfair.apply(repair, tmp_path / "batch.csv").probability.tolist() == expected.tolist()


def test_the_report_is_offline_and_keeps_users_text(table):
    page = gnnfair.postprocess(table, **COLUMNS).report().html()
    assert not re.search(r"<script|<link|(src|href)=\"[^#]", page)
    _, _, curve, hulls, *_ = (
        set(ElementTree.fromstring(one).itertext()) for one in re.findall("<svg.*?</svg>", page, re.DOTALL)
    )
    assert set(NAMES) <= hulls
    assert "test rows" in curve
    assert ">&lt;script&gt;[bold]$x_$</td>" in page


def test_the_writer_writes_what_pandas_does_and_disarms_formulas(tmp_path):
    table = pd.DataFrame({"=a": ["=1", None, 'x,"y"'], "b": [0.1, np.nan, 1 / 3], "c": [True, False, True]})
    table = table.assign(d=pd.array([1, None, 3]), e=pd.Categorical(["'=1", "é", None]))
    safe = table.rename(columns={"=a": "'=a"}).assign(e=["''=1", "é", None]).replace("=1", "'=1")
    safe.to_csv(tmp_path / "plain.csv", index=False)
    write_table(table, tmp_path / "fast.csv")
    assert (tmp_path / "fast.csv").read_text("utf-8") == (tmp_path / "plain.csv").read_text("utf-8")


@pytest.mark.parametrize(
    ("change", "flags", "message"),
    [
        ({}, ("--test-share", 1), "--test-share must be"),
        ({}, ("--id", "who"), "no column 'who'"),
        ({}, ("--seed", -1), "--seed must be"),
        ({"split": "test"}, (), "split column"),
        ({"s": lambda table: table.s.mask(table.index == 4)}, (), "first in row 5"),
        ({"s": lambda table: table.s.astype(object).mask(table.index == 4, "high")}, (), "holds 'high'"),
        ({"s": lambda table: 100 * table.s}, (), "Give a --threshold"),
        ({"y": lambda table: table.y.mask(table.g == "_under", "yes")}, (), "_under has no negatives"),
        (
            {"split": ["val", "test"] * 750, "g": lambda table: table.g.mask(table.index % 100 == 3, "c")},
            (),
            "never saw the group c",
        ),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(table, tmp_path, capsys, change, flags, message):
    table.assign(**change).to_csv(tmp_path / "table.csv", index=False)
    assert run_cli("postprocess", tmp_path / "table.csv", *FLAGS, *flags, "--out", tmp_path / "out") == 2
    assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["table.csv"]


def test_nothing_is_overwritten_and_no_stranger_is_decided(file, tmp_path, capsys):
    before = file.read_bytes()
    for arguments, message in (
        (("postprocess", file, *FLAGS, "--out", tmp_path), "already exists"),
        (("apply", RULE, file, "--out", file), "already exists"),
        (("apply", file, RULE, "--out", tmp_path / "new.csv"), "is no rule"),
        (("apply", RULE, file, "--out", tmp_path / "new.csv"), "never saw the group"),
    ):
        assert run_cli(*arguments) == 2
        assert message in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [file]
    assert file.read_bytes() == before
