"""Outputs and gradients against those of the original's layers."""

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F

from gnnfair.graph import Graph, Items, undirected
from gnnfair.graph.adjacency import incidence
from gnnfair.graph.neighbours import Neighbours, user_neighbours
from gnnfair.models.catgcn import model as catgcn
from gnnfair.models.rhgn.model import RHGN
from gnnfair.models.rhgn.sampler import ITEM, USER


def check(model, golden, names, output):
    """Load the golden weights by `names` (ours to theirs), then compare the output, loss and gradients."""
    parameters = dict(model.named_parameters())
    assert parameters.keys() == names.keys()
    with torch.no_grad():
        for ours, theirs in names.items():
            parameters[ours].copy_(torch.from_numpy(golden[theirs]))
    labels = torch.from_numpy(golden["labels"])
    logits = model.eval()(torch.arange(len(labels)))
    loss = F.cross_entropy(logits, labels)
    loss.backward()
    result = logits.log_softmax(1) if output == "log_probs" else logits
    np.testing.assert_allclose(result.detach(), golden[output], atol=1e-5, rtol=0)
    assert loss.item() == pytest.approx(golden["loss"], abs=1e-5)
    gradients = {theirs: parameters[ours].grad for ours, theirs in names.items()}
    for key in (key for key in golden if key.startswith("grad_")):
        # What we lack (the keys' biases) or never reach (the last layer's items) has no gradient there.
        gradient = gradients.get(key.removeprefix("grad_"))
        np.testing.assert_allclose(
            0 if gradient is None else gradient, golden[key], atol=1e-5, rtol=0, err_msg=key
        )


def linear(ours, theirs):
    return {f"{ours}.{part}": f"{theirs}_{part}" for part in ("weight", "bias")}


@pytest.mark.parametrize("form", ["links", "clicks", "factored"])
def test_catgcn(shared, either_path, form, monkeypatch):
    golden = np.load(shared / "golden/catgcn.npz")
    users, clicks = pd.DataFrame(index=range(40)), golden["clicks"]
    if form == "links":
        graph = Graph(users=users, fields=golden["fields"], links=undirected(*golden["edges"].T, n_users=40))
    else:
        items = Items(count=clicks[:, 1].max() + 1, relations={"click": clicks})
        graph = Graph(users=users, fields=golden["fields"], items=items)
    if form == "factored":
        b = incidence(*clicks.T, (40, items.count)).astype(np.int32)
        factored = Neighbours((user_neighbours(graph).matrix().astype(np.int32) - b @ b.T).tocsr(), b)
        monkeypatch.setattr(catgcn, "user_neighbours", lambda _: factored)
    settings = catgcn.CatGCN.Settings(
        field_dim=8, diag_probe=3, balance_ratio=0.7, gnn_hops=2, grn_units="6", nfm_units="none"
    )
    names = {
        "embedding.weight": "E",
        "network.own.refine.weight": "W",
        "network.own.refine.bias": "b",
        **linear("network.own.global_mlp.layers.0", "global1"),
        **linear("network.own.global_mlp.layers.1", "global2"),
        **linear("network.own.local_mlp.layers.0", "local1"),
    }
    check(catgcn.CatGCN(graph, 3, settings), golden, names, "log_probs")


def test_rhgn(shared, either_path):
    golden = np.load(shared / "golden/rhgn.npz")
    items = Items(
        count=20,
        relations={"click": golden["click"], "order": golden["order"]},
        attributes={f"a{j}": golden["item_attributes"][:, j] for j in range(3)},
        tables={f"a{j}": golden[f"attribute_table{j}"] for j in range(3)},
    )
    graph = Graph(users=pd.DataFrame(index=range(30)), items=items)
    model = RHGN(graph, 3, RHGN.Settings(n_inp=12, n_hid=8, n_heads=2))
    names = linear("head", "head") | linear("inputs.1.query", "attribute_query")
    names |= linear("inputs.1.value", "attribute_value")
    names |= {"inputs.1.key.weight": "attribute_key_weight", "inputs.1.gate": "attribute_gate"}
    for kind, word in ((USER, "user"), (ITEM, "item")):
        model.inputs[kind].draws = torch.from_numpy(golden[f"{word}_input"]) / model.inputs[kind].bound
        names |= linear(f"inputs.{kind}.linear", f"input_{word}")
        for i in range(2):
            names |= {f"layers.{i}.{part}": f"layer{i}_{part}" for part in ("mu", "R_att", "R_msg", "gate")}
            names[f"layers.{i}.K.{kind}.weight"] = f"layer{i}_K_{word}_weight"
            for part in ("Q", "V", "O", "norm"):
                names |= linear(f"layers.{i}.{part}.{kind}", f"layer{i}_{part}_{word}")
    check(model, golden, names, "logits")
