"""Co-clicks on a log such as MovieLens, where most users share an item with most others."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

_BYTES_AT_A_TIME = 1 << 22


def linked_bits(clicks: sparse.csr_array) -> NDArray[np.uint64]:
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


def count_beside_clique(linked: NDArray[np.uint64], members: NDArray[np.bool_]) -> int:
    """Return how many entries `beside_clique` would hold."""
    clique = np.packbits(np.pad(members, (0, -len(members) % 64)), bitorder="little").view("<u8")
    return int(np.bitwise_count(linked ^ (members[:, None] * clique)).sum())


def beside_clique(linked: NDArray[np.uint64], members: NDArray[np.bool_]) -> sparse.csr_array:
    """Return the matrix of `linked_bits`, less 1 for each pair of these users."""
    n_users, blocks = len(linked), []
    step = max(1, _BYTES_AT_A_TIME // n_users)
    for first in range(0, n_users, step):
        rows = slice(first, first + step)
        bits = np.unpackbits(linked[rows].view(np.uint8), axis=1, count=n_users, bitorder="little")
        blocks.append(sparse.csr_array(bits.view(np.int8) - np.outer(members[rows], members)))
    return sparse.vstack(blocks, format="csr")
