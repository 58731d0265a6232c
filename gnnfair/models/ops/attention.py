"""Softmax attention over each node's edges. The fused form never holds a vector per edge."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numba import prange
from numpy.typing import NDArray
from torch import Tensor

from gnnfair.models.ops.dispatch import (
    are_rows,
    arrays,
    inlined,
    is_fused,
    kernel,
    n_parts,
    pad_rows,
    trim_rows,
)
from gnnfair.models.ops.scalars import exp, larger
from gnnfair.models.ops.simd import CACHE_LINE, LANES, add_to, lane_sum, load, prefetch, splat, store

_AHEAD = np.uint64(8)  # edges between fetching a source and using it


def attend(queries: Tensor, sources: Tensor, starts: Tensor, edges: Tensor) -> Tensor:
    """Return Σ_e softmax_e(query · s_e) s_e for each node and head, or zero for a node without an edge.

    `queries` is [heads, nodes, width]. The s_e of node i are the rows edges[starts[i]:starts[i + 1]]
    of `sources`, which may have been through `pad_rows` already.
    """
    heads, n_nodes, width = queries.shape
    if is_fused(queries, sources) and _fit_together(queries, sources, starts, edges):
        return trim_rows(_Attend.apply(pad_rows(queries), pad_rows(sources), starts, edges), width)
    nodes = torch.repeat_interleave(starts.diff(), output_size=len(edges))
    s = trim_rows(sources, width).index_select(0, edges)
    scores = (queries.index_select(1, nodes) * s).sum(2)
    highest = scores.new_zeros(heads, n_nodes).scatter_reduce(
        1, nodes.expand_as(scores), scores.detach(), "amax", include_self=False
    )
    weights = (scores - highest.index_select(1, nodes)).exp()
    weights = weights / torch.zeros_like(highest).index_add(1, nodes, weights).index_select(1, nodes)
    return torch.zeros_like(queries).index_add(1, nodes, weights.unsqueeze(2) * s)


def _fit_together(queries: Tensor, sources: Tensor, starts: Tensor, edges: Tensor) -> bool:
    _, n_nodes, width = queries.shape
    return (
        sources.shape[1:] in ((width,), (width + -width % LANES,))
        and starts.shape == (n_nodes + 1,)
        and are_rows(starts, 1, len(edges) + 1)
        and are_rows(edges, 1, len(sources))
    )


def _shares(cumulative_work: Tensor) -> Tensor:
    """Return the bounds that give each thread a run of nodes with about the same work."""
    parts = n_parts()
    inner = torch.searchsorted(cumulative_work, cumulative_work[-1] * torch.arange(parts) // parts)
    return F.pad(inner, (0, 1), value=len(cumulative_work) - 1)


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, queries: Tensor, sources: Tensor, starts: Tensor, edges: Tensor) -> Tensor:
        queries, out = queries.contiguous(), queries.new_empty(queries.shape)
        weights = queries.new_empty(len(queries), len(edges))
        shares = _shares(starts + torch.arange(len(starts)))
        _attend(*arrays(shares, starts, edges, sources, weights, queries.flatten(0, 1), out.flatten(0, 1)))
        ctx.save_for_backward(shares, starts, edges, sources, weights, queries)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor | None, None, None]:
        shares, starts, edges, sources, weights, queries = ctx.saved_tensors
        grad = grad.contiguous().flatten(0, 1)
        grad_scores, grad_queries, grad_sources = torch.empty_like(weights), torch.empty_like(queries), None
        _query_gradients(
            *arrays(shares, starts, edges, sources, weights, grad, grad_scores, grad_queries.flatten(0, 1))
        )
        if ctx.needs_input_grad[1]:
            grad_sources = sources.new_empty(sources.shape)
            _source_gradients(
                *arrays(starts, edges, weights, grad, grad_scores, queries.flatten(0, 1), grad_sources),
                n_parts(),
            )
        return grad_queries, grad_sources, None, None


@kernel
def _attend(
    shares: NDArray,
    starts: NDArray,
    edges: NDArray,
    sources: NDArray,
    weights: NDArray,
    queries: NDArray,
    out: NDArray,
) -> None:
    for part in prange(len(shares) - 1):
        for node in range(shares[part], shares[part + 1]):
            _dot_edges(queries, node, starts, edges, sources, weights)
            span = range(np.uint64(starts[node]), np.uint64(starts[node + 1]))
            for head in range(len(weights)):
                highest, total = np.float32(-3e38), np.float32(0)
                for edge in span:
                    highest = larger(highest, weights[head, edge])
                for edge in span:
                    weights[head, edge] = exp(weights[head, edge] - highest)
                    total += weights[head, edge]
                scale = np.float32(1) / total
                for edge in span:
                    weights[head, edge] *= scale
            _sum_edges(out, node, starts, edges, sources, weights)


@kernel
def _query_gradients(
    shares: NDArray,
    starts: NDArray,
    edges: NDArray,
    sources: NDArray,
    weights: NDArray,
    grad: NDArray,
    grad_scores: NDArray,
    grad_queries: NDArray,
) -> None:
    for part in prange(len(shares) - 1):
        for node in range(shares[part], shares[part + 1]):
            _dot_edges(grad, node, starts, edges, sources, grad_scores)
            span = range(np.uint64(starts[node]), np.uint64(starts[node + 1]))
            for head in range(len(weights)):
                expected = np.float32(0)
                for edge in span:
                    expected += weights[head, edge] * grad_scores[head, edge]
                for edge in span:
                    grad_scores[head, edge] = weights[head, edge] * (grad_scores[head, edge] - expected)
            _sum_edges(grad_queries, node, starts, edges, sources, grad_scores)


@kernel
def _source_gradients(
    starts: NDArray,
    edges: NDArray,
    weights: NDArray,
    grad: NDArray,
    grad_scores: NDArray,
    queries: NDArray,
    grad_sources: NDArray,
    parts: int,
) -> None:
    """Each thread owns a range of sources and skips the others' edges, so no two write one row."""
    heads, n_nodes, (n_sources, width) = len(weights), len(starts) - 1, grad_sources.shape
    for part in prange(parts):
        low, high = n_sources * part // parts, n_sources * (part + 1) // parts
        grad_sources[low:high] = 0
        for node in range(n_nodes):
            for edge in range(np.uint64(starts[node]), np.uint64(starts[node + 1])):
                if low <= edges[edge] < high:
                    if edge + _AHEAD < len(edges) and low <= edges[edge + _AHEAD] < high:
                        for k in range(0, width, CACHE_LINE):
                            prefetch(grad_sources, edges[edge + _AHEAD], k)
                    for k in range(0, width, LANES):
                        through_sum, through_score = splat(0), splat(0)
                        for head in range(heads):
                            row = head * n_nodes + node
                            through_sum += splat(weights[head, edge]) * load(grad, row, k)
                            through_score += splat(grad_scores[head, edge]) * load(queries, row, k)
                        add_to(grad_sources, edges[edge], k, through_sum + through_score)


@inlined
def _dot_edges(
    vectors: NDArray, node: int, starts: NDArray, edges: NDArray, sources: NDArray, dots: NDArray
) -> None:
    """Set dots[head, e] to the node's vector for that head · s_e."""
    n_nodes = len(starts) - 1
    for edge in range(np.uint64(starts[node]), np.uint64(starts[node + 1])):
        if edge + _AHEAD < len(edges):
            for k in range(0, sources.shape[1], CACHE_LINE):
                prefetch(sources, edges[edge + _AHEAD], k)
        for head in range(0, len(dots), 2):
            other = min(head + 1, len(dots) - 1)
            first, second = splat(0), splat(0)
            for k in range(0, sources.shape[1], LANES):
                source = load(sources, edges[edge], k)
                first += load(vectors, head * n_nodes + node, k) * source
                second += load(vectors, other * n_nodes + node, k) * source
            dots[head, edge], dots[other, edge] = lane_sum(first), lane_sum(second)


@inlined
def _sum_edges(
    sums: NDArray, node: int, starts: NDArray, edges: NDArray, sources: NDArray, weights: NDArray
) -> None:
    """Set the node's sum for each head to Σ_e weights[head, e] s_e. Two heads share each load."""
    n_nodes = len(starts) - 1
    for head in range(0, len(weights), 2):
        other = min(head + 1, len(weights) - 1)
        for k in range(0, sources.shape[1], LANES):
            first, second = splat(0), splat(0)
            for edge in range(np.uint64(starts[node]), np.uint64(starts[node + 1])):
                source = load(sources, edges[edge], k)
                first += splat(weights[head, edge]) * source
                second += splat(weights[other, edge]) * source
            store(sums, head * n_nodes + node, k, first)
            store(sums, other * n_nodes + node, k, second)
