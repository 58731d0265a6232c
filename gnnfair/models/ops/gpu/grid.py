"""Starting a kernel, and splitting a sum by key among its programs.

A gradient is summed by category or by source, and one of those may have a tenth of all entries. So the
entries are sorted by key and cut at every key and at every multiple of PIECE. Each program sums one piece:
the first of each key goes to that key's row, and `Pieces.joined` adds the others in a fixed order.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

PIECE = tl.constexpr(256)
_TILE = 2048  # floats that a program holds at a time


def launch(kernel: Any, grid: tuple[int, ...], *arguments: Any, **constants: int) -> None:
    """The first argument is a tensor on the device to use."""
    if all(grid):
        with torch.cuda.device_of(arguments[0]):
            kernel[grid](*arguments, **constants)


def tile_of(width: int) -> dict[str, int]:
    """Return a tile's ROWS and COLUMNS, for rows of this width."""
    columns = triton.next_power_of_2(width)
    return {"ROWS": min(max(_TILE // columns, 2), 64), "COLUMNS": columns}


@triton.jit
def load_rows(
    matrix: tl.tensor, rows: tl.tensor, is_row: tl.tensor, width: tl.tensor, COLUMNS: tl.constexpr
) -> tl.tensor:
    columns = tl.arange(0, COLUMNS)[None, :]
    return tl.load(
        matrix + rows.to(tl.int64)[:, None] * width + columns, is_row[:, None] & (columns < width), 0.0
    )


@triton.jit
def store_rows(
    matrix: tl.tensor,
    rows: tl.tensor,
    is_row: tl.tensor,
    width: tl.tensor,
    tile: tl.tensor,
    COLUMNS: tl.constexpr,
) -> None:
    columns = tl.arange(0, COLUMNS)[None, :]
    tl.store(matrix + rows.to(tl.int64)[:, None] * width + columns, tile, is_row[:, None] & (columns < width))


@triton.jit
def load_row(matrix: tl.tensor, row: tl.tensor, width: tl.tensor, COLUMNS: tl.constexpr) -> tl.tensor:
    columns = tl.arange(0, COLUMNS)
    return tl.load(matrix + row.to(tl.int64) * width + columns, columns < width, 0.0)


@triton.jit
def store_row(
    matrix: tl.tensor, row: tl.tensor, width: tl.tensor, vector: tl.tensor, COLUMNS: tl.constexpr
) -> None:
    columns = tl.arange(0, COLUMNS)
    tl.store(matrix + row.to(tl.int64) * width + columns, vector, columns < width)


class Pieces:
    """The entries of `keys` in the order of their keys. One that is `n_keys` belongs to none."""

    def __init__(self, keys: Tensor, n_keys: int) -> None:
        sorted_keys, order = keys.int().flatten().sort(stable=True)
        every_key = torch.arange(n_keys + 1, dtype=torch.int32, device=keys.device)
        starts = torch.searchsorted(sorted_keys, every_key, out_int32=True)
        self.n_keys, self.count = n_keys, n_keys + triton.cdiv(len(order), PIECE.value)
        self.arguments = order.int(), sorted_keys, starts, n_keys
        """What a kernel needs: the order, and the arguments of `own_piece`."""

    def joined(self, sums: Tensor) -> Tensor:
        """Return a row for each key, from a row for each piece."""
        width = sums.shape[1]
        launch(_join, (self.count - self.n_keys,), sums, *self.arguments[1:], width, **tile_of(width))
        return sums[: self.n_keys]


@triton.jit
def own_piece(sorted_keys: tl.tensor, starts: tl.tensor, n_keys: tl.tensor) -> tuple:
    """Return this program's key, and the first and the end of its run in the order, which may be empty."""
    number = tl.program_id(0)
    is_later, cut = number >= n_keys, tl.maximum(number - n_keys, 0) * PIECE
    key = tl.minimum(tl.where(is_later, tl.load(sorted_keys + cut, is_later, 0), number), n_keys - 1)
    start = tl.load(starts + key)
    first = tl.where(is_later, cut, start)
    end = tl.minimum(tl.load(starts + key + 1), (first // PIECE + 1) * PIECE)
    return key, first, tl.where(is_later & (start >= cut), first, end)


@triton.jit
def _join(
    sums: tl.tensor,
    sorted_keys: tl.tensor,
    starts: tl.tensor,
    n_keys: tl.tensor,
    width: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """The program of a key's second piece adds that and all later ones to the first."""
    piece = tl.program_id(0)
    key = tl.minimum(tl.load(sorted_keys + piece * PIECE), n_keys - 1)
    end = tl.cdiv(tl.load(starts + key + 1), PIECE)
    if (piece == tl.load(starts + key) // PIECE + 1) & (piece < end):
        total = load_row(sums, key, width, COLUMNS)
        while piece < end:
            pieces = piece + tl.arange(0, ROWS)
            total += tl.sum(load_rows(sums, n_keys + pieces, pieces < end, width, COLUMNS), 0)
            piece += ROWS
        # Several warps may each hold a copy of the row, and all must have read it before one writes.
        tl.debug_barrier()
        store_row(sums, key, width, total, COLUMNS)
