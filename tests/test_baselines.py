"""The constant answer, the MLP, GraphSAGE and RGCN."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch_geometric.nn import RGCNConv, SAGEConv

import gnnfair
from gnnfair.graph.neighbours import user_neighbours
from gnnfair.models.baselines.layered import RGCN, GraphSAGE
from gnnfair.models.baselines.settings import LayerSettings

SETTINGS = LayerSettings(n_hid=8)


def assert_same_with_gradient(found, expected, inputs):
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-4)
    gradients = [torch.autograd.grad(out.square().sum(), inputs)[0] for out in (found, expected)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


def test_graphsage_is_pygs(clicks, either_path):
    model, x, theirs = GraphSAGE(clicks, 2, SETTINGS), torch.randn(600, 8, requires_grad=True), SAGEConv(8, 8)
    layer = model.layers[0]
    theirs.lin_l.weight, theirs.lin_l.bias, theirs.lin_r.weight = (
        layer.received[0].weight,
        layer.own.bias,
        layer.own.weight,
    )
    edges = torch.tensor(np.array(user_neighbours(clicks).matrix().nonzero(), np.int64))
    assert_same_with_gradient(layer([x], model.relations, 0), theirs(x, edges[:, edges[0] != edges[1]]), x)


def test_rgcn_is_pygs(clicks, either_path):
    relations = {"click": clicks.items.relations["click"], "order": clicks.items.relations["click"][::5]}
    model = RGCN(replace(clicks, items=replace(clicks.items, relations=relations)), 2, SETTINGS)
    layer, theirs, x = model.layers[0], RGCNConv(8, 8, 4), torch.randn(800, 8, requires_grad=True)
    theirs.weight.data = torch.stack([linear.weight.T for linear in layer.received])
    theirs.root.data, theirs.bias = layer.own.weight.T, layer.own.bias
    forward = [torch.tensor(pairs + np.array([0, 600])).T for pairs in relations.values()]
    edges = [ends for pairs in forward for ends in (pairs.flip(0), pairs)]
    kinds = torch.cat([torch.full([ends.shape[1]], kind) for kind, ends in enumerate(edges)])
    found = torch.cat([layer([x[:600], x[600:]], model.relations, kind) for kind in (0, 1)])
    assert_same_with_gradient(found, theirs(x, torch.cat(edges, 1), kinds), x)


@pytest.mark.parametrize("model", ["mlp", "graphsage", "rgcn"])
def test_each_learns_and_reloads(clicks, tmp_path, model):
    run = gnnfair.train(clicks, model=model, out=tmp_path / "run")
    assert run.metrics["test"]["auc"] > 0.65
    np.testing.assert_array_equal(gnnfair.predict(tmp_path / "run", clicks).score, run.predictions.score)


def test_the_constant_answer_is_the_commonest_class_and_is_flagged(clicks):
    run = gnnfair.train(clicks, model="constant")
    assert set(run.predictions.prediction) == {0}
    assert run.predictions.score[0] == pytest.approx(
        run.predictions.query("split == 'train'").label.mean(), abs=1e-3
    )
    assert (run.metrics["test"]["collapsed"], run.metrics["test"]["auc"]) == (True, 0.5)
