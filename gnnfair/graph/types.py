"""Users, and what connects them."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from gnnfair.errors import InputError, listing, require
from gnnfair.graph.adjacency import looks_symmetric, require_codes

# A code is a row of an embedding table, so a raw id in its place would ask for gigabytes.
MAX_CODES = 5_000_000
MAX_NODES = 50_000_000
N_FIELDS = 10


@dataclass(frozen=True, eq=False, kw_only=True)
class Items:
    """The things that users click, order or otherwise act on."""

    count: int
    relations: Mapping[str, NDArray]
    """By behaviour, an [edges, 2] array of (user row, item row)."""
    attributes: Mapping[str, NDArray] = field(default_factory=dict)
    """By name, a code for each item."""
    tables: Mapping[str, NDArray] = field(default_factory=dict)
    """By attribute, a vector for each code. An attribute without one gets seeded random vectors."""
    category: str | None = None
    """The attribute that users' fields are drawn from; by default the first."""
    are_users: bool = False
    """Item i is user i again, so the relations are links between users."""
    ids: pd.Index | None = None
    """Each item's id in the source; by default its row."""
    values: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """By attribute, the value in the source that each code stands for; None for a missing one."""
    n_fields: int = N_FIELDS
    """How many fields are drawn for a user."""

    def __post_init__(self) -> None:
        require(self.ids is None or len(self.ids) == self.count, f"The {self.count} items need an id each.")
        require(1 <= self.n_fields <= 1000, f"A user may have 1 to 1000 fields, not {self.n_fields}.")
        object.__setattr__(self, "category", self.category or next(iter(self.attributes), None))
        # Models number these, so their order must not depend on who made the graph.
        for kind in ("relations", "attributes", "tables"):
            given = getattr(self, kind)
            object.__setattr__(self, kind, {name: np.asarray(given[name]) for name in sorted(given)})
        for name, codes in self.attributes.items():
            require(
                codes.shape == (self.count,),
                f"The attribute {name!r} has shape {codes.shape}, but there are {self.count} items.",
            )
            table = self.tables.get(name)
            limit = min(MAX_CODES if rows is None else len(rows) for rows in (table, self.values.get(name)))
            require_codes(codes, limit, f"The attribute {name!r}")
        for name, table in self.tables.items():
            require(name in self.attributes, f"There is a table for {name!r}, but no such attribute.")
            require(
                table.ndim == 2 and np.isfinite(table).all(),
                f"The table of {name!r} must be a matrix of finite numbers.",
            )
        if self.category is not None and self.category not in self.attributes:
            raise InputError(
                f"The items have no attribute {self.category!r}. Choose from: {listing(self.attributes)}."
            )


@dataclass(frozen=True, eq=False)
class Edges:
    """Directed edges between users. Index it with a mask to keep some."""

    index: NDArray
    """[2, edges]: the rows of the sources, and of the targets."""
    values: Mapping[str, NDArray] = field(default_factory=dict)
    """A value for each edge, by PyG's names: `edge_weight`, `edge_type` and `edge_attr`."""
    links: sparse.csr_array | None = None
    """The links that were made from these edges."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "index", np.asarray(self.index))
        object.__setattr__(self, "values", {name: np.asarray(v) for name, v in self.values.items()})
        for name, values in self.values.items():
            require(
                values.shape[:1] == (len(self),), f"{name} needs a value for each of {len(self):,} edges."
            )

    def __len__(self) -> int:
        return int(self.index.shape[1])

    def __getitem__(self, kept: Any) -> "Edges":
        kept = np.asarray(kept)
        return Edges(self.index[:, kept], {name: values[kept] for name, values in self.values.items()})


@dataclass(frozen=True, kw_only=True)
class UsualTask:
    """What a run on a graph predicts and compares, unless it is told otherwise."""

    label: str = "gender"
    sens_attr: tuple[str, ...] = ("bin_age",)
    positive_class: str | None = None
    positive_is: Literal["good", "bad"] | None = None
    """Whether that class is good or bad to get, if the data says."""
    has_unknown_groups: bool = False
    """The publisher marks some users' group as unknown, so a run leaves them out of its gaps unasked."""
    is_of_study: bool = False
    """The data is the CIKM study's, or imitates it. So CatGCN is the default, and models are as published."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Graph:
    """Users with links between them, with items that they act on, or with both.

    Arrays name a user by row, and the id stays in the index of `users`. `train`, `describe` and `experiment`
    take a Graph as their data. To start from tables with ids, use `gnnfair.prepare`.

    Parameters
    ----------
    users
        Labels and sensitive columns, indexed by id. They are no features unless a run asks.
    fields
        [users, F] category codes, from 0 and of one vocabulary.
    features
        Columns of numbers or names, with the index of `users`. A model gets them as standardised numbers.
    links
        Links between users, as `gnnfair.graph.undirected` makes them.
    edges
        The links with their direction and values, if they were given so. Read them with `edges_of`.
    unread
        What the source had, and no model can read.
    items
        The things that users click, as `gnnfair.graph.Items`.
    name
        What messages and reports call the graph.
    usual
        The label and the sensitive columns of a run that names none.
    legend
        By user column or item attribute, the name of each value that is only a code.

    Examples
    --------
    >>> import pandas as pd
    >>> from gnnfair.graph import Graph, undirected
    >>> ids = ["ann", "bob", "cy"]
    >>> graph = Graph(
    ...     users=pd.DataFrame({"hired": [1, 0, 1], "sex": ["f", "m", "m"]}, index=ids),
    ...     features=pd.DataFrame({"years": [4, 1, 9], "job": ["cook", "nurse", "cook"]}, index=ids),
    ...     links=undirected([0, 1], [1, 2], n_users=3),
    ... )
    >>> graph.counts()
    {'users': 3, 'features': 2, 'links': 2}
    """

    users: pd.DataFrame
    fields: NDArray | None = None
    features: pd.DataFrame | None = None
    links: sparse.csr_array | None = None
    edges: Edges | None = None
    unread: tuple[str, ...] = ()
    items: Items | None = None
    name: str = "the graph"
    usual: UsualTask = field(default_factory=UsualTask)
    legend: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        ids = self.users.index
        require(len(ids), f"There are no users in {self.name}.")
        if not ids.is_unique:
            raise InputError(f"User ids repeat in {self.name}: {listing(ids[ids.duplicated()].unique())}.")
        if self.fields is not None:
            object.__setattr__(self, "fields", np.asarray(self.fields))
            require(
                self.fields.ndim == 2 and self.fields.shape[1] and len(self.fields) == len(ids),
                f"The fields have shape {self.fields.shape}; they need a row for each of {len(ids)} users.",
            )
            require_codes(self.fields, MAX_CODES, "The array of fields")
        if self.features is not None:
            require(
                isinstance(self.features, pd.DataFrame) and self.features.index.equals(ids),
                "The features must be a DataFrame with the same index as the users.",
            )
            require(self.features.columns.is_unique, "Each feature needs a name of its own.")
        if self.links is not None:
            require(
                isinstance(self.links, sparse.csr_array)
                and self.links.shape == (len(ids), len(ids))
                and self.links.dtype == bool
                and self.links.diagonal().all()
                and looks_symmetric(self.links),
                f"Make the links with gnnfair.graph.undirected(sources, targets, n_users={len(ids)}).",
            )
        if self.items is not None:
            for name, pairs in self.items.relations.items():
                require(pairs.ndim == 2 and pairs.shape[1] == 2, f"{name!r} must have shape [edges, 2].")
                require_codes(pairs[:, 0], len(ids), f"The user side of {name!r}")
                require_codes(pairs[:, 1], self.items.count, f"The item side of {name!r}")

    @property
    def n_users(self) -> int:
        return len(self.users)

    def counts(self) -> dict[str, int]:
        counts = {"users": self.n_users}
        if self.features is not None:
            counts["features"] = self.features.shape[1]
        if self.fields is not None:
            counts["fields"] = self.fields.shape[1]
        if self.links is not None:
            counts["links"] = (self.links.nnz - self.n_users) // 2
        if (items := self.items) is not None:
            counts["items"] = items.count
            counts |= {f"{name}s": len(pairs) for name, pairs in items.relations.items()}
            if items.category is not None:
                counts["categories"] = int(np.count_nonzero(np.bincount(items.attributes[items.category])))
        return counts

    def structure(self) -> dict[str, Any]:
        """Return what must be the same in any graph that a model trained on this one is used on."""
        items = self.items or Items(count=0, relations={})
        return {
            "fields a user": 0 if self.fields is None else self.fields.shape[1],
            "links": self.links is not None,
            "relations": list(items.relations),
            "item attributes": list(items.attributes),
            "attributes with a table": list(items.tables),
            "category": items.category,
            "items that are the users": items.are_users,
            "fields drawn": items.n_fields,
        }

    def digest(self) -> str:
        """Return a SHA-256 of the content, which does not depend on how the files were saved."""
        parts: dict[str, NDArray] = {"ids": self.users.index.to_numpy()}
        parts |= {f"column {name}": self.users[name].to_numpy() for name in sorted(self.users, key=str)}
        if self.fields is not None:
            parts["fields"] = self.fields
        if self.features is not None:
            parts |= {f"feature {name}": column.to_numpy() for name, column in self.features.items()}
        if self.links is not None:
            parts |= {"link starts": self.links.indptr, "links": self.links.indices}
        if self.edges is not None:
            parts |= {"edges": self.edges.index, **self.edges.values}
        if self.items is not None:
            items = self.items
            parts[f"items {items.category}"] = np.array([items.count, items.are_users])
            if items.ids is not None:
                parts["item ids"] = items.ids.to_numpy()
            if items.n_fields != N_FIELDS:
                parts["fields drawn"] = np.array([items.n_fields])
            parts |= {f"values {name}": np.array(items.values[name], object) for name in sorted(items.values)}
            for kind in ("relations", "attributes", "tables"):
                parts |= {f"{kind} {name}": array for name, array in getattr(items, kind).items()}
        digest = hashlib.sha256()
        for name, array in parts.items():
            digest.update(f"{name} {array.shape}".encode())
            if array.dtype.kind in "biuf":
                digest.update(np.ascontiguousarray(array).data)
            else:
                digest.update("\0".join(map(str, array)).encode())
        return digest.hexdigest()
