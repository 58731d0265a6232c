"""The end of a layer: dropout, a gated skip and a layer norm, which the fused form does in one pass."""

from typing import Any

import numpy as np
import torch
from numba import prange
from numpy.typing import NDArray
from torch import Tensor, nn

from gnnfair.models.ops.activations import dropout
from gnnfair.models.ops.dispatch import arrays, blank, draw_mask, inlined, is_fused, kernel, n_parts
from gnnfair.models.ops.simd import LANES, add_to, drop, lane_sum, load, splat, store

# The rows of the kernels' array of parameters, and of its gradient.
_BIAS, _GAIN, _SHIFT, _SHARE = range(4)


def gated_norm(
    own: Tensor, update: Tensor, bias: Tensor, *, share: Tensor, rate: float, norm: nn.LayerNorm
) -> Tensor:
    """Return norm(share · dropout(update + bias) + (1 − share) · own)."""
    vectors = bias, norm.weight, norm.bias
    fits = own.ndim == 2 and own.shape == update.shape and all(v.shape == own.shape[1:] for v in vectors)
    if is_fused(own, update, share, *vectors) and fits and not share.ndim and len(bias) % LANES == 0:
        return _GatedNorm.apply(own, update, *vectors, share, rate, norm.eps)
    return norm(torch.lerp(own, dropout(update + bias, rate), share))


class _GatedNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, own: Tensor, update: Tensor, *others: Any) -> Tensor:
        *vectors, share, rate, eps = others
        ctx.inputs = *arrays(own, update), np.array(arrays(*vectors)), share.item(), eps, *draw_mask(rate)
        out = blank(*own.shape)
        _forward(out, *ctx.inputs)
        return torch.from_numpy(out)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        own, update, partial_sums = blank(*grad.shape), blank(*grad.shape), blank(n_parts(), 4, grad.shape[1])
        _backward(*arrays(grad), own, update, partial_sums, *ctx.inputs)
        *vectors, share = torch.from_numpy(partial_sums).sum(0)
        return torch.from_numpy(own), torch.from_numpy(update), *vectors, share.sum(), None, None


@inlined
def _dropped(update: NDArray, vectors: NDArray, row: int, k: int, seed: int, level: int, scale: float) -> Any:
    value = (load(update, row, k) + load(vectors, _BIAS, k)) * splat(scale)
    return drop(value, row * update.shape[1] + k, seed, level)


@inlined
def _mix(
    out: NDArray,
    row: int,
    own: NDArray,
    update: NDArray,
    vectors: NDArray,
    share: float,
    eps: float,
    seed: int,
    level: int,
    scale: float,
) -> np.float32:
    """Set out[row] to the mix less its mean, and return the inverse of its deviation."""
    width, total, squares = own.shape[1], splat(0), splat(0)
    for k in range(0, width, LANES):
        change = _dropped(update, vectors, row, k, seed, level, scale) - load(own, row, k)
        store(out, row, k, load(own, row, k) + splat(share) * change)
        total += load(out, row, k)
    mean = splat(lane_sum(total) / np.float32(width))
    for k in range(0, width, LANES):
        store(out, row, k, load(out, row, k) - mean)
        squares += load(out, row, k) * load(out, row, k)
    return np.float32(1) / np.sqrt(lane_sum(squares) / np.float32(width) + np.float32(eps))


@kernel
def _forward(
    out: NDArray,
    own: NDArray,
    update: NDArray,
    vectors: NDArray,
    share: float,
    eps: float,
    seed: int,
    level: int,
    scale: float,
) -> None:
    for row in prange(len(own)):
        inverse = splat(_mix(out, row, own, update, vectors, share, eps, seed, level, scale))
        for k in range(0, own.shape[1], LANES):
            store(
                out, row, k, load(out, row, k) * inverse * load(vectors, _GAIN, k) + load(vectors, _SHIFT, k)
            )


@kernel
def _backward(
    grad: NDArray,
    grad_own: NDArray,
    grad_update: NDArray,
    partial_sums: NDArray,
    own: NDArray,
    update: NDArray,
    vectors: NDArray,
    share: float,
    eps: float,
    seed: int,
    level: int,
    scale: float,
) -> None:
    """The mix is made again, in `grad_own`."""
    (n_rows, width), parts = own.shape, len(partial_sums)
    for part in prange(parts):
        sums = partial_sums[part]
        for k in range(0, width, LANES):
            for kind in range(len(sums)):
                store(sums, kind, k, splat(0))
        for row in range(n_rows * part // parts, n_rows * (part + 1) // parts):
            inverse = splat(_mix(grad_own, row, own, update, vectors, share, eps, seed, level, scale))
            total, along = splat(0), splat(0)
            for k in range(0, width, LANES):
                weighted = load(grad, row, k) * load(grad_own, row, k) * inverse
                add_to(sums, _GAIN, k, weighted)
                add_to(sums, _SHIFT, k, load(grad, row, k))
                total += load(grad, row, k) * load(vectors, _GAIN, k)
                along += weighted * load(vectors, _GAIN, k)
            mean = splat(lane_sum(total) / np.float32(width))
            slope = splat(lane_sum(along) / np.float32(width)) * inverse
            for k in range(0, width, LANES):
                gained = load(grad, row, k) * load(vectors, _GAIN, k)
                grad_mix = (gained - mean - slope * load(grad_own, row, k)) * inverse
                change = _dropped(update, vectors, row, k, seed, level, scale) - load(own, row, k)
                add_to(sums, _SHARE, k, grad_mix * change)
                passed = drop(grad_mix * splat(share * scale), row * width + k, seed, level)
                add_to(sums, _BIAS, k, passed)
                store(grad_update, row, k, passed)
                store(grad_own, row, k, grad_mix * splat(1 - share))
