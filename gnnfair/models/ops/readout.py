"""The last layers of an MLP. With a few classes, the fused form takes a tile of rows through both at once."""

from typing import Any

import torch
from torch import Tensor, nn

from gnnfair.models.ops import tiles
from gnnfair.models.ops.activations import dropout
from gnnfair.models.ops.dispatch import (
    APART,
    FEW_CLASSES,
    blank,
    draw_mask,
    is_affine,
    is_fused,
    n_parts,
    pad_rows,
)
from gnnfair.models.ops.launch import Floats, Indices, kernel, share, width_of
from gnnfair.models.ops.simd import (
    LANES,
    TILE,
    add_to,
    draw,
    drop,
    lane_sum,
    load,
    splat,
    store,
    store_tile,
    where_positive,
)
from gnnfair.models.ops.tiles import BLOCK, add_weight_gradient, multiply_tile, prefetch_row


def read_out(x: Tensor, last: nn.Linear, *, hidden: nn.Linear | None = None, rate: float = 0.0) -> Tensor:
    """Return last(dropout(relu(hidden(x)))) or, without a hidden layer, last(x)."""
    first = hidden or last
    fits = is_affine(x, first.weight, first.bias) and (hidden is None or len(hidden.bias) == last.in_features)
    if len(last.bias) <= FEW_CLASSES and fits and len(x) and is_fused(x, first.weight, last.weight):
        layer = (
            (x[:0], x[:0]) if hidden is None else (pad_rows(pad_rows(hidden.weight).T), pad_rows(hidden.bias))
        )
        return (
            _ReadOut.apply(pad_rows(x), *layer, pad_rows(last.weight), 0.0 if hidden is None else rate)
            + last.bias
        )
    return last(x if hidden is None else dropout(hidden(x), rate, relu=True))


class _ReadOut(torch.autograd.Function):
    """`weight` is the hidden layer's, [inputs, outputs], and is empty if there is no such layer."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, last: Tensor, rate: float) -> Tensor:
        seed, level, ctx.scale = draw_mask(rate)
        last, parts, hidden, layer = last * ctx.scale, n_parts(), x, (weight, bias)
        rows = torch.arange(len(x) + (parts + 2) * BLOCK, dtype=torch.int32)
        if len(weight):
            is_kept = any(ctx.needs_input_grad)
            hidden, layer = (
                blank(tiles.whole(len(x)) if is_kept else parts * TILE, len(bias)),
                tiles.packed(weight, bias),
            )
        # A class a row: torch is slow along a last axis of two or three.
        out = x.new_empty(len(last), len(x))
        _read_out(x, rows.clamp(max=len(x) - 1), *layer, hidden, last, out, seed, level, parts=parts)
        ctx.save_for_backward(x, rows, weight, hidden, last)
        ctx.parts = parts
        return out.T

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, rows, weight, hidden, last = ctx.saved_tensors
        (n_rows, n_inputs), width, parts = x.shape, last.shape[1], ctx.parts
        grad_x, scratch = blank(tiles.whole(n_rows), n_inputs), blank(parts, BLOCK, width)
        last_sums, sums = x.new_zeros(parts, APART, width), tiles.new_sums(parts, n_inputs, width)
        back = tiles.packed(weight.T, x.new_zeros(n_inputs)) if len(weight) else (weight, weight)
        _read_out_backward(
            x, rows, *back, hidden, last, grad.T, scratch, grad_x, sums, last_sums, parts=parts
        )
        layer = tiles.gradients(sums) if len(weight) else (None, None)
        return grad_x[:n_rows], *layer, last_sums[:, : len(last)].sum(0) * ctx.scale, None


@kernel
def _read_out(
    part: int,
    parts: int,
    x: Floats,
    rows: Indices,
    weight: Floats,
    bias: Floats,
    hidden: Floats,
    last: Floats,
    out: Floats,
    seed: int,
    level: int,
) -> None:
    """`hidden` gets every row's state for the backward pass, or has room for just one tile a part."""
    n_classes, width = len(last), width_of(last)
    for tile in share((len(x) + TILE - 1) // TILE, part, parts):
        i = tile * TILE
        held = i if len(hidden) >= len(x) else part * TILE
        for k in range(0, width if len(weight) else 0, LANES):
            store_tile(hidden, held, k, multiply_tile(x, rows, i, weight, bias, k))
        for t in range(min(TILE, len(x) - i)):
            prefetch_row(x, i + 2 * TILE + t)
            for k in range(0, width if len(weight) else 0, LANES):
                z = load(hidden, held + t, k)
                store(hidden, held + t, k, drop(where_positive(z, z), draw((i + t) * width + k, seed), level))
            for label in range(n_classes):
                total = splat(0)
                for k in range(0, width, LANES):
                    total += load(hidden, held + t, k) * load(last, label, k)
                out[label, i + t] = lane_sum(total)


@kernel
def _read_out_backward(
    part: int,
    parts: int,
    x: Floats,
    rows: Indices,
    back: Floats,
    zeros: Floats,
    hidden: Floats,
    last: Floats,
    grad: Floats,
    scratch: Floats,
    grad_x: Floats,
    sums: Floats,
    last_sums: Floats,
) -> None:
    width, held = width_of(last), part * BLOCK
    own, own_last = part * len(sums) // parts, part * len(last_sums) // parts
    for block in share((len(x) + BLOCK - 1) // BLOCK, part, parts):
        first = block * BLOCK
        count = min(BLOCK, len(x) - first)
        for i in range(count):
            for k in range(0, width, LANES):
                state, total = load(hidden, first + i, k), splat(0)
                for label in range(len(last)):
                    add_to(last_sums, own_last + label, k, splat(grad[label, first + i]) * state)
                    total += splat(grad[label, first + i]) * load(last, label, k)
                if len(back):
                    store(scratch, held + i, k, where_positive(state, total))
                else:
                    store(grad_x, first + i, k, total)
        if len(back):
            add_weight_gradient(sums, own, x, rows, first, count, scratch, held, hidden, grad_x)
            for i in range(0, count, TILE):
                for k in range(0, width_of(x), LANES):
                    store_tile(grad_x, first + i, k, multiply_tile(scratch, rows, held + i, back, zeros, k))
