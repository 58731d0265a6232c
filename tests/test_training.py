import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from sklearn.metrics import log_loss

import gnnfair
from gnnfair import InputError
from gnnfair.graph import Graph, undirected
from gnnfair.graph.fields import user_fields
from gnnfair.graph.neighbours import user_neighbours
from gnnfair.models.epoch import Epoch
from gnnfair.models.protocol import Model
from gnnfair.models.settings import Settings
from gnnfair.training.loop import Trainer
from gnnfair.training.optimizer import Adam
from gnnfair.training.options import TaskOptions
from gnnfair.training.task import define_task
from tests.helpers import with_split

MODELS = ["catgcn", "rhgn"]


@pytest.mark.parametrize("steps", [2, 3, 10, 37])
@pytest.mark.parametrize("is_rhgn", [True, False])
def test_the_optimiser_equals_torchs(steps, is_rhgn):
    torch.manual_seed(0)
    ours, x = torch.nn.Linear(5, 3), torch.randn(20, 5)
    theirs = copy.deepcopy(ours)
    rhgn = {"optimizer": "adamw", "one_cycle": True, "clip": 0.5} if is_rhgn else {}
    optimizer = Adam(ours, Settings(learning_rate=0.1, weight_decay=0.05, **rhgn))
    reference = (torch.optim.AdamW if is_rhgn else torch.optim.Adam)(
        theirs.parameters(), 0.1, weight_decay=0.05
    )
    schedule = torch.optim.lr_scheduler.OneCycleLR(reference, 0.1, total_steps=steps) if is_rhgn else None
    for step in range(steps):
        reference.zero_grad()
        for model in (ours, theirs):
            model(x).sub(1).square().mean().backward()
        optimizer.step(step, steps)
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 0.5 if is_rhgn else torch.inf)
        reference.step()
        if schedule:
            schedule.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_the_default_run_finds_the_planted_bias():
    run = gnnfair.train()
    gap = run.audits["bin_age"]["equal_opportunity"]
    assert run.metrics["test"]["accuracy"] > run.metrics["test"]["majority_accuracy"] + 0.05
    assert gap.interval[0] > 0.1
    assert gap.lowest == 1


@pytest.mark.parametrize("model", MODELS)
def test_a_seed_repeats_and_leaves_the_callers_state_alone(clicks, model):
    torch_state, numpy_state = torch.get_rng_state(), np.random.get_state()[1]  # noqa: NPY002
    first, again, other = (gnnfair.train(clicks, model=model, seed=seed, epochs=3) for seed in (0, 0, 1))
    pd.testing.assert_frame_equal(first.predictions, again.predictions, check_exact=True)
    assert not first.predictions.split.equals(other.predictions.split)
    assert torch.equal(torch.get_rng_state(), torch_state)
    assert np.array_equal(np.random.get_state()[1], numpy_state)  # noqa: NPY002
    assert not torch.are_deterministic_algorithms_enabled()


def test_one_seed_gives_one_split_for_every_model_graph_kind_and_row_order(clicks):
    links = Graph(users=clicks.users, fields=user_fields(clicks), links=user_neighbours(clicks).matrix())
    runs = [gnnfair.train(graph, model=model, epochs=1) for graph in (clicks, links) for model in MODELS]
    assert all(run.predictions.split.equals(runs[0].predictions.split) for run in runs)
    assert runs[0].predictions.split.value_counts().to_dict() == {"train": 480, "val": 60, "test": 60}
    backwards = Graph(users=clicks.users[::-1])
    test_ids = backwards.users.index[define_task(backwards, TaskOptions(), 42).splits["test"]]
    assert set(test_ids) == set(runs[0].predictions.query("split == 'test'").id)


@pytest.mark.parametrize("model", MODELS)
def test_test_labels_change_no_score(clicks, model):
    clicks = with_split(clicks)
    first = gnnfair.train(clicks, model=model, epochs=4, weight_balanced=True)
    gender = np.where(first.predictions.split == "test", np.arange(600) % 10 > 0, clicks.users.gender)
    second = gnnfair.train(
        replace(clicks, users=clicks.users.assign(gender=gender)), model=model, epochs=4, weight_balanced=True
    )
    assert first.predictions.score.equals(second.predictions.score)


def test_the_best_epoch_is_the_one_reported(clicks):
    run = gnnfair.train(clicks, patience=5, weight_balanced=False)
    best = run.history.loc[run.history.val_loss.idxmin()]
    assert run.metadata.best_epoch == best.epoch == len(run.history) - 5
    val = run.predictions.query("split == 'val'")
    loss = F.binary_cross_entropy(torch.tensor(val.score.to_numpy()), torch.tensor(val.label.to_numpy(float)))
    assert loss.item() == pytest.approx(best.val_loss, abs=1e-5)
    assert run.metrics["val"]["accuracy"] == best.val_accuracy


@pytest.mark.parametrize("model", MODELS)
def test_users_without_an_edge_or_a_label_stay_with_their_ids(model):
    rng = np.random.default_rng(0)
    label, group = rng.integers(2, size=400), rng.choice(["NA", "EU"], 400)
    users = pd.DataFrame(
        {"y": np.where(np.arange(400) % 5, label, -1), "region": group}, index=2**62 + rng.permutation(400)
    )
    same_label = np.flatnonzero(label)[:60]
    graph = Graph(
        users=users,
        fields=np.tile(label[:, None], 3),
        links=undirected(same_label[1:], same_label[:-1], n_users=400),
    )
    table = gnnfair.train(graph, model=model, label="y", sens_attr="region").predictions
    assert table.id.tolist() == users.index.tolist()
    assert table.region.tolist() == group.tolist()
    assert table.split.isna().tolist() == table.label.isna().tolist() == (users.y == -1).tolist()
    assert (table.prediction == label).mean() > 0.95


@pytest.mark.parametrize(
    ("values", "unlabelled", "classes"),
    [
        ([1, -1], None, [-1, 1]),
        ([1, -1, 0], None, [0, 1]),
        ([1, -1, 0], "none", [-1, 0, 1]),
        ([2, 0, 1], "0", [1, 2]),
        (["m", None, "f"], None, ["f", "m"]),
        ([1.0, np.nan, 0.0], None, [0, 1]),
    ],
)
def test_classes_keep_their_names(values, unlabelled, classes):
    users = pd.DataFrame({"gender": values * 100}).assign(bin_age=lambda table: table.index % 7 > 3)
    task = define_task(Graph(users=users), TaskOptions(unlabelled=unlabelled), 0)
    assert task.classes == classes
    assert [classes[code] for code in task.labels if code >= 0] == [v for v in users.gender if v in classes]


def test_the_positive_class_and_the_threshold(clicks):
    usual, other = (
        gnnfair.train(clicks, epochs=20, **options)
        for options in ({}, {"positive_class": 0, "threshold": 0.7})
    )
    np.testing.assert_allclose(other.predictions.score, 1 - usual.predictions.score, atol=1e-12)
    assert ((other.predictions.score >= 0.7) == (other.predictions.prediction == 0)).all()
    assert other.metrics["test"]["auc"] == pytest.approx(usual.metrics["test"]["auc"])


def test_missing_groups_stop_the_run_or_are_counted(clicks):
    graph = replace(
        clicks, users=clicks.users.assign(bin_age=clicks.users.bin_age.where(np.arange(600) % 4 > 0))
    )
    with pytest.raises(InputError, match="missing in 150 of 600"):
        gnnfair.train(graph)
    run = gnnfair.train(graph, missing_groups="drop", epochs=1)
    assert (
        run.metrics["dropped_rows"]["bin_age"]
        == run.predictions.query("split == 'test'").bin_age.isna().sum()
        > 0
    )


def test_a_renamed_label_is_no_sensitive_attribute(clicks):
    with pytest.raises(InputError, match="under another name"):
        gnnfair.train(replace(clicks, users=clicks.users.assign(bin_age=1 - clicks.users.gender)))


def test_a_model_gets_no_column_and_must_return_logits(clicks):
    class Wrong(Model):
        def __init__(self, graph, n_classes, settings):
            super().__init__(graph, n_classes, settings)
            assert graph.users.columns.empty
            self.logits = torch.nn.Parameter(torch.zeros(graph.n_users, n_classes))

        def forward(self, users):
            return self.logits

    with pytest.raises(InputError, match=r"must return shape \[480, 2\]"):
        gnnfair.train(clicks, model=Wrong)


def test_the_last_level_of_an_ordered_label_is_positive(clicks):
    level = pd.Categorical.from_codes(clicks.users.gender, ["low", "high"], ordered=True)
    graph = replace(clicks, users=clicks.users.assign(gender=level))
    assert gnnfair.train(graph, epochs=1).metrics["positive_class"] == "high"


@pytest.mark.parametrize(("later_accuracy", "best"), [(0.8, 3), (0.7, 2)])
def test_a_collapsed_epoch_yields_to_a_more_accurate_one(clicks, monkeypatch, later_accuracy, best):
    epochs = [(0.7, 0.3, False), (0.42, 0.75, True), (0.45, later_accuracy, False), (0.43, 0.75, True)]
    found = (Epoch(n, 0, 0, loss, right, loss, flag) for n, (loss, right, flag) in enumerate(epochs, 1))
    monkeypatch.setattr(Trainer, "validate", lambda *_: next(found))
    assert gnnfair.train(clicks, model="mlp", epochs=4).metadata.best_epoch == best


@pytest.mark.parametrize("mitigation", ["none", "reweight"])
def test_the_losses_weigh_classes_and_cells_by_the_training_users(clicks, mitigation):
    rare = replace(clicks, users=clicks.users.assign(gender=clicks.users.gender * (np.arange(600) % 3 == 0)))
    options = {"model": "mlp", "dropout": 0, "learning_rate": 1e-12, "epochs": 1, "weight_balanced": True}
    run = gnnfair.train(rare, **options, mitigation=mitigation)
    rows, train = run.predictions, run.predictions.query("split == 'train'")
    classes, groups = (train[name].value_counts(normalize=True) for name in ("label", "bin_age"))
    weights = 1 / rows.label.map(classes)
    if mitigation == "reweight":
        cells = train.value_counts(["label", "bin_age"], normalize=True)
        weights = rows.bin_age.map(groups) / pd.MultiIndex.from_frame(rows[["label", "bin_age"]]).map(cells)
    for split in ("train", "val"):
        some = rows[rows.split == split]
        expected = log_loss(some.label, some.score, sample_weight=weights[some.index])
        assert run.history[f"{split}_loss"][0] == pytest.approx(expected, abs=1e-6)
