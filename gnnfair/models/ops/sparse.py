"""A sparse matrix that moves with its model, and its product with a dense one."""

import numpy as np
import torch
import torch.nn.functional as F
from numba import prange
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor, nn

from gnnfair.models.ops.dispatch import are_rows, arrays, is_fused, kernel, serial

# From this width on, torch's own kernel is the faster.
_WIDE = 6


class SparseRows(nn.Module):
    """A matrix in compressed rows. A boolean one stores no weights."""

    starts: Tensor
    columns: Tensor
    weights: Tensor | None

    def __init__(self, matrix: sparse.csr_array) -> None:
        super().__init__()
        self.shape = matrix.shape
        weights = None if matrix.dtype == bool else torch.from_numpy(matrix.data.astype(np.float32))
        for name, indices in (("starts", matrix.indptr), ("columns", matrix.indices)):
            self.register_buffer(
                name, torch.from_numpy(indices.astype(np.int32, copy=False)), persistent=False
            )
        self.register_buffer("weights", weights, persistent=False)

    def take(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Return the starts and the columns of these rows alone."""
        if is_fused() and self.starts.is_cpu and rows.is_cpu and are_rows(rows, 1, self.shape[0]):
            starts, columns = map(torch.from_numpy, _take(*arrays(self.starts, self.columns, rows)))
            return starts, columns
        first = self.starts.index_select(0, rows)
        counts = self.starts.index_select(0, rows + 1) - first
        starts = F.pad(counts.cumsum(0), (1, 0))
        shifts = (first - starts[:-1]).repeat_interleave(counts)
        return starts, self.columns.index_select(0, shifts + torch.arange(len(shifts), device=rows.device))


def sum_rows(matrix: SparseRows, x: Tensor, rows: Tensor | None = None) -> Tensor:
    """Return (matrix @ x)[rows], without a gradient."""
    x = x.detach()
    n_rows, n_columns = matrix.shape
    if x.ndim != 2 or len(x) != n_columns:
        raise ValueError(f"A matrix of shape {matrix.shape} cannot multiply one of {tuple(x.shape)}.")
    if x.shape[1] < _WIDE and is_fused(x) and (rows is None or are_rows(rows, 1, n_rows)):
        rows = torch.arange(n_rows) if rows is None else rows
        weights = x.new_empty(0) if matrix.weights is None else matrix.weights
        out = x.new_empty(len(rows), x.shape[1])
        starts, columns, *dense = arrays(matrix.starts, matrix.columns, weights, x.T, rows, out)
        # Unsigned indices spare numba's check for negative ones.
        _sum_rows(starts.view(np.uint32), columns.view(np.uint32), *dense)
        return out
    out = F.embedding_bag(
        matrix.columns,
        x.contiguous(),
        matrix.starts,
        mode="sum",
        per_sample_weights=matrix.weights,
        include_last_offset=True,
    )
    return out if rows is None else out.index_select(0, rows)


@kernel
def _sum_rows(
    starts: NDArray, columns: NDArray, weights: NDArray, x: NDArray, rows: NDArray, out: NDArray
) -> None:
    for i in prange(len(rows)):
        first, last = starts[rows[i]], starts[rows[i] + 1]
        for k in range(len(x)):
            total = np.float32(0)
            if len(weights):
                for edge in range(first, last):
                    total += weights[edge] * x[k, columns[edge]]
            else:
                for edge in range(first, last):
                    total += x[k, columns[edge]]
            out[i, k] = total


@serial
def _take(starts: NDArray, columns: NDArray, rows: NDArray) -> tuple[NDArray, NDArray]:
    ends = np.zeros(len(rows) + 1, np.int64)
    for i, row in enumerate(rows):
        ends[i + 1] = ends[i] + starts[row + 1] - starts[row]
    taken = np.empty(ends[-1], np.int32)
    for i, row in enumerate(rows):
        first, place = np.uint64(starts[row]), np.uint64(ends[i])
        for step in range(np.uint64(ends[i + 1] - ends[i])):
            taken[place + step] = columns[first + step]
    return ends, taken
