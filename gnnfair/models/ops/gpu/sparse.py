"""`sum_rows` for a narrow matrix, where torch would give each row, however long, to one thread."""

from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from gnnfair.models.ops.gpu.grid import launch


def sum_rows(matrix: Any, x: Tensor, rows: Tensor | None = None) -> Tensor:
    n_rows, width = matrix.shape[0] if rows is None else len(rows), x.shape[1]
    entries = min(max(triton.next_power_of_2(len(matrix.columns) // max(matrix.shape[0], 1) + 1), 32), 256)
    out, tile = x.new_empty(n_rows, width), {"ROWS": 1024 // entries, "ENTRIES": entries}
    rows = None if rows is None else rows.contiguous()
    arguments = x.contiguous(), matrix.starts, matrix.columns, matrix.weights, rows, out, n_rows, width
    launch(_sum_rows, (triton.cdiv(n_rows, tile["ROWS"]), width), *arguments, **tile)
    return out


@triton.jit
def _sum_rows(
    x: tl.tensor,
    starts: tl.tensor,
    columns: tl.tensor,
    weights: tl.tensor,
    rows: tl.tensor,
    out: tl.tensor,
    n_rows: tl.tensor,
    width: tl.tensor,
    ROWS: tl.constexpr,
    ENTRIES: tl.constexpr,
) -> None:
    places, k = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.program_id(1)
    is_row, own = places < n_rows, places
    if rows is not None:
        own = tl.load(rows + places, is_row, 0)
    first = tl.load(starts + own, is_row, 0)
    lengths = tl.load(starts + own + 1, is_row, 0) - first
    done, longest, total = tl.zeros((), tl.int32), tl.max(lengths, 0), tl.zeros((ROWS, ENTRIES), tl.float32)
    while done < longest:
        steps = done + tl.arange(0, ENTRIES)[None, :]
        entries, is_entry = first[:, None] + steps, steps < lengths[:, None]
        terms = tl.load(x + tl.load(columns + entries, is_entry, 0).to(tl.int64) * width + k, is_entry, 0.0)
        if weights is not None:
            terms *= tl.load(weights + entries, is_entry, 0.0)
        total += terms
        done += ENTRIES
    tl.store(out + places.to(tl.int64) * width + k, tl.sum(total, 1), is_row)
