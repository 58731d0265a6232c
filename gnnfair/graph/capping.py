"""Bounding how many neighbours a node has."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from gnnfair.graph import keyed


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
