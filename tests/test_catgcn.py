from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch_geometric.nn import APPNP, GATConv, GatedGraphConv, GCN2Conv, GCNConv, SGConv

import gnnfair
from benchmarks.baselines import catgcn as baseline
from gnnfair import InputError
from gnnfair.graph.fields import user_fields
from gnnfair.graph.neighbours import user_neighbours
from gnnfair.models.catgcn import blocks, regions
from gnnfair.models.catgcn.model import CatGCN
from gnnfair.models.catgcn.settings import CatGCNSettings, GraphLayer

OPTIONS = [
    *({"graph_layer": layer} for layer in get_args(GraphLayer)),
    *({"graph_refining": kind} for kind in ("gat", "cosimi", "none")),
    {"bi_interaction": "none", "aggr_style": "none"},
    {"graph_refining": "none", "bi_interaction": "none", "gnn_hops": 3},
    *({"clustering_method": method, "cluster_number": 3} for method in ("random", "metis")),
    {"batch_size": 200, "grn_units": (8, 8)},
]


def build(graph, **settings):
    torch.manual_seed(0)
    return CatGCN(graph, 2, CatGCNSettings(**settings)).eval()


def edge_index(graph):
    return torch.from_numpy(np.array(user_neighbours(graph).matrix().nonzero())).long()


def assert_same_model(ours, expected_logits, table):
    """Compare the probabilities, and their gradient at the embedding."""
    results = [
        logits.log_softmax(1) for logits in (ours(torch.arange(len(expected_logits))), expected_logits)
    ]
    torch.testing.assert_close(*results, atol=2e-5, rtol=1e-5)
    gradients = [torch.autograd.grad(result[:, 0].mean(), table)[0] for result in results]
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("options", OPTIONS, ids=lambda options: "-".join(map(str, options.values())))
def test_every_option_learns(clicks, options):
    small = {"field_dim": 16, "gnn_units": 8, "gat_units": 4, "multi_heads": "2,1", "dropout": 0.1}
    epochs = 90 if options.get("graph_layer") == "cat-appnp" else 30  # its ten hops blur the gradient
    run = gnnfair.train(clicks, epochs=epochs, patience=0, learning_rate=0.03, **small, **options)
    trained = run.predictions[run.predictions.split == "train"]
    assert trained.score.corr(trained.label.astype(float)) > 0.3
    assert run.predictions.score.notna().all()
    assert run.metrics["test"]["size"] == 60


def test_the_benchmark_baseline_is_the_same_model(clicks):
    ours = build(clicks, nfm_units="none", balance_ratio=0.7, diag_probe=39)
    own, fields = ours.network.own, torch.from_numpy(user_fields(clicks)).long()
    for propagation in (
        baseline.EdgeListPropagation(edge_index(clicks)),
        baseline.CSRPropagation(edge_index(clicks), 600),
    ):
        plain = baseline.CatGCN(fields, propagation, probe=39).eval()
        plain.embedding, plain.weight, plain.bias = ours.embedding, own.refine.weight, own.refine.bias
        (plain.hidden, plain.global_out), (plain.local_out,) = own.global_mlp.layers, own.local_mlp.layers
        assert_same_model(ours, plain(), ours.embedding.weight)


def with_weights(layer, source):
    layer.load_state_dict(source.state_dict())
    return layer


@pytest.mark.parametrize("name", ["gcn", "sgc", "appnp", "cat-appnp", "gcnii_T", "gcnii_F"])
def test_baselines_equal_pygs_layers_on_an_edge_list(clicks, name):
    ours, edges = build(clicks, graph_layer=name, gnn_hops=2), edge_index(clicks)
    table, fields = ours.embedding.weight, ours.whole.fields
    x = table[fields].mean(1)
    if name.endswith("appnp"):
        expected = APPNP(10, 0.1)(ours.network.own(table, fields), edges)
    elif name == "gcn":
        first, second = map(with_weights, (GCNConv(64, 64), GCNConv(64, 2)), ours.network.layers.layers)
        expected = second(first(x, edges).relu(), edges)
    elif name == "sgc":
        layer, (source,) = SGConv(64, 2, K=2), ours.network.layers.layers
        layer.lin.weight, layer.lin.bias = source.lin.weight, source.bias
        expected = layer(x, edges)
    else:
        network = ours.network.layers
        x = first = network.input(x).relu()
        for depth, source in enumerate(network.layers, 1):
            x = with_weights(GCN2Conv(64, 0.5, 0.5, depth, name == "gcnii_T"), source)(x, first, edges).relu()
        expected = network.output(x)
    assert_same_model(ours, expected, table)


def test_fignn_equals_pygs_layer_on_the_complete_graph_of_fields(clicks):
    steps, x = build(clicks, graph_layer="fignn").network.own.steps, torch.randn(10, 64)
    complete = (~torch.eye(10, dtype=torch.bool)).nonzero().T
    torch.testing.assert_close(
        steps(x, 10), with_weights(GatedGraphConv(64, 2, aggr="mean"), steps)(x, complete)
    )


def test_cosine_mixing_follows_its_equation(clicks):
    model = build(clicks, graph_refining="cosimi")
    refine, e = model.network.own.refine, model.embedding(model.whole.fields[5])
    cosines = F.cosine_similarity(e[:, None], e[None], dim=2)
    expected = (cosines @ e @ refine.weight / 10 + refine.bias).relu().mean(0)
    torch.testing.assert_close(refine(model.embedding.weight, model.whole.fields)[5], expected)


def test_recomputed_chunks_keep_their_dropout_masks(monkeypatch):
    monkeypatch.setattr(blocks, "_FIELDS_AT_A_TIME", 8)
    block, table = blocks.Block(CatGCNSettings()), torch.rand(40, 32).add(1).requires_grad_()
    out = blocks.by_chunks(lambda e: block.activate(e).sum(1), table, torch.arange(40)[:, None])
    out.sum().backward()
    torch.testing.assert_close(table.grad * table, out)


@pytest.mark.parametrize("method", ["random", "metis"])
def test_a_step_sees_exactly_its_clusters_subgraph(clicks, method):
    model = build(clicks, clustering_method=method, cluster_number=4, dropout=0).train()
    batches = model.batches(torch.arange(600))
    assert sorted(torch.cat(batches).tolist()) == list(range(600))
    assert [len(batch) for batch in batches] == pytest.approx([150] * 4, abs=10)
    members = batches[0].numpy()
    links = user_neighbours(clicks).matrix()[members][:, members]
    alone = build(
        replace(
            clicks,
            users=clicks.users.iloc[members],
            fields=user_fields(clicks)[members],
            links=links,
            items=None,
        )
    )
    alone.embedding, alone.network = model.embedding, model.network
    torch.testing.assert_close(model(batches[0]), alone(torch.arange(len(members))))


def test_metis_cuts_fewer_links_than_chance(clicks):
    found = user_neighbours(clicks)
    sources, targets = found.matrix().nonzero()

    def cut(method):
        cluster = regions.partition(found, CatGCNSettings(clustering_method=method, cluster_number=4))
        return np.mean(cluster[sources] != cluster[targets])

    assert cut("metis") < 0.8 * cut("random")


@pytest.mark.parametrize(("name", "heads"), [("gat_1", 1), ("gat_2", 3)])
@pytest.mark.parametrize("block", [7000, 10**6])
def test_attention_in_blocks_equals_pygs_on_an_edge_list(clicks, name, heads, block, monkeypatch):
    monkeypatch.setattr("gnnfair.models.ops.neighbours._EDGES_AT_A_TIME", block)
    monkeypatch.setattr(torch, "get_rng_state", None)  # a step that is being captured may not read it
    ours, edges = build(clicks, graph_layer=name, gnn_units="8", multi_heads="3,1"), edge_index(clicks)
    plain = GATConv(64, 8, heads), GATConv(8 * heads, 2, concat=False)
    first, second = map(with_weights, plain, ours.network.layers.layers)
    x = ours.embedding.weight[ours.whole.fields].mean(1)
    assert_same_model(ours, second(first(x, edges).relu(), edges), ours.embedding.weight)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"graph_layer": "gcn", "graph_refining": "agc"}, "baseline without"),
        ({"graph_layer": "pnaconv"}, "Choose from: pna"),
        ({"grn_units": "64;32"}, "--grn-units"),
        ({"graph_refining": "gat", "multi_heads": "8"}, "--multi-heads"),
        ({"dropout": 1}, "below 1"),
        ({"epochs": 2.5}, "whole number"),
        ({"learning_rate": float("nan")}, "finite"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        CatGCNSettings(**options)
