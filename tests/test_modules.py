"""A plain torch module as the model, on a PyG graph as it was given."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import nn
from torch_geometric.data import Data, HeteroData
from torch_geometric.nn import GCN, GCNConv, GraphSAGE, RGCNConv

import gnnfair
from gnnfair import InputError
from gnnfair.config import Config
from gnnfair.graph import undirected
from gnnfair.graph.edges import ONE_WAY, edges_of

TASK = {"label": "y", "sens_attr": "g", "epochs": 5}
N = 300


@pytest.fixture
def data():
    """One-way edges, features that are not standardised, and users in no part."""
    rng, part = torch.Generator().manual_seed(0), torch.arange(N) % 10
    y, g = torch.randint(2, (2, N), generator=rng)
    return Data(
        x=3 + 2 * torch.randn(N, 5, generator=rng) + y[:, None],
        edge_index=torch.randint(N, (2, 600), generator=rng),
        y=y,
        g=g,
        train_mask=part < 4,
        val_mask=(part == 4) | (part == 5),
        test_mask=(part > 5) & (part < 9),
    )


def scores_of(module, *inputs, **values):
    return module.eval()(*inputs, **values).softmax(1)[:, 1].detach().numpy()


def test_training_is_the_plain_pyg_loop(data):
    start = GCN(5, 8, 2, out_channels=2)
    run = gnnfair.train(data, model=lambda: start, **TASK, select="last", weight_decay=0.01)
    optimizer = torch.optim.Adam(start.parameters(), 0.01, weight_decay=0.01)
    for _ in range(5):
        optimizer.zero_grad()
        F.cross_entropy(start(data.x, data.edge_index)[data.train_mask], data.y[data.train_mask]).backward()
        optimizer.step()
    np.testing.assert_allclose(run.predictions.score, scores_of(start, data.x, data.edge_index), atol=1e-5)


def test_the_weights_are_the_modules_own_and_predict_takes_one(data, tmp_path):
    module = GCN(-1, 8, 2, out_channels=2, norm="batch_norm", cached=True)
    run = gnnfair.train(data, model=module, **TASK, out=tmp_path / "run")
    assert isinstance(run.model, GCN)
    other = GCN(5, 8, 2, out_channels=2, norm="batch_norm", cached=True)
    other.load_state_dict(load_file(tmp_path / "run/weights.safetensors"))
    np.testing.assert_allclose(scores_of(other, data.x, data.edge_index), run.predictions.score, atol=1e-6)
    assert gnnfair.predict(run.directory, data, model=module).equals(run.predictions)
    assert gnnfair.predict(run).equals(run.predictions)
    # The edges that `other` has cached are not the new graph's.
    data.edge_index = data.edge_index[:, :50]
    assert gnnfair.predict(run.directory, data, model=other).equals(gnnfair.predict(run, data))
    with pytest.raises(InputError, match="If you trust that code"):
        gnnfair.predict(run.directory, data)
    with pytest.raises(InputError, match="weights differ"):
        gnnfair.predict(run.directory, data, model=GCN(5, 9, 2, out_channels=2))


def test_the_seed_alone_draws_the_weights_but_frozen_ones_stay(data):
    first, second = GCN(5, 8, 2, out_channels=2), GCN(5, 8, 2, out_channels=2)
    before = copy.deepcopy(first.state_dict())
    runs = [
        gnnfair.train(data, model=one, seed=seed, **TASK)
        for one, seed in ((first, 0), (second, 0), (first, 1))
    ]
    assert runs[0].predictions.equals(runs[1].predictions)
    assert not np.allclose(runs[0].predictions.score, runs[2].predictions.score, atol=0.01)
    torch.testing.assert_close(first.state_dict(), before)
    first.convs[0].requires_grad_(False)
    assert torch.equal(
        gnnfair.train(data, model=first, **TASK).model.convs[0].lin.weight, before["convs.0.lin.weight"]
    )


def test_modules_are_told_apart_by_all_but_the_weights_that_are_drawn():
    def digests(*modules):
        return {tuple(Config.of(module, {}).code_digests()) for module in modules}

    assert len(digests(GCN(5, 8, 2), GCN(5, 8, 2))) == 1
    frozen = [GCN(5, 8, 2).requires_grad_(False) for _ in range(2)]
    assert (
        len(digests(GCN(5, 8, 2), GCN(5, 9, 2), GCN(5, 8, 2, dropout=0.5), GCN(5, 8, 2, act="elu"), *frozen))
        == 6
    )


class Net(nn.Module):
    def __init__(self, width=2, last=lambda out: out):
        super().__init__()
        self.conv, self.last = GCNConv(5, width), last

    def forward(self, x, edge_index):
        return self.last(self.conv(x, edge_index))


def test_a_weight_that_cannot_be_drawn_again_is_named(data, notes):
    module = Net()
    module.shift = nn.Parameter(torch.randn(2))
    assert gnnfair.train(data, model=module, **TASK).model.shift.equal(module.shift)
    assert "No reset_parameters draws shift of Net" in notes.text


def test_a_lazy_layers_bias_is_drawn_with_its_weight(data, notes):
    first, second = (
        gnnfair.train(data, model=GraphSAGE(-1, 8, 2, out_channels=2), **TASK).predictions for _ in range(2)
    )
    assert first.equals(second)
    assert "reset_parameters" not in notes.text


class Tutorial(Net):
    def __init__(self):
        torch.manual_seed(1234567)
        super().__init__()


def test_a_class_that_seeds_torch_itself_still_starts_each_seed_afresh(data):
    scores = [gnnfair.train(data, model=Tutorial, seed=seed, **TASK).predictions.score for seed in (0, 0, 1)]
    assert scores[0].equals(scores[1])
    assert not np.allclose(scores[0], scores[2], atol=0.01)


def test_a_function_that_gives_every_seed_the_same_weights_is_named(data, notes):
    gnnfair.train(data, model=lambda: Net(), **TASK)
    assert "same weights" not in notes.text
    module = Net()
    for function, cause in ((lambda: module, "draws no weights"), (lambda: Tutorial(), "manual_seed")):
        gnnfair.train(data, model=function, **TASK)
        assert f"{cause}, so every seed starts from the same weights" in notes.text


def test_one_column_of_probabilities_trains_as_its_logits_do(data):
    lasts = (torch.squeeze, torch.sigmoid, lambda out: out.sigmoid().view(-1))
    first, *others = (gnnfair.train(data, model=Net(1, last), **TASK).predictions.score for last in lasts)
    np.testing.assert_allclose(others, [first, first], atol=1e-4)


def test_logits_log_probabilities_and_probabilities_train_alike(data):
    lasts = (lambda out: out, lambda out: out.log_softmax(1), lambda out: out.softmax(1))
    first, *others = (gnnfair.train(data, model=Net(last=last), **TASK).predictions.score for last in lasts)
    np.testing.assert_allclose(others, [first, first], atol=1e-5)
    run = gnnfair.train(data, model=Net(1, torch.squeeze), **TASK)
    np.testing.assert_allclose(
        run.predictions.score, run.model(data.x, data.edge_index).sigmoid().detach(), atol=1e-6
    )


def test_a_hidden_column_of_x_is_zeros_so_that_the_module_still_fits(data):
    data.x[:, 1], data.x[:, 3] = data.g, data.y
    run = gnnfair.train(data, model=Net(), **TASK)
    assert (run.metadata.data.features, run.metadata.leaks_dropped) == (["x0", "x2", "x4"], ["x3"])
    blanked = data.x * torch.tensor([1, 0, 1, 0, 1])
    np.testing.assert_allclose(
        run.predictions.score, scores_of(run.model, blanked, data.edge_index), atol=1e-6
    )


def test_an_x_of_whole_numbers_arrives_as_it_was(data):
    class Embedded(nn.Embedding):
        def forward(self, x, edge_index):
            return super().forward(x).sum(1)

    data.x = data.x.long().clamp(0, 6)
    run = gnnfair.train(data, model=Embedded(7, 2), **TASK)
    np.testing.assert_allclose(run.predictions.score, scores_of(run.model, data.x, None), atol=1e-6)


def test_what_edges_hold_is_read_or_named(data, notes):
    data.edge_weight, data.edge_type = torch.rand(600), torch.arange(600) % 3
    for model, read in ((GCN(5, 4, 1), "edge_weight"), (RGCNConv(5, 2, 3), "edge_type")):
        model = GCN(5, 4, 2, out_channels=2) if read == "edge_weight" else model
        run = gnnfair.train(data, model=model, **TASK)
        expected = scores_of(run.model, data.x, data.edge_index, **{read: data[read]})
        np.testing.assert_allclose(run.predictions.score, expected, atol=1e-6)
        assert run.metadata.ignored == sorted({"edge_weight", "edge_type"} - {read})
    assert "edge_weight" in gnnfair.train(data, model=GraphSAGE(5, 2, 1), **TASK).metadata.ignored
    notes.clear()
    run = gnnfair.train(data, model="graphsage", **TASK)
    assert run.metadata.ignored == ["edge_weight", "edge_type", ONE_WAY]
    assert ONE_WAY in notes.text
    assert ONE_WAY in run.report().html()
    data = Data(
        **data.to_dict() | {"edge_index": torch.tensor([[0, 1], [1, 0]]), "edge_weight": torch.ones(2)}
    )
    del data.edge_type
    assert gnnfair.train(data, model="graphsage", **TASK).metadata.ignored == []


def test_the_weights_of_clicks_are_named(data, notes):
    graph = HeteroData(user={"x": data.x, "y": data.y, "g": data.g}, item={"x": data.x})
    graph["user", "click", "item"].update({"edge_index": data.edge_index, "edge_weight": torch.rand(600)})
    assert gnnfair.train(graph, model="rgcn", **TASK).metadata.ignored == ["edge_weight of click"]
    assert "No model reads edge_weight of click" in notes.text


def test_edges_follow_an_edit_of_the_links():
    given = Data(edge_index=torch.tensor([[0, 2], [1, 1]]), edge_weight=torch.tensor([5.0, 7.0]), num_nodes=4)
    edges = edges_of(replace(gnnfair.load(given), links=undirected([1, 0], [2, 3], n_users=4)))
    assert (edges.index.tolist(), edges.values["edge_weight"].tolist()) == ([[2, 0, 3], [1, 3, 0]], [7, 1, 1])


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (GCN(4, 8, 2, out_channels=2), r"x of shape \[300, 5\]"),
        (GCN(5, 8, 2), r"each of the 2 classes, not shape \[300, 8\]"),
        (Net(last=lambda out: (out, out)), "not a tuple"),
        (GCN, "needs arguments"),
        (lambda: 3, "must be a torch module"),
    ],
    ids=range(5),
)
def test_a_module_that_does_not_fit_is_refused(data, model, message):
    with pytest.raises(InputError, match=message):
        gnnfair.train(data, model=model, **TASK)
