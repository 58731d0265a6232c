"""`refine_fields` and `bi_interaction`. A program pools a tile of users, or sums a piece of one category."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from gnnfair.models.ops.gpu.grid import (
    Pieces,
    launch,
    load_row,
    load_rows,
    own_piece,
    store_row,
    store_rows,
    tile_of,
)

_LEVELS = 1 << 24
_by_category = WeakIdKeyDictionary()  # a model's fields never change, so they are sorted once


def refine_fields(table: Tensor, fields: Tensor, *, probe: float, dropout: float) -> Tensor:
    return _Refine.apply((table / (fields.shape[1] + probe)).contiguous(), fields, float(probe), dropout)


def bi_interaction(table: Tensor, fields: Tensor, *, weight: Tensor | None = None) -> Tensor:
    products = _Interact.apply(table.contiguous(), fields)
    return products if weight is None else products @ weight.T


def _for_users(kernel: Any, table: Tensor, fields: Tensor, *arguments: Any) -> None:
    (n_users, n_fields), tile = fields.shape, tile_of(table.shape[1])
    grid, sizes = (triton.cdiv(n_users, tile["ROWS"]),), (n_users, n_fields, table.shape[1])
    launch(kernel, grid, table, fields.contiguous(), *sizes, *arguments, **tile)


def _table_gradient(kernel: Any, table: Tensor, fields: Tensor, *arguments: Any) -> Tensor:
    if fields not in _by_category or _by_category[fields].n_keys != len(table):
        _by_category[fields] = Pieces(fields, len(table))
    pieces, width = _by_category[fields], table.shape[1]
    sums = table.new_empty(pieces.count, width)
    launch(
        kernel,
        (pieces.count,),
        table,
        sums,
        *pieces.arguments,
        fields.shape[1],
        width,
        *arguments,
        **tile_of(width),
    )
    return pieces.joined(sums)


class _Refine(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, fields: Tensor, probe: float, dropout: float) -> Tensor:
        # The seed is drawn on the device, so that each replay of a CUDA graph gets another.
        seed = (
            torch.randint(1 << 31, (2,), device=table.device)
            if dropout
            else table.new_zeros(2, dtype=torch.int64)
        )
        ctx.fields, ctx.settings = (
            fields,
            (probe, seed, int(dropout * _LEVELS), 1 / (1 - dropout) / fields.shape[1]),
        )
        totals, out = (table.new_empty(len(fields), table.shape[1]) for _ in range(2))
        _for_users(_refine, table, fields, totals, out, *ctx.settings)
        ctx.save_for_backward(table, totals)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        table, totals = ctx.saved_tensors
        arguments = totals, grad.contiguous(), torch.empty_like(totals), *ctx.settings
        _for_users(_refine_totals_backward, table, ctx.fields, *arguments)
        return _table_gradient(_refine_backward, table, ctx.fields, *arguments), None, None, None


class _Interact(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, fields: Tensor) -> Tensor:
        totals, out = (table.new_empty(len(fields), table.shape[1]) for _ in range(2))
        _for_users(_interact, table, fields, totals, out)
        ctx.fields = fields
        ctx.save_for_backward(table, totals)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        table, totals = ctx.saved_tensors
        return _table_gradient(_interact_backward, table, ctx.fields, totals, grad.contiguous()), None


@triton.jit
def _passed(
    value: tl.tensor,
    z: tl.tensor,
    entries: tl.tensor,
    width: tl.tensor,
    seed: tl.tensor,
    level: tl.tensor,
    COLUMNS: tl.constexpr,
) -> tl.tensor:
    """Zero `value` where relu or dropout stops z. The mask is a hash, so no pass has to store it."""
    state = (entries.to(tl.int64)[:, None] * width + tl.arange(0, COLUMNS)[None, :] + tl.load(seed)).to(
        tl.uint32
    )
    state = ((state ^ (state >> 16)) * 0x21F0AAAD) ^ tl.load(seed + 1).to(tl.uint32)
    state = (state ^ (state >> 15)) * 0x735A2D97
    return tl.where((z <= 0) | ((state >> 8).to(tl.int32) < level), 0.0, value)


@triton.jit
def _field(
    table: tl.tensor,
    fields: tl.tensor,
    entries: tl.tensor,
    is_user: tl.tensor,
    width: tl.tensor,
    COLUMNS: tl.constexpr,
) -> tl.tensor:
    return load_rows(table, tl.load(fields + entries, is_user, 0), is_user, width, COLUMNS)


@triton.jit
def _refine(
    table: tl.tensor,
    fields: tl.tensor,
    n_users: tl.tensor,
    n_fields: tl.constexpr,
    width: tl.tensor,
    totals: tl.tensor,
    out: tl.tensor,
    probe: tl.tensor,
    seed: tl.tensor,
    level: tl.tensor,
    scale: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    users = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    is_user, total, pooled = (
        users < n_users,
        tl.zeros((ROWS, COLUMNS), tl.float32),
        tl.zeros((ROWS, COLUMNS), tl.float32),
    )
    for i in range(n_fields):
        total += _field(table, fields, users * n_fields + i, is_user, width, COLUMNS)
    for i in range(n_fields):
        z = total + probe * _field(table, fields, users * n_fields + i, is_user, width, COLUMNS)
        pooled += _passed(z, z, users * n_fields + i, width, seed, level, COLUMNS)
    store_rows(totals, users, is_user, width, total, COLUMNS)
    store_rows(out, users, is_user, width, pooled * scale, COLUMNS)


@triton.jit
def _refine_totals_backward(
    table: tl.tensor,
    fields: tl.tensor,
    n_users: tl.tensor,
    n_fields: tl.constexpr,
    width: tl.tensor,
    totals: tl.tensor,
    grad: tl.tensor,
    grad_totals: tl.tensor,
    probe: tl.tensor,
    seed: tl.tensor,
    level: tl.tensor,
    scale: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    users = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    is_user, grad_total = users < n_users, tl.zeros((ROWS, COLUMNS), tl.float32)
    total, grad_pooled = (
        load_rows(totals, users, is_user, width, COLUMNS),
        load_rows(grad, users, is_user, width, COLUMNS),
    )
    for i in range(n_fields):
        z = total + probe * _field(table, fields, users * n_fields + i, is_user, width, COLUMNS)
        grad_total += _passed(grad_pooled, z, users * n_fields + i, width, seed, level, COLUMNS)
    store_rows(grad_totals, users, is_user, width, grad_total * scale, COLUMNS)


@triton.jit
def _refine_backward(
    table: tl.tensor,
    sums: tl.tensor,
    order: tl.tensor,
    codes: tl.tensor,
    starts: tl.tensor,
    n_codes: tl.tensor,
    n_fields: tl.constexpr,
    width: tl.tensor,
    totals: tl.tensor,
    grad: tl.tensor,
    grad_totals: tl.tensor,
    probe: tl.tensor,
    seed: tl.tensor,
    level: tl.tensor,
    scale: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    code, first, end = own_piece(codes, starts, n_codes)
    x, total = load_row(table, code, width, COLUMNS)[None, :], tl.zeros((ROWS, COLUMNS), tl.float32)
    while first < end:
        places = first + tl.arange(0, ROWS)
        is_entry = places < end
        entries = tl.load(order + places, is_entry, 0)
        users = entries // n_fields
        z = load_rows(totals, users, is_entry, width, COLUMNS) + probe * x
        grad_z = _passed(
            load_rows(grad, users, is_entry, width, COLUMNS), z, entries, width, seed, level, COLUMNS
        )
        total += load_rows(grad_totals, users, is_entry, width, COLUMNS) + probe * scale * grad_z
        first += ROWS
    store_row(sums, tl.program_id(0), width, tl.sum(total, 0), COLUMNS)


@triton.jit
def _interact(
    table: tl.tensor,
    fields: tl.tensor,
    n_users: tl.tensor,
    n_fields: tl.constexpr,
    width: tl.tensor,
    totals: tl.tensor,
    out: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    users = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    is_user, total, products = (
        users < n_users,
        tl.zeros((ROWS, COLUMNS), tl.float32),
        tl.zeros((ROWS, COLUMNS), tl.float32),
    )
    for i in range(n_fields):
        e = _field(table, fields, users * n_fields + i, is_user, width, COLUMNS)
        products += total * e
        total += e
    store_rows(totals, users, is_user, width, total, COLUMNS)
    store_rows(out, users, is_user, width, products, COLUMNS)


@triton.jit
def _interact_backward(
    table: tl.tensor,
    sums: tl.tensor,
    order: tl.tensor,
    codes: tl.tensor,
    starts: tl.tensor,
    n_codes: tl.tensor,
    n_fields: tl.constexpr,
    width: tl.tensor,
    totals: tl.tensor,
    grad: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    code, first, end = own_piece(codes, starts, n_codes)
    e, total = load_row(table, code, width, COLUMNS)[None, :], tl.zeros((ROWS, COLUMNS), tl.float32)
    while first < end:
        places = first + tl.arange(0, ROWS)
        is_entry = places < end
        users = tl.load(order + places, is_entry, 0) // n_fields
        others = load_rows(totals, users, is_entry, width, COLUMNS) - e
        total += load_rows(grad, users, is_entry, width, COLUMNS) * others
        first += ROWS
    store_row(sums, tl.program_id(0), width, tl.sum(total, 0), COLUMNS)
