"""A user's own row of the graph, and the logistic regression on it that a model may contain."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor, nn

from gnnfair import keyed
from gnnfair.errors import require, warn
from gnnfair.graph import Graph
from gnnfair.graph.adjacency import incidence
from gnnfair.graph.fields import has_fields, user_fields
from gnnfair.models.baselines.means import RelationSum

# A row is divided by this power of its length. Without that, a few busy users would decide every weight.
_DAMPING = 0.25


class _Block(NamedTuple):
    matrix: sparse.csr_array
    keys: NDArray
    """Of its columns. They are part of the run format."""
    name: str
    twins: Sequence[NDArray] = ()
    """More keys for the same columns: those of each attribute that no two of these items share."""


class Rows(RelationSum):
    """A column for each friend, item, category and field code, which is known by a hash of its id."""

    def __init__(self, matrix: sparse.csr_array, keys: NDArray) -> None:
        super().__init__(matrix)
        self.keys = keys
        self.parts: list[tuple[slice, str, Sequence[NDArray]]] = []
        """Each block's columns, name and twins."""

    @classmethod
    def of(cls, graph: Graph) -> "Rows":
        blocks = [_Block(sparse.csr_array((graph.n_users, 0)), np.zeros(0, np.uint64), ""), *_blocks(graph)]
        matrix = sparse.hstack([block.matrix for block in blocks], format="csr", dtype=np.float32)
        rows = cls(matrix, np.concatenate([block.keys for block in blocks]))
        spans = pairwise(accumulate(len(block.keys) for block in blocks))
        rows.parts = [(slice(*span), b.name, b.twins) for span, b in zip(spans, blocks[1:], strict=True)]
        return rows


def _blocks(graph: Graph) -> Iterator[_Block]:
    items, n_users = graph.items, graph.n_users
    if graph.links is not None:
        yield _Block(_damped(graph.links), _keys(graph.users.index, "friends"), "friends")
    if graph.fields is not None or (items and items.are_users and has_fields(graph)):
        fields = user_fields(graph)
        codes, columns = np.unique(fields, return_inverse=True)
        owners = np.repeat(np.arange(n_users), fields.shape[1])
        matrix = incidence(owners, columns.ravel(), (n_users, len(codes)))
        yield _Block(matrix, _keys(codes, "fields"), "field codes")
    if items is None:
        return
    ids = graph.users.index if items.are_users else np.arange(items.count) if items.ids is None else items.ids
    for behaviour, pairs in items.relations.items():
        shared, twins = [], []
        for name, values in items.attributes.items():
            codes, columns = np.unique(values, return_inverse=True)
            keys = _keys(codes, f"{name} of {behaviour}")
            if len(codes) < items.count:
                matrix = incidence(pairs[:, 0], columns[pairs[:, 1]], (n_users, len(codes)))
                shared.append(_Block(_damped(matrix), keys, f"values of {name}"))
            else:  # it is the item's id again
                twins.append(keys[columns])
        matrix = incidence(pairs[:, 0], pairs[:, 1], (n_users, items.count))
        yield _Block(_damped(matrix), _keys(ids, f"items of {behaviour}"), "items", twins)
        yield from shared


def _keys(ids: pd.Index | NDArray, purpose: str) -> NDArray:
    """7 and "7" are one id, since a single name in a file makes all of its ids text."""
    keys, index = keyed.keys(ids, seed=0, purpose=purpose), pd.Index(ids)
    if np.asarray(ids).dtype.kind not in "iu":
        is_whole = index.dtype.kind == "f" and bool((np.abs(index) < 2**53).all() and (index % 1 == 0).all())
        texts = (index.astype(np.int64) if is_whole else index).map(str)
        is_number = np.asarray(texts.str.fullmatch("0|-?[1-9][0-9]{0,17}"), bool)
        keys[is_number] = keyed.keys(np.array(texts[is_number], np.int64), seed=0, purpose=purpose)
    return keys


def _damped(matrix: sparse.csr_array) -> sparse.csr_array:
    lengths = np.diff(matrix.indptr)
    values = np.repeat(np.maximum(lengths, 1, dtype=np.float32) ** -_DAMPING, lengths)
    return sparse.csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)


class RowMap(nn.Module):
    """A linear map of `Rows`. Its weights keep their columns' keys, so they serve any other graph."""

    keys: Tensor

    def __init__(self, rows: Rows, width: int) -> None:
        super().__init__()
        self.rows, self.weight = rows, nn.Parameter(torch.zeros(len(rows.keys), width))
        self.register_buffer("keys", torch.from_numpy(rows.keys.view(np.int64).copy()))

    def forward(self, users: Tensor) -> Tensor:
        return self.rows(self.weight).index_select(0, users)

    def take_columns_of(self, other: "RowMap") -> None:
        """Read this graph's rows by another map's columns and weights. Columns that it lacks drop out."""
        if not np.array_equal(self.rows.keys, other.rows.keys):
            places = pd.Index(other.rows.keys).get_indexer(self.rows.keys)
            kept, shape = np.flatnonzero(places >= 0), (len(places), len(other.rows.keys))
            self.rows = Rows(self.rows.matrix.on_host @ incidence(kept, places[kept], shape), other.rows.keys)
        self.weight, self.keys = other.weight, other.keys

    def aligned(self, keys: Tensor, weight: Tensor) -> dict[str, Tensor]:
        """Return stored weights in the order of this graph's columns, with zeros for those that are new."""
        stored, weight = pd.Index(keys.cpu().numpy().view(np.uint64)), F.pad(weight.cpu(), (0, 0, 0, 1))
        places = stored.get_indexer(self.rows.keys)
        uses = np.bincount(self.rows.matrix.on_host.indices, minlength=len(places))
        aligned = weight[torch.from_numpy(places)]
        for columns, name, twins in self.rows.parts:
            # A few items may each have a category of their own, which in training many shared.
            for twin in twins:
                aligned[columns] += weight[torch.from_numpy(stored.get_indexer(twin))]
            if (unseen := uses[columns] @ (places[columns] < 0) / max(uses[columns].sum(), 1)) > 0.5:
                warn(
                    f"The run never saw {unseen:.0%} of these users' {name}, so it cannot use them. "
                    "Check that they are spelled as they were in training."
                )
        return {"keys": self.keys, "weight": aligned}


class Regression(nn.Module):
    """Logits that are linear in a user's row and features, with the penalty `strength` · ‖weights‖² / 2.

    A network's logits may be mixed with them. The two are then trained apart, and the validation users
    decide the `shares`.
    """

    features: Tensor
    strength: Tensor
    """Against the mean loss of a training user."""
    shares: Tensor
    """Of the regression and of the network."""

    def __init__(self, graph: Graph, n_classes: int) -> None:
        super().__init__()
        # Of two classes, the first keeps a logit of 0.
        self.n_classes, width = n_classes, 1 if n_classes == 2 else n_classes
        features = np.empty((graph.n_users, 0)) if graph.features is None else graph.features
        self.register_buffer("features", torch.from_numpy(np.array(features, np.float32, order="C")), False)
        self.of_row = RowMap(Rows.of(graph), width)
        require(
            len(self.of_row.weight) + features.shape[1],
            f"There is nothing in {graph.name} to learn from: it has no links, clicks, fields or features.",
        )
        self.of_features = nn.Parameter(torch.zeros(features.shape[1], width))
        self.intercept = nn.Parameter(torch.zeros(width))
        self.register_buffer("strength", torch.zeros(()))
        self.register_buffer("shares", torch.ones(2))
        self.stands_aside = False
        """The network is being trained alone."""

    def forward(self, users: Tensor, network: Tensor | None = None) -> Tensor:
        if network is not None and self.stands_aside:
            return network
        of_features = torch.addmm(self.intercept, self.features, self.of_features).index_select(0, users)
        logits = self.of_row(users) + of_features
        logits = F.pad(logits, (self.n_classes - logits.shape[1], 0))
        return logits if network is None else self.shares[0] * logits + self.shares[1] * network

    def penalty(self) -> Tensor:
        return self.strength / 2 * (self.of_row.weight.square().sum() + self.of_features.square().sum())

    @torch.no_grad()
    def hold_at(self, weights: NDArray, intercept: NDArray) -> None:
        """Take fitted weights, the row's first, and train them no further."""
        parts = *np.split(weights, [len(self.of_row.weight)]), intercept
        for parameter, fitted in zip(
            (self.of_row.weight, self.of_features, self.intercept), parts, strict=True
        ):
            parameter.requires_grad_(False).copy_(torch.from_numpy(fitted))
        self.stands_aside = True
