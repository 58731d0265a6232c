"""Who is next to whom: the users' adjacency matrix, given or implied by their clicks."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gnnfair.errors import InputError, require
from gnnfair.graph.adjacency import incidence, undirected
from gnnfair.graph.cache import cached
from gnnfair.graph.memory import memory_limit, require_memory
from gnnfair.graph.types import Graph, Items

MAX_PAIR_VISITS = 10**10
MAX_STORED_PAIRS = 5 * 10**8
_VISITS_AT_A_TIME = 1 << 22
_BYTES_AT_A_TIME = 1 << 22
_USERS_SAMPLED = 200
# A pair takes 5 bytes, or 8 with a weight, and building the matrix holds about three copies.
_BYTES_A_PAIR, _BYTES_A_WEIGHTED_PAIR = 15, 24


class TooManyPairsError(InputError):
    """The users who share an item are too many to link."""


@dataclass(frozen=True)
class Neighbours:
    """A symmetric 0/1 matrix A with one self-loop a user.

    Without `clicks`, `pairs` is A. With them (B, users by items), A = B Bᵀ + `pairs`, where `pairs`
    takes back the over-counts. On sparse logs that is tens of times smaller than A. On dense ones B is
    one made-up item that the well-linked users share, and `pairs` holds the exceptions.
    """

    pairs: sparse.csr_array
    clicks: sparse.csr_array | None = None

    def degrees(self) -> NDArray[np.int64]:
        if self.clicks is None:
            return np.diff(self.pairs.indptr).astype(np.int64)
        return _visits(self.clicks) + self.pairs.sum(axis=1, dtype=np.int64)

    def times(self, x: sparse.csr_array) -> sparse.csr_array:
        """Return A x."""
        product = self.pairs @ x
        return product if self.clicks is None else product + self.clicks @ (self.clicks.T @ x)

    def require_listable(self, what: str, advice: str, *, bytes_a_pair: int = _BYTES_A_PAIR) -> None:
        """Refuse `what`, which holds all of A, before A is built."""
        pairs = int(self.degrees().sum())
        what = f"{what} lists all {pairs:,} pairs of linked users, which"
        require(
            self.clicks is None or pairs <= MAX_STORED_PAIRS,
            f"{what} is over the limit of {MAX_STORED_PAIRS:,}. {advice}",
        )
        require_memory(pairs * bytes_a_pair, what, advice)

    def matrix(self) -> sparse.csr_array:
        if self.clicks is None:
            return self.pairs
        _require_room(int(self.degrees().sum()), _BYTES_A_PAIR)
        blocks = [(shared + self.pairs[rows]).astype(bool) for rows, shared in _shared_items(self.clicks)]
        # The transpose is the same matrix, with its indices sorted.
        return sparse.vstack(blocks, format="csr").T.tocsr()

    def among(self, users: NDArray) -> "Neighbours":
        """Return the subgraph of these rows."""
        pairs = self.pairs[users][:, users]
        if self.clicks is None:
            return Neighbours(pairs)
        clicks = self.clicks[users]
        # With a column for every item, many small subgraphs would outweigh the whole.
        return Neighbours(pairs, clicks[:, np.union1d(clicks.indices, [0])])


@cached
def user_neighbours(graph: Graph) -> Neighbours:
    """Return the graph's links or, without any, link the users who clicked the same item."""
    if graph.links is not None:
        return Neighbours(graph.links)
    if graph.items is None or not graph.items.relations:
        raise InputError(
            f"There are neither links nor clicks in {graph.name}, so users have no neighbours. "
            "The models mlp, dt, fdt, flgbm and fgp need none."
        )
    clicks = click_matrix(graph.items, graph.n_users)
    if graph.items.are_users:
        return Neighbours(undirected(*clicks.nonzero(), n_users=graph.n_users))
    try:
        return co_clicks(clicks)
    except TooManyPairsError as error:
        raise InputError(f"{error} {popularity_advice(clicks, graph.items)}") from error


def popularity_advice(clicks: sparse.csr_array, items: Items) -> str:
    users = clicks.sum(axis=0, dtype=np.int64)
    top = users.argmax()
    return (
        f"The most popular item, {top if items.ids is None else items.ids[top]}, has {users[top]:,} users. "
        "Drop such items, as `gnnfair prepare --max-item-users N` does."
    )


def click_matrix(items: Items, n_users: int) -> sparse.csr_array:
    """Return users by items, from the relation named `click` or, without one, from all of them."""
    names = ["click"] if "click" in items.relations else list(items.relations)
    pairs = np.concatenate([items.relations[name] for name in names])
    return incidence(pairs[:, 0], pairs[:, 1], (n_users, items.count))


def co_clicks(clicks: sparse.csr_array) -> Neighbours:
    """Return the co-click graph in whichever form is smaller."""
    clicks = clicks.astype(np.int32)
    n_users, item_counts = clicks.shape[0], np.diff(clicks.indptr)
    require_linkable(clicks)
    if dense := _of_dense_log(clicks):
        return dense
    excess, stored = [], 0
    for _, block in _shared_items(_with_several(clicks)):
        block.data = 1 - block.data
        block.eliminate_zeros()
        excess.append(block.copy())  # the copy lets go of the space of the zeros
        stored += block.nnz
        _require_room(stored)
    missing_loops = sparse.diags_array(item_counts == 0, dtype=np.int32, shape=(n_users, n_users))
    factored = Neighbours(sparse.vstack(excess, format="csr").T.tocsr() + missing_loops.tocsr(), clicks)
    # An entry of the correction carries a weight, so it costs twice what an entry of A does.
    pairs = factored.degrees().sum()
    is_better = 2 * (stored + clicks.nnz) < pairs or pairs > _room(_BYTES_A_PAIR)
    return factored if is_better else Neighbours(factored.matrix())


def _of_dense_log(clicks: sparse.csr_array) -> Neighbours | None:
    """Link the users of a log such as MovieLens, where most share an item with most others.

    Return None unless bits are the quicker way to link them, and the result is the smaller.
    """
    n_users, n_items = clicks.shape
    is_quicker = _visits(clicks).sum() > n_users * max(2 * n_users, clicks.nnz // 64)
    if not is_quicker or n_users * max(n_users, n_items // 8) > _room(_BYTES_A_WEIGHTED_PAIR):
        return None
    linked = _linked_bits(clicks)
    degrees = np.bitwise_count(linked).sum(axis=1, dtype=np.int64)
    # For a user with few links, taking nearly everyone back out of a sum would cost precision.
    members = 2 * degrees > n_users
    n_exceptions = _count_exceptions(linked, members)
    stored = min(n_exceptions, degrees.sum() // 2)  # in entries with a weight
    # The other form holds every click, and every pair that shares several items.
    if stored > clicks.nnz and stored > clicks.nnz + _excess_pairs(clicks):
        return None
    if stored < n_exceptions:
        return Neighbours(_clique_exceptions(linked, np.zeros_like(members)).astype(bool))
    clique = sparse.csr_array(members[:, None], dtype=np.int32)
    return Neighbours(_clique_exceptions(linked, members).astype(np.int32), clique)


def _with_several(clicks: sparse.csr_array) -> sparse.csr_array:
    """Only two users with several items each can share more than one."""
    return (sparse.diags_array(np.diff(clicks.indptr) > 1, dtype=np.int32) @ clicks.astype(np.int32)).tocsr()


def require_linkable(clicks: sparse.csr_array) -> None:
    """Refuse, from the counts and a sample of users, clicks whose pairs would take too long or not fit."""
    item_counts = np.diff(clicks.indptr)
    users = np.bincount(clicks.indices[np.repeat(item_counts > 1, item_counts)])
    if (visits := int(users @ users)) > MAX_PAIR_VISITS:
        raise TooManyPairsError(
            f"Linking users by shared items takes {visits:,} steps, over the limit of {MAX_PAIR_VISITS:,}."
        )
    if visits > _room(_BYTES_A_WEIGHTED_PAIR):
        _require_room(_excess_pairs(clicks))


def _excess_pairs(clicks: sparse.csr_array) -> int:
    """Estimate, from a sample of the users, how many pairs share more than one item."""
    several, step = _with_several(clicks), max(1, clicks.shape[0] // _USERS_SAMPLED)
    by_item = several.T.tocsr()
    shared = (several[[row]] @ by_item for row in range(0, clicks.shape[0], step))
    return step * sum(int((row.data > 1).sum()) for row in shared)


def _visits(clicks: sparse.csr_array) -> NDArray[np.int64]:
    """Return the row sums of B Bᵀ."""
    return clicks @ clicks.sum(axis=0, dtype=np.int64)


def _shared_items(clicks: sparse.csr_array) -> Iterator[tuple[slice, sparse.csr_array]]:
    """Yield B Bᵀ in blocks of rows, each of bounded size."""
    by_item = clicks.T.tocsr()
    block_of_row = np.cumsum(_visits(clicks)) // _VISITS_AT_A_TIME
    starts = np.flatnonzero(np.diff(block_of_row, prepend=-1))
    for start, stop in zip(starts, [*starts[1:], clicks.shape[0]], strict=True):
        yield slice(start, stop), clicks[start:stop] @ by_item


def _require_room(pairs: int, bytes_a_pair: int = _BYTES_A_WEIGHTED_PAIR) -> None:
    if pairs > (room := _room(bytes_a_pair)):
        raise TooManyPairsError(
            f"Popular items link so many users that over {room:,} pairs would be held in memory."
        )


def _room(bytes_a_pair: int) -> int:
    return min(MAX_STORED_PAIRS, memory_limit() // bytes_a_pair)


def _linked_bits(clicks: sparse.csr_array) -> NDArray[np.uint64]:
    """Return the adjacency matrix with its loops, a bit for each pair. One step links 64 users."""
    n_users, n_items = clicks.shape
    users, words = np.arange(n_users), -(-n_users // 64)
    owners, own_bit = np.repeat(users, np.diff(clicks.indptr)), np.uint64(1) << (users % 64).astype(np.uint64)
    of_item, linked = np.zeros((n_items, words), "<u8"), np.zeros((n_users, words), "<u8")
    np.bitwise_or.at(of_item, (clicks.indices, owners // 64), own_bit[owners])
    for row, items in zip(linked, np.split(clicks.indices, clicks.indptr[1:-1]), strict=True):
        np.bitwise_or.reduce(of_item[items], out=row)
    linked[users, users // 64] |= own_bit
    return linked


def _count_exceptions(linked: NDArray[np.uint64], members: NDArray[np.bool_]) -> int:
    """Return how many entries `_clique_exceptions` would hold."""
    clique = np.packbits(np.pad(members, (0, -len(members) % 64)), bitorder="little").view("<u8")
    return int(np.bitwise_count(linked ^ (members[:, None] * clique)).sum())


def _clique_exceptions(linked: NDArray[np.uint64], members: NDArray[np.bool_]) -> sparse.csr_array:
    """Return the matrix of `_linked_bits`, less 1 for each pair of these users."""
    n_users, blocks = len(linked), []
    step = max(1, _BYTES_AT_A_TIME // n_users)
    for first in range(0, n_users, step):
        rows = slice(first, first + step)
        bits = np.unpackbits(linked[rows].view(np.uint8), axis=1, count=n_users, bitorder="little")
        blocks.append(sparse.csr_array(bits.view(np.int8) - np.outer(members[rows], members)))
    return sparse.vstack(blocks, format="csr")


def user_degrees(graph: Graph) -> NDArray[np.int64]:
    """Count the users linked to each user or, in a click graph, the distinct items that each clicked."""
    items = graph.items
    if graph.links is None and (items is None or not items.relations):
        return np.zeros(graph.n_users, np.int64)
    if graph.links is None and items is not None and not items.are_users:
        return np.diff(click_matrix(items, graph.n_users).indptr).astype(np.int64)
    return user_neighbours(graph).degrees() - 1
