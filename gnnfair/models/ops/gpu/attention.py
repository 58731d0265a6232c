"""`attend`. A program takes one head of one node, or sums the gradients of a piece of one source's edges."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from gnnfair.models.ops.gpu.grid import Pieces, launch, load_row, load_rows, own_piece, store_row, tile_of


def attend(
    queries: Tensor, keys: Tensor, starts: Tensor, edges: Tensor, values: Tensor | None = None
) -> Tensor:
    values = None if values is None else values.contiguous()
    return _Attend.apply(
        queries.contiguous(), keys.contiguous(), starts.int().contiguous(), edges.int().contiguous(), values
    )


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, keys: Tensor, starts: Tensor, edges: Tensor, values: Tensor | None
    ) -> Tensor:
        (heads, n_nodes, width), summed = queries.shape, keys if values is None else values
        ctx.sizes = n_nodes, len(edges), width, summed.shape[1]
        ctx.tile = tile_of(max(width, summed.shape[1])) | {
            "COLUMNS": triton.next_power_of_2(width),
            "VALUE_COLUMNS": triton.next_power_of_2(summed.shape[1]),
        }
        scores, out = keys.new_empty(heads, len(edges)), keys.new_empty(heads, n_nodes, summed.shape[1])
        peaks, totals = keys.new_empty(heads, n_nodes), keys.new_empty(heads, n_nodes)
        tensors = queries, keys, values, starts, edges, scores, peaks, totals, out
        launch(_attend, (n_nodes, heads), *tensors, *ctx.sizes, **ctx.tile)
        ctx.save_for_backward(*tensors)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None, None, Tensor | None]:
        queries, keys, values, starts, edges, scores, *_ = tensors = ctx.saved_tensors
        (heads, n_nodes, _), grad_queries = queries.shape, torch.empty_like(queries)
        by_edge = (
            grad.contiguous(),
            torch.empty_like(scores),
            torch.empty_like(scores),
            torch.empty_like(edges),
        )
        launch(
            _score_gradients, (n_nodes, heads), *tensors[1:], *by_edge, grad_queries, *ctx.sizes, **ctx.tile
        )

        is_spare = torch.arange(len(edges), device=edges.device) >= starts[-1]
        pieces = Pieces(edges.masked_fill(is_spare, len(keys)), len(keys))
        sums = [None if x is None else x.new_empty(pieces.count, x.shape[1]) for x in (keys, values)]
        launch(
            _spread,
            (pieces.count,),
            queries,
            *by_edge,
            *sums,
            *pieces.arguments,
            heads,
            *ctx.sizes,
            **ctx.tile,
        )
        grad_keys, grad_values = (None if x is None else pieces.joined(x) for x in sums)
        assert grad_keys is not None
        return grad_queries, grad_keys, None, None, grad_values


@triton.jit
def _sources(
    keys: tl.tensor,
    values: tl.tensor,
    edges: tl.tensor,
    places: tl.tensor,
    is_edge: tl.tensor,
    width: tl.tensor,
    value_width: tl.tensor,
    COLUMNS: tl.constexpr,
    VALUE_COLUMNS: tl.constexpr,
) -> tuple:
    sources = tl.load(edges + places, is_edge, 0)
    k = load_rows(keys, sources, is_edge, width, COLUMNS)
    v = k
    if values is not None:
        v = load_rows(values, sources, is_edge, value_width, VALUE_COLUMNS)
    return k, v


@triton.jit
def _attend(
    queries: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    starts: tl.tensor,
    edges: tl.tensor,
    scores: tl.tensor,
    peaks: tl.tensor,
    totals: tl.tensor,
    out: tl.tensor,
    n_nodes: tl.tensor,
    n_edges: tl.tensor,
    width: tl.tensor,
    value_width: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    VALUE_COLUMNS: tl.constexpr,
) -> None:
    """One pass: what has been summed is scaled down whenever a higher score turns up."""
    node, head = tl.program_id(0), tl.program_id(1).to(tl.int64)
    row, first, end = head * n_nodes + node, tl.load(starts + node), tl.load(starts + node + 1)
    query, summed = load_row(queries, row, width, COLUMNS), tl.zeros((VALUE_COLUMNS,), tl.float32)
    peak, total = tl.full((), -3e38, tl.float32), tl.zeros((), tl.float32)
    while first < end:
        places = first + tl.arange(0, ROWS)
        is_edge = places < end
        k, v = _sources(keys, values, edges, places, is_edge, width, value_width, COLUMNS, VALUE_COLUMNS)
        score = tl.where(is_edge, tl.sum(k * query[None, :], 1), float("-inf"))
        tl.store(scores + head * n_edges + places, score, is_edge)
        higher = tl.maximum(peak, tl.max(score, 0))
        weight, shrink = tl.exp(score - higher), tl.exp(peak - higher)
        summed = summed * shrink + tl.sum(weight[:, None] * v, 0)
        total = total * shrink + tl.sum(weight, 0)
        peak = higher
        first += ROWS
    tl.store(peaks + row, peak)
    tl.store(totals + row, total)
    store_row(out, row, value_width, summed / tl.where(total == 0, 1.0, total), VALUE_COLUMNS)


@triton.jit
def _score_gradients(
    keys: tl.tensor,
    values: tl.tensor,
    starts: tl.tensor,
    edges: tl.tensor,
    scores: tl.tensor,
    peaks: tl.tensor,
    totals: tl.tensor,
    out: tl.tensor,
    grad: tl.tensor,
    weights: tl.tensor,
    grad_scores: tl.tensor,
    owners: tl.tensor,
    grad_queries: tl.tensor,
    n_nodes: tl.tensor,
    n_edges: tl.tensor,
    width: tl.tensor,
    value_width: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    VALUE_COLUMNS: tl.constexpr,
) -> None:
    """Also write each edge's weight and node, for `_spread`."""
    node, head = tl.program_id(0), tl.program_id(1).to(tl.int64)
    row, first, end = head * n_nodes + node, tl.load(starts + node), tl.load(starts + node + 1)
    peak, total, grad_out = (
        tl.load(peaks + row),
        tl.load(totals + row),
        load_row(grad, row, value_width, VALUE_COLUMNS),
    )
    expected = tl.sum(grad_out * load_row(out, row, value_width, VALUE_COLUMNS), 0)
    grad_query = tl.zeros((COLUMNS,), tl.float32)
    while first < end:
        places = first + tl.arange(0, ROWS)
        is_edge, cells = places < end, head * n_edges + places
        k, v = _sources(keys, values, edges, places, is_edge, width, value_width, COLUMNS, VALUE_COLUMNS)
        weight = tl.exp(tl.load(scores + cells, is_edge, float("-inf")) - peak) / total
        grad_score = weight * (tl.sum(v * grad_out[None, :], 1) - expected)
        grad_query += tl.sum(grad_score[:, None] * k, 0)
        tl.store(weights + cells, weight, is_edge)
        tl.store(grad_scores + cells, grad_score, is_edge)
        tl.store(owners + places, node, is_edge)
        first += ROWS
    store_row(grad_queries, row, width, grad_query, COLUMNS)


@triton.jit
def _spread(
    queries: tl.tensor,
    grad: tl.tensor,
    weights: tl.tensor,
    grad_scores: tl.tensor,
    owners: tl.tensor,
    key_sums: tl.tensor,
    value_sums: tl.tensor,
    order: tl.tensor,
    sources: tl.tensor,
    starts: tl.tensor,
    n_sources: tl.tensor,
    heads: tl.constexpr,
    n_nodes: tl.tensor,
    n_edges: tl.tensor,
    width: tl.tensor,
    value_width: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    VALUE_COLUMNS: tl.constexpr,
) -> None:
    _source, first, end = own_piece(sources, starts, n_sources)
    grad_keys, grad_values = (
        tl.zeros((ROWS, COLUMNS), tl.float32),
        tl.zeros((ROWS, VALUE_COLUMNS), tl.float32),
    )
    while first < end:
        places = first + tl.arange(0, ROWS)
        is_edge = places < end
        cells = tl.load(order + places, is_edge, 0).to(tl.int64)
        rows = tl.load(owners + cells, is_edge, 0)
        for _head in range(heads):
            grad_score, weight = (
                tl.load(grad_scores + cells, is_edge, 0.0),
                tl.load(weights + cells, is_edge, 0.0),
            )
            grad_keys += grad_score[:, None] * load_rows(queries, rows, is_edge, width, COLUMNS)
            grad_values += weight[:, None] * load_rows(grad, rows, is_edge, value_width, VALUE_COLUMNS)
            cells += n_edges
            rows += n_nodes
        first += ROWS
    if value_sums is None:
        grad_keys += grad_values
    else:
        store_row(value_sums, tl.program_id(0), value_width, tl.sum(grad_values, 0), VALUE_COLUMNS)
    store_row(key_sums, tl.program_id(0), width, tl.sum(grad_keys, 0), COLUMNS)
