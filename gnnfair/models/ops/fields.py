"""Pooling over each user's fields. The fused forms never hold a [users, fields, width] tensor."""

from typing import Any

import torch
import torch.nn.functional as F
from numba import prange
from numpy.typing import NDArray
from torch import Tensor

from gnnfair.models.ops.dispatch import (
    are_rows,
    arrays,
    draw_mask,
    is_fused,
    kernel,
    n_parts,
    pad_rows,
    trim_rows,
)
from gnnfair.models.ops.simd import LANES, add_to, drop, load, splat, store, where_positive


def refine_fields(table: Tensor, fields: Tensor, *, probe: float, dropout: float) -> Tensor:
    """Return mean_i dropout(relu((Σ_j x_j + probe x_i) / (F + probe))), x_i being table[fields[:, i]]."""
    table = table / (fields.shape[1] + probe)
    if _can_fuse(table, fields):
        return trim_rows(_Refine.apply(pad_rows(table), fields, float(probe), dropout), table.shape[1])
    x = F.embedding(fields, table)
    return F.dropout(F.relu(x.sum(1, keepdim=True) + probe * x), dropout).mean(1)


def bi_interaction(table: Tensor, fields: Tensor) -> Tensor:
    """Return Σ_{i<j} e_i e_j = ½((Σ e_i)² − Σ e_i²), element-wise, e_i being table[fields[:, i]]."""
    if _can_fuse(table, fields):
        return trim_rows(_Interact.apply(pad_rows(table), fields), table.shape[1])
    total = F.embedding_bag(fields, table, mode="sum")
    return 0.5 * (total**2 - F.embedding_bag(fields, table**2, mode="sum"))


def _can_fuse(table: Tensor, fields: Tensor) -> bool:
    return is_fused(table) and table.ndim == 2 and are_rows(fields, 2, len(table))


def _pool(forward: Any, table: Tensor, fields: Tensor, *settings: float) -> Tensor:
    out = table.new_empty(len(fields), table.shape[1])
    forward(*arrays(table, fields, out), *settings)
    return out


def _table_gradient(backward: Any, table: Tensor, fields: Tensor, grad: Tensor, *settings: float) -> Tensor:
    partial_sums = table.new_zeros(n_parts(), *table.shape)
    backward(*arrays(table, fields, grad, partial_sums), *settings)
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
    table: NDArray, fields: NDArray, out: NDArray, probe: float, seed: int, level: int, scale: float
) -> None:
    n_fields, width = fields.shape[1], table.shape[1]
    for user in prange(len(fields)):
        for k in range(0, width, LANES):
            total = splat(0)
            for i in range(n_fields):
                total += load(table, fields[user, i], k)
            pooled = splat(0)
            for i in range(n_fields):
                z = total + splat(probe) * load(table, fields[user, i], k)
                z = where_positive(z, z)
                pooled += drop(z, (user * n_fields + i) * width + k, seed, level) if level else z
            store(out, user, k, pooled * splat(scale))


@kernel
def _refine_backward(
    table: NDArray,
    fields: NDArray,
    grad: NDArray,
    partial_sums: NDArray,
    probe: float,
    seed: int,
    level: int,
    scale: float,
) -> None:
    (n_users, n_fields), width, parts = fields.shape, table.shape[1], len(partial_sums)
    for part in prange(parts):
        grad_table = partial_sums[part]
        for user in range(n_users * part // parts, n_users * (part + 1) // parts):
            for k in range(0, width, LANES):
                total = splat(0)
                for i in range(n_fields):
                    total += load(table, fields[user, i], k)
                grad_pooled = load(grad, user, k) * splat(scale)
                grad_total = splat(0)
                for i in range(n_fields):
                    z = total + splat(probe) * load(table, fields[user, i], k)
                    grad_z = drop(
                        where_positive(z, grad_pooled), (user * n_fields + i) * width + k, seed, level
                    )
                    grad_total += grad_z
                    add_to(grad_table, fields[user, i], k, splat(probe) * grad_z)
                for i in range(n_fields):
                    add_to(grad_table, fields[user, i], k, grad_total)


@kernel
def _interact(table: NDArray, fields: NDArray, out: NDArray) -> None:
    for user in prange(len(fields)):
        for k in range(0, table.shape[1], LANES):
            total, products = splat(0), splat(0)
            for i in range(fields.shape[1]):
                e = load(table, fields[user, i], k)
                products += total * e
                total += e
            store(out, user, k, products)


@kernel
def _interact_backward(table: NDArray, fields: NDArray, grad: NDArray, partial_sums: NDArray) -> None:
    (n_users, n_fields), parts = fields.shape, len(partial_sums)
    for part in prange(parts):
        grad_table = partial_sums[part]
        for user in range(n_users * part // parts, n_users * (part + 1) // parts):
            for k in range(0, table.shape[1], LANES):
                total = splat(0)
                for i in range(n_fields):
                    total += load(table, fields[user, i], k)
                grad_products = load(grad, user, k)
                for i in range(n_fields):
                    others = total - load(table, fields[user, i], k)
                    add_to(grad_table, fields[user, i], k, grad_products * others)
