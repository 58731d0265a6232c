"""Training to be fairer."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LinearRegression

import gnnfair
from gnnfair import InputError, fairness
from gnnfair.graph import Graph, undirected
from gnnfair.methods import adversary
from gnnfair.methods.drop_edges import drop_within_groups
from gnnfair.methods.gaps import gap
from gnnfair.methods.settings import METRICS
from gnnfair.models.protocol import Model
from gnnfair.training.groups import group_codes
from tests.helpers import run_cli, trainer_on, with_split

TASK = {"label": "y", "sens_attr": "g"}
METHODS = ["reweight", "balanced-sampling", "penalty", "adversary", "fairgnn", "drop-edges", "select"]


@pytest.fixture(scope="module")
def biased():
    """Group 1 has more positives, a feature is a proxy for the group, and links stay within groups."""
    rng, n = np.random.default_rng(0), 2000
    g = (rng.random(n) < 0.4).astype(int)
    y = (rng.random(n) < 0.3 + 0.4 * g).astype(int)
    features = pd.DataFrame({"merit": y + rng.normal(0, 0.7, n), "proxy": g + rng.normal(0, 0.3, n)})
    ends = rng.integers(n, size=(2, 12_000))
    ends = ends[:, (g[ends[0]] == g[ends[1]]) | (rng.random(12_000) < 0.2)]
    return Graph(users=pd.DataFrame({"y": y, "g": g}), features=features, links=undirected(*ends, n_users=n))


class Linear(Model):
    """A plug-in that knows nothing of mitigation."""

    def __init__(self, graph, n_classes, settings):
        super().__init__(graph, n_classes, settings)
        self.keep("x", np.array(graph.features))
        self.head = torch.nn.Linear(2, n_classes)

    def forward(self, users):
        return self.head(self.x[users])


def outcome(run, graph, metric="statistical_parity"):
    rows = run.predictions
    gap = fairness.audit(rows.label, rows.prediction, sensitive=graph.users.g.to_numpy())[metric].gap
    return (rows.label == rows.prediction).mean(), gap


@pytest.mark.parametrize("model", [Linear, "graphsage"])
@pytest.mark.parametrize("method", METHODS[:5])
def test_the_gap_shrinks_and_the_model_still_predicts(biased, model, method):
    options = {**TASK, "model": model, "learning_rate": 0.05, "epochs": 80}
    asked = {"mitigation_metric": "statistical-parity"} if method in ("penalty", "adversary") else {}
    _, before = outcome(gnnfair.train(biased, **options), biased)
    accuracy, after = outcome(gnnfair.train(biased, **options, **asked, mitigation=method), biased)
    assert after < 0.6 * before
    assert accuracy > 0.62  # one answer for everyone gets 0.54


@pytest.mark.parametrize("method", ["penalty", "adversary"])
def test_equalized_odds_keeps_the_difference_in_base_rates(biased, method):
    run = gnnfair.train(biased, **TASK, model=Linear, learning_rate=0.05, mitigation=method)
    assert outcome(run, biased, "equalized_odds")[1] < 0.08
    assert outcome(run, biased)[1] > 0.15


@pytest.mark.parametrize("method", METHODS)
def test_no_test_label_is_read(biased, method):
    options = {**TASK, "model": "graphsage", "epochs": 4, "mitigation": method}
    biased = with_split(biased)
    first = gnnfair.train(biased, **options).predictions
    flipped = biased.users.assign(y=biased.users.y.mask(first.split == "test", 1 - biased.users.y))
    np.testing.assert_array_equal(
        gnnfair.train(replace(biased, users=flipped), **options).predictions.score, first.score
    )


@pytest.mark.parametrize("model", ["catgcn", "rhgn", "rgcn"])
def test_all_at_once_with_several_classes_and_attributes_resumes_and_reloads(clicks, tmp_path, model):
    n = np.arange(600)
    graph = replace(clicks, users=clicks.users.assign(kind=clicks.users.gender + n % 2, town=n // 7 % 3))
    options = {
        "model": model,
        "label": "kind",
        "sens_attr": ["bin_age", "town"],
        "epochs": 3,
        "mitigation": METHODS[1:],
    }
    whole = gnnfair.train(graph, **options)

    def stop(epoch):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        gnnfair.train(graph, **options, out=tmp_path / "run", on_epoch=stop)
    gnnfair.train(graph, **options, out=tmp_path / "run")
    pd.testing.assert_frame_equal(gnnfair.predict(tmp_path / "run", graph), whole.predictions)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("metric", METRICS)
def test_the_gaps_are_the_audits(metric, n_classes):
    rng = np.random.default_rng(n_classes)
    labels, predicted, groups = (rng.integers(size, size=500) for size in (n_classes, n_classes, 5))
    positive, known = 0 if n_classes == 2 else None, groups > 0
    found = gap(
        metric, torch.eye(n_classes)[predicted], torch.tensor(labels), torch.tensor(groups - 1), 5, positive
    )
    expected = fairness.audit(
        labels[known], predicted[known], sensitive=groups[known], positive_class=positive
    )
    assert found.item() == pytest.approx(expected[metric].gap, abs=1e-6)


def test_the_adversary_is_the_best_linear_guess(monkeypatch):
    monkeypatch.setattr(adversary, "_RIDGE", 0)
    rng = np.random.default_rng(0)
    groups, x = rng.integers(2, size=300), rng.normal(size=(300, 6))
    x[:, 0] += groups + x[:, 1]
    found = adversary.revealed(
        "statistical_parity", torch.tensor(x), torch.zeros(300), torch.tensor(groups), (2, 2), 1
    )
    assert found.item() == pytest.approx(LinearRegression().fit(x, groups).score(x, groups), abs=1e-6)


@pytest.mark.parametrize("method", ["reweight", "balanced-sampling"])
def test_label_and_group_become_independent(biased, method):
    trainer, totals = trainer_on("cpu", biased, Linear, TASK | {"mitigation": method}), np.zeros((2, 2))
    with torch.random.fork_rng():
        torch.manual_seed(0)
        for _ in range(50):
            users = trainer._sample().numpy()
            np.add.at(totals, tuple(biased.users.iloc[users].to_numpy().T), trainer.weights[users].numpy())
    shares = [
        biased.users.iloc[trainer.data.train_users.numpy()][name].value_counts(normalize=True).sort_index()
        for name in "yg"
    ]
    expected = np.outer(*shares) if method == "reweight" else np.full((2, 2), 0.25)
    np.testing.assert_allclose(totals / totals.sum(), expected, atol=1e-6 if method == "reweight" else 0.01)


def test_select_keeps_the_best_trade_and_no_collapsed_epoch(biased):
    options = {**TASK, "model": Linear, "epochs": 60, "patience": 0, "learning_rate": 0.05}
    run = gnnfair.train(biased, **options, mitigation="select", select_weight=0.5)
    history, rows = run.history.set_index("epoch"), run.predictions.query("split == 'val'")
    shares = run.predictions.query("split == 'train'").label.value_counts(normalize=True)
    guessing = -np.log(shares[rows.label]).mean()
    learnt = history[history.val_loss <= (history.val_loss.min() + guessing) / 2]
    assert run.metadata.best_epoch == (learnt.val_accuracy - 0.5 * learnt.val_gap).idxmax()
    gap = fairness.audit(rows.label, rows.prediction, sensitive=rows.g)["equalized_odds"].gap
    assert history.val_gap[run.metadata.best_epoch] == pytest.approx(gap)
    rare = replace(biased, users=biased.users.assign(y=biased.users.y * (biased.features.merit > 1.3)))
    run = gnnfair.train(rare, **options | {"model": "mlp"}, mitigation="select", select_weight=100)
    assert not run.metrics["val"]["collapsed"]


def test_select_never_settles_for_an_untrained_model(biased):
    for seed in range(3):
        run = gnnfair.train(biased, **TASK, model="mlp", seed=seed, mitigation="select", select_weight=100)
        assert run.metrics["val"]["auc"] > 0.75


def test_validation_accuracy_is_at_the_threshold(biased):
    run = gnnfair.train(biased, **TASK, model=Linear, threshold=0.75, epochs=30, learning_rate=0.1)
    assert run.history.val_accuracy[run.metadata.best_epoch - 1] == run.metrics["val"]["accuracy"]


def test_fairgnn_estimates_the_missing_groups(biased, notes):
    users = biased.users.assign(g=biased.users.g.where(np.arange(2000) % 10 == 0))
    options = {**TASK, "model": "graphsage", "missing_groups": "drop", "epochs": 80, "learning_rate": 0.05}
    run = gnnfair.train(replace(biased, users=users), **options, mitigation="fairgnn")
    accuracy, gap = outcome(run, biased)
    assert (accuracy > 0.68, gap < 0.1) == (True, True)
    assert "users are estimated" in notes.text


def test_only_edges_within_groups_are_dropped(biased, clicks):
    def within_and_between(graph):
        sources, targets = graph.links.nonzero()
        return np.bincount((g[sources] != g[targets])[sources != targets], minlength=2)

    g = biased.users.g.to_numpy()
    before, after = (
        within_and_between(drop_within_groups(biased, g, share=share, seed=0)) for share in (0, 0.7)
    )
    assert after[1] == before[1] == within_and_between(biased)[1]
    assert after[0] / before[0] == pytest.approx(0.3, abs=0.03)

    g, pairs = (
        clicks.users.gender.to_numpy(),
        pd.DataFrame(clicks.items.relations["click"], columns=["user", "item"]),
    )
    same = pairs.groupby([pairs.item, g[pairs.user]]).user.transform("size") - 1
    chances = same / (pairs.groupby("item").user.transform("size") - 1).clip(lower=1)
    kept = set(map(tuple, drop_within_groups(clicks, g, share=1, seed=0).items.relations["click"]))
    is_dropped = np.array([pair not in kept for pair in pairs.itertuples(index=False, name=None)])
    assert (is_dropped[chances == 1].all(), is_dropped[chances == 0].any()) == (True, False)
    assert is_dropped.mean() == pytest.approx(chances.mean(), abs=0.03)


def test_groups_are_intersections():
    assert group_codes(pd.DataFrame({"a": ["x", "y", "x", None, "x"], "b": [2, 1, 1, 1, 2]})).tolist() == [
        1,
        2,
        0,
        -1,
        1,
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mitigation": ["reweight", "balanced-sampling"]}, "one of them"),
        ({"fade": False}, "--no-fade has no effect"),
        ({"penalty_weight": 2}, "no effect without --mitigation penalty"),
        ({"mitigation": "penalty", "mitigation_metric": "auc"}, "choose from"),
        ({"mitigation": "magic"}, "Choose from"),
    ],
)
def test_bad_settings(options, message):
    with pytest.raises(InputError, match=message):
        gnnfair.train(**options)


def test_from_the_command_line(tmp_path, capsys):
    flags = [
        "--mitigation",
        "penalty",
        "reweight",
        "--mitigation-metric",
        "equal-opportunity",
        "--penalty_weight",
        2,
    ]
    assert run_cli("train", "--model", "MLP", *flags, "--epochs", 2, "--out", tmp_path / "run") == 0
    assert "penalty, reweight" in capsys.readouterr().out
    assert "val_gap" in pd.read_csv(tmp_path / "run/history.csv")
    assert run_cli("train", "--config", tmp_path / "run/config.json", "--out", tmp_path / "again") == 0
    assert (tmp_path / "again/predictions.csv").read_text() == (tmp_path / "run/predictions.csv").read_text()


def test_a_repaired_run_keeps_its_direction(biased):
    repair = gnnfair.postprocess(gnnfair.train(biased, **TASK, model="mlp", epochs=20, positive_is="bad"))
    audited = repair.metrics["fairness"]["g"]["disparate_impact"]["gap"]
    assert repair.figures.after["disparate_impact"] == pytest.approx(audited)


@pytest.mark.parametrize("method", ["penalty", "adversary", "fairgnn"])
def test_one_answer_is_no_way_to_close_a_gap(method):
    """The model cannot see the group, and misses the positives of one, so one answer has the least gap."""
    rng, n = np.random.default_rng(0), 4000
    g, y = rng.integers(2, size=n), (rng.random(n) < 0.25).astype(int)
    features = pd.DataFrame({"a": y * (2.5 - 2 * g) + rng.normal(size=n), "b": rng.normal(size=n)})
    graph = Graph(users=pd.DataFrame({"y": y, "g": g}), features=features)
    run = gnnfair.train(graph, **TASK, model=Linear, learning_rate=0.05, epochs=80, mitigation=method)
    assert run.metrics["val"]["balanced_accuracy"] > 0.56


def test_drop_edges_is_refused_where_the_model_reads_none(biased, clicks):
    for options in ({"model": "mlp"}, {"graph_layer": "none"}):
        with pytest.raises(InputError, match="reads no edge"):
            gnnfair.train(biased, **TASK, **options, mitigation="drop-edges")
    scores = [
        gnnfair.train(clicks, model="mlp", epochs=1, mitigation=m).predictions.score
        for m in ("none", "drop-edges")
    ]
    assert not scores[0].equals(scores[1])


def test_a_faded_penalty_is_reported_and_can_be_kept_whole(notes):
    rng = np.random.default_rng(0)
    group = rng.integers(2, size=6000)
    users = pd.DataFrame({"gender": (rng.random(6000) < 0.48 + 0.04 * group) * 1, "bin_age": group})
    graph = Graph(users=users, features=pd.DataFrame({"proxy": rng.normal(2 * group, 0.5)}))
    options = {
        "model": "mlp",
        "mitigation": "penalty",
        "mitigation_metric": "statistical-parity",
        "epochs": 60,
    }
    weak, whole = (gnnfair.train(graph, seed=0, fade=fade, **options) for fade in (True, False))
    assert weak.metadata.mitigation_strength < 0.5 < whole.metadata.mitigation_strength
    assert notes.text.count("mitigation faded") == weak.report().html().count("mitigation faded") == 1
    gaps = [np.ptp(run.predictions.groupby("bin_age").score.mean()) for run in (weak, whole)]
    assert gaps[1] < gaps[0] / 2
