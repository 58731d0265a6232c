"""Pooling over each user's fields. The fused forms never hold a [users, fields, width] tensor."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from gnnfair.models.ops.dispatch import (
    APART,
    FEW_CLASSES,
    are_rows,
    blank,
    draw_mask,
    is_fused,
    n_parts,
    pad_rows,
    trim_rows,
)
from gnnfair.models.ops.gpu import WIDEST, with_gpu_form
from gnnfair.models.ops.launch import Floats, Indices, inlined, kernel, share, width_of
from gnnfair.models.ops.simd import (
    LANES,
    add_to,
    draw,
    drop,
    lane_sum,
    load,
    prefetch,
    redraw,
    splat,
    store,
    where_positive,
)


def _example(rng: np.random.Generator) -> dict[str, Any]:
    return {"table": rng.normal(0, 0.3, (7, 64)), "fields": rng.integers(6, size=(333, 10))}


def _suits_a_gpu(table: Tensor, fields: Tensor) -> bool:
    return table.ndim == fields.ndim == 2 and 0 < table.shape[1] <= WIDEST and 0 < fields.numel() < 2**31


@with_gpu_form("fields", lambda rng: _example(rng) | {"probe": 2.0, "dropout": 0.0}, _suits_a_gpu)
def refine_fields(table: Tensor, fields: Tensor, *, probe: float, dropout: float) -> Tensor:
    """Return mean_i dropout(relu((Σ_j x_j + probe x_i) / (F + probe))), x_i being table[fields[:, i]]."""
    table = table / (fields.shape[1] + probe)
    if _can_fuse(table, fields):
        return trim_rows(_Refine.apply(pad_rows(table), fields, float(probe), dropout), table.shape[1])
    x = F.embedding(fields, table)
    return F.dropout(F.relu(x.sum(1, keepdim=True) + probe * x), dropout).mean(1)


@with_gpu_form("fields", _example, _suits_a_gpu)
def bi_interaction(table: Tensor, fields: Tensor, *, weight: Tensor | None = None) -> Tensor:
    """Return Σ_{i<j} e_i e_j = ½((Σ e_i)² − Σ e_i²), element-wise, e_i being table[fields[:, i]].

    Given a `weight`, return that @ weight.T. With few classes, the products are then never stored.
    """
    if not _can_fuse(table, fields):
        total = F.embedding_bag(fields, table, mode="sum")
        products = 0.5 * (total**2 - F.embedding_bag(fields, table**2, mode="sum"))
    elif (
        weight is not None
        and is_fused(weight)
        and weight.shape[1:] == table.shape[1:]
        and 0 < len(weight) <= FEW_CLASSES
    ):
        return _Interact.apply(pad_rows(table), fields, pad_rows(weight))
    else:
        products = trim_rows(_Interact.apply(pad_rows(table), fields, table[:0].detach()), table.shape[1])
    return products if weight is None else F.linear(products, weight)


def _can_fuse(table: Tensor, fields: Tensor) -> bool:
    return is_fused(table) and table.ndim == 2 and are_rows(fields, 2, len(table))


class _Refine(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, fields: Tensor, probe: float, dropout: float) -> Tensor:
        seed, level, scale = draw_mask(dropout)
        ctx.settings = (probe, seed, level, scale / fields.shape[1])
        ctx.save_for_backward(table, fields)
        out = blank(len(fields), table.shape[1])
        _refine(table, fields, out, *ctx.settings)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        table, fields = ctx.saved_tensors
        partial_sums = table.new_zeros(n_parts(), *table.shape)
        _refine_backward(table, fields, grad, partial_sums, *ctx.settings, parts=len(partial_sums))
        return partial_sums.sum(0), None, None, None


class _Interact(torch.autograd.Function):
    """`weight` may be empty."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, fields: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(table, fields, weight)
        parts, logits = n_parts(), blank(len(weight), len(fields))
        products = blank(parts * APART if len(weight) else len(fields), table.shape[1])
        _interact(table, fields, weight, products, logits, parts=parts)
        return logits.T if len(weight) else products

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, Tensor | None]:
        (table, fields, weight), parts = ctx.saved_tensors, n_parts()
        sums, weight_sums = (table.new_zeros(parts, count, table.shape[1]) for count in (len(table), APART))
        _interact_backward(
            table, fields, weight, grad.T if len(weight) else grad, sums, weight_sums, parts=parts
        )
        return sums.sum(0), None, weight_sums[:, : len(weight)].sum(0) if len(weight) else None


@inlined
def _total(table: Floats, fields: Indices, user: int, k: int) -> Any:
    """Sum the user's fields, while fetching the next user's."""
    total = splat(0)
    for i in range(width_of(fields)):
        prefetch(table, fields[min(user + 1, len(fields) - 1), i], k)
        total += load(table, fields[user, i], k)
    return total


@kernel
def _refine(
    part: int,
    parts: int,
    table: Floats,
    fields: Indices,
    out: Floats,
    probe: float,
    seed: int,
    level: int,
    scale: float,
) -> None:
    n_fields, width = width_of(fields), width_of(table)
    for user in share(len(fields), part, parts):
        for k in range(0, width, LANES):
            total = _total(table, fields, user, k)
            pooled, bits = splat(0), draw(user * width + k, seed)
            for i in range(n_fields):
                z = total + splat(probe) * load(table, fields[user, i], k)
                pooled += drop(where_positive(z, z), bits, level)
                bits = redraw(bits)
            store(out, user, k, pooled * splat(scale))


@kernel
def _refine_backward(
    part: int,
    parts: int,
    table: Floats,
    fields: Indices,
    grad: Floats,
    partial_sums: Floats,
    probe: float,
    seed: int,
    level: int,
    scale: float,
) -> None:
    n_fields, width, own = width_of(fields), width_of(table), part * len(table)
    for user in share(len(fields), part, parts):
        for k in range(0, width, LANES):
            total = _total(table, fields, user, k)
            grad_pooled = load(grad, user, k) * splat(scale)
            grad_total, bits = splat(0), draw(user * width + k, seed)
            for i in range(n_fields):
                z = total + splat(probe) * load(table, fields[user, i], k)
                grad_z = drop(where_positive(z, grad_pooled), bits, level)
                grad_total, bits = grad_total + grad_z, redraw(bits)
                add_to(partial_sums, own + fields[user, i], k, splat(probe) * grad_z)
            for i in range(n_fields):
                add_to(partial_sums, own + fields[user, i], k, grad_total)


@inlined
def _total_and_products(table: Floats, fields: Indices, user: int, k: int) -> tuple:
    total, products = splat(0), splat(0)
    for i in range(width_of(fields)):
        e = load(table, fields[user, i], k)
        products += total * e
        total += e
    return total, products


@kernel
def _interact(
    part: int, parts: int, table: Floats, fields: Indices, weight: Floats, products: Floats, logits: Floats
) -> None:
    for user in share(len(fields), part, parts):
        row = part * APART if len(weight) else user
        for k in range(0, width_of(table), LANES):
            store(products, row, k, _total_and_products(table, fields, user, k)[1])
        for label in range(len(weight)):
            dot = splat(0)
            for k in range(0, width_of(table), LANES):
                dot += load(products, row, k) * load(weight, label, k)
            logits[label, user] = lane_sum(dot)


@kernel
def _interact_backward(
    part: int,
    parts: int,
    table: Floats,
    fields: Indices,
    weight: Floats,
    grad: Floats,
    sums: Floats,
    weight_sums: Floats,
) -> None:
    for user in share(len(fields), part, parts):
        for k in range(0, width_of(table), LANES):
            total, products = _total_and_products(table, fields, user, k)
            grad_products = splat(0) if len(weight) else load(grad, user, k)
            for label in range(len(weight)):
                grad_products += splat(grad[label, user]) * load(weight, label, k)
                add_to(weight_sums, part * APART + label, k, splat(grad[label, user]) * products)
            for i in range(width_of(fields)):
                others = total - load(table, fields[user, i], k)
                add_to(sums, part * len(table) + fields[user, i], k, grad_products * others)
