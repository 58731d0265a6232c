"""GCN, GIN and GAT against PyG's layers."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import gnnfair
from benchmarks.baselines import backbones as plain
from gnnfair.graph import Graph, undirected
from gnnfair.models import ops
from gnnfair.models.registry import model_class, settings_class
from gnnfair.training.fitting import build_model
from tests.test_ops import assert_paths_agree


def linked(n_users, *, fields):
    """User 0 is linked to nearly everyone, and the last user to nobody."""
    rng = np.random.default_rng(0)
    ends = np.hstack(
        [rng.integers(n_users - 1, size=(2, 200)), [np.zeros(n_users - 1, int), np.arange(n_users - 1)]]
    )
    return Graph(
        users=pd.DataFrame(index=range(n_users)),
        features=pd.DataFrame(rng.normal(size=(n_users, 5))),
        fields=rng.integers(7, size=(n_users, 3)) if fields else None,
        links=undirected(*ends, n_users=n_users),
    )


def twin_of(model, name, graph, heads):
    twin = plain.of_graph(name, graph, **{"heads": heads} if name == "gat" else {})
    twin.head = model.head
    if model.fields is not None:
        twin.embedding.weight = model.embedding.weight
    for depth, (linear, layer) in enumerate(zip(model.linears, twin.layers, strict=True)):
        if name == "gin":
            layer.nn = torch.nn.Sequential(linear, *model.networks[depth])
            continue
        layer.lin.weight, layer.bias = linear.weight, linear.bias
        if name == "gat":
            layer.att_src.data, layer.att_dst.data = model.attention[depth].transpose(0, 1)[:, None].detach()
    return twin


@pytest.mark.parametrize(("name", "heads"), [("gcn", 1), ("gin", 1), ("gat", 1), ("gat", 4)])
@pytest.mark.parametrize("kind", ["features", "fields", "clicks"])
def test_a_backbone_equals_pygs(either_path, clicks, name, heads, kind):
    graph = clicks if kind == "clicks" else linked(300, fields=kind == "fields")
    settings = settings_class(name)(**{"n_heads": heads} if name == "gat" else {})
    model = build_model(model_class(name), graph, 2, settings, torch.device("cpu")).eval()
    twin, users = twin_of(model, name, graph, heads).eval(), torch.arange(0, 300, 2)
    for _ in range(2):  # the second time, the summed features are kept
        results = [model(users).log_softmax(1), twin()[users]]
        torch.testing.assert_close(*results, atol=1e-4, rtol=1e-3)
    shared = list(model.linears.parameters())
    torch.testing.assert_close(
        *(torch.autograd.grad(out[:, 0].mean(), shared) for out in results), atol=1e-4, rtol=1e-3
    )


@pytest.mark.parametrize("width", [1, 32, 40])
@pytest.mark.parametrize("spread", [1, 30])
def test_the_fused_attention_equals_the_plain_one(width, spread):
    torch.manual_seed(0)
    links = ops.SparseRows(linked(700, fields=False).links)
    inputs = torch.randn(700, width), spread * torch.randn(700), spread * torch.randn(700)
    assert_paths_agree(lambda *tensors: ops.attend_to_neighbours(links, *tensors), *inputs)


@pytest.mark.parametrize("name", ["gcn", "gin", "gat"])
def test_a_view_with_other_features_does_not_read_the_kept_ones(name):
    graph, users = linked(60, fields=False), torch.arange(60)

    def built(graph):
        return build_model(model_class(name), graph, 2, settings_class(name)(), torch.device("cpu")).eval()

    model = built(graph)
    before = model(users)
    torch.testing.assert_close(
        model.view(features=-model.features)(users), built(replace(graph, features=-graph.features))(users)
    )
    torch.testing.assert_close(model(users), before)


@pytest.mark.parametrize("name", ["gcn", "gin", "gat"])
def test_a_backbone_learns_with_a_method_and_predicts_again(clicks, name, tmp_path):
    run = gnnfair.train(clicks, model=name, mitigation="adversary", epochs=25, out=tmp_path / "run")
    assert run.history.train_loss.iloc[-1] < run.history.train_loss.iloc[0]
    np.testing.assert_allclose(
        gnnfair.predict(tmp_path / "run", clicks).score, run.predictions.score, atol=1e-6
    )
