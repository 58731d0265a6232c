"""Live PyG and DGL graphs. Neither library is imported here."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair.data_process.typed_graph import NUMBERS, Nodes, TypedGraph, to_graph
from gnnfair.errors import InputError, listing, require, warn
from gnnfair.graph import Graph
from gnnfair.graph.fields import one_vocabulary
from gnnfair.graph.types import Edges

EDGE_VALUES = ("edge_weight", "edge_type", "edge_attr")
_DGL_NAMES = {"weight": "edge_weight", "w": "edge_weight", "etype": "edge_type"}
STUDY_ATTRIBUTES = ("cid1", "cid2", "cid3")


def from_object(data: Any, *, item_attr: Sequence[str] = (), category: str | None = None) -> Graph:
    """Users' features are `fields` and `x`. Items' are `item_attr`, or else `cid1` to `cid3` and `x`."""
    if hasattr(data, "canonical_etypes"):
        typed = _from_dgl(data)
    elif hasattr(data, "node_stores"):
        typed = _from_pyg(data)
    else:
        raise InputError(
            f"The data must be a folder, a name, a Graph, or a PyG or DGL graph, not {type(data).__name__}."
        )
    _, item = typed.node_types()
    columns = typed.nodes[item].columns if item else {}
    names = list(item_attr) or [name for name in STUDY_ATTRIBUTES if name in columns]
    if not item_attr and NUMBERS in columns:
        names.append(NUMBERS)
    if columns and not names:
        warn(f"No item column is a feature. Name some with item_attr: {listing(columns)}.")
    graph = to_graph(typed, dict.fromkeys(names), category)
    return _with_edges_as_given(graph, typed, data)


def _with_edges_as_given(graph: Graph, typed: TypedGraph, data: Any) -> Graph:
    """Keep the direction and values of the edges between users, and name what no model can read."""
    (user, _), values = typed.node_types(), _edge_values(data)
    names = typed.nodes[user].columns
    if hasattr(data, "node_stores"):  # a mask that lists rows is no column
        names = (data[user] if hasattr(data, "node_types") else data).to_dict()
    linking = [relation for relation in typed.edges if relation[0] == relation[2] == user]
    edges = None
    if linking:
        kept = [name for name in EDGE_VALUES if all(name in values[relation] for relation in linking)]
        joined = {name: np.concatenate([values[one].pop(name) for one in linking]) for name in kept}
        pairs = [typed.edges[relation] for relation in linking]
        if len(linking) > 1:
            joined.setdefault("edge_type", np.repeat(np.arange(len(pairs)), list(map(len, pairs))))
        edges = Edges(np.concatenate(pairs).T, joined, graph.links)
    unread = [f"{name} of {relation[1]}" for relation, named in values.items() for name in named]
    if unread:
        warn(f"No model reads {listing(unread)}.")
    unread += [name for name in names if name.endswith("_mask") and name not in graph.users]
    return replace(graph, edges=edges, unread=tuple(unread))


def _edge_values(data: Any) -> dict[Any, dict[str, NDArray]]:
    """Return, by relation, what its edges hold beside their ends."""
    if hasattr(data, "canonical_etypes"):
        return {
            relation: {
                _DGL_NAMES.get(name, name): _array(one) for name, one in data.edges[relation].data.items()
            }
            for relation in data.canonical_etypes
        }
    stores = dict(data.edge_items()) if hasattr(data, "node_types") else {("user", "link", "user"): data}
    return {
        relation: {name: _array(store[name]) for name in EDGE_VALUES if name in store}
        for relation, store in stores.items()
        if "edge_index" in store
    }


def _from_dgl(graph: Any) -> TypedGraph:
    nodes = {kind: _nodes(graph.num_nodes(kind), graph.nodes[kind].data) for kind in graph.ntypes}
    edges = {
        relation: np.column_stack([_array(ends) for ends in graph.edges(etype=relation)])
        for relation in graph.canonical_etypes
    }
    return TypedGraph("the DGL graph", nodes, edges)


def _from_pyg(data: Any) -> TypedGraph:
    require(
        not any("adj_t" in store or "adj" in store for store in data.stores),
        "The PyG graph must hold its edges as edge_index, not as a sparse matrix.",
    )
    if hasattr(data, "node_types"):
        nodes = {kind: _nodes(store.num_nodes, store.to_dict()) for kind, store in data.node_items()}
        stores = dict(data.edge_items())
    else:
        columns = {name: value for name, value in data.items() if not name.startswith("edge_")}
        nodes, stores = {"user": _nodes(data.num_nodes, columns)}, {("user", "link", "user"): data}
    edges = {
        relation: _array(store.edge_index).T for relation, store in stores.items() if "edge_index" in store
    }
    return TypedGraph("the PyG graph", nodes, edges)


def _nodes(count: int | None, stored: Mapping[str, Any]) -> Nodes:
    if count is None:
        raise InputError("PyG cannot tell how many nodes a type has. Set its num_nodes.")
    arrays = {name: _array(value) for name, value in stored.items()}
    columns = {
        name: array for name, array in arrays.items() if array.shape[:1] == (count,) or name == "fields"
    }
    if "feat" in columns and NUMBERS not in columns:  # DGL's usual name
        columns[NUMBERS] = columns.pop("feat")
    if NUMBERS in columns and columns[NUMBERS].dtype.kind in "iu":
        columns.setdefault("fields", one_vocabulary(columns.pop(NUMBERS).reshape(count, -1)))
    return Nodes(count, columns)


def _array(value: Any) -> NDArray:
    if isinstance(value, list | tuple):
        return pd.Series(value).to_numpy()  # NumPy would turn a NaN among words into the word "nan"
    return value.detach().cpu().numpy() if hasattr(value, "detach") else np.asarray(value)
