"""Matrix products inside a CPU kernel, a tile of registers at a time.

Alone they are no faster than torch's. They let a kernel gather its rows, and work on the results while
those are in the cache.
"""

from typing import Any

import torch
from torch import Tensor

from gnnfair.models.ops.launch import Floats, Indices, inlined, share, width_of
from gnnfair.models.ops.simd import (
    LANES,
    TILE,
    add_column_times,
    add_row_times,
    add_to,
    load,
    load_tile,
    prefetch,
    store_tile,
)

BLOCK = 48  # whole tiles of rows, whose gradients stay in the first cache while the inputs' columns pass by


def whole(n_rows: int) -> int:
    """Round up to whole tiles."""
    return n_rows + -n_rows % TILE


def packed(weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    """Lay an [inputs, outputs] weight and its bias out in the order in which `multiply_tile` reads them."""
    return weight.unflatten(1, (-1, LANES)).transpose(0, 1), bias.expand(TILE, -1)


def new_sums(parts: int, n_inputs: int, width: int) -> Tensor:
    """Return each part's room for `add_weight_gradient`."""
    return torch.zeros(parts, 1 + TILE + n_inputs, width, dtype=torch.float32, device="cpu")


def gradients(sums: Tensor) -> tuple[Tensor, Tensor]:
    """Return those of the weight and the bias."""
    total, n_inputs = sums.sum(0), sums.shape[1] - 1 - TILE
    end, rest = 1 + n_inputs - n_inputs % TILE, n_inputs % TILE
    return torch.cat([total[1:end], total[end + TILE - rest : end + TILE]]), total[0]


@inlined
def prefetch_row(matrix: Floats, row: int) -> None:
    for k in range(0, width_of(matrix), LANES):
        prefetch(matrix, row, k)


@inlined
def multiply_tile(table: Floats, rows: Indices, i: int, weight: Floats, bias: Floats, k: int) -> Any:
    """Return the vectors at column k of table[rows[i : i + TILE]] @ weight + bias."""
    tile, first = load_tile(bias, 0, k), k // LANES * width_of(table)
    for j in range(width_of(table)):
        tile = add_column_times(tile, table, rows, i, j, load(weight, first + j, 0))
    return tile


@inlined
def add_weight_gradient(
    sums: Floats,
    own: int,
    table: Floats,
    rows: Indices,
    first: int,
    count: int,
    grad: Floats,
    held: int,
    soon: Floats,
    also_soon: Floats,
) -> None:
    """From row `own` of `sums` on, add the gradients of a bias and a weight for `count` rows.

    Their inputs are table[rows[first:]], and their outputs' gradients grad[held:]. The last tile ends with
    the last input, so it may repeat some of the tile before it. Meanwhile the next block is fetched, from
    the table and from the two matrices that are needed soon.
    """
    n_inputs, n_tiles = width_of(table), (width_of(table) + TILE - 1) // TILE
    for i in range(count):
        for k in range(0, width_of(grad), LANES):
            add_to(sums, own, k, load(grad, held + i, k))
    for number in range(n_tiles):
        for i in share(BLOCK, number, n_tiles):
            prefetch_row(table, rows[first + BLOCK + i])
            prefetch_row(soon, min(first + BLOCK + i, len(soon)))
            prefetch_row(also_soon, min(first + BLOCK + i, len(also_soon)))
        row, j = own + 1 + number * TILE, min(number * TILE, n_inputs - TILE)
        for k in range(0, width_of(grad), LANES):
            tile = load_tile(sums, row, k)
            for i in range(count):
                tile = add_row_times(tile, table, rows, first + i, j, load(grad, held + i, k))
            store_tile(sums, row, k, tile)
