"""A sparse matrix that moves with its model, and its product with a dense one."""

import math
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor, nn

from gnnfair.models.ops.dispatch import are_rows, is_fused, length_for
from gnnfair.models.ops.gpu import with_gpu_form
from gnnfair.models.ops.launch import Floats, Indices, ShortIndices, kernel, share

_WIDE_ON_GPU = 32  # from here on, torch's own kernel has a column for each thread of a warp
_LONG_ROW, _CACHED_PANEL, _WIDEST_PANEL = 48, 8192, 1 << 16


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
        self.on_host = matrix
        self.fewest_panels = math.ceil(matrix.shape[1] / _WIDEST_PANEL)

    @cached_property
    def _most_entries(self) -> NDArray:
        """By the number of distinct rows."""
        return np.append(0, np.sort(np.diff(self.on_host.indptr))[::-1].cumsum())

    def take(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Return the starts and the columns of these distinct rows. Both are padded as `extend` says."""
        n_rows, n_columns = self.shape
        if is_fused(rows=rows):
            taken = self.on_host[rows.numpy()]
            return torch.from_numpy(taken.indptr), torch.from_numpy(taken.indices)
        first = self.starts.index_select(0, rows)
        counts = self.starts.index_select(0, (rows + 1).clamp_(max=n_rows)) - first
        starts = F.pad(counts.cumsum(0, dtype=torch.int32), (1, 0))
        length = length_for(starts[-1], int(self._most_entries[min(len(rows), n_rows)]))
        places = torch.arange(length, dtype=torch.int32, device=rows.device)
        owners = torch.searchsorted(starts[1:], places, right=True).clamp_(max=len(rows) - 1)
        entries = ((first - starts[:-1]).index_select(0, owners) + places).clamp_(max=len(self.columns) - 1)
        return starts, self.columns.index_select(0, entries).masked_fill_(places >= starts[-1], n_columns)

    @cached_property
    def panels(self) -> tuple[Tensor, Tensor, int]:
        """Cut the columns into panels. Return the starts by panel and row, 16-bit columns, and the width.

        With long rows, a product waits for memory. Short numbers halve what it reads, and one panel's part
        of the dense vector stays in the cache.
        """
        n_rows, n_columns = self.shape
        useful = min(n_columns // _CACHED_PANEL, len(self.columns) // (n_rows * _LONG_ROW))
        n_panels = max(self.fewest_panels, useful)
        width, counts = -(-n_columns // n_panels), self.starts.new_zeros(n_panels * n_rows + 1)
        columns = self.columns.new_empty(len(self.columns), dtype=torch.uint16)
        _split_rows(self.starts, self.columns, width, counts[1:], columns[:0])
        starts = counts.cumsum(0, dtype=torch.int32)
        _split_rows(self.starts, self.columns, width, starts.clone(), columns)
        return starts, columns, width


def _example(rng: np.random.Generator) -> dict[str, Any]:
    dense = rng.integers(-3, 4, (37, 300)) * (rng.random((37, 300)) < np.linspace(0, 1, 37)[:, None] ** 8)
    return {"matrix": SparseRows(sparse.csr_array(dense)), "x": rng.normal(size=(300, 2))}


def _suits_a_gpu(matrix: SparseRows, x: Tensor, rows: Tensor | None = None) -> bool:
    return x.ndim == 2 and len(x) == matrix.shape[1] and x.shape[1] < _WIDE_ON_GPU and len(matrix.columns) > 0


@with_gpu_form("sparse", _example, _suits_a_gpu)
def sum_rows(matrix: SparseRows, x: Tensor, rows: Tensor | None = None) -> Tensor:
    """Return (matrix @ x)[rows], without a gradient."""
    x = x.detach()
    n_rows, n_columns = matrix.shape
    if x.ndim != 2 or len(x) != n_columns:
        raise ValueError(f"A matrix of shape {matrix.shape} cannot multiply one of {tuple(x.shape)}.")
    # torch's own kernel is as fast on short rows, and on several columns.
    is_long = matrix.weights is None and len(matrix.columns) > n_rows * _LONG_ROW * matrix.fewest_panels
    if is_long and x.shape[1] == 1 and is_fused(x) and (rows is None or are_rows(rows, 1, n_rows)):
        rows = torch.arange(n_rows, dtype=torch.int32, device=x.device) if rows is None else rows
        out = x.new_zeros(len(rows), 1)
        _sum_panels(*matrix.panels, n_rows, x, rows, out)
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
def _split_rows(
    part: int, parts: int, starts: Indices, columns: Indices, width: int, ends: Indices, split: ShortIndices
) -> None:
    """Advance `ends`, by panel and row, past each entry. Unless `split` is empty, write the entry there."""
    n_rows, panel = len(starts) - 1, 0
    for row in share(n_rows, part, parts):
        for edge in range(starts[row], starts[row + 1]):
            if not 0 <= columns[edge] - panel * width < width:
                panel = columns[edge] // width
            if len(split):
                split[ends[panel * n_rows + row]] = columns[edge] - panel * width
            ends[panel * n_rows + row] += 1


# Sums that keep their order, or LLVM would vectorise them with slow gathers.
@partial(kernel, fastmath=False)
def _sum_panels(
    part: int,
    parts: int,
    starts: Indices,
    columns: ShortIndices,
    width: int,
    n_rows: int,
    x: Floats,
    rows: Indices,
    out: Floats,
) -> None:
    for panel in range((len(starts) - 1) // n_rows):
        shift = panel * width
        for i in share(len(rows), part, parts):
            edge, last = starts[panel * n_rows + rows[i]], starts[panel * n_rows + rows[i] + 1]
            a = b = c = d = np.float32(0)
            while edge + 4 <= last:
                a, b = a + x[shift + columns[edge]], b + x[shift + columns[edge + 1]]
                c, d = c + x[shift + columns[edge + 2]], d + x[shift + columns[edge + 3]]
                edge += 4
            while edge < last:
                a, edge = a + x[shift + columns[edge]], edge + 1
            out[i] += a + b + c + d
