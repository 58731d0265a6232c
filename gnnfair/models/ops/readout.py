"""The last layer of an MLP. With a few classes it is all memory traffic, so the fused form makes one pass."""

from typing import Any

import torch
import torch.nn.functional as F
from numba import prange
from numpy.typing import NDArray
from torch import Tensor

from gnnfair.models.ops.activations import dropout
from gnnfair.models.ops.dispatch import (
    arrays,
    draw_mask,
    inlined,
    is_affine,
    is_fused,
    kernel,
    n_parts,
    pad_rows,
)
from gnnfair.models.ops.simd import LANES, add_to, drop, lane_sum, load, splat, store, where_positive

_FEW_CLASSES = 8


def read_out(x: Tensor, weight: Tensor, bias: Tensor, *, relu: bool = False, rate: float = 0.0) -> Tensor:
    """Return dropout(x) @ weight.T + bias, or the same of relu(x)."""
    if len(weight) <= _FEW_CLASSES and is_fused(x, weight, bias) and is_affine(x, weight, bias):
        return _ReadOut.apply(pad_rows(x), pad_rows(weight), relu, rate) + bias
    return F.linear(dropout(x, rate, relu=relu), weight, bias)


class _ReadOut(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, relu: bool, rate: float) -> Tensor:
        seed, level, ctx.scale = draw_mask(rate)
        ctx.mask, weight = (relu, seed, level), weight * ctx.scale
        ctx.save_for_backward(x, weight)
        # A class a row: torch is slow along a last axis of two or three.
        out = x.new_empty(len(weight), len(x))
        _read_out(*arrays(x, weight, out), *ctx.mask)
        return out.T

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None, None]:
        x, weight = ctx.saved_tensors
        grad_x, partial_sums = x.new_empty(x.shape), x.new_zeros(n_parts(), *weight.shape)
        _read_out_backward(*arrays(x, weight, grad.T, grad_x, partial_sums), *ctx.mask)
        return grad_x, partial_sums.sum(0) * ctx.scale, None, None


@inlined
def _masked(value: Any, x: Any, position: int, relu: bool, seed: int, level: int) -> Any:
    if relu:
        value = where_positive(x, value)
    return drop(value, position, seed, level) if level else value


@kernel
def _read_out(x: NDArray, weight: NDArray, out: NDArray, relu: bool, seed: int, level: int) -> None:
    n_classes, width = weight.shape
    for row in prange(len(x)):
        for one in range(0, n_classes, 2):
            other = min(one + 1, n_classes - 1)
            first, second = splat(0), splat(0)
            for k in range(0, width, LANES):
                hidden = _masked(load(x, row, k), load(x, row, k), row * width + k, relu, seed, level)
                first += hidden * load(weight, one, k)
                second += hidden * load(weight, other, k)
            out[one, row], out[other, row] = lane_sum(first), lane_sum(second)


@kernel
def _read_out_backward(
    x: NDArray,
    weight: NDArray,
    grad: NDArray,
    grad_x: NDArray,
    partial_sums: NDArray,
    relu: bool,
    seed: int,
    level: int,
) -> None:
    (n_classes, width), parts = weight.shape, len(partial_sums)
    for part in prange(parts):
        # A copy, because the threads' sums lie so close that they would contend for cache lines.
        grad_weight = partial_sums[part].copy()
        for row in range(len(x) * part // parts, len(x) * (part + 1) // parts):
            for k in range(0, width, LANES):
                passes = _masked(splat(1), load(x, row, k), row * width + k, relu, seed, level)
                hidden, grad_hidden = passes * load(x, row, k), splat(0)
                for label in range(n_classes):
                    add_to(grad_weight, label, k, splat(grad[label, row]) * hidden)
                    grad_hidden += splat(grad[label, row]) * load(weight, label, k)
                store(grad_x, row, k, passes * grad_hidden)
        partial_sums[part] = grad_weight
