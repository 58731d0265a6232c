"""The user's own methods, and the hooks that the field's methods need."""

import gc
import sys
import textwrap
import types
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric.nn import GCN

import gnnfair
from gnnfair import Graph, InputError, Method
from gnnfair.graph import undirected
from gnnfair.graph.edges import edges_of, with_edges
from gnnfair.graph.types import Edges
from gnnfair.models.registry import model_class, settings_class
from gnnfair.training import checkpoint
from gnnfair.training.fitting import build_model
from tests.helpers import run_cli, trainer_on, with_split

TASK = {"label": "y", "sens_attr": "g"}
MODELS = [
    "mlp",
    "graphsage",
    "rgcn",
    "catgcn",
    "rhgn",
    pytest.param(GCN(2, 8, 2, out_channels=2), id="module"),
]
N = 500


@pytest.fixture(scope="module")
def graph():
    """A feature and the links reveal the group, which has more positives."""
    rng = np.random.default_rng(0)
    g = (rng.random(N) < 0.4).astype(int)
    y = (rng.random(N) < 0.25 + 0.5 * g).astype(int)
    features = pd.DataFrame({"merit": y + rng.normal(0, 0.7, N), "proxy": g + rng.normal(0, 0.4, N)})
    ends = rng.integers(N, size=(2, 3000))
    ends = ends[:, (g[ends[0]] == g[ends[1]]) | (rng.random(3000) < 0.2)]
    return Graph(users=pd.DataFrame({"y": y, "g": g}), features=features, links=undirected(*ends, n_users=N))


@pytest.fixture
def saving_every_epoch(monkeypatch):
    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(checkpoint, "_MAX_SHARE_OF_TIME", np.inf)


class Parity(Method):
    @dataclass(frozen=True, kw_only=True)
    class Settings(Method.Settings):
        parity_weight: float = 3.0

    def penalty(self, batch):
        means = [batch.scores[batch.groups == code].mean() for code in (0, 1)]
        return self.settings.parity_weight * (means[0] - means[1]).abs()


class Dropper(Method):
    """As FairDrop and BeMap."""

    def edit_epoch(self, graph, groups, rng):
        edges = edges_of(graph)
        return with_edges(graph, edges[rng.random(len(edges)) < 0.3])


class Centred(Method):
    """As EDITS: an edit that is learnt once."""

    def fit(self, graph):
        train = self.data.train_users.numpy()
        self.means = graph.features.iloc[train].groupby(self.data.groups.numpy()[train]).mean().to_numpy()

    def edit_graph(self, graph, groups, seed):
        return replace(graph, features=graph.features - self.means[groups])


class TwoViews(Method):
    """As NIFTY: views with other edges and features, a head, an optimizer, and wrapped weights."""

    def edit_model(self, model, graph):
        for layer in [one for one in model.modules() if type(one) is nn.Linear][-1:]:
            nn.utils.parametrizations.weight_norm(layer)

    def setup(self, model):
        self.head = nn.Linear(2, 2)
        self.optimizer = torch.optim.Adam([*model.parameters(), *self.head.parameters()], 0.01)
        self.steps = 0

    def step(self, batch):
        graph, self.steps = self.data.graph, self.steps + 1
        edges, x = edges_of(graph), torch.tensor(graph.features.to_numpy(np.float32))
        view = batch.on(with_edges(graph, edges[torch.rand(len(edges)) < 0.5]), features=x + torch.randn(2))
        self.optimizer.zero_grad()
        (F.mse_loss(self.head(view.logits), batch.logits.detach()) / self.steps).backward()
        self.optimizer.step()
        return super().step(batch.on())


class Masked(Method):
    """As FairVGNN and FairSIN: learnt features, in training and in predicting."""

    def edit_model(self, model, graph):
        self.mask = nn.Parameter(torch.ones(2))
        self.register_buffer("x", torch.tensor(graph.features.to_numpy(np.float32)), persistent=False)

    def loss(self, batch):
        return batch.on(features=self.x * self.mask).cross_entropy() + 5 * self.mask[1] ** 2

    def predict(self, model, users):
        return model.view(features=self.x * self.mask)(users)


class Mixed(Method):
    """As FairGB: added users, who only receive edges."""

    def loss(self, batch):
        graph, rows = self.data.graph, batch.users.numpy()[:20]
        features = pd.concat([graph.features, graph.features.iloc[rows] / 2], ignore_index=True)
        new = np.arange(N, N + len(rows))
        bigger = replace(graph, users=features[[]], features=features, links=None, edges=None)
        bigger = with_edges(bigger, Edges(np.hstack([edges_of(graph).index, [rows, new]])))
        added = batch.model.view(bigger)(torch.from_numpy(new))
        return batch.cross_entropy() + F.cross_entropy(added, batch.labels[:20])


def score_gap(run):
    return np.ptp(run.predictions.groupby("g").score.mean())


@pytest.mark.parametrize("model", MODELS)
def test_a_penalty_works_with_every_model(graph, model):
    options = {**TASK, "model": model, "epochs": 25, "learning_rate": 0.03}
    plain, fair = (gnnfair.train(graph, **options, mitigation=method) for method in (None, Parity()))
    assert score_gap(fair) < score_gap(plain) / 3
    assert (fair.config["mitigation"], fair.config["parity_weight"]) == ((f"{__name__}:Parity",), 3)


@pytest.mark.parametrize("model", MODELS[1:])
@pytest.mark.parametrize("kind", [Dropper, Centred, TwoViews, Masked, Mixed])
def test_a_method_changes_the_model_resumes_and_predicts(graph, model, kind, tmp_path, saving_every_epoch):
    def stop(epoch):
        if epoch.epoch == 2:
            raise KeyboardInterrupt

    options, method, out = {**TASK, "model": model, "epochs": 4, "select": "last"}, kind(), tmp_path / "run"
    whole = gnnfair.train(graph, **options, mitigation=method)
    assert not np.allclose(whole.predictions.score, gnnfair.train(graph, **options).predictions.score)
    with pytest.raises(KeyboardInterrupt):
        gnnfair.train(graph, **options, mitigation=method, out=out, on_epoch=stop)
    assert gnnfair.train(graph, **options, mitigation=method, out=out).predictions.equals(whole.predictions)
    needed = {} if kind in (Dropper, Mixed) else {"mitigation": kind()}
    assert gnnfair.predict(out, graph, model=model, **needed).equals(whole.predictions)
    assert gnnfair.predict(whole, graph).equals(whole.predictions)


@pytest.mark.parametrize("model", MODELS)
def test_a_view_is_the_model_on_that_graph_and_trains_its_weights(graph, model):
    def built(on):
        return build_model(model_class(model), on, 2, settings_class(model)(), torch.device("cpu")).eval()

    edges, users = edges_of(graph), torch.arange(N)
    other = replace(with_edges(graph, edges[edges.index.sum(0) % 2 == 0]), features=graph.features * 2)
    own, expected = built(graph), built(other)
    with torch.no_grad():
        for mine, theirs in zip(own.parameters(), expected.parameters(), strict=True):
            theirs.copy_(mine.add_(0.1))
    before, x = own(users), torch.tensor(other.features.to_numpy(np.float32), requires_grad=True)
    for view in (own.view(other), own.view(replace(other, features=graph.features), features=x)):
        torch.testing.assert_close(view(users), expected(users))
    view(users).square().sum().backward()
    expected(users).square().sum().backward()
    torch.testing.assert_close(*([p.grad for p in one.parameters()] for one in (own, expected)))
    assert x.grad.any()
    assert torch.equal(own(users), before)


@pytest.mark.parametrize("model", ["catgcn", "rhgn", "rgcn"])
def test_clicks_can_be_dropped_each_epoch(clicks, model):
    class Half(Method):
        def edit_epoch(self, graph, groups, rng):
            kept = {
                name: pairs[rng.random(len(pairs)) < 0.5] for name, pairs in graph.items.relations.items()
            }
            return replace(graph, items=replace(graph.items, relations=kept))

    plain, half = (gnnfair.train(clicks, model=model, epochs=2, mitigation=one) for one in (None, Half))
    assert not plain.predictions.score.equals(half.predictions.score)
    if model != "catgcn":
        with pytest.raises(InputError, match=r"edit `items\.relations`"):
            gnnfair.train(clicks, model=model, epochs=1, mitigation=Dropper)


def test_each_seed_and_epoch_has_draws_of_its_own(graph):
    draws = []

    def edit_epoch(self, graph, groups, rng):
        draws.extend([rng.random(), torch.rand(()).item()])
        return graph

    for seed in (0, 1, 0):
        gnnfair.train(
            graph, **TASK, model="mlp", epochs=2, seed=seed, mitigation=method_with(edit_epoch=edit_epoch)
        )
    assert (len(set(draws)), draws[:4]) == (8, draws[8:])


def test_a_learnt_edit_keeps_each_groups_code_on_other_data(graph, tmp_path):
    run = gnnfair.train(graph, **TASK, model="mlp", epochs=5, mitigation=Centred, out=tmp_path / "run")
    rows = np.flatnonzero(graph.users.g == 1)
    links = undirected([0], [1], n_users=len(rows))
    part = Graph(users=graph.users.iloc[rows][["g"]], features=graph.features.iloc[rows], links=links)
    with pytest.raises(InputError, match="If you trust that code, give --mitigation"):
        gnnfair.predict(run.directory, part)
    found = gnnfair.predict(run.directory, part, mitigation=Centred)
    np.testing.assert_allclose(found.score, run.predictions.score[rows], atol=1e-6)


def reachable_arrays(*roots):
    """Every array that attributes, items, closures and the bases of views lead to."""
    seen, waiting = {}, list(roots)
    while waiting:
        one = waiting.pop()
        if id(one) in seen or isinstance(one, type | types.ModuleType):
            continue
        seen[id(one)] = one
        if isinstance(one, torch.Tensor):
            waiting.append(one.detach().numpy())
        elif isinstance(one, np.ndarray):
            yield one
            waiting += [one.base] if isinstance(one.base, np.ndarray) else []
        elif isinstance(one, types.FunctionType):
            waiting += [cell.cell_contents for cell in one.__closure__ or ()]
        else:
            waiting += gc.get_referents(one)


def test_no_hook_can_reach_a_test_label(graph):
    """Whatever the hooks can reach is the same when the test labels are not."""
    hooks = ["fit", "edit_graph", "edit_model", "setup", "weigh", "start", "edit_epoch", "sample", "step"]
    hooks += ["loss", "penalty", "predict", "validation_penalty", "figures", "rank"]

    def seen_by_hooks(labels):
        seen = {}

        def spying(name):
            def hook(self, *given):
                arrays = reachable_arrays(self.data, *given)
                seen[name] = {
                    one.tobytes() for one in arrays if one.dtype.kind in "biu" and one.size >= N // 10
                }
                return getattr(Method, name)(self, *given)

            return hook

        # The ids and the labels share one block of memory.
        table = pd.DataFrame(
            np.column_stack([np.arange(N) * 3, labels, graph.users.g]), columns=["id", "y", "g"]
        )
        users = table.set_index("id")
        data = with_split(replace(graph, users=users, features=graph.features.set_axis(users.index)))
        spy = type("Spy", (Method,), {name: spying(name) for name in hooks})
        gnnfair.train(data, **TASK, model="graphsage", epochs=2, mitigation=spy)
        return seen

    y, is_test = graph.users.y.to_numpy(), np.arange(N) % 10 == 0
    first = seen_by_hooks(y)
    assert sorted(first) == sorted(hooks)
    assert seen_by_hooks(np.where(is_test, 1 - y, y)) == first
    assert seen_by_hooks(np.where(np.arange(N) == 5, 1 - y, y))["fit"] != first["fit"]


def test_the_users_object_is_left_as_it_was_and_an_option_overrides_it(graph):
    options, method = {**TASK, "model": "mlp", "epochs": 5}, Parity(parity_weight=1)
    off = gnnfair.train(graph, **options, mitigation=method, parity_weight=0)
    assert off.predictions.score.equals(gnnfair.train(graph, **options).predictions.score)
    assert (method.settings.parity_weight, hasattr(method, "data")) == (1, False)


def test_a_changed_method_does_not_resume(graph, tmp_path):
    class Scaled(Method):
        def __init__(self, weight):
            super().__init__()
            self.weight = weight

        def penalty(self, batch):
            return self.weight * batch.scores.mean()

    def stop(_):
        raise KeyboardInterrupt

    options = {**TASK, "model": "mlp", "out": tmp_path / "run"}
    with pytest.raises(KeyboardInterrupt):
        gnnfair.train(graph, **options, mitigation=Scaled(1), on_epoch=stop)
    with pytest.raises(InputError, match="another version of your model or method"):
        gnnfair.train(graph, **options, mitigation=Scaled(2))


def test_only_code_that_says_so_is_capturable(graph):
    class Plain(model_class("mlp")):
        capturable = True

    class Derived(Plain):
        pass

    cases = [
        (Plain, None),
        (Plain, "penalty"),
        (Plain, "balanced-sampling"),
        (Plain, Parity),
        (Derived, None),
    ]
    found = [trainer_on("cpu", graph, model, TASK | {"mitigation": one}).capturable for model, one in cases]
    assert found == [True, True, False, False, False]


def method_with(**hooks):
    return type("Faulty", (Method,), hooks)


@pytest.mark.parametrize(
    ("mitigation", "message"),
    [
        ([Masked, Mixed], "each has its own loss"),
        (method_with(penality=Parity.penalty), "would change nothing. Write one of"),
        (method_with(penalty=lambda _, batch: batch.gap()), "penalty has no gradient"),
        (method_with(penalty=lambda _, batch: batch.scores[:0].mean()), "mean of a group that has no user"),
        (method_with(__init__=lambda self: None), "must call super"),
        (method_with(__init__=lambda self, weight: None), "needs arguments"),
        (nn.ReLU(), "not a subclass of gnnfair.Method"),
        (method_with(edit_graph=lambda *_: None), "edit_graph must return a Graph"),
        (method_with(weigh=lambda _, batch: -batch.weights), "weigh must return a weight of 0 or more"),
        (method_with(validation_penalty=lambda _, batch: batch.scores[:0].mean()), "NaN on the validation"),
        (
            method_with(fit=lambda self, _: setattr(self, "rule", object()), edit_graph=Centred.edit_graph),
            "fit sets rule, which a run cannot store",
        ),
    ],
)
def test_a_faulty_method_is_named(graph, mitigation, message):
    with pytest.raises(InputError, match=message):
        gnnfair.train(graph, **TASK, model="mlp", epochs=1, mitigation=mitigation)


def test_from_the_command_line(tmp_path, monkeypatch, capsys):
    source = '''
        from dataclasses import dataclass, replace
        import gnnfair

        class Thin(gnnfair.Method):
            @dataclass(frozen=True, kw_only=True)
            class Settings(gnnfair.Method.Settings):
                every: int = 2
                """Keep one click in so many."""

            def edit_graph(self, graph, groups, seed):
                kept = {name: pairs[:: self.settings.every] for name, pairs in graph.items.relations.items()}
                return replace(graph, items=replace(graph.items, relations=kept))
    '''
    (tmp_path / "thinning.py").write_text(textwrap.dedent(source))
    monkeypatch.chdir(tmp_path)
    method = ("--mitigation", "thinning:Thin")
    assert run_cli("train", *method, "--help") == 0
    assert "Keep one click" in capsys.readouterr().out
    flags = ("--model", "mlp", "--epochs", 2, "--every", 5, "--penalty-weight", 1)
    assert run_cli("train", *method, "penalty", *flags, "--out", "run") == 0
    assert run_cli("train", "--config", "run/config.json", "--out", "again") == 0
    del sys.modules["thinning"]
    assert run_cli("predict", "run", "--out", "scores.csv") == 2
    assert "thinning" not in sys.modules
    assert run_cli("predict", "run", *method, "--out", "scores.csv") == 0
    files = ("run/predictions.csv", "again/predictions.csv", "scores.csv")
    assert len({(tmp_path / name).read_text() for name in files}) == 1


class Early(Method):
    @dataclass(frozen=True, kw_only=True)
    class Settings(Method.Settings):
        strength: float = 1.0

    def __init__(self, factor=1, **settings):
        super().__init__(**settings)
        self.weight = factor * self.settings.strength

    def figures(self, batch):
        return {"weight": torch.tensor(self.weight)}


@pytest.mark.parametrize(("method", "expected"), [(Early, 3), (Early(2), 6), (Early(2, strength=5), 6)])
def test_a_methods_init_reads_the_runs_settings(graph, method, expected):
    run = gnnfair.train(graph, model="mlp", mitigation=method, strength=3, epochs=1, **TASK)
    assert run.history["weight"].tolist() == [expected]


class Head(Method):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(2, 1)

    def setup(self, model):
        self.first = self.head.weight.detach().sum()

    def figures(self, batch):
        return {"first": self.first}


@pytest.mark.parametrize("given", [lambda: Head, Head], ids=["class", "object"])
def test_the_seed_alone_draws_a_methods_layers(graph, given):
    def first(method, seed):
        torch.rand(1)
        return gnnfair.train(graph, model="mlp", mitigation=method, seed=seed, epochs=1, **TASK).history[
            "first"
        ][0]

    method = given()
    assert first(method, 0) == first(given(), 0) != first(method, 1)
