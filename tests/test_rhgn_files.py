"""The original RHGN's files, and live DGL and PyG graphs."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data, HeteroData

import gnnfair
from gnnfair import InputError
from gnnfair.data_process.dgl_pickle import read_dgl_pickle
from gnnfair.data_process.files import File
from gnnfair.data_process.loading import load_graph
from gnnfair.data_process.objects import from_object
from gnnfair.data_process.options import Source
from gnnfair.graph.fields import user_fields
from gnnfair.graph.neighbours import user_neighbours
from tests.helpers import as_dgl


def assert_same_as_dgl(path):
    expected, found = torch.load(path, weights_only=False), read_dgl_pickle(File.at(path))
    for kind in expected.ntypes:
        assert found.nodes[kind].count == expected.num_nodes(kind)
        np.testing.assert_equal(
            found.nodes[kind].columns, {k: v.numpy() for k, v in expected.nodes[kind].data.items()}
        )
    np.testing.assert_equal(
        found.edges, {e: np.column_stack(expected.edges(etype=e)) for e in expected.canonical_etypes}
    )


@pytest.mark.parametrize("name", ["nba_rhgn", "pokec_rhgn"])
def test_the_real_graphs_read_as_in_dgl(dgl, real, name):
    assert_same_as_dgl(real / name / "G.pkl")


@pytest.mark.parametrize("form", ["coo", "csr", "int32", "subgraph", "no edges", "grown"])
def test_made_graphs_read_as_in_dgl(dgl, clicks, form, tmp_path):
    graph = as_dgl(clicks)
    graph = {
        "coo": lambda: graph,
        "csr": lambda: graph.formats("csr"),
        "int32": graph.int,
        "grown": lambda: dgl.add_edges(dgl.add_nodes(graph, 3, ntype="user"), [601], [5], etype="click"),
        "subgraph": lambda: graph.subgraph({"user": torch.arange(50, 300), "item": torch.arange(0, 200, 2)}),
        "no edges": lambda: dgl.remove_edges(graph, torch.arange(graph.num_edges("click")), "click"),
    }[form]()
    torch.save(graph, tmp_path / "G.pkl")
    assert_same_as_dgl(tmp_path / "G.pkl")


def test_only_columns_with_a_table_are_features_and_dgl_is_not_needed(real):
    graph = load_graph(Source(data=str(real / "pokec_rhgn")))
    assert {name: len(table) for name, table in graph.items.tables.items()} == {
        "completion": 51,
        "language": 2,
        "hobby": 2,
    }
    assert list(graph.items.attributes) == ["completion", "hobby", "language"]
    assert (
        user_neighbours(graph).pairs != load_graph(Source(data=str(real / "pokec_catgcn"))).links
    ).nnz == 0
    code = "import sys; sys.modules['dgl'] = None; from gnnfair.data_process import loading"
    code += "; loading.load_graph(loading.Source(data='.'))"
    subprocess.run([sys.executable, "-c", code], cwd=real / "nba_rhgn", check=True)


def test_a_label_among_the_features_is_refused(real):
    with pytest.raises(InputError, match="one of the model's features"):
        gnnfair.train(real / "nba_rhgn", model="rhgn", label="pts")


def test_a_live_dgl_graph(dgl, clicks):
    assert from_object(as_dgl(clicks)).digest() == clicks.digest()
    assert len(gnnfair.train(as_dgl(clicks), model="rhgn", epochs=1).predictions) == 600


def test_pyg_graphs_give_the_same_run(clicks):
    columns = {name: torch.tensor(values.to_numpy()) for name, values in clicks.users.items()}
    hetero = HeteroData(user=columns | {"num_nodes": 600}, item={"num_nodes": 200})
    hetero["item"].update({name: torch.from_numpy(codes) for name, codes in clicks.items.attributes.items()})
    hetero["user", "click", "item"].edge_index = torch.from_numpy(clicks.items.relations["click"].T)
    assert from_object(hetero).digest() == clicks.digest()

    edge_index = torch.from_numpy(np.array(user_neighbours(clicks).matrix().nonzero()))
    plain = Data(
        edge_index=edge_index, fields=torch.from_numpy(user_fields(clicks)), num_nodes=600, **columns
    )
    options = {"model": "catgcn", "own_row": False, "epochs": 2}
    runs = [gnnfair.train(data, **options).predictions for data in (clicks, hetero, plain)]
    for other in runs[1:]:
        pd.testing.assert_frame_equal(other, runs[0], atol=1e-4)


def test_a_pyg_x_holds_categories_or_numbers():
    edges, y = torch.tensor([[0], [1]]), torch.tensor([0, 1, 1])
    assert from_object(
        Data(x=torch.tensor([[0, 0], [1, 0], [0, 2]]), edge_index=edges, y=y)
    ).fields.tolist() == [[0, 1], [2, 1], [0, 5]]
    x = torch.rand(3, 2)
    np.testing.assert_array_equal(from_object(Data(x=x, edge_index=edges, y=y)).features, x)


def test_a_missing_word_in_a_pyg_column_stays_missing():
    data = Data(edge_index=torch.tensor([[0], [1]]), sex=["f", float("nan"), "m"], num_nodes=3)
    assert from_object(data).users.sex.isna().tolist() == [False, True, False]


def test_features_that_give_a_column_away_are_named(real, notes):
    run = gnnfair.train(
        real / "pokec_rhgn", label="bin_work_field", item_attr=["work_field", "hobby"], epochs=1
    )
    assert run.metadata.data.determined_by_a_feature == {"bin_work_field": "work_field"}
    assert "work_field determines it" in notes.text
    run = gnnfair.train(real / "pokec_catgcn", label="bin_work_field", epochs=1)
    assert run.metadata.data.determined_by_a_feature == {"bin_age": "field 0"}
