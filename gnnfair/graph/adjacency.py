"""Sparse 0/1 matrices: making them from pairs of row numbers, and capping their rows."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from gnnfair import keyed
from gnnfair.errors import InputError, require


def require_codes(codes: NDArray, count: int, what: str) -> None:
    """Refuse anything but whole numbers from 0 to `count` - 1."""
    require(codes.dtype.kind in "iu", f"{what} must hold whole numbers, not {codes.dtype} values.")
    if codes.size and not (codes.min() >= 0 and codes.max() < count):
        stray = codes.min() if codes.min() < 0 else codes.max()
        raise InputError(f"{what} holds {stray}, which is out of range: it must be from 0 to {count - 1}.")


def incidence(
    rows: NDArray, columns: NDArray, shape: tuple[int, int], *, keep_repeats: bool = False
) -> sparse.csr_array:
    """Return the matrix with True at each (row, column), its indices sorted."""
    as_given = sparse.coo_array(
        (np.ones(len(rows), bool), (columns.astype(np.int32, copy=False), rows.astype(np.int32, copy=False))),
        shape=shape[::-1],
    )
    # Skips SciPy's comparison sort: transposing sorts by counting, several times faster.
    as_given.has_canonical_format = True
    matrix = as_given.tocsr().T.tocsr()
    if not keep_repeats:
        matrix.sum_duplicates()
    return matrix


def undirected(sources: ArrayLike, targets: ArrayLike, *, n_users: int) -> sparse.csr_array:
    """Return the symmetric 0/1 matrix of these links, with exactly one self-loop a user."""
    sources, targets = np.asarray(sources), np.asarray(targets)
    require(sources.shape == targets.shape, "The links have different numbers of sources and targets.")
    for ends in (sources, targets):
        require_codes(ends, n_users, "The list of links")
    upper = incidence(np.minimum(sources, targets), np.maximum(sources, targets), (n_users, n_users))
    upper = upper + sparse.eye_array(n_users, dtype=bool, format="csr")
    return upper + upper.T


def looks_symmetric(matrix: sparse.csr_array) -> bool:
    """Look up the mirror of evenly spaced entries. All of them would take as long as building it."""
    entries = np.arange(0, matrix.nnz, max(1, matrix.nnz // 50_000))
    rows = np.searchsorted(matrix.indptr, entries, side="right") - 1
    return bool(matrix[matrix.indices[entries], rows].all())


def capped(
    matrix: sparse.csr_array, limit: int, *, ids: tuple[pd.Index | NDArray, pd.Index | NDArray], seed: int
) -> sparse.csr_array:
    """Keep a uniform sample of `limit` entries in each longer row. `ids` name the rows and the columns.

    The seed and its two ids decide an entry's rank, so the order of the rows does not matter. Where rows
    and columns are the same nodes, a self-loop always stays: through it a node sees its own attributes.
    """
    counts = np.diff(matrix.indptr)
    if counts.max(initial=0) <= limit:
        return matrix
    row_keys = keyed.keys(ids[0], seed=seed, purpose="capped rows")
    column_keys = keyed.keys(ids[1], seed=seed, purpose="capped columns")
    is_kept = np.ones(matrix.nnz, bool)
    for row in np.flatnonzero(counts > limit):
        entries = slice(*matrix.indptr[row : row + 2])
        ranks = keyed.mix(row_keys[row] + column_keys[matrix.indices[entries]])
        if ids[0] is ids[1]:
            ranks[matrix.indices[entries] == row] = 0
        is_kept[entries][ranks.argpartition(limit)[limit:]] = False
    starts = np.append(0, np.minimum(counts, limit).cumsum())
    return sparse.csr_array((matrix.data[is_kept], matrix.indices[is_kept], starts), shape=matrix.shape)
