"""The end of a layer: dropout, a gated skip and a layer norm, which the fused form does in one pass."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gnnfair.models.ops.activations import dropout
from gnnfair.models.ops.dispatch import (
    blank,
    draw_mask,
    is_fused,
    n_parts,
)
from gnnfair.models.ops.launch import Floats, inlined, kernel, share, width_of
from gnnfair.models.ops.simd import LANES, add_to, draw, drop, lane_sum, load, splat, store

# The rows of the kernels' array of parameters, and of its gradient.
_BIAS, _GAIN, _SHIFT, _GATE = range(4)


def gated_norm(
    own: Tensor, update: Tensor, bias: Tensor, *, gate: Tensor, rate: float, norm: nn.LayerNorm
) -> Tensor:
    """Return norm(gate · dropout(update + bias) + (1 − gate) · own)."""
    vectors = bias, norm.weight, norm.bias
    fits = own.ndim == 2 and own.shape == update.shape and all(v.shape == own.shape[1:] for v in vectors)
    if is_fused(own, update, gate, *vectors) and fits and not gate.ndim and len(bias) % LANES == 0:
        return _GatedNorm.apply(own, update, *vectors, gate, rate, norm.eps)
    return norm(torch.lerp(own, dropout(update + bias, rate), gate))


class _GatedNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, own: Tensor, update: Tensor, *others: Any) -> Tensor:
        *vectors, gate, rate, eps = others
        ctx.inputs = own, update, torch.stack(vectors), gate.item(), eps, *draw_mask(rate)
        out = blank(*own.shape)
        _forward(out, *ctx.inputs)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        own, update = blank(*grad.shape), blank(*grad.shape)
        partial_sums = grad.new_zeros(n_parts(), 4, grad.shape[1])
        _backward(grad, own, update, partial_sums, *ctx.inputs, parts=len(partial_sums))
        *vectors, gate = partial_sums.sum(0)
        return own, update, *vectors, gate.sum(), None, None


@inlined
def _dropped(update: Floats, vectors: Floats, row: int, k: int, seed: int, level: int, scale: float) -> Any:
    value = (load(update, row, k) + load(vectors, _BIAS, k)) * splat(scale)
    return drop(value, draw(row * width_of(update) + k, seed), level)


@inlined
def _mix(
    out: Floats,
    row: int,
    own: Floats,
    update: Floats,
    vectors: Floats,
    gate: float,
    eps: float,
    seed: int,
    level: int,
    scale: float,
) -> np.float32:
    """Set out[row] to the mix less its mean, and return the inverse of its deviation."""
    width, total, squares = width_of(own), splat(0), splat(0)
    for k in range(0, width, LANES):
        change = _dropped(update, vectors, row, k, seed, level, scale) - load(own, row, k)
        store(out, row, k, load(own, row, k) + splat(gate) * change)
        total += load(out, row, k)
    mean = splat(lane_sum(total) / np.float32(width))
    for k in range(0, width, LANES):
        store(out, row, k, load(out, row, k) - mean)
        squares += load(out, row, k) * load(out, row, k)
    return np.float32(1) / np.sqrt(lane_sum(squares) / np.float32(width) + eps)


@kernel
def _forward(
    part: int,
    parts: int,
    out: Floats,
    own: Floats,
    update: Floats,
    vectors: Floats,
    gate: float,
    eps: float,
    seed: int,
    level: int,
    scale: float,
) -> None:
    for row in share(len(own), part, parts):
        inverse = splat(_mix(out, row, own, update, vectors, gate, eps, seed, level, scale))
        for k in range(0, width_of(own), LANES):
            store(
                out, row, k, load(out, row, k) * inverse * load(vectors, _GAIN, k) + load(vectors, _SHIFT, k)
            )


@kernel
def _backward(
    part: int,
    parts: int,
    grad: Floats,
    grad_own: Floats,
    grad_update: Floats,
    partial_sums: Floats,
    own: Floats,
    update: Floats,
    vectors: Floats,
    gate: float,
    eps: float,
    seed: int,
    level: int,
    scale: float,
) -> None:
    """The mix is made again, in `grad_own`."""
    width, first = width_of(own), 4 * part
    for row in share(len(own), part, parts):
        inverse = splat(_mix(grad_own, row, own, update, vectors, gate, eps, seed, level, scale))
        total, along = splat(0), splat(0)
        for k in range(0, width, LANES):
            weighted = load(grad, row, k) * load(grad_own, row, k) * inverse
            add_to(partial_sums, first + _GAIN, k, weighted)
            add_to(partial_sums, first + _SHIFT, k, load(grad, row, k))
            total += load(grad, row, k) * load(vectors, _GAIN, k)
            along += weighted * load(vectors, _GAIN, k)
        mean = splat(lane_sum(total) / np.float32(width))
        slope = splat(lane_sum(along) / np.float32(width)) * inverse
        for k in range(0, width, LANES):
            gained = load(grad, row, k) * load(vectors, _GAIN, k)
            grad_mix = (gained - mean - slope * load(grad_own, row, k)) * inverse
            change = _dropped(update, vectors, row, k, seed, level, scale) - load(own, row, k)
            add_to(partial_sums, first + _GATE, k, grad_mix * change)
            passed = drop(grad_mix * splat(gate) * splat(scale), draw(row * width + k, seed), level)
            add_to(partial_sums, first + _BIAS, k, passed)
            store(grad_update, row, k, passed)
            store(grad_own, row, k, grad_mix * (splat(1) - splat(gate)))
