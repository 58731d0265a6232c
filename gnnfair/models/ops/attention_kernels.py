"""The loops behind `attention.attend`. Weights and scores are [heads, edges].

Heads go four at a time, to share each load of a source, and any that remain go singly.
"""

from typing import Any

import numpy as np
from numba import prange
from numpy.typing import NDArray

from gnnfair.models.ops.dispatch import inlined, kernel
from gnnfair.models.ops.scalars import exp, larger
from gnnfair.models.ops.simd import (
    CACHE_LINE,
    LANES,
    add_to,
    lane_sum,
    lane_sums,
    load,
    prefetch,
    splat,
    store,
)

_AHEAD = np.uint64(16)  # edges between fetching a source and using it


@kernel
def attend(
    shares: NDArray,
    starts: NDArray,
    edges: NDArray,
    queries: NDArray,
    keys: NDArray,
    values: NDArray,
    weights: NDArray,
    out: NDArray,
) -> None:
    for part in prange(len(shares) - 1):
        for node in range(shares[part], shares[part + 1]):
            _dot_edges(queries, node, starts, edges, keys, weights)
            for head in range(len(weights)):
                highest, total = np.float32(-3e38), np.float32(0)
                for edge in _edges_of(node, starts):
                    highest = larger(highest, weights[head, edge])
                for edge in _edges_of(node, starts):
                    weights[head, edge] = exp(weights[head, edge] - highest)
                    total += weights[head, edge]
                scale = np.float32(1) / total
                for edge in _edges_of(node, starts):
                    weights[head, edge] *= scale
            _sum_edges(out, node, starts, edges, values, weights)


@kernel
def score_gradients(
    shares: NDArray,
    starts: NDArray,
    edges: NDArray,
    keys: NDArray,
    values: NDArray,
    weights: NDArray,
    grad: NDArray,
    grad_scores: NDArray,
    grad_queries: NDArray,
) -> None:
    """Also fill `grad_queries`, unless it is empty."""
    for part in prange(len(shares) - 1):
        for node in range(shares[part], shares[part + 1]):
            _dot_edges(grad, node, starts, edges, values, grad_scores)
            for head in range(len(weights)):
                expected = np.float32(0)
                for edge in _edges_of(node, starts):
                    expected += weights[head, edge] * grad_scores[head, edge]
                for edge in _edges_of(node, starts):
                    grad_scores[head, edge] = weights[head, edge] * (grad_scores[head, edge] - expected)
            if len(grad_queries):
                _sum_edges(grad_queries, node, starts, edges, keys, grad_scores)


@kernel
def source_gradients(
    starts: NDArray,
    edges: NDArray,
    grad_scores: NDArray,
    queries: NDArray,
    grad_keys: NDArray,
    weights: NDArray,
    grad: NDArray,
    grad_values: NDArray,
    parts: int,
    is_shared: bool,
) -> None:
    """Each thread owns a range of sources and picks out their edges, so no two write one row."""
    for part in prange(parts):
        low, high = len(grad_keys) * part // parts, len(grad_keys) * (part + 1) // parts
        for row in range(low, high):
            for k in range(0, grad_keys.shape[1], LANES):
                store(grad_keys, row, k, splat(0))
            for k in range(0, 0 if is_shared else grad_values.shape[1], LANES):
                store(grad_values, row, k, splat(0))
        own, own_starts, count = np.zeros(len(edges) + np.int64(_AHEAD), np.uint32), np.zeros_like(starts), 0
        for node in range(len(starts) - 1):
            for edge in _edges_of(node, starts):
                own[np.uint64(count)] = edge
                count += (low <= edges[edge]) & (edges[edge] < high)
            own_starts[node + 1] = count
        for node in range(len(starts) - 1):
            if is_shared and len(weights) % 4 == 0:
                _spread_both(queries, grad, node, own_starts, own, edges, grad_keys, grad_scores, weights)
            else:
                _spread(queries, node, own_starts, own, edges, grad_keys, grad_scores)
                _spread(grad, node, own_starts, own, edges, grad_values, weights)


@inlined
def _edges_of(node: int, starts: NDArray) -> range:
    # Unsigned indices spare numba's check for negative ones, which would stop the vectoriser.
    return range(np.uint64(starts[node]), np.uint64(starts[node + 1]))


@inlined
def _dot_edges(
    vectors: NDArray, node: int, starts: NDArray, edges: NDArray, sources: NDArray, dots: NDArray
) -> None:
    """Set dots[head, e] to the node's vector for that head · sources[e]."""
    heads, width = len(dots), sources.shape[1]
    for h in range(0, heads - 3, 4):
        row = node * heads + h
        for edge in _edges_of(node, starts):
            ahead = edges[min(edge + _AHEAD, np.uint64(len(edges) - 1))]
            a = b = c = d = splat(0)
            for k in range(0, width, LANES):
                prefetch(sources, ahead, k)
                prefetch(sources, ahead, k + CACHE_LINE)
                source = load(sources, edges[edge], k)
                a += load(vectors, row, k) * source
                b += load(vectors, row + 1, k) * source
                c += load(vectors, row + 2, k) * source
                d += load(vectors, row + 3, k) * source
            dots[h, edge], dots[h + 1, edge], dots[h + 2, edge], dots[h + 3, edge] = lane_sums(a, b, c, d)
    for h in range(heads - heads % 4, heads):
        for edge in _edges_of(node, starts):
            a = splat(0)
            for k in range(0, width, LANES):
                a += load(vectors, node * heads + h, k) * load(sources, edges[edge], k)
            dots[h, edge] = lane_sum(a)


@inlined
def _sum_edges(
    sums: NDArray, node: int, starts: NDArray, edges: NDArray, sources: NDArray, weights: NDArray
) -> None:
    """Set the node's sum for each head to Σ_e weights[head, e] sources[e]."""
    heads = len(weights)
    for k in range(0, sources.shape[1], LANES):
        for h in range(0, heads - 3, 4):
            a = b = c = d = splat(0)
            for edge in _edges_of(node, starts):
                source = load(sources, edges[edge], k)
                a += splat(weights[h, edge]) * source
                b += splat(weights[h + 1, edge]) * source
                c += splat(weights[h + 2, edge]) * source
                d += splat(weights[h + 3, edge]) * source
            store(sums, node * heads + h, k, a)
            store(sums, node * heads + h + 1, k, b)
            store(sums, node * heads + h + 2, k, c)
            store(sums, node * heads + h + 3, k, d)
        for h in range(heads - heads % 4, heads):
            a = splat(0)
            for edge in _edges_of(node, starts):
                a += splat(weights[h, edge]) * load(sources, edges[edge], k)
            store(sums, node * heads + h, k, a)


@inlined
def _spread(
    vectors: NDArray,
    node: int,
    starts: NDArray,
    own: NDArray,
    edges: NDArray,
    sums: NDArray,
    weights: NDArray,
) -> None:
    """For the node's edges e in `own`, add Σ_head weights[head, e] · the node's vector to sums[e]."""
    heads = len(weights)
    for k in range(0, sums.shape[1], LANES):
        for h in range(heads):
            a = load(vectors, node * heads + h, k)
            for i in _edges_of(node, starts):
                add_to(sums, edges[own[i]], k, splat(weights[h, own[i]]) * a)


@inlined
def _spread_both(
    first: NDArray,
    second: NDArray,
    node: int,
    starts: NDArray,
    own: NDArray,
    edges: NDArray,
    sums: NDArray,
    first_weights: NDArray,
    second_weights: NDArray,
) -> None:
    """`_spread` two sets of vectors into the same sums, four heads at a time."""
    heads = len(first_weights)
    for k in range(0, sums.shape[1], LANES):
        for h in range(0, heads, 4):
            a, b = _four_heads(first, node * heads + h, k), _four_heads(second, node * heads + h, k)
            for i in _edges_of(node, starts):
                edge, ahead = own[i], edges[own[i + _AHEAD]]
                prefetch(sums, ahead, k)
                prefetch(sums, ahead, k + CACHE_LINE)
                both = _weighted(a, first_weights, h, edge) + _weighted(b, second_weights, h, edge)
                add_to(sums, edges[edge], k, both)


@inlined
def _four_heads(vectors: NDArray, row: int, k: int) -> tuple:
    return (
        load(vectors, row, k),
        load(vectors, row + 1, k),
        load(vectors, row + 2, k),
        load(vectors, row + 3, k),
    )


@inlined
def _weighted(vectors: tuple, weights: NDArray, h: int, edge: int) -> Any:
    total = splat(weights[h, edge]) * vectors[0] + splat(weights[h + 1, edge]) * vectors[1]
    return total + splat(weights[h + 2, edge]) * vectors[2] + splat(weights[h + 3, edge]) * vectors[3]
