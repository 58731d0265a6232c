"""A linear map of many short rows, or of some of them. The fused form never copies the chosen rows."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numba import prange
from numpy.typing import NDArray
from torch import Tensor

from gnnfair.models.ops.activations import gelu_and_slope
from gnnfair.models.ops.dispatch import (
    are_rows,
    arrays,
    blank,
    inlined,
    is_affine,
    is_fused,
    kernel,
    n_parts,
    pad_rows,
    trim_rows,
)
from gnnfair.models.ops.simd import CACHE_LINE, LANES, add_to, load, prefetch, splat, store

_NO_SLOPE = np.empty((0, 0), np.float32)


def linear(
    x: Tensor, weight: Tensor, bias: Tensor, rows: Tensor | None = None, *, gelu: bool = False
) -> Tensor:
    """Return x[rows] @ weight.T + bias, or the gelu of that."""
    can_fuse = is_fused(x, weight, bias) and is_affine(x, weight, bias)
    if can_fuse and (rows is None or (not x.requires_grad and are_rows(rows, 1, len(x)))):
        return trim_rows(_Linear.apply(x, rows, pad_rows(weight.T), pad_rows(bias), gelu), len(weight))
    out = F.linear(x if rows is None else x.index_select(0, rows), weight, bias)
    return F.gelu(out) if gelu else out


def product(
    x: NDArray,
    weight: NDArray,
    bias: NDArray | None = None,
    rows: NDArray | None = None,
    slope: NDArray = _NO_SLOPE,
) -> NDArray:
    """Return x[rows] @ weight + bias, in whole vectors. Given a `slope` to fill, return its gelu."""
    rows = np.arange(len(x)) if rows is None else rows
    bias = np.zeros(weight.shape[1], np.float32) if bias is None else np.ascontiguousarray(bias)
    out, aligned = blank(len(rows), weight.shape[1]), blank(*weight.shape)
    aligned[:] = weight
    _multiply(x, rows, aligned, bias.reshape(1, -1), out, slope)
    return out


def product_gradients(
    x: NDArray, grad: NDArray, rows: NDArray | None = None, slope: NDArray = _NO_SLOPE
) -> NDArray:
    """Return the gradient of `product`'s weight, with that of its bias as one more row."""
    partial_sums = blank(n_parts(), x.shape[1] + 1, grad.shape[1])
    _multiply_backward(x, np.arange(len(x)) if rows is None else rows, grad, slope, partial_sums)
    with np.errstate(all="ignore"):  # the training loop reports divergence
        return partial_sums.sum(0)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, rows: Tensor | None, weight: Tensor, bias: Tensor, gelu: bool) -> Tensor:
        ctx.rows = None if rows is None else arrays(rows)[0]
        ctx.slope = blank(len(x if rows is None else rows), len(bias)) if gelu else _NO_SLOPE
        ctx.save_for_backward(x, weight)
        return torch.from_numpy(product(arrays(x)[0], weight.numpy(), bias.numpy(), ctx.rows, ctx.slope))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, None, Tensor, Tensor, None]:
        x, weight = ctx.saved_tensors
        (inputs, grads), grad_x = arrays(x, grad), None
        if ctx.needs_input_grad[0]:
            back = product(grads * ctx.slope if len(ctx.slope) else grads, pad_rows(weight.T).numpy())
            grad_x = trim_rows(torch.from_numpy(back), x.shape[1])
        sums = product_gradients(inputs, grads, ctx.rows, ctx.slope)
        return grad_x, None, torch.from_numpy(sums[:-1]), torch.from_numpy(sums[-1]), None


@kernel
def _multiply(
    table: NDArray, rows: NDArray, weight: NDArray, bias: NDArray, out: NDArray, slope: NDArray
) -> None:
    """Take four rows at a time, which share each load of the weights; the last row fills a short tile."""
    last, width, values, slopes = len(rows) - 1, out.shape[1], out.reshape(-1), slope.reshape(-1)
    for tile in prange((len(rows) + 3) // 4):
        i0 = 4 * tile
        i1, i2, i3 = min(i0 + 1, last), min(i0 + 2, last), min(i0 + 3, last)
        r0, r1, r2, r3 = rows[i0], rows[i1], rows[i2], rows[i3]
        for k in range(0, 4 * width, CACHE_LINE):  # the next tile's results
            prefetch(out, i0 + 4, k)
            prefetch(slope, i0 + 4, k)
        for k in range(0, width, LANES):
            y0 = y1 = y2 = y3 = load(bias, 0, k)
            for j in range(table.shape[1]):
                # A line at a time, so that fetching a later tile overlaps the arithmetic.
                prefetch(table, rows[min(i0 + 16 + (j & 3), last)], j)
                w = load(weight, j, k)
                y0 += splat(table[r0, j]) * w
                y1 += splat(table[r1, j]) * w
                y2 += splat(table[r2, j]) * w
                y3 += splat(table[r3, j]) * w
            store(out, i0, k, y0)
            store(out, i1, k, y1)
            store(out, i2, k, y2)
            store(out, i3, k, y3)
        if len(slopes):
            for i in range(np.uint64(i0 * width), np.uint64((i3 + 1) * width)):
                values[i], slopes[i] = gelu_and_slope(values[i])


@kernel
def _multiply_backward(
    table: NDArray, rows: NDArray, grad: NDArray, slope: NDArray, partial_sums: NDArray
) -> None:
    """Hold the gradients of eight rows in registers, which share each load and store of a sum."""
    parts, n_inputs = len(partial_sums), table.shape[1]
    for part in prange(parts):
        sums, stop = partial_sums[part], len(rows) * (part + 1) // parts
        for j in range(n_inputs + 1):
            for k in range(0, grad.shape[1], LANES):
                store(sums, j, k, splat(0))
        for i in range(len(rows) * part // parts, stop, 8):
            for k in range(0, grad.shape[1], LANES):
                r0, r1, r2, r3, g0, g1, g2, g3 = _four_rows(rows, grad, slope, i, k, stop)
                r4, r5, r6, r7, g4, g5, g6, g7 = _four_rows(rows, grad, slope, i + 4, k, stop)
                add_to(sums, n_inputs, k, g0 + g1 + g2 + g3 + g4 + g5 + g6 + g7)
                for j in range(n_inputs):
                    prefetch(table, rows[np.uint64(min(i + 16 + (j & 7), stop - 1))], j)
                    y = load(sums, j, k) + splat(table[r0, j]) * g0 + splat(table[r1, j]) * g1
                    y = y + splat(table[r2, j]) * g2 + splat(table[r3, j]) * g3
                    z = splat(table[r4, j]) * g4 + splat(table[r5, j]) * g5
                    store(sums, j, k, y + (z + splat(table[r6, j]) * g6 + splat(table[r7, j]) * g7))


@inlined
def _four_rows(rows: NDArray, grad: NDArray, slope: NDArray, i: int, k: int, stop: int) -> tuple:
    r0, g0 = _one_row(rows, grad, slope, i, k, stop)
    r1, g1 = _one_row(rows, grad, slope, i + 1, k, stop)
    r2, g2 = _one_row(rows, grad, slope, i + 2, k, stop)
    r3, g3 = _one_row(rows, grad, slope, i + 3, k, stop)
    return r0, r1, r2, r3, g0, g1, g2, g3


@inlined
def _one_row(rows: NDArray, grad: NDArray, slope: NDArray, i: int, k: int, stop: int) -> tuple:
    """Return a row and its gradient. Past `stop`, the last row fills the tile, with a gradient of zero."""
    if i >= stop:
        return np.uint64(rows[stop - 1]), splat(0)
    for line in range(k, k + LANES, CACHE_LINE):
        prefetch(grad, i + 8, line)
        prefetch(slope, i + 8, line)
    return np.uint64(rows[i]), load(grad, i, k) * load(slope, i, k) if len(slope) else load(grad, i, k)
