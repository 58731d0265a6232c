"""A linear map of many short rows, or of some of them. The fused form never copies the chosen rows."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numba import prange
from numpy.typing import NDArray
from torch import Tensor

from gnnfair.models.ops.dispatch import (
    are_rows,
    arrays,
    is_affine,
    is_fused,
    kernel,
    n_parts,
    pad_rows,
    trim_rows,
)
from gnnfair.models.ops.simd import LANES, add_to, load, prefetch, splat, store

_BLOCK = 32  # rows that the backward pass keeps in the first-level cache


def linear(x: Tensor, weight: Tensor, bias: Tensor, rows: Tensor | None = None) -> Tensor:
    """Return x[rows] @ weight.T + bias."""
    can_fuse = is_fused(x, weight, bias) and is_affine(x, weight, bias)
    if can_fuse and (rows is None or (not x.requires_grad and are_rows(rows, 1, len(x)))):
        rows = torch.arange(len(x)) if rows is None else rows
        return trim_rows(_Linear.apply(x, rows, pad_rows(weight.T), pad_rows(bias)), len(weight))
    return F.linear(x if rows is None else x.index_select(0, rows), weight, bias)


def _product(x: Tensor, rows: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    out = x.new_empty(len(rows), weight.shape[1])
    _multiply(*arrays(x, rows, weight, bias[None], out))
    return out


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, rows: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(x, rows, weight)
        return _product(x, rows, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, None, Tensor, Tensor]:
        x, rows, weight = ctx.saved_tensors
        n_inputs, grad_x = x.shape[1], None
        if ctx.needs_input_grad[0]:
            back = pad_rows(weight.T)
            grad_x = trim_rows(_product(grad, rows, back, back.new_zeros(back.shape[1])), n_inputs)
        partial_sums = x.new_zeros(n_parts(), n_inputs + 4, grad.shape[1])
        _multiply_backward(*arrays(x, rows, grad, partial_sums))
        sums = partial_sums.sum(0)
        return grad_x, None, sums[:n_inputs], sums[-1]


@kernel
def _multiply(table: NDArray, rows: NDArray, weight: NDArray, bias: NDArray, out: NDArray) -> None:
    """Take four rows at a time, which share each load of the weights; the last row fills a short tile."""
    last = len(rows) - 1
    for tile in prange((len(rows) + 3) // 4):
        i0 = 4 * tile
        i1, i2, i3 = min(i0 + 1, last), min(i0 + 2, last), min(i0 + 3, last)
        r0, r1, r2, r3 = rows[i0], rows[i1], rows[i2], rows[i3]
        for k in range(0, out.shape[1], LANES):
            y0 = y1 = y2 = y3 = load(bias, 0, k)
            for j in range(table.shape[1]):
                # A line at a time, so that fetching a later tile overlaps the arithmetic.
                prefetch(table, rows[min(i0 + 8 + (j & 3), last)], j)
                w = load(weight, j, k)
                y0 += splat(table[r0, j]) * w
                y1 += splat(table[r1, j]) * w
                y2 += splat(table[r2, j]) * w
                y3 += splat(table[r3, j]) * w
            store(out, i0, k, y0)
            store(out, i1, k, y1)
            store(out, i2, k, y2)
            store(out, i3, k, y3)


@kernel
def _multiply_backward(table: NDArray, rows: NDArray, grad: NDArray, partial_sums: NDArray) -> None:
    """Take four inputs at a time. A short tile spills into three spare rows; the last row is the bias's."""
    parts, last = len(partial_sums), table.shape[1] - 1
    for part in prange(parts):
        grad_weight, stop = partial_sums[part], len(rows) * (part + 1) // parts
        for block in range(len(rows) * part // parts, stop, _BLOCK):
            for k in range(0, grad.shape[1], LANES):
                total = splat(0)
                for i in range(block, min(block + _BLOCK, stop)):
                    total += load(grad, i, k)
                add_to(grad_weight, last + 4, k, total)
            for j0 in range(0, last + 1, 4):
                j1, j2, j3 = min(j0 + 1, last), min(j0 + 2, last), min(j0 + 3, last)
                # Each tile fetches a quarter of the next block's rows.
                for ahead in range(block + _BLOCK + j0 // 4 % 4, min(block + 2 * _BLOCK, stop), 4):
                    prefetch(table, rows[ahead], j0)
                for k in range(0, grad.shape[1], LANES):
                    y0 = y1 = y2 = y3 = splat(0)
                    for i in range(np.uint64(block), np.uint64(min(block + _BLOCK, stop))):
                        g, row = load(grad, i, k), np.uint64(rows[i])
                        y0 += splat(table[row, j0]) * g
                        y1 += splat(table[row, j1]) * g
                        y2 += splat(table[row, j2]) * g
                        y3 += splat(table[row, j3]) * g
                    add_to(grad_weight, j0, k, y0)
                    add_to(grad_weight, j0 + 1, k, y1)
                    add_to(grad_weight, j0 + 2, k, y2)
                    add_to(grad_weight, j0 + 3, k, y3)
