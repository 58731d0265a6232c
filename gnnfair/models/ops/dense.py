"""A linear map of some rows of a fixed table. The fused form never copies the chosen rows."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from gnnfair.models.ops import tiles
from gnnfair.models.ops.dispatch import are_rows, blank, is_affine, is_fused, n_parts, pad_rows, trim_rows
from gnnfair.models.ops.launch import Floats, Indices, kernel, share, width_of
from gnnfair.models.ops.simd import LANES, TILE, gelu_and_slope, load, store, store_tile
from gnnfair.models.ops.tiles import BLOCK, add_weight_gradient, multiply_tile, prefetch_row


def project_rows(table: Tensor, rows: Tensor, weight: Tensor, bias: Tensor, *, gelu: bool = False) -> Tensor:
    """Return table[rows] @ weight.T + bias, or the gelu of that."""
    fits = is_affine(table, weight, bias) and table.shape[1] >= TILE and not table.requires_grad
    if fits and is_fused(table, weight, bias) and len(rows) and are_rows(rows, 1, len(table)):
        return trim_rows(_Project.apply(table, rows, pad_rows(weight.T), pad_rows(bias), gelu), len(weight))
    out = F.linear(table.index_select(0, rows), weight, bias)
    return F.gelu(out) if gelu else out


class _Project(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, rows: Tensor, weight: Tensor, bias: Tensor, gelu: bool) -> Tensor:
        # The table's first row fills the last tile, and is what the kernels fetch past the end.
        ctx.table, ctx.rows, n_rows = table, F.pad(rows.int(), (0, 2 * BLOCK)), tiles.whole(len(rows))
        out, ctx.slope = blank(n_rows, len(bias)), blank(n_rows * gelu, len(bias))
        _project(table, ctx.rows, *tiles.packed(weight, bias), out, ctx.slope)
        return out[: len(rows)]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, None, Tensor, Tensor, None]:
        parts, width = n_parts(), grad.shape[1]
        scratch, sums = blank(parts, BLOCK, width), tiles.new_sums(parts, ctx.table.shape[1], width)
        _project_backward(ctx.table, ctx.rows, grad, ctx.slope, scratch, sums, parts=parts)
        return None, None, *tiles.gradients(sums), None


@kernel
def _project(
    part: int,
    parts: int,
    table: Floats,
    rows: Indices,
    weight: Floats,
    bias: Floats,
    out: Floats,
    slope: Floats,
) -> None:
    for tile in share(len(out) // TILE, part, parts):
        i = tile * TILE
        for k in range(0, width_of(out), LANES):
            for t in share(
                TILE, k // LANES, width_of(out) // LANES
            ):  # a few at a time, to overlap the arithmetic
                prefetch_row(table, rows[i + 2 * TILE + t])
            store_tile(out, i, k, multiply_tile(table, rows, i, weight, bias, k))
            for row in range(i, i + TILE if len(slope) else i):
                value, derivative = gelu_and_slope(load(out, row, k))
                store(out, row, k, value)
                store(slope, row, k, derivative)


@kernel
def _project_backward(
    part: int,
    parts: int,
    table: Floats,
    rows: Indices,
    grad: Floats,
    slope: Floats,
    scratch: Floats,
    sums: Floats,
) -> None:
    own, held = part * len(sums) // parts, part * BLOCK
    for block in share((len(grad) + BLOCK - 1) // BLOCK, part, parts):
        first = block * BLOCK
        count = min(BLOCK, len(grad) - first)
        for i in range(count):
            for k in range(0, width_of(grad), LANES):
                g = load(grad, first + i, k)
                store(scratch, held + i, k, g * load(slope, first + i, k) if len(slope) else g)
        add_weight_gradient(sums, own, table, rows, first, count, scratch, held, grad, slope)
