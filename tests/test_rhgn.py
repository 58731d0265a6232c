from dataclasses import replace
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse, stats

import gnnfair
from benchmarks.baselines import rhgn_model as baseline
from gnnfair import InputError
from gnnfair.graph import Graph, Items, undirected
from gnnfair.graph.adjacency import capped
from gnnfair.models.ops import use_kernels
from gnnfair.models.rhgn.model import RHGN
from gnnfair.models.rhgn.settings import RHGNSettings


def random_graph(n_relations, n_attributes, seed=0):
    """Some users and items have no edge, and some edges repeat."""
    rng = np.random.default_rng(seed)
    items = Items(
        count=30,
        relations={f"r{r}": rng.integers([45, 27], size=(70, 2)) for r in range(n_relations)},
        attributes={f"a{j}": rng.integers(5, size=30) for j in range(n_attributes)},
        tables={f"a{j}": rng.normal(size=(5, 20)).astype(np.float32) for j in range(n_attributes)},
    )
    return Graph(users=pd.DataFrame(index=range(50)), items=items)


def build(graph, **settings):
    torch.manual_seed(0)
    model = RHGN(graph, 2, RHGNSettings(**{"n_inp": 12, "n_hid": 8} | settings)).eval()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(2.4 / model.head.in_features * torch.randn_like(parameter))
    return model


def plain_twin(model, graph, library):
    """Return the benchmark's baseline with this model's inputs and weights."""
    pytest.importorskip(library)
    neighbourhoods = import_module(
        f"benchmarks.baselines.{'rhgn' if library == 'dgl' else 'rhgn_pyg'}"
    ).Neighbourhoods
    items, attribute_input = graph.items, model.inputs[1]
    twin = baseline.RHGN(
        neighbourhoods(items.relations, graph.n_users, items.count),
        {
            kind: source.draws * source.bound
            for kind, source in zip(baseline.TYPES, model.inputs, strict=True)
        },
        torch.from_numpy(np.column_stack(list(items.attributes.values()))),
        [torch.from_numpy(table) for table in items.tables.values()],
        width=model.head.in_features,
    )
    twin.query, twin.value, twin.gate = attribute_input.query, attribute_input.value, attribute_input.gate
    twin.key.weight, twin.head = attribute_input.key.weight, model.head
    relations = [*items.relations, *(f"{name}_by" for name in items.relations)]
    for ours, theirs in zip(model.layers, twin.layers, strict=True):
        for t, kind in enumerate(baseline.TYPES):
            twin.input[kind], theirs.K[kind].weight = model.inputs[t].linear, ours.K[t].weight
            theirs.gate[kind].data = ours.gate[t].data
            for name in ("Q", "V", "O", "norm"):
                getattr(theirs, name)[kind] = getattr(ours, name)[t]
        for r, relation in enumerate(relations):
            for name in ("mu", "R_att", "R_msg"):
                getattr(theirs, name)[relation].data = getattr(ours, name)[r].data
    return twin.eval()


@pytest.mark.parametrize(("n_relations", "n_attributes", "width"), [(1, 1, 8), (3, 5, 8), (2, 3, 32)])
@pytest.mark.parametrize("library", ["dgl", "torch_geometric"])
def test_a_batch_equals_the_baselines_sampled_one(library, either_path, n_relations, n_attributes, width):
    graph, users = random_graph(n_relations, n_attributes), torch.tensor([49, 3, 17, 8, 30])
    model = build(graph, n_hid=width)
    results = [model(users), plain_twin(model, graph, library)(users)]
    torch.testing.assert_close(*results, atol=1e-5, rtol=0)
    shared = [*model.inputs.parameters(), model.layers[0].K[0].weight, model.layers[1].V[1].bias]
    torch.testing.assert_close(
        *(torch.autograd.grad(out[:, 0].mean(), shared) for out in results), atol=1e-5, rtol=0
    )


@pytest.mark.parametrize("kind", ["clicks", "no attributes", "links", "both"])
@pytest.mark.parametrize("n_layers", [1, 2, 3])
def test_a_batch_equals_its_rows_of_the_whole_graph(either_path, kind, n_layers):
    graph, rng = random_graph(2, 0 if kind == "no attributes" else 2), np.random.default_rng(0)
    if kind in ("links", "both"):
        graph = replace(graph, links=undirected(*rng.integers(50, size=(2, 40)), n_users=50))
    if kind == "links":
        graph = replace(graph, items=None, fields=rng.integers(6, size=(50, 3)))
    model = build(graph, n_layers=n_layers)
    whole = model(torch.arange(50))
    for users in ([49], [7, 2, 48, 7]):
        batch = model(torch.tensor(users))
        torch.testing.assert_close(batch, whole[users], atol=1e-5, rtol=0)
        batch.sum().backward()
        assert model.head.weight.grad.isfinite().all()


@pytest.mark.parametrize("n_layers", [1, 3])
def test_the_fused_layers_give_the_plain_ones_gradients(n_layers):
    graph = replace(random_graph(2, 2), links=undirected(np.arange(20), np.arange(20) * 2, n_users=50))
    model, results = build(graph, n_hid=32, n_layers=n_layers), []
    for fused in (True, False):
        with use_kernels(fused):
            loss = model(torch.tensor([49, 3, 17, 3])).sin().sum()
        results.append(torch.autograd.grad(loss, list(model.parameters()), allow_unused=True))
    torch.testing.assert_close(*results, atol=2e-5, rtol=1e-4)


def test_a_cap_keeps_a_uniform_sample_whatever_the_order_of_the_rows():
    rng, names = np.random.default_rng(0), np.array([f"n{i}" for i in range(40)])
    dense = (rng.random((40, 40)) < np.linspace(0, 1, 40)[:, None]) | np.eye(40, dtype=bool)

    def kept(order, seed):
        matrix, ids = sparse.csr_array(dense[order][:, order]), names[order]
        return capped(matrix, 6, ids=(ids, ids), seed=seed).toarray()

    order, draws = rng.permutation(40), np.array([kept(np.arange(40), seed) for seed in range(200)])
    assert (kept(order, 0) == draws[0][order][:, order]).all()
    assert (draws <= dense).all()
    assert (draws.sum(2) == dense.sum(1).clip(max=6)).all()
    assert draws.diagonal(axis1=1, axis2=2).all()
    assert stats.chisquare(draws[:, -1, :-1].sum(0)).pvalue > 0.001


def test_under_a_cap_a_linked_user_still_sees_their_own_fields():
    links = undirected(*np.ones((30, 30)).nonzero(), n_users=30)
    graph = Graph(users=pd.DataFrame(index=range(30)), fields=np.zeros((30, 1), int), links=links)
    for matrix in build(graph, max_neighbours=1).sampler.relations:
        assert matrix.columns.tolist() == list(range(30))


def test_a_capped_run_repeats_and_reloads(clicks, tmp_path):
    def run(**options):
        return gnnfair.train(clicks, model="rhgn", epochs=2, device="cpu", **options)

    first, whole = run(max_neighbours=3, out=tmp_path / "run"), run()
    assert [int(matrix.starts.diff().max()) for matrix in first.model.sampler.relations] == [3, 3]
    assert first.predictions.equals(run(max_neighbours=3).predictions)
    assert first.predictions.equals(gnnfair.predict(tmp_path / "run", clicks, device="cpu"))
    assert not first.predictions.equals(whole.predictions)
    assert run(max_neighbours=600).predictions.equals(whole.predictions)


@pytest.mark.parametrize("name", ["a0", "a1", "a2"])
def test_every_attribute_counts(name):
    graph, users = random_graph(1, 3), torch.arange(50)
    attributes = {**graph.items.attributes, name: (graph.items.attributes[name] + 1) % 5}
    changed = replace(graph, items=replace(graph.items, attributes=attributes))
    assert (build(graph)(users) - build(changed)(users)).abs().max() > 1e-3


def test_graphs_on_which_a_model_has_no_meaning(clicks):
    lonely = Graph(users=clicks.users, fields=np.zeros((600, 1), int))
    with pytest.raises(InputError, match="RHGN learns from clicks or links"):
        gnnfair.train(lonely, model="rhgn")
    with pytest.raises(InputError, match="neither links nor clicks"):
        gnnfair.train(lonely, model="catgcn")
    with pytest.raises(InputError, match=r"nothing in .* to learn from"):
        gnnfair.train(
            replace(clicks, items=replace(clicks.items, attributes={}, category=None)), model="catgcn"
        )
