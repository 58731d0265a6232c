"""Graphs with named node types, as DGL and PyG have them, to the one graph type."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnnfair.errors import listing, require, warn
from gnnfair.graph import Graph, Items, undirected
from gnnfair.graph.adjacency import require_codes
from gnnfair.graph.types import MAX_NODES

USER_TYPES = ("user", "user1")
NUMBERS = "x"
SAME_PEOPLE = ("user1", "user2")


@dataclass(frozen=True)
class Nodes:
    count: int
    columns: Mapping[str, NDArray]


@dataclass(frozen=True)
class TypedGraph:
    name: str
    nodes: Mapping[str, Nodes]
    edges: Mapping[tuple[str, str, str], NDArray]
    """By (source type, relation, target type), an [edges, 2] array."""

    def __post_init__(self) -> None:
        for kind, nodes in self.nodes.items():
            require(
                0 <= nodes.count <= MAX_NODES,
                f"{self.name} has {nodes.count:,} of {kind!r}; the limit is {MAX_NODES:,}.",
            )
            for name, column in nodes.columns.items():
                require(
                    column.shape[:1] == (nodes.count,),
                    f"In {self.name}, {name!r} has shape {list(column.shape)} for {nodes.count} of {kind!r}.",
                )
        for (source, relation, target), pairs in self.edges.items():
            for side, kind in enumerate((source, target)):
                require(kind in self.nodes, f"In {self.name}, {relation!r} names the unknown type {kind!r}.")
                require_codes(
                    pairs[:, side], self.nodes[kind].count, f"In {self.name}, the relation {relation!r}"
                )

    def node_types(self) -> tuple[str, str | None]:
        """Return the users' type, and the items' if there is one."""
        user = next((kind for kind in self.nodes if kind.lower() in USER_TYPES or len(self.nodes) == 1), "")
        require(
            user and len(self.nodes) <= 2,
            f"{self.name} has the types {listing(self.nodes)}. It needs 'user', and at most one more.",
        )
        return user, next((kind for kind in self.nodes if kind != user), None)


def to_graph(typed: TypedGraph, attributes: Mapping[str, NDArray | None], category: str | None) -> Graph:
    """`attributes` names the item columns that are features, each with its table of vectors or None.

    The users' columns `fields` and `x` are their features, and `id` holds their ids. No other is a feature.
    """
    user, item = typed.node_types()
    n_users, columns = typed.nodes[user].count, dict(typed.nodes[user].columns)
    fields, numbers = columns.pop("fields", None), columns.pop(NUMBERS, None)
    flat = {name: column.reshape(n_users) for name, column in columns.items() if column.size == n_users}
    ids = flat.pop("id", np.arange(n_users))
    linked = [pairs for (source, _, target), pairs in typed.edges.items() if source == target == user]
    return Graph(
        users=pd.DataFrame(flat, index=pd.Index(ids)),
        fields=fields[:, None] if fields is not None and fields.ndim == 1 else fields,
        features=None
        if numbers is None
        else pd.DataFrame(numbers.reshape(n_users, -1), index=pd.Index(ids)).add_prefix(NUMBERS),
        links=undirected(*np.concatenate(linked).T, n_users=n_users) if linked else None,
        items=None if item is None else _items(typed, user, item, attributes, category),
        name=typed.name,
    )


def _items(
    typed: TypedGraph, user: str, item: str, attributes: Mapping[str, NDArray | None], category: str | None
) -> Items:
    nodes = typed.nodes[item]
    for name in attributes:
        require(
            name in nodes.columns, f"{item!r} has no column {name!r}. Choose from: {listing(nodes.columns)}."
        )
    codes = {name: nodes.columns[name] for name in attributes}
    tables = {name: table for name, table in attributes.items() if table is not None}
    if NUMBERS in codes and codes[NUMBERS].dtype.kind in "fb":  # a table with a row for each item
        codes[NUMBERS], tables[NUMBERS] = np.arange(nodes.count), codes[NUMBERS].reshape(nodes.count, -1)
    return Items(
        count=nodes.count,
        relations=_behaviours(typed, user, item),
        attributes=codes,
        tables=tables,
        category=category,
        are_users=(user, item) == SAME_PEOPLE and nodes.count == typed.nodes[user].count,
    )


def _behaviours(typed: TypedGraph, user: str, item: str) -> dict[str, NDArray]:
    """Return the relations from users to items. One that only runs back over the same edges is implied."""

    def as_set(pairs: NDArray) -> bytes:
        return np.sort(pairs[:, 0].astype(np.int64) * MAX_NODES + pairs[:, 1]).tobytes()

    behaviours = {
        name: pairs
        for (source, name, target), pairs in typed.edges.items()
        if (source, target) == (user, item)
    }
    forward = {as_set(pairs) for pairs in behaviours.values()}
    for (source, name, target), pairs in typed.edges.items():
        require(
            (source, target) != (item, item),
            f"In {typed.name}, {name!r} links items to items, which no model reads.",
        )
        if (source, target) == (item, user) and as_set(pairs[:, ::-1]) not in forward:
            require(
                name not in behaviours,
                f"In {typed.name}, {name!r} has different edges in its two directions.",
            )
            warn(f"{name!r} mirrors no relation from users to items, so it counts as a behaviour of its own.")
            behaviours[name] = pairs[:, ::-1]
    return {name: np.ascontiguousarray(pairs, np.int64) for name, pairs in sorted(behaviours.items())}
