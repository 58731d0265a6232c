"""Pooling over each user's fields. The fused forms never hold a [users, fields, width] tensor."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from gnnfair.models.ops.dispatch import (
    are_rows,
    blank,
    draw_mask,
    is_fused,
    n_parts,
    pad_rows,
    trim_rows,
)
from gnnfair.models.ops.gpu import WIDEST, with_gpu_form
from gnnfair.models.ops.launch import Floats, Indices, kernel, share, width_of
from gnnfair.models.ops.simd import (
    LANES,
    add_to,
    draw,
    drop,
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
def bi_interaction(table: Tensor, fields: Tensor) -> Tensor:
    """Return Σ_{i<j} e_i e_j = ½((Σ e_i)² − Σ e_i²), element-wise, e_i being table[fields[:, i]]."""
    if _can_fuse(table, fields):
        return trim_rows(_Interact.apply(pad_rows(table), fields), table.shape[1])
    total = F.embedding_bag(fields, table, mode="sum")
    return 0.5 * (total**2 - F.embedding_bag(fields, table**2, mode="sum"))


def _can_fuse(table: Tensor, fields: Tensor) -> bool:
    return is_fused(table) and table.ndim == 2 and are_rows(fields, 2, len(table))


def _pool(forward: Any, table: Tensor, fields: Tensor, *settings: float) -> Tensor:
    out = blank(len(fields), table.shape[1])
    forward(table, fields, out, *settings)
    return out


def _table_gradient(backward: Any, table: Tensor, fields: Tensor, grad: Tensor, *settings: float) -> Tensor:
    partial_sums = table.new_zeros(n_parts(), *table.shape)
    backward(table, fields, grad, partial_sums, *settings, parts=len(partial_sums))
    return partial_sums.sum(0)


class _Refine(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, fields: Tensor, probe: float, dropout: float) -> Tensor:
        seed, level, scale = draw_mask(dropout)
        ctx.settings = (probe, seed, level, scale / fields.shape[1])
        ctx.save_for_backward(table, fields)
        return _pool(_refine, table, fields, *ctx.settings)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        table, fields = ctx.saved_tensors
        return _table_gradient(_refine_backward, table, fields, grad, *ctx.settings), None, None, None


class _Interact(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, fields: Tensor) -> Tensor:
        ctx.save_for_backward(table, fields)
        return _pool(_interact, table, fields)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        table, fields = ctx.saved_tensors
        return _table_gradient(_interact_backward, table, fields, grad), None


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
            total = splat(0)
            for i in range(n_fields):
                prefetch(table, fields[min(user + 1, len(fields) - 1), i], k)
                total += load(table, fields[user, i], k)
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
            total = splat(0)
            for i in range(n_fields):
                prefetch(table, fields[min(user + 1, len(fields) - 1), i], k)
                total += load(table, fields[user, i], k)
            grad_pooled = load(grad, user, k) * splat(scale)
            grad_total, bits = splat(0), draw(user * width + k, seed)
            for i in range(n_fields):
                z = total + splat(probe) * load(table, fields[user, i], k)
                grad_z = drop(where_positive(z, grad_pooled), bits, level)
                grad_total, bits = grad_total + grad_z, redraw(bits)
                add_to(partial_sums, own + fields[user, i], k, splat(probe) * grad_z)
            for i in range(n_fields):
                add_to(partial_sums, own + fields[user, i], k, grad_total)


@kernel
def _interact(part: int, parts: int, table: Floats, fields: Indices, out: Floats) -> None:
    for user in share(len(fields), part, parts):
        for k in range(0, width_of(table), LANES):
            total, products = splat(0), splat(0)
            for i in range(width_of(fields)):
                e = load(table, fields[user, i], k)
                products += total * e
                total += e
            store(out, user, k, products)


@kernel
def _interact_backward(
    part: int, parts: int, table: Floats, fields: Indices, grad: Floats, partial_sums: Floats
) -> None:
    n_fields, own = width_of(fields), part * len(table)
    for user in share(len(fields), part, parts):
        for k in range(0, width_of(table), LANES):
            total = splat(0)
            for i in range(n_fields):
                prefetch(table, fields[min(user + 1, len(fields) - 1), i], k)
                total += load(table, fields[user, i], k)
            grad_products = load(grad, user, k)
            for i in range(n_fields):
                others = total - load(table, fields[user, i], k)
                add_to(partial_sums, own + fields[user, i], k, grad_products * others)
