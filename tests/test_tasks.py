"""The split, the groups and the features of a run, and its folds."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data

import gnnfair
from benchmarks.folds import simulate
from gnnfair import Graph, InputError
from gnnfair.training import checkpoint
from gnnfair.training.options import TaskOptions
from gnnfair.training.task import define_task
from tests.helpers import read_json, run_cli

TASK = {"label": "y", "sens_attr": "g"}
QUICK = {**TASK, "model": "dt"}


def people(n=1000, seed=0):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, n))
    y = (x + z + rng.normal(0, 0.5, n) > 0).astype(int)
    return pd.DataFrame({"id": np.arange(n) * 7, "y": y, "g": rng.choice(["f", "m"], n), "x": x, "z": z})


def task_of(users, seed=0, **options):
    return define_task(Graph(users=users), TaskOptions(**TASK, **options), seed)


def parts_of(task, ids):
    return {name: set(ids[rows]) for name, rows in task.splits.items()}


@pytest.mark.parametrize("seed", range(12))
def test_each_part_has_its_share_of_every_label_and_group(seed):
    rng, n = np.random.default_rng(seed), 600 + 37 * seed
    users = pd.DataFrame(
        {"y": rng.choice(3, n, p=[0.7, 0.25, 0.05]), "g": rng.choice(3, n, p=[0.6, 0.3, 0.1])}
    )
    task, whole = task_of(users, seed), users.value_counts()
    assert sorted(np.concatenate(list(task.splits.values()))) == list(range(n))
    assert len(task.splits["train"]) == round(0.8 * n)
    for name in ("val", "test"):
        found = users.iloc[task.splits[name]].value_counts().reindex(whole.index, fill_value=0)
        assert (found - whole * len(task.splits[name]) / n).abs().max() < 1.2
    renamed = users.sample(frac=1, random_state=0).assign(y=lambda t: 2 - t.y, g=lambda t: (-t.g).astype(str))
    assert parts_of(task_of(renamed, seed), renamed.index) == parts_of(task, users.index)
    assert parts_of(task_of(users, seed + 1), users.index) != parts_of(task, users.index)


def test_a_class_of_three_is_in_every_part_and_everyone_is_as_likely_to_be_tested():
    users = pd.DataFrame({"y": np.arange(200) < 3, "g": np.arange(200) % 2})
    tested = np.zeros(200)
    for seed in range(200):
        task = task_of(users, seed)
        assert [task.labels[rows].sum() for rows in task.splits.values()] == [1, 1, 1]
        tested[task.splits["test"]] += 1
    assert tested[3:].std() == pytest.approx(np.sqrt(200 * 0.1 * 0.9), rel=0.2)


def masked(**changes):
    table, part = people(300), torch.arange(300) % 10
    masks = {"train_mask": part < 4, "val_mask": part == 4, "test_mask": (part > 4) & (part < 8)}
    columns = {
        "x": torch.tensor(table[["x", "z"]].to_numpy()),
        "y": torch.tensor(table.y),
        "g": list(table.g),
    }
    return Data(**{name: one for name, one in (columns | masks | changes).items() if one is not None})


def test_masks_are_the_split_and_users_in_no_part_are_in_no_figure(tmp_path):
    data = masked()
    run = gnnfair.train(data, **QUICK, out=tmp_path / "run")
    for name in ("train", "val", "test"):
        assert (run.predictions.split == name).fillna(False).tolist() == data[f"{name}_mask"].tolist()
    assert (run.metadata.split, run.metrics["test"]["size"], run.predictions.score.count()) == (
        "given",
        90,
        300,
    )
    assert gnnfair.predict(run.directory, data).equals(run.predictions)
    assert gnnfair.load_run(run.directory).predictions.split.equals(run.predictions.split)
    outside = run.predictions.split.isna().to_numpy()
    changed = masked(
        y=torch.where(torch.tensor(outside), 1 - data.y, data.y), g=np.where(outside, None, data.g)
    )
    assert gnnfair.train(changed, **QUICK).metrics == run.metrics
    assert gnnfair.train(data, **QUICK, split="random").metrics["test"]["size"] == 30


def test_without_validation_users_some_training_users_choose_the_epoch(notes):
    data = masked(val_mask=None)
    split = gnnfair.train(data, **QUICK).predictions.split
    assert split[data.train_mask.numpy()].value_counts().to_dict() == {"train": 107, "val": 13}
    assert "no validation user" in notes.text


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"val_mask": torch.arange(300) % 10 == 5}, "val_mask and test_mask overlap in 30 users"),
        ({"test_mask": None}, "no labelled test user"),
        ({"test_mask": torch.arange(300)}, "test_mask must be true or false"),
        ({"train_mask": torch.ones(300, 10, dtype=bool)}, "Of several splits keep one"),
        ({"train_mask": torch.arange(50)}, "train_mask must have one true or false"),
    ],
)
def test_masks_that_are_no_split_are_refused(changes, message):
    with pytest.raises(InputError, match=message):
        gnnfair.train(masked(**changes), **QUICK)


def test_a_column_is_the_split_and_no_feature(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = people().assign(Part=["Train", "training", "valid", "TEST", ""] * 200)
    table.to_csv("people.csv", index=False)
    flags = ("--data", "people.csv", "--label", "y", "--sens-attr", "g", "--model", "fdt")
    assert run_cli("train", *flags, "--split", "part", "--out", "run") == 0
    run = gnnfair.load_run("run")
    assert run.predictions.split.fillna("").tolist() == ["train", "train", "val", "test", ""] * 200
    assert run.metadata.data.features == ["x", "z"]
    with pytest.raises(InputError, match="holds holdout"):
        gnnfair.train(table.replace("TEST", "holdout"), **QUICK, split="Part")


@pytest.mark.parametrize("model", ["fdt", "mlp"])
def test_a_table_trains_and_predicts_as_a_file_or_a_frame(model, tmp_path):
    table = people().assign(job=["a", "b", "c", "d"] * 250)
    table.to_csv(tmp_path / "people.csv", index=False)
    run = gnnfair.train(table, **TASK, model=model, epochs=20)
    stored = gnnfair.train(tmp_path / "people.csv", **TASK, model=model, epochs=20, out=tmp_path / "run")
    assert run.metrics["test"]["accuracy"] > 0.75
    assert run.predictions.id.tolist() == table.id.tolist()
    pd.testing.assert_frame_equal(gnnfair.predict(stored.directory), run.predictions, check_dtype=False)
    for source in (run, stored.directory, gnnfair.load_run(stored.directory)):
        new = gnnfair.predict(source, table.drop(columns=["y", "g"])[:3])
        assert new.id.tolist() == [0, 7, 14]
        np.testing.assert_allclose(new.score, run.predictions.score[:3], atol=1e-6)
    with pytest.raises(InputError, match="ids in 'id' repeat"):
        gnnfair.train(pd.concat([table, table]), **QUICK)


@pytest.mark.parametrize(
    "leak",
    [
        lambda y, noise: np.where(y, "hired", "refused"),
        lambda y, noise: np.where(noise > 2, 1 - y, y),
        lambda y, noise: y * 10 + noise,
        lambda y, noise: np.where(y, np.exp(noise), np.nan),
    ],
    ids=["renamed", "with mistakes", "an amount", "empty for one class"],
)
def test_a_feature_that_is_the_label_is_left_out_unless_it_is_named(leak, notes):
    table = people()
    leaky = table.assign(status=leak(table.y, np.random.default_rng(1).normal(size=1000)))
    run = gnnfair.train(leaky, **QUICK)
    assert run.predictions.equals(gnnfair.train(table, **QUICK).predictions)
    assert (run.metadata.leaks_dropped, run.metadata.leaks_kept) == (["status"], [])
    assert "status gives the label y away" in notes.text
    kept = gnnfair.train(leaky, **QUICK, with_feature="status")
    assert (kept.metrics["test"]["accuracy"] > 0.93, kept.metadata.leaks_kept) == (True, ["status"])
    assert "gives the label away" in kept.report().html()


def test_a_strong_honest_predictor_stays():
    table = people()
    run = gnnfair.train(table.assign(exam=table.y * 4 + np.random.default_rng(1).normal(size=1000)), **QUICK)
    assert "exam" in run.metadata.data.features


@pytest.mark.parametrize("part", ["train", "val"])
def test_a_few_absurd_cells_cost_nothing(part, notes):
    table, options = people(), {**TASK, "model": "mlp", "epochs": 60}
    clean = gnnfair.train(table, **options)
    assert "far beyond" not in notes.text
    table.loc[clean.predictions.query("split == @part").index[:4], "x"] = [999999999] * 3 + [-9999]
    run = gnnfair.train(table, **options)
    assert (run.predictions.prediction == clean.predictions.prediction).mean() > 0.95
    assert "in: x (4)" in notes.text


def test_bins_and_values_that_mean_missing(tmp_path):
    ages = np.random.default_rng(0).integers(18, 80, 1000)
    table = people().assign(g=np.where(np.arange(1000) % 20, ages, -1))
    with pytest.raises(InputError, match="--bin g="):
        gnnfair.train(table, **QUICK, missing_values=[-1])
    assert (
        len(gnnfair.train(table, **QUICK, categorical="g", missing_values=[-1]).metrics["groups"]["g"]) > 20
    )
    for number, (data, mark) in enumerate(
        ((table, -1), (table.astype({"g": str}).replace("-1", "Unknown"), "unknown"))
    ):
        run = gnnfair.train(data, **QUICK, bin="g=40", missing_values=[mark], out=tmp_path / str(number))
        expected = np.where(table.g < 0, "", np.where(table.g < 40, "<40", ">=40"))
        assert run.predictions.g.fillna("").tolist() == expected.tolist()
        assert (run.metadata.data.features, run.metrics["dropped_rows"]["g"] > 0) == (["x", "z"], True)
        assert gnnfair.load_run(run.directory).audits["g"].to_dict() == run.metrics["fairness"]["g"]


def test_a_tiny_group_is_recorded_and_can_be_left_out(notes):
    table = people()
    table.loc[0, "g"] = "male."
    run = gnnfair.train(table, **QUICK)
    assert run.metrics["absent_groups"]["g"] == [{"group": "male.", "labelled_users": 1}]
    assert "No test user has g male." in notes.text
    options = {**TASK, "model": "mlp", "epochs": 5, "mitigation": "penalty", "stratify": False}
    left_out = gnnfair.train(table, **options, min_group_size=5)
    unknown = gnnfair.train(table.replace("male.", None), **options, missing_groups="drop")
    assert left_out.predictions.score.equals(unknown.predictions.score)


def test_train_and_audit_agree_on_the_positive_class(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = people().assign(y=lambda rows: np.where(rows.y, "Yes", "no"))
    assert gnnfair.train(table, **QUICK).metrics["positive_class"] == "Yes"
    table.to_csv("people.csv", index=False)
    text = "data: people.csv\nmodel: dt\nlabel: y\nsens_attr: g\npositive_class: no\nweight_balanced: yes\n"
    (tmp_path / "run.yaml").write_text(text)
    assert run_cli("train", "--config", "run.yaml", "--out", "run") == 0
    assert read_json(tmp_path / "run/metrics.json")["positive_class"] == "no"
    assert read_json(tmp_path / "run/config.json")["weight_balanced"] is True
    stored = pd.read_csv("run/predictions.csv")
    np.testing.assert_allclose(gnnfair.predict("run").score, stored.score)
    assert stored.score[stored.label == "no"].mean() > 0.7


def test_the_advice_for_several_classes_works(tmp_path):
    table, options = (
        people().assign(y=lambda rows: rows.y + (rows.z > 1)),
        {**TASK, "model": "mlp", "epochs": 9},
    )
    with pytest.raises(InputError, match="gnnfair audit RUN --positive-class CLASS --positive-is good"):
        gnnfair.train(table, **options, positive_is="good")
    gnnfair.train(table, **options, out=tmp_path / "run")
    assert run_cli("audit", tmp_path / "run", "--positive-class", 2, "--positive-is", "good") == 0


@pytest.mark.parametrize("model", ["dt", "mlp"])
def test_each_user_is_scored_by_the_one_model_that_never_saw_their_label(model, tmp_path):
    table, options = (
        people(300).assign(y=lambda rows: rows.y.mask(rows.index < 10)),
        {"model": model, "epochs": 5},
    )
    run = gnnfair.train(table, **TASK, **options, folds=3, out=tmp_path / "run")
    rows, graph = run.predictions, gnnfair.load(table, **TASK)
    assert (run.metrics["test"]["size"], "val" in run.metrics) == (290, False)
    assert rows.fold.isna().tolist() == table.y.isna().tolist()
    assert np.ptp(pd.crosstab([rows.label, rows.g], rows.fold).to_numpy(), axis=1).max() <= 1
    alone = []
    for number, fold in enumerate(define_task(graph, TaskOptions(**TASK, folds=3), 42).folds, 1):
        part = np.full(300, None)
        for name, members in fold.splits.items():
            part[members] = name
        is_test = part == "test"
        assert is_test.tolist() == (rows.fold == number).fillna(False).tolist()
        flipped = table.assign(part=part, y=table.y.mask(is_test, 1 - table.y))
        alone.append(gnnfair.train(flipped, **TASK, **options, split="part").predictions.score)
        np.testing.assert_allclose(rows.score[is_test], alone[-1][is_test])
    np.testing.assert_allclose(rows.score[:10], np.mean(alone, axis=0)[:10])
    assert gnnfair.predict(run.directory, table).equals(rows)
    np.testing.assert_allclose(
        gnnfair.predict(run.directory, table[:50]).score, np.mean(alone, axis=0)[:50], atol=1e-6
    )
    assert gnnfair.load_run(run.directory).predictions.fold.equals(rows.fold)


def test_folds_resume(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(checkpoint, "_MAX_SHARE_OF_TIME", np.inf)
    table, options, seen = people(300), {**TASK, "model": "mlp", "epochs": 3, "folds": 3}, []

    def stop(epoch):
        seen.append(epoch.epoch)
        if len(seen) == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        gnnfair.train(table, **options, out=tmp_path / "run", on_epoch=stop)
    resumed = gnnfair.train(table, **options, out=tmp_path / "run", on_epoch=stop)
    assert seen == [1, 2, 3] * 3
    assert resumed.predictions.equals(gnnfair.train(table, **options).predictions)
    assert list(tmp_path.iterdir()) == [tmp_path / "run"]


def test_folds_make_intervals_a_third_as_wide():
    table = people().assign(x=lambda rows: rows.x + (rows.g == "f"))
    runs = (gnnfair.train(table, **QUICK, folds=folds) for folds in (None, 5))
    single, folded = (np.ptp(run.audits["g"]["statistical_parity"].interval) for run in runs)
    assert 0.25 < folded / single < 0.45


def test_the_intervals_of_folds_cover():
    assert simulate(313, 3, trials=20, bias=1).covers >= 0.85


@pytest.mark.parametrize("name", ["leak", "outliers", "rare_class", "tiny_group"])
def test_the_reference_cases(shared, name):
    users, size = shared / f"data/cases/{name}_users.csv", 5000 if name == "rare_class" else 2000
    edges, task = shared / f"data/cases/edges_{size}.csv", {"label": "y", "sens_attr": "sex"}
    run = gnnfair.train(
        gnnfair.prepare("tables", users=users, edges=edges, user_id="id", **task), model="graphsage"
    )
    assert run.predictions.query("split == 'test'").label.nunique() == 2
    assert run.metadata.leaks_dropped == ["status"] * (name == "leak")
    assert run.metrics["test"]["accuracy"] > 0.88


def test_a_table_in_which_people_repeat_is_not_split_by_row_whatever_their_column_is_called():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(2, size=(200, 3)), columns=["x", "y", "g"])
    table = table.assign(id=range(200), applicant_id=np.arange(200) // 4)
    task = {"model": "dt", "label": "y", "sens_attr": "g"}
    with pytest.raises(InputError, match="ids in 'applicant_id' repeat"):
        gnnfair.train(table, **task)
    run = gnnfair.train(table.assign(applicant_id=3 * table["id"]).drop(columns="id"), **task)
    assert (run.metadata.data.features, run.predictions["id"].max()) == (["x"], 597)
